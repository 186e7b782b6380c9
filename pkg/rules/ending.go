package rules

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (r *Rules) recordEnd(step *state.Step, result *pb.Result) {
	r.record(&pb.Event{Fact: &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: uint64(step.Job.ID), Step: step.Index, Result: result}}})
}

func (r *Rules) end(step *state.Step, result *pb.Result) {
	r.recordEnd(step, result)
	r.wakeWatchers(step)
}

// stop asks an active step's nodes to end it.
func (r *Rules) stop(step *state.Step, stop *pb.Stop) {
	r.record(&pb.Event{Fact: &pb.Event_StepStopping{StepStopping: &pb.StepStopping{Job: uint64(step.Job.ID), Step: step.Index, Stop: stop}}})
	r.orderAll(step, stopOrder)
	r.concludeIfEmpty(step)
}

func onLostNode(step *state.Step) bool { return slices.ContainsFunc(step.Run.Parts, state.Part.Lost) }

// concludeIfEmpty ends a stopping step once only lost nodes could still hold it.
// They are made to drop it before they get work again.
func (r *Rules) concludeIfEmpty(step *state.Step) {
	run := step.Run
	if slices.ContainsFunc(run.Parts, func(part state.Part) bool { return !part.Ended && !part.Lost() }) {
		return
	}
	lost := slices.IndexFunc(run.Parts, state.Part.Lost)
	switch {
	case lost < 0:
		r.conclude(step, run.Result, run.Stop.GetRequeue())
	case len(run.Parts) > 1:
		// It cannot be requeued while part of it may run, nor keep its other nodes until that is known.
		r.conclude(step, run.Result, false)
	case !run.Stop.GetRequeue():
		r.conclude(step, &pb.Result{EndedMs: int64(max(run.Parts[lost].Node.LastContact, run.Started))}, false)
	}
}

// endPart records that a node holds nothing more of a step. With requeue set, the node is at fault.
func (r *Rules) endPart(part *state.Part, seen *pb.Result, requeue bool) {
	step, run := part.Step, part.Step.Run
	ranScript := part == &run.Parts[0]
	if len(run.Parts) == 1 {
		r.conclude(step, seen, run.Stop.GetRequeue() || requeue && run.Stop == nil)
		return
	}
	r.record(&pb.Event{Fact: &pb.Event_PartEnded{PartEnded: &pb.PartEnded{
		Job: uint64(step.Job.ID), Step: step.Index, Node: part.Node.Name, Result: merged(run.Result, seen, ranScript),
	}}})
	switch {
	case step.Phase == state.Stopping:
		r.concludeIfEmpty(step)
	case ranScript:
		r.stop(step, &pb.Stop{Requeue: requeue})
	default:
		outcome := seen.GetOutcome()
		if outcome == pb.Outcome_OUTCOME_UNSPECIFIED || outcome == pb.Outcome_OUTCOME_COMPLETED {
			outcome = pb.Outcome_OUTCOME_LOST // only the script's end is a step's own end
		}
		r.stop(step, &pb.Stop{Outcome: outcome, Message: fmt.Sprintf("on node %s: %s", part.Node.Name, seen.GetMessage()), Requeue: requeue})
	}
}

// stopIfPartEnded supplies the stop that should have followed the end of one of a step's parts.
func (r *Rules) stopIfPartEnded(step *state.Step) {
	switch ended := slices.IndexFunc(step.Run.Parts, func(part state.Part) bool { return part.Ended }); {
	case ended == 0:
		r.stop(step, &pb.Stop{})
	case ended > 0:
		r.stop(step, &pb.Stop{Outcome: pb.Outcome_OUTCOME_LOST, Message: fmt.Sprintf("it ended early on node %s", step.Run.Parts[ended].Node.Name)})
	}
}

// merged adds one node's result to those before it. The outcome is the script's.
func merged(before, seen *pb.Result, ranScript bool) *pb.Result {
	result := &pb.Result{}
	if ranScript {
		proto.Merge(result, seen)
	} else {
		proto.Merge(result, before)
	}
	result.EndedMs = max(before.GetEndedMs(), seen.GetEndedMs())
	a, b := before.GetUsage(), seen.GetUsage()
	result.Usage = &pb.Usage{
		UserCpuUs: a.GetUserCpuUs() + b.GetUserCpuUs(), SystemCpuUs: a.GetSystemCpuUs() + b.GetSystemCpuUs(),
		PeakMemoryKb: a.GetPeakMemoryKb() + b.GetPeakMemoryKb(),
	}
	return result
}

// conclude ends an attempt, and with it the step unless that may run again.
func (r *Rules) conclude(step *state.Step, seen *pb.Result, requeue bool) {
	result := &pb.Result{}
	proto.Merge(result, seen)
	if stop := step.Run.Stop; stop.GetOutcome() != pb.Outcome_OUTCOME_UNSPECIFIED {
		result.Outcome, result.Message = stop.GetOutcome(), stop.GetMessage()
	}
	if result.GetOutcome() == pb.Outcome_OUTCOME_UNSPECIFIED {
		result.Outcome = pb.Outcome_OUTCOME_LOST
	}
	// A node's clock may be off: the end lies between the start and now, whatever it says.
	if result.GetEndedMs() != 0 {
		result.EndedMs = min(max(result.GetEndedMs(), int64(step.Run.Started)), int64(r.now))
	}
	nodeFault := result.GetOutcome() == pb.Outcome_OUTCOME_LOST || result.GetOutcome() == pb.Outcome_OUTCOME_NODE_FAILED
	if requeue && nodeFault && step.Attempt > r.state.Policy.MaxRequeues {
		requeue = false
		result.Message += fmt.Sprintf("; not requeued after %d attempts", step.Attempt)
	}
	if !requeue || !mayRunAgain(step) {
		r.end(step, result)
		return
	}
	r.record(&pb.Event{Fact: &pb.Event_StepRequeued{StepRequeued: &pb.StepRequeued{Job: uint64(step.Job.ID), Step: step.Index, Result: result}}})
}

func mayRunAgain(step *state.Step) bool {
	return !step.Spec.GetNoRequeue() && !step.Spec.UnpackLaunch().GetInteractive()
}
