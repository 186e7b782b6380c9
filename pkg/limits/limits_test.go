package limits

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/state/statetest"
)

type cluster struct {
	*statetest.Story
	*Ledger
}

func newCluster(t statetest.T, policy string) cluster {
	s := statetest.New(t, policy)
	s.Node("node", 1000)
	s.Account("science", "")
	s.Account("physics", "science", "ann", "bob")
	return cluster{s, NewLedger(s.State)}
}

func (c cluster) check(step *state.Step, cpus int64) *pb.Reason {
	return c.Check(step, Demand{Nodes: 1, CPUs: cpus, MemoryMB: cpus << 10}, c.Now)
}

// fill starts Ann's steps until a limit refuses one, and returns how many and why.
func (c cluster) fill(request *pb.Request, cpus uint32) (int, *pb.Reason) {
	for started := range 200 {
		step := c.Submit("ann", request)
		if reason := c.check(step, int64(cpus)); reason != nil {
			return started, reason
		}
		c.Start(step, "node", cpus)
	}
	return 200, nil
}

func TestRunMinutesVector(t *testing.T) {
	c := newCluster(t, "[limits.account.physics.total]\ncpu_run_minutes = 1000")
	request := &pb.Request{Account: "physics", TotalTasks: 10, WallLimitS: 3600}
	a, b := c.Submit("ann", request), c.Submit("bob", request)
	c.Start(a, "node", 10)
	minute20 := c.Now.Add(20 * state.Minute)
	if reason := c.check(b, 10); reason.GetNeed() != 600 || reason.GetFree() != 400 || reason.GetUntilMs() != int64(minute20) {
		t.Errorf("at the start B is refused with %v", reason)
	}
	if c.Check(b, Demand{CPUs: 10}, minute20-1) == nil || c.Check(b, Demand{CPUs: 10}, minute20) != nil {
		t.Error("B does not fit from minute 20 exactly")
	}
	if reason := c.check(b, 20); reason == nil || reason.GetUntilMs() != 0 {
		t.Errorf("C, which never fits, gets %v", reason)
	}
	if err := Screen(c.State, "ann", &pb.Request{Account: "physics", TotalTasks: 20, WallLimitS: 3600}, 3600); err == nil {
		t.Error("C was admitted")
	}
	if c.Pass(5 * state.Hour); c.check(b, 17) == nil {
		t.Error("a step past its limit made room that there is not")
	}
}

func TestHierarchyVector(t *testing.T) {
	const rules = "[qos.q]\n%s\n[limits.class.c.each_user]\nrunning_jobs = 20\n[limits.qos.q.each_user]\nrunning_jobs = 7\n" +
		"[limits.user.ann.each_user]\nrunning_jobs = 4\nqueued_jobs = 50"
	c := newCluster(t, fmt.Sprintf(rules, ""))
	request := &pb.Request{Class: "c", Qos: "q"}
	if started, _ := c.fill(request, 1); started != 20 {
		t.Errorf("%d run, and the class's looser 20 should win", started)
	}
	job := func(steps uint32) *pb.JobSpec {
		return &pb.JobSpec{Steps: []*pb.StepSpec{{Request: request, Count: steps}}}
	}
	if c.Admit("ann", job(29)) != nil || c.Admit("ann", job(30)) == nil {
		t.Error("with 21 queued, the user's limit of 50 does not admit just 29 more")
	}
	if started, _ := newCluster(t, fmt.Sprintf(rules, "over_class = true")).fill(request, 1); started != 7 {
		t.Errorf("%d run under a qos that goes over the class", started)
	}
}

func TestEachLimit(t *testing.T) {
	for rules, want := range map[string]string{
		"[limits.each_user]\nrunning_jobs = 3":                                             "3: user ann is at its running_jobs limit of 3",
		"[limits.total]\nnodes = 2":                                                        "2: it needs 1, and the nodes limit of the cluster leaves 0",
		"[limits.group.g.total]\ncpus = 5":                                                 "2: it needs 2, and the cpus limit of group g leaves 1",
		"[limits.class.'*'.total]\nmemory = '7GB'":                                         "3: it needs 2048 MB, and the memory limit of class c leaves 1024 MB",
		"[limits.job]\ncpus = 1":                                                           "0: it needs 2, and the cpus limit of one job leaves 1",
		"[limits.account.science.each_user]\njobs_per_week = 4":                            "4: user ann in account science is at its jobs_per_week limit of 4",
		"[limits.account.science.total]\ncpus = 4\n[limits.user.ann.each_user]\ncpus = 99": "2: it needs 2, and the cpus limit of account science leaves 0",
		"[limits.each_user]\ncpus = 2\nnodes = 9\n[limits.user.ann.each_user]\ncpus = -1":  "9: it needs 1, and the nodes limit of user ann leaves 0",
		"[limits.total]\nmemory_gb_run_minutes = 500":                                      "4: it needs 120, and the memory_gb_run_minutes limit of the cluster leaves 20",
		"[qos.q]\nusage_factor = 0.5\n[limits.qos.q.total]\nnode_run_minutes = 100":        "3: it needs 30, and the node_run_minutes limit of qos q leaves 10",
	} {
		started, reason := newCluster(t, rules).fill(&pb.Request{Account: "physics", Class: "c", Group: "g", Qos: "q", WallLimitS: 3600}, 2)
		if got := fmt.Sprint(started, ": ", accounts.Explain(reason)); got != want {
			t.Errorf("under %q:\n got %s\nwant %s", rules, got, want)
		}
	}
}

func TestStartsOutliveTheirJobsUntilTheSitesWeekOrMonthEnds(t *testing.T) {
	c := newCluster(t, "time_zone = 'Europe/Berlin'\n[limits.each_user]\njobs_per_week = 2\njobs_per_month = 3")
	for range 2 {
		step := c.Submit("ann", &pb.Request{})
		c.Start(step, "node", 1)
		c.Requeue(step, &pb.Result{})
		if reason := c.check(step, 1); reason != nil {
			t.Fatalf("a second attempt counts as a job: %v", reason)
		}
		c.Start(step, "node", 1)
		c.End(step, &pb.Result{})
		c.Apply(&pb.Event{Fact: &pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{Job: uint64(step.Job.ID)}}})
	}
	c.State = c.Restored()
	c.Ledger = NewLedger(c.State)
	for _, want := range []struct {
		started int
		until   string
	}{{0, "2020-03-08T23:00:00Z"}, {1, "2020-03-31T22:00:00Z"}, {2, "2020-04-05T22:00:00Z"}} {
		started, reason := c.fill(&pb.Request{}, 1)
		if c.Now = state.Time(reason.GetUntilMs()); started != want.started || c.Now.Std().UTC().Format(time.RFC3339) != want.until {
			t.Fatalf("%d started and the next waits until %v, want %v", started, c.Now.Std().UTC(), want)
		}
	}
}

func TestParkedStepsTakeNoPlacesFromOthers(t *testing.T) {
	c := newCluster(t, "[limits]\nover_queue_limit = 'park'\neach_user.queued_jobs = 2\ntotal.waiting_jobs = 3")
	var steps []*state.Step
	for _, user := range []string{"ann", "ann", "ann", "ann", "bob", "bob"} {
		steps = append(steps, c.Submit(user, &pb.Request{}))
	}
	expect := func(want string) {
		t.Helper()
		var got strings.Builder
		for _, step := range steps {
			got.WriteByte(map[string]byte{"": '.', "queued_jobs": 'u', "waiting_jobs": 't'}[c.Parked(step).GetResource()])
		}
		if got.String() != want {
			t.Errorf("parked %s, want %s", got.String(), want)
		}
	}
	expect("..uu.t")
	c.Start(steps[0], "node", 1)
	expect("..uu..")
	c.Pass(state.Hour).End(steps[0], &pb.Result{})
	expect("...u.t")
	c.SetPolicy(c.State.Policy.Text)
	if c.Eligible(steps[2]) != c.Now || c.Eligible(steps[1]) != steps[1].Eligible {
		t.Error("age does not count from when a step was let in")
	}
	c.Adjust(steps[1], &pb.Controls{UserHold: true})
	expect(".....t")
	c.Adjust(steps[5], &pb.Controls{ExemptFrom: []string{policy.AllLimits}})
	expect("......")
}

const tangle = `
[limits]
over_queue_limit = "park"
each_user = {queued_jobs = 4, running_jobs = 3, jobs_per_week = 6}
total = {waiting_jobs = 5, cpu_run_minutes = 2000}
class.a = {each_user = {waiting_jobs = 2, cpus = 5}, total = {queued_jobs = 4}}
account.science.total = {queued_jobs = 6, cpus = 9}
`

// The dispatcher and each scheduler may have loaded their state at different times, and must still agree.
func TestLedgerIsAFunctionOfTheState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, tangle)
		told := map[*state.Step]bool{}
		c.OnParked = func(step *state.Step) { told[step] = true }
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			wasParked, revisions := map[*state.Step]bool{}, map[*state.Step]uint32{}
			for step := range c.State.Live() {
				wasParked[step], revisions[step] = c.Parked(step) != nil, step.Revision
			}
			clear(told)
			c.Random(t, func() (string, *pb.Request) {
				pick := func(names ...string) string { return rapid.SampledFrom(names).Draw(t, "name") }
				return pick("ann", "bob"), &pb.Request{Class: pick("a", "b"), Account: pick("physics", ""), WallLimitS: 4 * 3600}
			})
			waiting := slices.DeleteFunc(slices.Collect(c.State.Live()), func(step *state.Step) bool { return step.Phase != state.Waiting })
			for _, step := range waiting {
				c.Reserve(step, Demand{CPUs: 1}, c.Now)
			}
			c.Release()
			restored := c.Restored()
			fresh := NewLedger(restored)
			for _, step := range waiting {
				if got, want := c.Check(step, Demand{CPUs: 2}, c.Now), fresh.Check(restored.Step(step.ID()), Demand{CPUs: 2}, c.Now); !proto.Equal(got, want) {
					t.Fatalf("step %v: the ledger says %v, and a new one %v", step.ID(), got, want)
				}
				if was, known := wasParked[step]; known && step.Revision == revisions[step] && was != (c.Parked(step) != nil) && !told[step] {
					t.Fatalf("nobody was told that step %v was parked or let go", step.ID())
				}
			}
		}
	})
}

func TestReservedStartsCount(t *testing.T) {
	c := newCluster(t, "[limits.each_user]\ncpus = 4")
	first, second := c.Submit("ann", &pb.Request{}), c.Submit("ann", &pb.Request{})
	if c.Reserve(first, Demand{CPUs: 3}, c.Now); c.check(second, 2) == nil {
		t.Error("two planned starts pass the limit together")
	}
	if c.Release(); c.check(second, 4) != nil {
		t.Error("a released start still counts")
	}
}

func TestScreenLowersOnlyWhatWasLeftOpen(t *testing.T) {
	c := newCluster(t, "[limits.job]\nwall = '2h'\nnodes = 4")
	request := &pb.Request{MinNodes: 2, MaxNodes: 9, TasksPerNode: 1, WallLimitS: 24 * 3600}
	if FillAccount(c.State, "ann", request); Screen(c.State, "ann", request, 0) != nil || request.GetWallLimitS() != 7200 || request.GetMaxNodes() != 4 || request.GetAccount() != "physics" {
		t.Errorf("the request became %v", request)
	}
	for user, request := range map[string]*pb.Request{
		"ann": {Account: "physics", WallLimitS: 7201}, "bob": {Account: "physics", MinNodes: 5}, "stranger": {Account: "physics"},
	} {
		if Screen(c.State, user, request, request.GetWallLimitS()) == nil {
			t.Errorf("%v of %s was admitted", request, user)
		}
	}
	if err := Screen(c.State, "stranger", &pb.Request{Account: "a label"}, 0); err != nil {
		t.Error(err)
	}
}

// BenchmarkStep takes a step through its life, with 100,000 waiting.
func BenchmarkStep(b *testing.B) {
	for name, rules := range map[string]string{"no limits": "", "every kind": strings.NewReplacer("= 4", "= 400000", "= 5", "= 50000").Replace(tangle)} {
		b.Run(name, func(b *testing.B) {
			c, request := newCluster(b, rules), &pb.Request{Class: "a", Account: "physics", WallLimitS: 60}
			c.SubmitJob("bob", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: request, Count: 100_000}}})
			for b.Loop() {
				step := c.Submit("ann", request)
				c.check(step, 1)
				c.Start(step, "node", 1)
				c.End(step, nil)
				c.Events = c.Events[:0]
			}
		})
	}
}
