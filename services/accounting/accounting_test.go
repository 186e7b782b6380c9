package accounting

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/databasetest"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/listing"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/standings"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

var completed = &pb.Result{Outcome: pb.Outcome_OUTCOME_COMPLETED}

// happen has seeded random things happen to steps.
func (r *rig) happen(seed, events int) {
	rapid.Custom(func(t *rapid.T) bool {
		pick := func(names ...string) string { return rapid.SampledFrom(names).Draw(t, "name") }
		for range events {
			r.Random(t, func() (string, *pb.Request) {
				return pick("ann", "bob", "cy"), &pb.Request{Class: pick("a", "b"), Account: pick("physics", "")}
			})
		}
		return true
	}).Example(seed)
}

// runArray runs an array's tasks on one CPU for a second each, ending them out of order.
func (r *rig) runArray(user string, size uint32) *state.Job {
	array := &pb.Array{Ranges: []*pb.IndexRange{{First: 10, Last: 10 + 2*(size-1), Stride: 2}}}
	job := r.SubmitJob(user, &pb.JobSpec{Name: "sweep-%a", Array: array, Steps: []*pb.StepSpec{{Request: &pb.Request{}, Launch: &pb.Launch{Output: "%j_%a"}}}})
	for i, index := range rand.New(rand.NewPCG(1, 2)).Perm(int(size)) {
		r.Start(&job.Steps[index], "node", 1)
		if r.Pass(state.Second).End(&job.Steps[index], completed); i%4000 == 3999 {
			r.commit(1000)
			r.total()
		}
	}
	return job
}

func (r *rig) endAll() {
	for step := range r.State.Live() {
		r.End(step, completed)
	}
}

// expectHistory compares with what a state that forgets nothing lists.
func (r *rig) expectHistory(request *pb.HistoryRequest) {
	r.t.Helper()
	var want []listed
	for step := range r.State.Select(state.Query{Selection: request.GetSelection(), Caller: "ann", IncludeEnded: true}) {
		if (step.Phase != state.Ended || int64(step.Ended) >= request.GetSinceMs()) && (request.GetUntilMs() == 0 || int64(step.Job.Submitted) < request.GetUntilMs()) {
			page := listing.NewPage("", request.GetDetails())
			page.Add(step)
			want = append(want, rowsOf(page.Response)...)
		}
	}
	got := r.history(request)
	for i := range min(len(got), len(want)) {
		if g, w := got[i], want[i]; !proto.Equal(g.job, w.job) || !proto.Equal(withoutHolds(g.step), withoutHolds(w.step)) || !proto.Equal(g.request, w.request) {
			r.t.Fatalf("%v: row %d is\n%v, want\n%v", request, i, g, w)
		}
	}
	if len(got) != len(want) {
		r.t.Errorf("%v: %d rows, want %d", request, len(got), len(want))
	}
}

// withoutHolds allows for history not keeping the holds of a step that has ended.
func withoutHolds(step *pb.StepInfo) *pb.StepInfo {
	step.UserHold = step.GetUserHold() && step.GetState() != pb.StepState_STEP_STATE_ENDED
	return step
}

func TestHistoryAndTotalsAreExactAcrossRestartsAndRivals(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, newDatabase func() Config) {
		r := newRig(t, newDatabase(), "time_zone = 'America/Chicago'\n[fairshare]\nhalf_life = 0\nbilling.memory_gb = 1")
		r.Node("node", 10_000)
		r.Account("physics", "", "ann", "bob", "cy")
		var cpuMs int64
		fairshare.NewMeter(r.State).OnCharge = func(c fairshare.Charge) { cpuMs += int64(c.Shares[0].GetCpus()) * int64(c.To-c.From) }
		r.restart()
		var array *state.Job
		middle := r.Now
		for round := range 8 {
			r.happen(round, 150)
			switch r.commit(1 + 40*round); round {
			case 2:
				array, middle = r.runArray("bob", 10_000), r.Now
			case 5:
				r.run() // a second instance, from here on
			default:
				r.total()
				r.happen(100+round, 30)
				r.commit(7)
				r.restart()
			}
		}
		r.commit(1000)
		id := uint64(array.ID)
		for _, request := range []*pb.HistoryRequest{
			{Details: true}, {Selection: &pb.Selection{Mine: true}}, {Selection: &pb.Selection{Users: []string{"ann", "cy"}, Classes: []string{"a"}}},
			{SinceMs: int64(middle.Add(2 * state.Hour)), UntilMs: int64(middle.Add(100 * state.Hour))},
			{Selection: &pb.Selection{Names: []string{"sweep-10"}}}, {Selection: &pb.Selection{States: []pb.StepState{pb.StepState_STEP_STATE_RUNNING}}},
			{Selection: &pb.Selection{Jobs: []*pb.JobRef{
				{Job: id, ArrayIndex: new(uint32(9000))}, {Job: id, ArrayIndex: new(uint32(11))}, {Job: id, Step: new(uint32(9999))},
				{Job: 1}, {Job: 1}, {Job: uint64(r.State.LastJob)}, {Job: math.MaxUint64},
			}}},
		} {
			r.expectHistory(request)
		}
		r.endAll()
		r.commit(50)
		total := r.total()
		if total.GetCpuMs() != cpuMs || total.GetBilledUnitMs() != 2*cpuMs || total.GetSteps() != int64(r.State.EndedSteps) || total.GetJobs() != int64(r.State.LastJob) {
			t.Errorf("the total is %v, want %d CPU ms in %d steps of %d jobs", total, cpuMs, r.State.EndedSteps, r.State.LastJob)
		}
		if got := call(r, api.Shares, &pb.SharesRequest{}).GetRows()[0].GetUsage(); math.Abs(got*1000/float64(2*cpuMs)-1) > 1e-9 {
			t.Errorf("the fairshare usage is %v s, want %d ms", got, 2*cpuMs)
		}
	})
}

func TestUsageIsSplitAtTheSitesMonthsAndAddsUpToCapacity(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, newDatabase func() Config) {
		const hour = int64(state.Hour)
		r := newRig(t, newDatabase(), "time_zone = 'Europe/Berlin'\n[allocations]\nperiod_months = 3")
		r.Now = state.At(time.Date(2020, 3, 31, 18, 0, 0, 0, time.UTC)) // four hours before April
		r.Node("node", 8)
		r.Account("science", "")
		r.Account("physics", "science", "ann")
		step := r.Submit("ann", &pb.Request{Account: "physics", WallLimitS: 10 * 3600})
		r.Pass(state.Hour).Start(step, "node", 2)
		r.Pass(2 * state.Hour).Apply(&pb.Event{Fact: &pb.Event_NodeModeSet{NodeModeSet: &pb.NodeModeSet{Node: "node", Mode: pb.NodeMode_NODE_MODE_DRAINED}}})
		r.Pass(3*state.Hour).End(step, &pb.Result{Usage: &pb.Usage{UserCpuUs: 4 * 3600e6, SystemCpuUs: 3600e6, PeakMemoryKb: 512 << 10}})
		r.Pass(state.Hour).Apply(&pb.Event{Fact: &pb.Event_NodeRemoved{NodeRemoved: &pb.NodeRemoved{Node: "node"}}})
		r.commit(3)
		r.restart()
		want := &pb.UsageResponse{
			Rows: []*pb.UsageRow{
				{When: 202003, User: "ann", BilledUnitMs: 6 * hour, CpuMs: 6 * hour, MemoryMbS: 2048 * 3 * 3600},
				{
					When: 202004, User: "ann", BilledUnitMs: 4 * hour, CpuMs: 4 * hour, MemoryMbS: 2048 * 2 * 3600, Jobs: 1, Steps: 1,
					RequestedCpuMs: 10 * hour, UsedCpuMs: 5 * hour, RequestedMemoryMbS: 2048 * 5 * 3600, UsedMemoryMbS: 512 * 5 * 3600, RequestedWallMs: 10 * hour, UsedWallMs: 5 * hour,
				},
			},
			Capacity: []*pb.CapacityRow{
				{When: 202003, CapacityCpuMs: 32 * hour, UsedCpuMs: 6 * hour, IdleCpuMs: 20 * hour, DownCpuMs: 6 * hour},
				{When: 202004, CapacityCpuMs: 24 * hour, UsedCpuMs: 4 * hour, DownCpuMs: 20 * hour},
			},
		}
		request := &pb.UsageRequest{Accounts: []string{"science"}, By: []pb.UsageKey{pb.UsageKey_USAGE_KEY_MONTH, pb.UsageKey_USAGE_KEY_USER}}
		if got := call(r, api.Usage, request); !proto.Equal(got, want) {
			t.Errorf("by month:\n got %v\nwant %v", got, want)
		}
		request.By[0], want.Rows[0].When, want.Capacity[0].When = pb.UsageKey_USAGE_KEY_PERIOD, 202001, 202001
		if got := call(r, api.Usage, request); !proto.Equal(got, want) {
			t.Errorf("by quarter:\n got %v\nwant %v", got, want)
		}
	})
}

// Jobs move from the books to the database while they are being looked for.
func TestEndedJobIsAlwaysFound(t *testing.T) {
	r := newRig(t, Config{Dir: t.TempDir()}, "")
	r.Node("node", 1)
	r.restart()
	var ended atomic.Uint64
	var readers sync.WaitGroup
	const jobs = 150
	for reader := range 3 {
		readers.Go(func() {
			for last := uint64(0); last < jobs && !t.Failed(); {
				request, first := &pb.HistoryRequest{Selection: &pb.Selection{}}, uint64(1)
				if last = ended.Load(); reader > 0 && last > 5 {
					for first = last - 5; len(request.Selection.Jobs) < 6; {
						request.Selection.Jobs = append(request.Selection.Jobs, &pb.JobRef{Job: first + uint64(len(request.Selection.Jobs))})
					}
				}
				rows := r.history(request)
				for id := first; id <= last; id++ {
					if i := int(id - first); i >= len(rows) || rows[i].job.GetId() != id || rows[i].step.GetState() != pb.StepState_STEP_STATE_ENDED {
						t.Errorf("job %d had ended, and is missing or live among %d rows", id, len(rows))
						return
					}
				}
			}
		})
	}
	for range jobs {
		r.End(r.Submit("ann", &pb.Request{}), completed)
		r.commit(1)
		ended.Add(1)
		r.total()
	}
	readers.Wait()
}

func TestStandingsGoOnAndTotalsAreExactAfterTheDatabaseCrashes(t *testing.T) {
	server := databasetest.Start(t)
	r := newRig(t, Config{DatabaseURL: server.NewDatabase(t)}, "[fairshare]\nhalf_life = 0\nrefresh = '100ms'")
	r.Node("node", 1)
	r.runArray("ann", 10)
	r.commit(100)
	r.restart()
	r.total()
	server.Crash()
	job := r.runArray("bob", 3000)
	r.commit(100)
	bobIsLast := func() {
		t.Helper()
		seen := make(chan struct{})
		said := sync.OnceFunc(func() { close(seen) })
		must(t, standings.Watch(t.Context(), r.conn, func(s *fairshare.Standings) {
			if s.Factor("bob", "") == 0.5 && s.Factor("ann", "") == 1 {
				said()
			}
		}))
		select {
		case <-seen:
		case <-time.After(patience):
			t.Fatal("no standings have Bob's usage")
		}
	}
	bobIsLast()
	r.expectHistory(&pb.HistoryRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: uint64(job.ID)}}}})
	r.restart()
	bobIsLast() // for a scheduler that starts now
	server.Resume()
	if total := r.total(); total.GetSteps() != 3010 || total.GetCpuMs() != 3010_000 {
		t.Errorf("the total is %v", total)
	}
	server.Crash()
	r.runArray("ann", 10)
	r.commit(100)
	server.Resume()
	if total := r.total(); total.GetSteps() != 3020 || total.GetCpuMs() != 3020_000 {
		t.Errorf("after the second crash the total is %v", total)
	}
	r.expectHistory(&pb.HistoryRequest{})
}

func TestLogIsTrimmedBehindTheCheckpointAndANewDatabaseStartsFromThePresent(t *testing.T) {
	r := newRig(t, Config{Dir: t.TempDir()}, "")
	r.Node("node", 2)
	r.restart()
	running := r.Submit("bob", &pb.Request{})
	r.Start(running, "node", 1)
	r.runArray("ann", checkpointEvery)
	r.commit(100)
	r.total()
	r.total() // the first lets the array go, and so makes a checkpoint worth writing
	head, jobs := r.State.Snapshot()
	_, err := r.log.SaveSnapshot(t.Context(), r.end, head, jobs)
	must(t, err)
	_, before, _ := r.log.End(t.Context())
	must(t, r.log.Trim(t.Context(), r.end))
	if _, after, _ := r.log.End(t.Context()); after >= before/2 {
		t.Errorf("the log went from %d bytes to %d", before, after)
	}
	r.End(running, completed)
	r.commit(1)
	if r.restart(); r.total().GetCpuMs() != 2*checkpointEvery*1000 {
		t.Errorf("after the trim the total is %v", r.total())
	}
	r.config.Dir = t.TempDir()
	r.restart()
	r.total()
	r.restart()
	r.expectHistory(&pb.HistoryRequest{})
}

func TestAnotherClustersDatabaseIsRefused(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	tell := func(r *rig, steps uint32) {
		r.Node("node", 1)
		r.runArray("ann", steps)
		r.commit(100)
	}
	first := newRig(t, config, "")
	tell(first, 200)
	first.restart()
	first.total()
	first.stop()
	for _, steps := range []uint32{1, 500} {
		other := newRig(t, config, "")
		other.Pass(state.Hour)
		tell(other, steps)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if err := Run(ctx, other.conn, config, func() {}); !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), "another job log") {
			t.Errorf("got %v", err)
		}
	}
}

func TestProjectPaysForJobsBelowItAsTheyRun(t *testing.T) {
	r := newRig(t, Config{}, "[allocations]\nperiod_months = 1")
	r.Node("node", 8)
	r.Account("project", "")
	r.Account("team", "project", "ann")
	entry := &pb.LedgerEntry{Kind: pb.EntryKind_ENTRY_KIND_GRANT, Month: 202003, AmountUnitMs: 10 * int64(state.Hour)}
	r.ChangeAccounts(&pb.AccountChange{Account: "project", Change: &pb.AccountChange_Entry{Entry: entry}})
	r.Start(r.Submit("ann", &pb.Request{Account: "team"}), "node", 2)
	b, err := restoreBooks(nil)
	must(t, err)
	for _, event := range r.Events {
		must(t, b.apply(1, event))
	}
	standingAfter := func(d state.Duration) []pb.Standing {
		var changed []pb.Standing
		for _, change := range b.standingChanges(r.Now.Add(d)) {
			changed = append(changed, change.GetStanding().GetStanding())
		}
		return changed
	}
	got := slices.Concat(standingAfter(5*state.Hour), standingAfter(5*state.Hour+1), standingAfter(10*state.Hour))
	if !slices.Equal(got, []pb.Standing{pb.Standing_STANDING_OVERDRAWN, pb.Standing_STANDING_SUSPENDED}) {
		t.Errorf("the standings were %v", got)
	}
	lost := &pb.NodeLost{Node: "node", LastContactMs: int64(r.Now.Add(state.Hour))}
	must(t, b.apply(2, &pb.Event{TimeMs: int64(r.Now.Add(2 * state.Hour)), Fact: &pb.Event_NodeLost{NodeLost: lost}}))
	if got := standingAfter(10 * state.Hour); len(got) > 0 {
		t.Errorf("a silent node has brought the project to %v", got)
	}
}
