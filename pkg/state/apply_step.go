package state

import (
	"fmt"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

type stepFact interface {
	GetJob() uint64
	GetStep() uint32
}

// changeStep applies a fact to its step, which must be in one of the phases given.
func changeStep[F stepFact](s *State, fact F, change func(*Step, F) error, from ...Phase) error {
	id := StepID{JobID(fact.GetJob()), fact.GetStep()}
	step := s.Step(id)
	if step == nil || !slices.Contains(from, step.Phase) {
		return fmt.Errorf("%T does not apply to step %v as it is", fact, id)
	}
	s.was = *step
	if err := change(step, fact); err != nil {
		return fmt.Errorf("%T of step %v: %w", fact, id, err)
	}
	step.Revision++
	s.stepChanged(step)
	return nil
}

func (s *State) stepChanged(step *Step) {
	for _, observer := range s.observers {
		observer.StepChanged(step, &s.was)
	}
}

func (s *State) countAndStart(step *Step, fact *pb.StepStarted) error {
	s.Accounts.CountStart(s.Policy, step.Job.User.Name, step.Shape.Request, fact.GetAttempt(), int64(s.Now))
	return s.start(step, fact)
}

func (s *State) start(step *Step, fact *pb.StepStarted) error {
	run := &Run{Start: fact, Started: s.Now, Parts: make([]Part, len(fact.GetShares()))}
	for i, share := range fact.GetShares() {
		node := s.Node(share.GetNode())
		if node == nil {
			return fmt.Errorf("node %q has not registered", share.GetNode())
		}
		run.Parts[i] = Part{Step: step, Node: node, Share: share}
	}
	for i := range run.Parts {
		run.Parts[i].Node.hold(&run.Parts[i])
	}
	s.Licences.add(fact.GetLicences())
	step.Phase, step.Run, step.Attempt = Running, run, fact.GetAttempt()
	step.Job.Active++
	return nil
}

func (s *State) release(step *Step) {
	run := step.Run
	if run.Suspended != 0 {
		s.retakeCPUs(run)
	}
	for i := range run.Parts {
		run.Parts[i].Node.release(&run.Parts[i])
	}
	s.Licences.remove(run.Start.GetLicences())
	step.Job.Active--
}

func (s *State) stop(step *Step, fact *pb.StepStopping) error {
	if step.Phase != Stopping {
		step.Run.Stopping = s.Now
	}
	step.Phase, step.Run.Stop = Stopping, fact.GetStop()
	return nil
}

func endPart(step *Step, fact *pb.PartEnded) error {
	part := step.Run.PartOn(fact.GetNode())
	if part == nil {
		return fmt.Errorf("it has no part on node %q", fact.GetNode())
	}
	part.Ended = true
	if fact.GetResult() != nil {
		step.Run.Result = fact.GetResult()
	}
	return nil
}

func (s *State) end(step *Step, fact *pb.StepEnded) error {
	step.Ended = s.Now
	if earlier := Time(fact.GetResult().GetEndedMs()); earlier != 0 {
		step.Ended = earlier
	}
	if step.Phase.Active() {
		s.release(step)
		step.Run.Concluded = s.Now
		ran := step.Ended.Sub(step.Run.Started) - step.Run.SuspendedFor
		step.Job.User.LastRuns = [2]Duration{max(ran, 1), step.Job.User.LastRuns[0]}
	}
	step.Phase, step.Result = Ended, fact.GetResult()
	s.countEnded(step)
	return nil
}

func (s *State) requeue(step *Step, fact *pb.StepRequeued) error {
	s.release(step)
	step.Phase, step.Run, step.Result = Waiting, nil, fact.GetResult()
	return nil
}

func (s *State) adjust(step *Step, fact *pb.StepAdjusted) error {
	wasHeld := step.Held()
	step.Controls = fact.GetControls()
	if wasHeld && !step.Held() {
		step.Eligible = max(step.Eligible, s.Now)
	}
	return nil
}

func (s *State) edit(step *Step, fact *pb.StepEdited) error {
	if after := fact.GetSpec().GetStartAfterMs(); after != step.Spec.GetStartAfterMs() {
		step.Eligible = max(Time(after), s.Now)
	}
	s.setSpec(step, fact.GetSpec())
	return nil
}

func (s *State) setSpec(step *Step, spec *pb.StepSpec) {
	before := step.Shape
	step.Spec, step.Shape = spec, s.shapeOf(spec.GetRequest(), 1)
	s.dropShape(before)
}

func (s *State) suspend(step *Step, fact *pb.StepSuspended) error {
	step.Phase, step.Run.SuspendedBy = Suspended, StepIDOf(fact.GetPreemptor())
	giveUpCPUs(step.Run, s.Now)
	return nil
}

func (s *State) resume(step *Step, _ *pb.StepResumed) error {
	step.Phase = Running
	s.retakeCPUs(step.Run)
	return nil
}

func giveUpCPUs(run *Run, at Time) {
	run.Suspended = at
	for _, part := range run.Parts {
		part.Node.Used.CPUs -= part.Share.GetCpus()
	}
}

func (s *State) retakeCPUs(run *Run) {
	run.SuspendedFor += s.Now.Sub(run.Suspended)
	run.Suspended, run.SuspendedBy = 0, StepID{}
	for _, part := range run.Parts {
		part.Node.Used.CPUs += part.Share.GetCpus()
	}
}

func (s *State) meetDependency(step *Step, _ *pb.DependencyMet) error {
	step.AwaitsDependency, step.Eligible = false, max(step.Eligible, s.Now)
	return nil
}
