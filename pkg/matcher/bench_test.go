package matcher

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// mixedRequest is mostly small, sometimes very wide, with any limit from ten minutes to two days.
func mixedRequest(r *rand.Rand) *pb.Request {
	request := perNode(1, 1<<r.IntN(6), 10+r.Int64N(2870))
	switch kind := r.IntN(100); {
	case kind < 15:
		request = perNode(2<<r.IntN(6), 32>>r.IntN(2), request.GetWallLimitS()/60)
	case kind < 30:
		request = cpus(1+r.Uint32N(512), request.GetWallLimitS()/60)
	case kind < 31:
		request = perNode(100+r.Uint32N(900), 32, request.GetWallLimitS()/60)
	case kind < 36:
		request.GpusPerNode = 1 + r.Uint32N(4)
	case kind < 41:
		request.Sharing = pb.Sharing_SHARING_EXCLUSIVE
	}
	request.MemoryPerTaskMb = oneOf[uint64](r, 0, 0, 250, 500, 1000, 2000, 3000, 4000)
	request.Requirements = oneOf(r, "", "", "", "", `Feature == "fast"`, "Memory >= 200000")
	return request
}

// workload is a policy, and a change to the mixed jobs.
type workload struct {
	name, rules string
	users       int
	change      func(*rand.Rand, *pb.StepSpec)
}

var usual = []workload{{name: "default"}, {name: "easy", rules: byArrival}}

// awkward workloads each defeat one of the matcher's shortcuts.
var awkward = []workload{
	{name: "ten-users", users: 10},
	{name: "any-memory", change: func(r *rand.Rand, spec *pb.StepSpec) { spec.Request.MemoryPerTaskMb = 1 + r.Uint64N(4000) }},
	{name: "user-priorities", change: func(r *rand.Rand, spec *pb.StepSpec) { spec.UserPriority = new(r.Uint32N(101)) }},
	{name: "user-limits", rules: "[limits.each_user]\nrunning_jobs = 4"},
	{name: "class-limit", rules: "[limits.class.No_Class.total]\nrunning_jobs = 3000"},
	{name: "maintenance", rules: "[[maintenance]]\nstart = 2027-03-01T02:00:00Z\nduration = '8h'"},
	{name: "depth-10", rules: "[scheduler]\nreservation_depth = 10"},
	{name: "bestfit", rules: "[scheduler]\nbackfill = 'BESTFIT'"},
	{name: "greedy", rules: "[scheduler]\nbackfill = 'GREEDY'"},
	{name: "preemption", rules: "[[preemption.rules]]\nqos = 'high'\nvictim_qos = ['low']", change: func(r *rand.Rand, spec *pb.StepSpec) {
		spec.Request.Qos = oneOf(r, "high", "low", "", "", "", "")
	}},
}

func (w workload) submit(s *site, r *rand.Rand) {
	spec := &pb.StepSpec{Request: inClass(policy.NoClass, mixedRequest(r))}
	if w.change != nil {
		w.change(r, spec)
	}
	s.submitJob(fmt.Sprint("user", r.IntN(cmp.Or(w.users, 1000))), &pb.JobSpec{Steps: []*pb.StepSpec{spec}})
}

// largeSite has 10,000 nodes of 32 CPUs and 100,000 waiting jobs. Its nodes are full unless idle is set.
func largeSite(b *testing.B, w workload, domains int, idle bool) (*site, *rand.Rand) {
	b.Helper()
	specs, r := nodes(10_000, 32), rand.New(rand.NewPCG(1, 1))
	for i, spec := range specs {
		spec.Domain, spec.MemoryMb, spec.Gpus = fmt.Sprint(i%domains), oneOf[uint64](r, 128_000, 128_000, 256_000), oneOf[uint32](r, 0, 0, 0, 4)
		spec.Features = oneOf(r, nil, []string{"fast"})
	}
	s := newSite(b, w.rules, specs...)
	for range 300 {
		for range 100 {
			w.submit(s, r)
		}
		if s.now = s.now.Add(state.Second); !idle {
			s.settle()
		}
	}
	for waiting := len(slices.DeleteFunc(slices.Collect(s.Live()), func(step *state.Step) bool { return step.Phase.Active() })); waiting < 100_000; waiting++ {
		w.submit(s, r)
	}
	if !idle {
		s.settle()
	}
	return s, r
}

// stopwatch returns a reader of the processor time used, which other programs do not disturb as they do the clock.
func stopwatch(b *testing.B) func() time.Duration {
	b.Helper()
	runtime.GC()
	runtime.LockOSThread()
	b.Cleanup(runtime.UnlockOSThread)
	read := func() time.Duration {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
			b.Fatal(err)
		}
		return time.Duration(now.Nano())
	}
	began := read()
	return func() time.Duration { return read() - began }
}

// repeat times a function by the clock and by the processor, each time without the garbage of the last.
func repeat(b *testing.B, run func()) {
	b.Helper()
	used := stopwatch(b)
	var times []time.Duration
	for b.Loop() {
		b.StopTimer()
		runtime.GC()
		b.StartTimer()
		began := used()
		run()
		times = append(times, used()-began)
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-cpu-ms")
}

// BenchmarkColdPass indexes the state and makes the first pass. The target is 100 ms.
func BenchmarkColdPass(b *testing.B) {
	for _, w := range usual {
		for _, nodes := range []string{"full", "idle"} {
			b.Run(w.name+"/"+nodes, func(b *testing.B) {
				s, _ := largeSite(b, w, 1, nodes == "idle")
				repeat(b, func() {
					s.stale, s.bookings = true, nil
					s.Plan(s.now)
				})
			})
		}
	}
}

// BenchmarkOneEvent applies an arrival or an end and makes a pass, in one domain. The target is 1 ms at p99.
func BenchmarkOneEvent(b *testing.B) {
	for _, w := range usual {
		b.Run(w.name, func(b *testing.B) { timeEvents(b, w, 1) })
	}
}

// BenchmarkAwkwardEvent is BenchmarkOneEvent under other policies and jobs.
func BenchmarkAwkwardEvent(b *testing.B) {
	for _, w := range awkward {
		b.Run(w.name, func(b *testing.B) { timeEvents(b, w, 1) })
	}
}

// BenchmarkDomains is BenchmarkOneEvent for one shard of the same cluster, split into domains.
func BenchmarkDomains(b *testing.B) {
	for _, domains := range []int{1, 2, 4, 8} {
		b.Run(fmt.Sprint(domains), func(b *testing.B) { timeEvents(b, workload{}, domains) })
	}
}

func timeEvents(b *testing.B, w workload, domains int) {
	b.Helper()
	s, r := largeSite(b, w, domains, false)
	running := slices.DeleteFunc(slices.Collect(s.Live()), func(step *state.Step) bool { return !step.Phase.Active() })
	var times []time.Duration
	var total time.Duration
	used := stopwatch(b)
	for b.Loop() {
		s.now = s.now.Add(100)
		began := used()
		if i := r.IntN(len(running)); r.IntN(2) == 0 {
			if running[i].Phase.Active() {
				s.end(running[i])
			}
			running[i], running = running[len(running)-1], running[:len(running)-1]
		} else {
			w.submit(s, r)
		}
		took := (used() - began) / time.Duration(domains)
		for i, m := range s.shards {
			began = used()
			plan := m.Plan(s.now)
			if i == 0 {
				took += used() - began
			}
			for _, proposal := range plan.Proposals {
				if s.carryOut(proposal); proposal.GetStart() != nil {
					running = append(running, s.Step(state.StepIDOf(proposal.GetStart())))
				}
			}
		}
		times, total = append(times, took), total+took
	}
	slices.Sort(times)
	b.ReportMetric(float64(total)/float64(len(times)), "ns/op")
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
}

// BenchmarkConservativePlan books 10,000 jobs of 1 to 256 CPUs on 320 full nodes of 8. The target is 1 s.
// Again moves them all forward after an early end.
func BenchmarkConservativePlan(b *testing.B) {
	for _, sizes := range []string{"uniform", "powers", "nodes"} {
		s, r := newSite(b, byArrival+"reservation_depth = 'all'", nodes(320, 8)...), rand.New(rand.NewPCG(1, 1))
		for range 320 {
			s.run("ada", perNode(1, 8, 60+r.Int64N(1380)))
		}
		for range 10_000 {
			minutes := 10 + r.Int64N(1431)
			s.submit("ada", map[string]*pb.Request{
				"uniform": cpus(1+r.Uint32N(256), minutes), "powers": cpus(1<<r.IntN(9), minutes), "nodes": perNode(1+r.Uint32N(32), 1<<r.IntN(4), minutes),
			}[sizes])
		}
		b.Run(sizes, func(b *testing.B) {
			repeat(b, func() {
				s.stale, s.bookings = true, nil
				if s.Plan(s.now); len(s.bookings) != 10_000 {
					b.Fatalf("%d steps are booked", len(s.bookings))
				}
			})
		})
		b.Run(sizes+"/again", func(b *testing.B) {
			s.settle()
			repeat(b, func() {
				s.end(slices.Collect(s.Live())[0])
				s.settle()
			})
		})
	}
}

// BenchmarkBurst passes identical steps through 64 slots, with a pass after each end. The time is for one step.
func BenchmarkBurst(b *testing.B) {
	s := newSite(b, "", nodes(1, 64)...)
	job := s.submitJob("ada", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: perNode(1, 1, 60), Count: uint32(b.N)}}})
	for i := range job.Steps {
		s.settle()
		s.now++
		s.end(&job.Steps[i])
	}
}

// BenchmarkReasons finds the reasons of 100,000 waiting jobs.
func BenchmarkReasons(b *testing.B) {
	s, _ := largeSite(b, workload{}, 1, false)
	for b.Loop() {
		s.Plan(s.now)
		for step := range s.Live() {
			s.Reason(step)
		}
	}
}

// BenchmarkAdmit admits mixed requests on 10,000 nodes.
func BenchmarkAdmit(b *testing.B) {
	s, r := largeSite(b, workload{}, 1, true)
	for b.Loop() {
		if _, err := Admit(s.State, "ada", mixedRequest(r)); err != nil && pb.AsError(err).GetCode() != pb.Invalid {
			b.Fatal(err)
		}
	}
}
