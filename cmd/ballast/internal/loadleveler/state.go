package loadleveler

import (
	"time"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// tally is the count on llq's last line that a state adds to.
type tally int

const (
	uncounted tally = iota
	waiting
	running
	held
	preempted
	tallies
)

// state is LoadLeveler's word for what a step is doing.
type state struct {
	code, name string
	tally      tally
}

func stateOf(step client.Step) state {
	switch step.GetState() {
	case pb.StepState_STEP_STATE_RUNNING:
		return state{"R", "Running", running}
	case pb.StepState_STEP_STATE_SUSPENDED:
		return state{"E", "Preempted", preempted}
	case pb.StepState_STEP_STATE_STOPPING:
		return state{"RP", "Remove Pending", uncounted}
	case pb.StepState_STEP_STATE_ENDED:
		return endState(step.GetResult().GetOutcome())
	}
	switch {
	case step.GetUserHold() && step.GetSystemHold():
		return state{"HS", "User and System Hold", held}
	case step.GetSystemHold():
		return state{"S", "System Hold", held}
	case step.GetUserHold():
		return state{"H", "User Hold", held}
	case step.GetAwaitsDependency() || step.GetParked():
		return state{"NQ", "Not Queued", waiting}
	case step.GetStartAfterMs() != 0 && step.GetStartAfterMs() > time.Now().UnixMilli():
		return state{"D", "Deferred", waiting}
	}
	return state{"I", "Idle", waiting}
}

// endState has no word for failure: LoadLeveler calls a step that exits with any code completed.
func endState(outcome pb.Outcome) state {
	switch outcome {
	case pb.Outcome_OUTCOME_COMPLETED, pb.Outcome_OUTCOME_FAILED:
		return state{"C", "Completed", uncounted}
	case pb.Outcome_OUTCOME_CANCELLED:
		return state{"CA", "Canceled", uncounted}
	case pb.Outcome_OUTCOME_NOT_RUN:
		return state{"NR", "Not Run", uncounted}
	case pb.Outcome_OUTCOME_TIMEOUT, pb.Outcome_OUTCOME_OUT_OF_MEMORY:
		return state{"RM", "Removed", uncounted}
	case pb.Outcome_OUTCOME_PREEMPTED:
		return state{"V", "Vacated", uncounted}
	case pb.Outcome_OUTCOME_NODE_FAILED:
		return state{"X", "Rejected", uncounted}
	}
	return state{"TX", "Terminated", uncounted}
}
