package matcher

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (s *site) submitAll(user string, requests ...*pb.Request) (steps []*state.Step) {
	s.t.Helper()
	for _, r := range requests {
		steps = append(steps, s.submit(user, r))
	}
	return steps
}

// A window of 8 processors for 60 minutes, in front of a job that needs the whole machine.
func TestBackfillPoliciesAndMetrics(t *testing.T) {
	for _, test := range []struct{ backfill, metric, want string }{
		{"NONE", "PROCS", ""},
		{"FIRSTFIT", "PROCS", "AC"},
		{"BESTFIT", "PROCS", "B"},
		{"BESTFIT", "SECONDS", "DE"},
		{"BESTFIT", "PROCSECONDS", "CD"},
		{"GREEDY", "PROCS", "CD"},
		{"GREEDY", "SECONDS", "DE"},
		{"GREEDY", "PROCSECONDS", "CD"},
	} {
		for _, specs := range [][]*pb.NodeSpec{nodes(1, 12), nodes(3, 4)} {
			s := newSite(t, byArrival+"backfill = '"+test.backfill+"'\nbackfill_metric = '"+test.metric+"'", specs...)
			s.run("ada", cpus(4, 60))
			s.run("ada", cpus(12, 60))
			steps, got := s.submitAll("bob", cpus(2, 10), cpus(7, 20), cpus(5, 45), cpus(3, 60), cpus(4, 50), cpus(1, 90)), ""
			s.settle()
			for i, step := range steps {
				if step.Phase == state.Running && step.Run.Start.GetBackfilled() {
					got += string(rune('A' + i))
				}
			}
			if got != test.want {
				t.Errorf("%s by %s on %d nodes backfills %q, want %q", test.backfill, test.metric, len(specs), got, test.want)
			}
		}
	}
}

func TestReservationDepth(t *testing.T) {
	for depth, want := range map[string][]float64{"0": {10, 30, 0}, "1": {10, 30, 0}, "2": {10, 20, 30}, "'all'": {10, 20, 30}} {
		s := newSite(t, byArrival+"reservation_depth = "+depth, nodes(1, 4)...)
		s.run("ada", cpus(2, 10))
		steps := s.submitAll("ada", cpus(3, 10), cpus(4, 10), cpus(1, 30))
		s.wait(state.Hour)
		s.wantStarts(steps, want...)
	}
}

func TestWithNoReservationAWideJobIsDelayed(t *testing.T) {
	for depth, want := range map[string][]float64{"0": {30, 0}, "1": {10, 20}} {
		s := newSite(t, byArrival+"reservation_depth = "+depth, nodes(1, 4)...)
		s.run("ada", cpus(2, 10))
		steps := s.submitAll("ada", cpus(4, 10), cpus(1, 30))
		s.wait(state.Hour)
		s.wantStarts(steps, want...)
	}
}

func TestAnOvertakenJobKeepsItsReservationOnlyUnderHighest(t *testing.T) {
	for rule, want := range map[string][]float64{"CURRENTHIGHEST": {15, 10}, "HIGHEST": {10, 70}} {
		s := newSite(t, "[scheduler]\nreservation_policy = '"+rule+"'", nodes(1, 4)...)
		s.run("ada", cpus(4, 10))
		steps := []*state.Step{s.run("bob", cpus(4, 60)), s.run("cy", cpus(4, 5))}
		s.wait(2 * state.Hour)
		s.wantStarts(steps, want...)
	}
}

func TestAccumulateThenDefer(t *testing.T) {
	s := newSite(t, byArrival+"accumulate_for = '20m'\ndefer_for = '10m'", nodes(2, 1)...)
	s.run("ada", cpus(1, 45))
	steps := s.submitAll("bob", cpus(2, 10), cpus(1, 60))
	s.wait(25 * state.Minute)
	s.wantStarts(steps, -1, 20)
	if s.why(steps[0]).GetReserved() {
		t.Fatal("a deferred job holds a reservation")
	}
	steps = append(steps, s.submit("cy", cpus(2, 5)))
	s.wait(6 * state.Minute)
	if !s.why(steps[0]).GetReserved() {
		t.Fatal("the job has not got its place back")
	}
	s.wait(2 * state.Hour)
	s.wantStarts(steps, 80, 20, 90)
}

func TestBackfillGetsTheSpareCPUsOfAnyNode(t *testing.T) {
	s := newSite(t, byArrival, nodes(2, 8)...)
	s.run("ada", perNode(1, 7, 10))
	s.run("ada", perNode(1, 6, 20))
	steps := s.submitAll("bob", cpus(13, 10), cpus(3, 24*60))
	s.wait(state.Hour)
	s.wantStarts(steps, 20, 0)
}

func TestALateEndCostsNobodyTheirPlace(t *testing.T) {
	s := newSite(t, byArrival+"reservation_depth = 'all'", nodes(1, 4)...)
	late := s.run("ada", cpus(4, 10))
	steps := s.submitAll("bob", cpus(4, 10), cpus(4, 10), cpus(2, 10))
	s.settle()
	s.now = s.now.Add(10 * state.Minute)
	s.settle()
	s.now = s.now.Add(30 * state.Second)
	s.end(late)
	s.wait(state.Hour)
	s.wantStarts(steps, 10.5, 20.5, 30.5)
}

func TestAReservationOutlastsAChangeToTheCluster(t *testing.T) {
	s := newSite(t, "[scheduler]\nreservation_policy = 'HIGHEST'", nodes(1, 4)...)
	s.run("ada", cpus(4, 10))
	steps := []*state.Step{s.run("bob", cpus(4, 60)), s.run("cy", cpus(4, 5))}
	s.apply(&pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: &pb.NodeSpec{Name: "tiny", Cpus: 1}}}})
	s.wait(2 * state.Hour)
	s.wantStarts(steps, 10, 70)
}

func TestLicencesAreReservedToo(t *testing.T) {
	s := newSite(t, "[licences]\nseat = 2\n"+byArrival, nodes(1, 8)...)
	seats := func(count uint64, minutes int64) *pb.Request {
		return with(cpus(1, minutes), func(r *pb.Request) { r.Resources = []*pb.Amount{{Name: "seat", Count: count}} })
	}
	steps := s.submitAll("ada", seats(1, 10), seats(2, 10), seats(1, 30), seats(1, 5), cpus(1, 30))
	s.settle()
	s.wantWhy(steps[1], "needs 2 of seat, and 0 are free")
	s.wait(state.Hour)
	s.wantStarts(steps, 0, 10, 20, 0, 0)
}

func TestBackfillLeavesAReservedJobItsLimit(t *testing.T) {
	s := newSite(t, byArrival+"[limits.each_user]\ncpus = 4", nodes(1, 6)...)
	s.run("ada", cpus(4, 10))
	steps := s.submitAll("bob", cpus(4, 10), cpus(2, 60))
	s.settle()
	s.wantWhy(steps[1], "limit of user bob", "counting job 2.0")
	s.wait(state.Hour)
	s.wantStarts(steps, 10, 20)
}

func TestALimitedJobBlocksNobody(t *testing.T) {
	s := newSite(t, byArrival+"[limits.each_user]\nrunning_jobs = 1", nodes(1, 4)...)
	steps := append(s.submitAll("ada", cpus(1, 10), cpus(4, 10)), s.submit("bob", cpus(3, 60)))
	s.settle()
	s.wantWhy(steps[1], "user ada is at its running_jobs limit of 1")
	s.wait(2 * state.Hour)
	s.wantStarts(steps, 0, 60, 0)
}

func TestAnArrayKeepsToItsLimit(t *testing.T) {
	s := newSite(t, "", nodes(1, 8)...)
	job := s.submitJob("ada", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: cpus(1, 10)}}, Array: &pb.Array{Ranges: []*pb.IndexRange{{Last: 4}}, MaxRunning: 2}})
	other := s.run("ada", cpus(1, 10))
	s.wantWhy(&job.Steps[3], "only 2 tasks at once")
	s.wait(state.Hour)
	s.wantStarts([]*state.Step{&job.Steps[0], &job.Steps[1], &job.Steps[2], &job.Steps[3], &job.Steps[4], other}, 0, 0, 10, 10, 20, 0)
}

func TestALargePlanComesInParts(t *testing.T) {
	s := newSite(t, "", nodes(1, 10_000)...)
	job := s.submitJob("ada", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: cpus(1, 10), Count: 10_000}}})
	if plan := s.Plan(s.now); len(plan.Proposals) > 4000 || plan.Wake != s.now {
		t.Fatalf("%d proposals, and the next pass at %d", len(plan.Proposals), plan.Wake)
	}
	if s.settle(); job.Active != 10_000 {
		t.Fatalf("%d steps run after the first plan was refused", job.Active)
	}
}
