package forecast_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/forecast"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/workload"
)

const (
	monday = state.Time(1_767_571_200_000)
	easy   = "[scheduler]\norder = \"arrival\"\n"
)

type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

// live is a cluster with a past, whose own matchers are what a forecast has to foresee.
type live struct {
	*simulator.Engine
	t failer
}

func newLive(t failer, policy string, nodes, cpus, domains int) *live {
	s := state.New(state.Options{})
	must(t, s.Apply(&pb.Event{Fact: &pb.Event_PolicyApplied{PolicyApplied: &pb.PolicyApplied{Toml: policy}}}))
	for i := range nodes {
		node := &pb.NodeSpec{Name: fmt.Sprint("n", i), Domain: fmt.Sprint("d", i*domains/nodes), Cpus: uint32(cpus), MemoryMb: 1000 * uint64(cpus)}
		must(t, s.Apply(&pb.Event{TimeMs: int64(monday), Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: node}}}))
	}
	engine, err := simulator.NewEngine(s)
	must(t, err)
	engine.Begin(monday)
	return &live{engine, t}
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (l *live) request(text string) *pb.Request {
	request := &pb.Request{}
	must(l.t, prototext.Unmarshal([]byte(text), request))
	request.CpusPerTask = max(request.GetCpusPerTask(), 1)
	_, err := matcher.Admit(l.State, "ann", request)
	must(l.t, err)
	return request
}

func (l *live) queue(user string, steps ...*pb.StepSpec) state.StepID {
	record := &pb.JobRecord{Id: uint64(l.State.LastJob + 1), User: user, Spec: &pb.JobSpec{Steps: steps}}
	must(l.t, l.Apply(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: record}}}))
	return state.StepID{Job: l.State.LastJob}
}

func (l *live) submit(format string, args ...any) state.StepID {
	defer l.Settle()
	return l.queue("ann", &pb.StepSpec{Request: l.request(fmt.Sprintf(format, args...))})
}

func (l *live) runUntil(end state.Time) {
	for l.Next() < end {
		l.Advance(l.Next())
		l.Settle()
	}
}

func (l *live) scene() *forecast.Scene {
	scene := forecast.Capture(l.State, l.Now())
	scene.Bookings = map[string][]*pb.Booking{}
	l.Matchers(func(domain string, m *matcher.Matcher, _ *state.State) { scene.Bookings[domain] = m.Bookings() })
	return scene
}

func (l *live) forecast(scene *forecast.Scene) *forecast.Forecast {
	f, err := scene.Forecast(forecast.Unlimited)
	must(l.t, err)
	return f
}

func (l *live) advice(id state.StepID) (texts []string) {
	advice, err := l.scene().Advise(forecast.Unlimited, id)
	must(l.t, err)
	for _, one := range advice {
		texts = append(texts, one.GetText())
	}
	return texts
}

func (l *live) windows(task string) []*pb.Window {
	windows, err := l.scene().Windows(forecast.Unlimited, "ann", l.request("total_tasks:1 wall_limit_s:1 "+task))
	must(l.t, err)
	return windows
}

func spent() bool { return true }

func after(d state.Duration) int64 { return int64(monday.Add(d)) }

// blocked has 3 of 8 CPUs free for 5:40, after which a job that needs them all runs for an hour.
func blocked(t failer, policy string) *live {
	l := newLive(t, easy+policy, 2, 4, 1)
	l.submit("total_tasks:5 wall_limit_s:20400")
	l.submit("total_tasks:8 wall_limit_s:3600")
	return l
}

func TestEstimatesFollowReservationsDependenciesAndHolds(t *testing.T) {
	l := blocked(t, "")
	hour := l.request("total_tasks:1 wall_limit_s:3600")
	long := l.submit("total_tasks:4 wall_limit_s:7200")
	afterLong := l.queue("ann", &pb.StepSpec{Request: hour, Dependency: &pb.Condition{Test: &pb.Condition_AfterJob{
		AfterJob: &pb.AfterJob{Job: uint64(long.Job), After: pb.After_AFTER_SUCCESS},
	}}})
	tomorrow := l.queue("ann", &pb.StepSpec{Request: hour, StartAfterMs: after(24 * state.Hour)})
	held := l.queue("ann", &pb.StepSpec{Request: hour, UserHold: true})
	f := l.forecast(l.scene())
	const free = 5*state.Hour + 40*state.Minute
	for id, want := range map[state.StepID]int64{
		{Job: 2}: after(free), long: after(free + state.Hour), afterLong: after(free + 3*state.Hour), tomorrow: after(24 * state.Hour), held: 0,
	} {
		if got := f.Estimate(id); got == nil || got.GetStartMs() != want || got.GetNotBeforeMs() != 0 {
			t.Errorf("step %v: got %v, want a start at %d", id, got, want)
		}
	}
	if got := f.Estimate(state.StepID{Job: 1}); got != nil {
		t.Errorf("a running step has the estimate %v", got)
	}
}

func TestAForecastCutShortGivesALowerBound(t *testing.T) {
	l := blocked(t, "")
	f, err := l.scene().Forecast(spent)
	must(t, err)
	if got := f.Estimate(state.StepID{Job: 2}); got.GetStartMs() != 0 || got.GetNotBeforeMs() != int64(monday) {
		t.Errorf("got %v", got)
	}
}

func TestAForecastEndsThoughTheCalendarDoesNot(t *testing.T) {
	l := newLive(t, "time_zone = \"UTC\"\n[[maintenance]]\nevery = \"day\"\nat = \"08:00\"\nduration = \"1h\"\n", 2, 4, 1)
	must(t, l.Apply(&pb.Event{Fact: &pb.Event_NodeModeSet{NodeModeSet: &pb.NodeModeSet{Node: "n0", Mode: pb.NodeMode_NODE_MODE_DRAINED}}}))
	never, late := l.submit("total_tasks:8 wall_limit_s:60"), l.submit("total_tasks:1 wall_limit_s:36000")
	f := l.forecast(l.scene())
	if f.Estimate(never).GetStartMs() != 0 || f.Estimate(never).GetNotBeforeMs() != 0 || f.Estimate(late).GetStartMs() != after(9*state.Hour) {
		t.Errorf("got %v and %v", f.Estimate(never), f.Estimate(late))
	}
}

func TestAStepsLoadEndsWithItAndOtherLoadStays(t *testing.T) {
	l := newLive(t, easy+"node_availability = \"COMBINED\"\n", 1, 4, 1)
	l.submit("total_tasks:3 wall_limit_s:3600")
	three := l.queue("ann", &pb.StepSpec{Request: l.request("total_tasks:3 wall_limit_s:60")})
	four := l.queue("ann", &pb.StepSpec{Request: l.request("total_tasks:4 wall_limit_s:60")})
	scene := l.scene()
	scene.Beats = map[string]*pb.HeartbeatRequest{"n0": {Node: "n0", Load: 4}}
	if f := l.forecast(scene); f.Estimate(three).GetStartMs() != after(state.Hour) || f.Estimate(four).GetStartMs() != 0 {
		t.Errorf("got %v and %v", f.Estimate(three), f.Estimate(four))
	}
}

func TestATrialQueuesNothing(t *testing.T) {
	l := blocked(t, "")
	spec := &pb.JobSpec{Steps: []*pb.StepSpec{{Request: l.request("total_tasks:2 wall_limit_s:20400"), Count: 5}}}
	got, err := l.scene().Try(forecast.Unlimited, "bob", spec, 2)
	must(t, err)
	if len(got) != 2 || got[0].GetStartMs() != int64(monday) || got[0].GetCpus() != 2 || got[1].GetStartMs() != after(400*state.Minute) || l.State.LastJob != 2 {
		t.Errorf("got %v", got)
	}
}

func TestAdvice(t *testing.T) {
	for request, want := range map[string][]string{
		"total_tasks:6 wall_limit_s:600":                              {"with at most 3 tasks"},
		"total_tasks:1 cpus_per_task:4 wall_limit_s:600":              {"with at most 3 CPUs for each task"},
		"total_tasks:1 memory_per_task_mb:3500 wall_limit_s:600":      {"with at most 3000 MB of memory for each task"},
		"min_nodes:2 max_nodes:2 tasks_per_node:2 wall_limit_s:600":   {"with at most 1 node"},
		"total_tasks:1 sharing:SHARING_EXCLUSIVE wall_limit_s:600":    {"if it shared its nodes"},
		"total_tasks:6 wall_limit_s:86400":                            {"with at most 3 tasks and a wall limit of 5:40:00 or less"},
		"total_tasks:1 wall_limit_s:86400":                            nil, // its reason has the limit
		"total_tasks:1 requirements:'Machine==\"n0\"' wall_limit_s:9": nil,
	} {
		l := blocked(t, "node_allocation = \"FIRSTAVAILABLE\"\n")
		if got := l.advice(l.submit("%s", request)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func TestAdviceAndWindowsKeepWithinLimits(t *testing.T) {
	l := newLive(t, "[limits.each_user]\ncpus = 6\ncpu_run_minutes = 600\n", 2, 4, 1)
	l.submit("total_tasks:2 wall_limit_s:3600")
	if got := l.windows(""); len(got) != 1 || got[0].GetTasks() != 4 || got[0].GetLengthS() != 7200 {
		t.Errorf("windows: %v", got)
	}
	want := []string{"with a wall limit of 4:00:00 or less", "with at most 1 task"}
	if got := l.advice(l.submit("total_tasks:2 wall_limit_s:18000")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWindows(t *testing.T) {
	l := newLive(t, easy+"[classes.any]\n[classes.short]\nmax_wall_limit = \"1h\"\n", 2, 4, 1)
	l.submit("class:'any' total_tasks:5 wall_limit_s:20400")
	l.submit("class:'any' total_tasks:7 wall_limit_s:3600")
	for task, want := range map[string]string{
		"class:'any'":                         "3 for 20400, 1 for 0, ",
		"class:'any' memory_per_task_mb:1500": "2 for 20400, ",
		"class:'short'":                       "3 for 3600, ",
		"class:'any' cpus_per_task:4":         "",
	} {
		got := ""
		for _, window := range l.windows(task) {
			got += fmt.Sprintf("%d for %d, ", window.GetTasks(), window.GetLengthS())
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", task, got, want)
		}
	}
}

// busy draws a cluster with a queue. Calling what it returns again gives its twin.
func busy(t *rapid.T, policy string, nodes, domains int) func() *live {
	type job struct{ tasks, minutes int }
	jobs := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) job {
		return job{rapid.IntRange(1, 8*nodes/domains).Draw(t, "tasks"), rapid.IntRange(1, 300).Draw(t, "minutes")}
	}), 2, 15).Draw(t, "jobs")
	elapsed := state.Duration(rapid.IntRange(0, 200).Draw(t, "elapsed")) * state.Minute
	return func() *live {
		l := newLive(t, policy, nodes, 8, domains)
		for _, j := range jobs {
			l.submit("total_tasks:%d wall_limit_s:%d", j.tasks, 60*j.minutes)
		}
		l.runUntil(monday.Add(elapsed + state.Second))
		return l
	}
}

func TestEstimatesComeTrue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := rapid.SampledFrom([]string{
			"", easy, easy + "backfill = 'NONE'", easy + "backfill = 'BESTFIT'", easy + "reservation_depth = 'all'",
			easy + "accumulate_for = '20m'\ndefer_for = '30m'", "[scheduler]\nreservation_policy = 'HIGHEST'",
		}).Draw(t, "policy")
		domains := rapid.IntRange(1, 2).Draw(t, "domains")
		l := busy(t, policy, domains*rapid.IntRange(1, 3).Draw(t, "nodes"), domains)()
		f := l.forecast(l.scene())
		l.OnStart = func(step *state.Step) {
			if got := f.Estimate(step.ID()); got.GetStartMs() != int64(l.Now()) {
				t.Fatalf("step %v started at %d, and the estimate was %v", step.ID(), l.Now(), got)
			}
		}
		l.runUntil(simulator.Never)
	})
}

func TestWindowsAreTrueAndAsWideAsCanBe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		twin := busy(t, easy, rapid.IntRange(1, 3).Draw(t, "nodes"), 1)
		for _, window := range twin().windows("") {
			for extra := range uint32(2) {
				l, tasks := twin(), window.GetTasks()+extra
				if int(tasks) > 8*len(l.State.Nodes) {
					continue
				}
				id := l.submit("total_tasks:%d wall_limit_s:%d", tasks, window.GetLengthS())
				if started := l.State.Step(id).Run != nil; started != (extra == 0) {
					t.Fatalf("window %v: %d tasks started: %t", window, tasks, started)
				}
			}
		}
	})
}

// BenchmarkLongQueue is the cost of the parts of an answer with 100,000 jobs waiting on 320 nodes in two domains.
func BenchmarkLongQueue(b *testing.B) {
	l := newLive(b, "", workload.Nodes, workload.NodeCPUs, workload.Domains)
	for _, job := range workload.Generate(workload.Config{Seed: 1, Jobs: 100_000, Load: 1}).Records {
		l.queue(simulator.UserName(job.User), &pb.StepSpec{Request: &pb.Request{TotalTasks: uint32(job.Procs), CpusPerTask: 1, WallLimitS: job.RequestedTime}})
	}
	l.Settle()
	scene := l.scene()
	b.Run("capture", func(b *testing.B) {
		for b.Loop() {
			l.scene()
		}
	})
	b.Run("first pass", func(b *testing.B) {
		for b.Loop() {
			_, err := scene.Forecast(spent)
			must(b, err)
		}
	})
	b.Run("whole queue", func(b *testing.B) {
		for b.Loop() {
			l.forecast(scene)
		}
	})
}
