package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// jobState is one of Slurm's states, in the order in which it sorts them.
type jobState uint8

const (
	pending jobState = iota
	running
	suspended
	completed
	cancelled
	failed
	timedOut
	nodeFailed
	preempted
	outOfMemory
	completing
)

// stateNames has a short and a long name for each jobState, then for the states that no job here is ever in.
var stateNames = [...][2]string{
	{"PD", "PENDING"}, {"R", "RUNNING"}, {"S", "SUSPENDED"}, {"CD", "COMPLETED"}, {"CA", "CANCELLED"}, {"F", "FAILED"},
	{"TO", "TIMEOUT"}, {"NF", "NODE_FAIL"}, {"PR", "PREEMPTED"}, {"OOM", "OUT_OF_MEMORY"}, {"CG", "COMPLETING"},
	{"BF", "BOOT_FAIL"}, {"DL", "DEADLINE"}, {"CF", "CONFIGURING"}, {"RS", "RESIZING"}, {"RD", "RESV_DEL_HOLD"}, {"RQ", "REQUEUED"},
	{"RF", "REQUEUE_FED"}, {"RH", "REQUEUE_HOLD"}, {"RV", "REVOKED"}, {"SI", "SIGNALING"}, {"SE", "SPECIAL_EXIT"}, {"SO", "STAGE_OUT"},
	{"ST", "STOPPED"},
}

func (s jobState) short() string  { return stateNames[s][0] }
func (s jobState) String() string { return stateNames[s][1] }

func stateOf(step client.Step) jobState {
	switch step.GetState() {
	case pb.StepState_STEP_STATE_QUEUED, pb.StepState_STEP_STATE_HELD:
		return pending
	case pb.StepState_STEP_STATE_RUNNING:
		return running
	case pb.StepState_STEP_STATE_SUSPENDED:
		return suspended
	case pb.StepState_STEP_STATE_STOPPING:
		return completing
	}
	switch step.GetResult().GetOutcome() {
	case pb.Outcome_OUTCOME_COMPLETED:
		return completed
	case pb.Outcome_OUTCOME_CANCELLED, pb.Outcome_OUTCOME_NOT_RUN:
		return cancelled
	case pb.Outcome_OUTCOME_TIMEOUT:
		return timedOut
	case pb.Outcome_OUTCOME_OUT_OF_MEMORY:
		return outOfMemory
	case pb.Outcome_OUTCOME_LOST, pb.Outcome_OUTCOME_NODE_FAILED:
		return nodeFailed
	case pb.Outcome_OUTCOME_PREEMPTED:
		return preempted
	}
	return failed
}

// stateSet is some states. An empty one has them all.
type stateSet []jobState

func (s *stateSet) add(list string) error {
	for word := range strings.SplitSeq(strings.ToUpper(list), ",") {
		i := slices.IndexFunc(stateNames[:], func(names [2]string) bool { return word == names[0] || word == names[1] })
		switch {
		case word == "ALL":
			for state := range completing + 1 {
				*s = append(*s, state)
			}
		case i < 0:
			return fmt.Errorf("Invalid job state specified: %s is not ALL, or a state such as PENDING, R or COMPLETED", jobfile.Quote(word)) //nolint:staticcheck // Slurm's words
		default:
			*s = append(*s, jobState(i))
		}
	}
	return nil
}

func (s stateSet) has(step client.Step) bool { return len(s) == 0 || slices.Contains(s, stateOf(step)) }

// stepStates returns the cluster's states that cover the set; none if the set is empty.
func (s stateSet) stepStates() (states []pb.StepState) {
	for _, state := range s {
		switch {
		case state == pending:
			states = append(states, pb.StepState_STEP_STATE_QUEUED, pb.StepState_STEP_STATE_HELD)
		case state == running:
			states = append(states, pb.StepState_STEP_STATE_RUNNING)
		case state == suspended:
			states = append(states, pb.StepState_STEP_STATE_SUSPENDED)
		case state >= completing:
			states = append(states, pb.StepState_STEP_STATE_STOPPING)
		default:
			states = append(states, pb.StepState_STEP_STATE_ENDED)
		}
	}
	return states
}

// reasonWord is the one word for why a job waits or how it failed. `ballast why` has the numbers.
func reasonWord(step client.Step) string {
	switch step.GetResult().GetOutcome() {
	case pb.Outcome_OUTCOME_FAILED:
		if step.GetResult().ExitCode == nil {
			return "JobLaunchFailure"
		}
		return "NonZeroExitCode"
	case pb.Outcome_OUTCOME_NOT_RUN:
		return "DependencyNeverSatisfied"
	case pb.Outcome_OUTCOME_TIMEOUT:
		return "TimeLimit"
	case pb.Outcome_OUTCOME_OUT_OF_MEMORY:
		return "OutOfMemory"
	}
	if step.GetNodeLost() {
		return "NodeDown"
	}
	switch step.Reason.GetCode() {
	case pb.ReasonCode_REASON_CODE_USER_HOLD:
		return "JobHeldUser"
	case pb.ReasonCode_REASON_CODE_SYSTEM_HOLD:
		return "JobHeldAdmin"
	case pb.ReasonCode_REASON_CODE_DEPENDENCY:
		return "Dependency"
	case pb.ReasonCode_REASON_CODE_START_DATE:
		return "BeginTime"
	case pb.ReasonCode_REASON_CODE_NO_SCHEDULER:
		return "SchedDefer"
	case pb.ReasonCode_REASON_CODE_RESOURCES, pb.ReasonCode_REASON_CODE_PREEMPTING:
		return "Resources"
	case pb.ReasonCode_REASON_CODE_PRIORITY:
		return "Priority"
	case pb.ReasonCode_REASON_CODE_NODES_UNAVAILABLE, pb.ReasonCode_REASON_CODE_MAINTENANCE,
		pb.ReasonCode_REASON_CODE_NODES_RESERVED, pb.ReasonCode_REASON_CODE_CLOSED_HOURS:
		return "ReqNodeNotAvail"
	case pb.ReasonCode_REASON_CODE_LIMIT:
		return "Limit:" + step.Reason.GetResource()
	case pb.ReasonCode_REASON_CODE_PAUSED:
		return "PartitionDown"
	case pb.ReasonCode_REASON_CODE_OWN_RESERVATION:
		return "Reservation"
	case pb.ReasonCode_REASON_CODE_ARRAY_LIMIT:
		return "JobArrayTaskLimit"
	}
	return "None"
}

// exitStatus splits a result into Slurm's exit code and signal, one of which is zero.
func exitStatus(result *pb.Result) (code int32, signal uint32) {
	if result.GetSignal() != 0 {
		return 0, result.GetSignal()
	}
	return result.GetExitCode(), 0
}

func exitText(result *pb.Result) string {
	code, signal := exitStatus(result)
	return number(code) + ":" + number(signal)
}

func number[N int | int32 | int64 | uint32 | uint64](n N) string {
	return strconv.FormatInt(int64(n), 10)
}

func orNull(text string) string {
	if text == "" {
		return "(null)"
	}
	return text
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func moment(ms int64, unset string) string {
	if ms == 0 {
		return unset
	}
	return time.UnixMilli(ms).Format("2006-01-02T15:04:05")
}

const day = 24 * 60 * 60

// clock writes seconds as [D-]HH:MM:SS.
func clock(seconds int64) string {
	text := fmt.Sprintf("%02d:%02d:%02d", seconds%day/3600, seconds/60%60, seconds%60)
	if seconds >= day {
		return number(seconds/day) + "-" + text
	}
	return text
}

// shortClock writes seconds as [[D-]H:]M:SS.
func shortClock(seconds int64) string {
	switch {
	case seconds == 0:
		return "0:00"
	case seconds < 3600:
		return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
	case seconds < day:
		return strings.TrimPrefix(clock(seconds), "0")
	}
	return clock(seconds)
}

func limitText(seconds int64, write func(int64) string, unlimited string) string {
	if seconds <= 0 {
		return unlimited
	}
	return write(seconds)
}

// size writes megabytes in the largest unit that keeps them exact.
func size(mb uint64) string {
	unit := 0
	for ; mb > 0 && mb%1024 == 0 && unit < 3; mb /= 1024 {
		unit++
	}
	return number(mb) + either(mb > 0, "MGTP"[unit:unit+1], "")
}
