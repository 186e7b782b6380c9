package moab

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// queue is one of the parts of showq.
type queue int

const (
	active queue = iota
	eligible
	blocked
	completed
)

func (q queue) String() string { return [...]string{"active", "eligible", "blocked", "completed"}[q] }

// place returns where Moab lists a step, and its word for the step's state.
func place(step client.Step) (queue, string) {
	switch step.GetState() {
	case pb.StepState_STEP_STATE_RUNNING:
		return active, "Running"
	case pb.StepState_STEP_STATE_SUSPENDED:
		return active, "Suspended"
	case pb.StepState_STEP_STATE_STOPPING:
		return active, "Canceling"
	case pb.StepState_STEP_STATE_ENDED:
		switch step.GetResult().GetOutcome() {
		case pb.Outcome_OUTCOME_COMPLETED, pb.Outcome_OUTCOME_FAILED:
			return completed, "Completed"
		case pb.Outcome_OUTCOME_LOST, pb.Outcome_OUTCOME_NODE_FAILED, pb.Outcome_OUTCOME_PREEMPTED:
			return completed, "Vacated"
		}
		return completed, "Removed"
	}
	switch code := step.Reason.GetCode(); {
	case step.GetSystemHold():
		return blocked, "SystemHold"
	case step.GetUserHold():
		return blocked, "UserHold"
	case step.GetAwaitsDependency():
		return blocked, "Hold"
	case step.GetParked(), code == pb.ReasonCode_REASON_CODE_START_DATE, code == pb.ReasonCode_REASON_CODE_LIMIT, code == pb.ReasonCode_REASON_CODE_ARRAY_LIMIT:
		return blocked, "Idle"
	}
	return eligible, "Idle"
}

// jobID is 41, 41[7] for a task of an array, or 41.1 for one of several steps.
func jobID(step client.Step) string {
	job := strconv.FormatUint(step.Job.GetId(), 10)
	switch {
	case step.Job.GetArray() != nil:
		return job + "[" + strconv.Itoa(int(step.GetArrayIndex())) + "]"
	case step.GetStep() > 0 || len(step.Job.GetSteps()) > 1:
		return cli.StepID(step)
	}
	return job
}

func namedJobs(ids []string) ([]*pb.JobRef, error) {
	if len(ids) == 0 {
		return nil, errors.New("no job is named: give its id")
	}
	return cli.JobRefs(ids)
}

func wallLimit(step client.Step) time.Duration {
	return time.Duration(step.Request.GetWallLimitS()) * time.Second
}

func limitText(step client.Step, less time.Duration) string {
	if wallLimit(step) <= 0 {
		return "INFINITY"
	}
	return cli.MoabSpan(wallLimit(step) - less)
}

func elapsed(step client.Step) time.Duration {
	if where, _ := place(step); step.GetStartedMs() == 0 || where == eligible || where == blocked {
		return 0
	}
	return (time.Duration(cmp.Or(step.GetEndedMs(), time.Now().UnixMilli())-step.GetStartedMs()) * time.Millisecond).Truncate(time.Second)
}

func date(ms int64) string { return time.UnixMilli(ms).Format("Mon Jan _2 15:04:05") }
