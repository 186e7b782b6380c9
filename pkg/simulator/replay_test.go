package simulator

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/swf"
)

func record(number, submit, procs, run, limit int64) swf.Record {
	r := swf.Blank()
	r.Number, r.Submit, r.Procs, r.Run, r.RequestedTime, r.User = number, submit, procs, run, limit, 1
	return r
}

func logOf(procs int, records ...swf.Record) *swf.Log {
	return &swf.Log{Header: []swf.Field{{Name: "MaxProcs", Value: strconv.Itoa(procs)}}, Records: records}
}

func preset(name string) string {
	text, _ := Preset(name)
	return text
}

func replayed(t testing.TB, log *swf.Log, config Config) *Result {
	t.Helper()
	result, err := Replay(log, config)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func waitsOf(result *Result) (waits []int64) {
	for _, job := range result.Jobs {
		waits = append(waits, job.Wait)
	}
	return waits
}

// naive schedules a log on a pool second by second, with a count of the CPUs planned for each second.
type naive struct {
	jobs    []swf.Record
	planned []int64
	starts  []int64
	procs   int64
}

func (n *naive) plan(job int, start, sign int64) {
	for at := start; at < start+n.jobs[job].RequestedTime; at++ {
		n.planned[at] += sign * n.jobs[job].Procs
	}
}

func (n *naive) earliest(job int, now int64) int64 {
	for slices.Max(n.planned[now:now+n.jobs[job].RequestedTime])+n.jobs[job].Procs > n.procs {
		now++
	}
	return now
}

// pass plans the waiting jobs afresh, or under conservative backfill the new ones, and after an end all of them.
func (n *naive) pass(scheduler string, now int64, waiting []int, anyEnded bool) {
	head, shadow := -1, int64(0)
	for _, job := range waiting {
		booked := n.starts[job] >= 0
		if booked && anyEnded {
			n.plan(job, n.starts[job], -1)
		} else if booked {
			continue
		}
		switch start := n.earliest(job, now); {
		case start == now || scheduler == "conservative":
			n.starts[job] = start
			n.plan(job, start, 1)
		case scheduler == "fcfs":
			return
		case head < 0:
			head, shadow = job, start
			n.plan(head, shadow, 1)
		}
	}
	if head >= 0 {
		n.plan(head, shadow, -1)
	}
}

func naiveWaits(scheduler string, jobs []swf.Record, procs int64) (waits []int64) {
	n := &naive{jobs: jobs, planned: make([]int64, 10_000), starts: slices.Repeat([]int64{-1}, len(jobs)), procs: procs}
	for now := range int64(5000) {
		var waiting []int
		anyEnded, anyArrived := false, false
		for i, job := range jobs {
			switch start := n.starts[i]; {
			case start >= 0 && start+job.Run == now:
				n.plan(i, start, -1)
				anyEnded = true
			case job.Submit <= now && (start < 0 || start >= now):
				waiting, anyArrived = append(waiting, i), anyArrived || job.Submit == now
			}
		}
		if anyEnded || anyArrived {
			n.pass(scheduler, now, waiting, anyEnded)
		}
	}
	for i, job := range jobs {
		waits = append(waits, n.starts[i]-job.Submit)
	}
	return waits
}

func TestPresetsGiveTheWaitsOfANaiveScheduler(t *testing.T) {
	for seed := range uint64(60) {
		random, submit := rand.New(rand.NewPCG(seed, 0)), int64(0)
		var jobs []swf.Record
		for i := range int64(80) {
			limit := 1 + random.Int64N(50)
			submit += random.Int64N(3) * random.Int64N(10)
			jobs = append(jobs, record(i, submit, 1+random.Int64N(1+random.Int64N(16)), min(1+random.Int64N(60), limit), limit))
		}
		for _, scheduler := range []string{"fcfs", "easy", "conservative"} {
			got, want := waitsOf(replayed(t, logOf(16, jobs...), Config{Policy: preset(scheduler)})), naiveWaits(scheduler, jobs, 16)
			if !slices.Equal(got, want) {
				t.Fatalf("log %d under %s gives waits\n%v, want\n%v", seed, scheduler, got, want)
			}
		}
	}
}

// The third job arrives as the first ends early. Taken first, its arrival finds the second still blocked.
func TestThePassRuleDecidesWithinOneSecond(t *testing.T) {
	log := logOf(4, record(1, 0, 2, 10, 100), record(2, 0, 4, 10, 10), record(3, 10, 2, 50, 50))
	for rule, want := range map[PassRule][]int64{Instant: {0, 10, 10}, EachEvent: {0, 60, 0}} {
		if got := waitsOf(replayed(t, log, Config{Policy: preset("easy"), Pass: rule})); !slices.Equal(got, want) {
			t.Errorf("rule %d gives waits %v, want %v", rule, got, want)
		}
	}
}

func TestRecordsAreRepairedOrDropped(t *testing.T) {
	asked := record(2, 0, 1, 100, 50)
	asked.RequestedProcs = 4
	result := replayed(t, logOf(4, record(1, 20, 2, 5, -1), asked, record(3, 0, 5, 1, 1), record(4, 0, 1, 0, 1), record(5, -1, 1, 1, 1), record(6, 0, -1, 1, 1)), Config{})
	wantJobs := []Job{{Number: 2, User: 1, CPUs: 4, Run: 50}, {Number: 1, User: 1, CPUs: 2, Submit: 20, Wait: 30, Run: 5}}
	want := Summary{Jobs: 2, MeanWait: 15, P99Wait: 30, MaxWait: 30, MeanBoundedSlowdown: 2.25, Utilization: 210.0 / 4 / 55}
	if !reflect.DeepEqual(result.Jobs, wantJobs) || result.Summary != want || len(result.Dropped) != 4 {
		t.Errorf("got %+v", result)
	}
}

func TestGivenNodesKeepJobsWithinADomain(t *testing.T) {
	nodes := []*pb.NodeSpec{{Name: "a", Domain: "east", Cpus: 4}, {Name: "b", Domain: "west", Cpus: 4}}
	result := replayed(t, logOf(0, record(1, 0, 3, 100, 100), record(2, 0, 3, 200, 200), record(3, 5, 2, 10, 10), record(4, 5, 5, 10, 10)), Config{Nodes: nodes})
	if waits := waitsOf(result); !slices.Equal(waits, []int64{0, 0, 95}) || !strings.Contains(result.FirstRefusal.Error(), "job 4: the job can never run") {
		t.Errorf("the waits are %v, and the refusal %v", waits, result.FirstRefusal)
	}
}

func TestPreemptionIsSimulated(t *testing.T) {
	for mode, want := range map[string][]int64{"requeue": {60, 30}, "suspend": {20, 0}} {
		result := replayed(t, logOf(1, record(1, 0, 1, 100, 100), record(2, 10, 1, 20, 20)), Config{
			Policy:   "[[preemption.rules]]\nclass = '2'\nvictim_classes = ['1']\nmode = '" + mode + "'",
			Describe: func(job *swf.Record, r *pb.Request) { r.Class = strconv.FormatInt(job.Number, 10) },
		})
		if waits := waitsOf(result); !slices.Equal(waits, want) {
			t.Errorf("%s gives waits %v, want %v", mode, waits, want)
		}
	}
}

func TestAReplayEndsThoughAJobNeverStarts(t *testing.T) {
	rules := "time_zone = 'UTC'\n[limits.each_user]\ncpus = 1\n[[maintenance]]\nevery = 'Sunday'\nduration = '1h'"
	if result := replayed(t, logOf(4, record(1, 0, 2, 5, 5), record(2, 0, 1, 5, 5)), Config{Policy: rules}); result.Summary.Jobs != 1 || len(result.Dropped) != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestReplayErrors(t *testing.T) {
	stop, log := errors.New("stop"), logOf(4, record(1, 0, 1, 1, 1))
	if _, err := Replay(log, Config{Progress: func(int, int) error { return stop }}); !errors.Is(err, stop) {
		t.Errorf("stopping gives %v", err)
	}
	if _, err := Replay(&swf.Log{}, Config{}); err == nil || !strings.Contains(err.Error(), "MaxProcs") {
		t.Errorf("a log with no size gives %v", err)
	}
	if _, err := Replay(log, Config{Policy: "\nnonsense = 1"}); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("a bad policy gives %v", err)
	}
}
