package matcher

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func preempting(t *testing.T, settings string, specs []*pb.NodeSpec) *site {
	t.Helper()
	return newSite(t, "[[preemption.rules]]\nclass = 'urgent'\nvictim_classes = ['No_Class']\n"+settings, specs...)
}

func (s *site) wantPhases(steps []*state.Step, phases ...state.Phase) {
	s.t.Helper()
	for i, step := range steps {
		if step.Phase != phases[i] {
			s.t.Fatalf("step %v is in phase %d, want %d", step.ID(), step.Phase, phases[i])
		}
	}
}

func TestNothingIsPreemptedByDefault(t *testing.T) {
	s := newSite(t, "", nodes(1, 4)...)
	s.wantPhases([]*state.Step{s.run("ada", cpus(4, 60)), s.run("bob", inClass("urgent", cpus(4, 10)))}, state.Running, state.Waiting)
}

func TestTheFewestVictimsAreTaken(t *testing.T) {
	const r, v = state.Running, state.Stopping
	for need, want := range map[uint32][]state.Phase{8: {r, r, v}, 2: {v, r, r}, 3: {r, v, r}, 12: {r, v, v}, 13: {v, v, v}} {
		s := preempting(t, "", nodes(14, 1))
		steps := []*state.Step{s.run("ada", perNode(2, 1, 60)), s.run("ada", perNode(4, 1, 60)), s.run("ada", perNode(8, 1, 60))}
		s.run("bob", inClass("urgent", perNode(need, 1, 10)))
		s.wantPhases(steps, want...)
	}
}

func TestNobodyIsPreemptedInVain(t *testing.T) {
	s := preempting(t, "", nodes(1, 4))
	steps := []*state.Step{s.run("ada", cpus(2, 60)), s.run("ada", inClass("safe", cpus(2, 60))), s.run("bob", inClass("urgent", cpus(3, 10)))}
	s.wantPhases(steps, state.Running, state.Running, state.Waiting)
	s.run("bob", inClass("urgent", cpus(2, 30)))
	s.wantPhases(steps, state.Stopping, state.Running, state.Waiting)
}

func TestWhatIsFreedGoesToThePreemptor(t *testing.T) {
	s := preempting(t, "grace = '5m'", nodes(1, 4))
	first, second := s.run("ada", cpus(2, 60)), s.submitStep("ada", &pb.StepSpec{Request: cpus(2, 60), NoRequeue: true})
	s.settle()
	eager, urgent := s.run("cy", cpus(1, 1)), s.run("bob", inClass("urgent", cpus(4, 10)))
	if stop := first.Run.Stop; !stop.GetRequeue() || second.Run.Stop.GetRequeue() || stop.GetGraceS() != 300 || state.StepIDOf(stop.GetPreemptor()) != urgent.ID() {
		t.Fatalf("the stops are %v and %v", stop, second.Run.Stop)
	}
	s.wait(state.Minute)
	s.end(first)
	s.settle()
	s.wantWhy(urgent, "job 2.0 is being stopped to make room for it")
	s.wait(state.Hour)
	s.wantStarts([]*state.Step{urgent, eager, first}, 5, 15, 15)
}

func TestCancelByQOSAfterTheExemptTime(t *testing.T) {
	s := newSite(t, "[[preemption.rules]]\nqos = 'high'\nvictim_qos = ['low']\nmode = 'cancel'\nexempt_for = '10m'", nodes(1, 4)...)
	low := s.run("ada", with(cpus(4, 60), func(r *pb.Request) { r.Qos = "low" }))
	high := s.run("bob", with(cpus(4, 60), func(r *pb.Request) { r.Qos = "high" }))
	s.wait(20 * state.Minute)
	s.wantPhases([]*state.Step{low}, state.Ended)
	s.wantStarts([]*state.Step{high}, 10.5)
}

func TestASuspendedStepKeepsItsMemoryAndResumesFirst(t *testing.T) {
	s := preempting(t, "mode = 'suspend'", nodes(1, 4))
	small := func(class string, count uint32, memory uint64) *pb.Request {
		return with(inClass(class, cpus(count, 60)), func(r *pb.Request) { r.MemoryPerNodeMb = memory })
	}
	steps := []*state.Step{s.run("ada", small("", 4, 2000)), s.run("cy", small("", 1, 100)), s.run("bob", small("urgent", 2, 3000))}
	s.wantPhases(steps, state.Running, state.Waiting, state.Waiting)
	s.end(steps[2])
	steps[2] = s.run("bob", small("urgent", 2, 1000))
	s.wantPhases(steps, state.Suspended, state.Waiting, state.Running)
	s.wait(61 * state.Minute)
	s.wantPhases(steps, state.Running, state.Waiting, state.Ended)
	s.wait(state.Hour)
	s.wantStarts(steps, 0, 120, 0)
}
