// Package reason puts into words why a step waits.
package reason

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Text is the cause in one line, with its numbers. Times are in the local zone.
func Text(r *pb.Reason) string {
	text := cause(r)
	if r.GetReserved() && r.GetCode() != pb.ReasonCode_REASON_CODE_PREEMPTING {
		text += "; nodes are reserved for it from " + moment(r.GetUntilMs())
	}
	if r.GetLongestNowS() > 0 {
		text += "; with a wall limit of " + Length(r.GetLongestNowS()) + " or less it would start now"
	}
	return text
}

func cause(r *pb.Reason) string {
	switch r.GetCode() {
	case pb.ReasonCode_REASON_CODE_USER_HOLD:
		return "held by its owner"
	case pb.ReasonCode_REASON_CODE_SYSTEM_HOLD:
		return "held by an administrator"
	case pb.ReasonCode_REASON_CODE_DEPENDENCY:
		if r.GetBehind() != nil {
			return "its dependency waits for " + job(r.GetBehind())
		}
		return "waiting for its dependency"
	case pb.ReasonCode_REASON_CODE_START_DATE:
		return "its start date is " + moment(r.GetUntilMs())
	case pb.ReasonCode_REASON_CODE_NO_SCHEDULER:
		return "no scheduler has answered for it yet"
	case pb.ReasonCode_REASON_CODE_RESOURCES:
		return shortage(r)
	case pb.ReasonCode_REASON_CODE_PRIORITY:
		return priority(r)
	case pb.ReasonCode_REASON_CODE_NODES_UNAVAILABLE:
		return unavailable(r)
	case pb.ReasonCode_REASON_CODE_KEYBOARD_IN_USE:
		return unavailable(r) + "; a node takes no jobs while its keyboard is in use"
	case pb.ReasonCode_REASON_CODE_LIMIT:
		if r.GetBehind() != nil {
			return accounts.Explain(r) + ", counting " + job(r.GetBehind()) + ", which is ahead of it"
		}
		return accounts.Explain(r)
	case pb.ReasonCode_REASON_CODE_PAUSED:
		if r.GetScope() != "" {
			return "an administrator has paused class " + r.GetScope()
		}
		return "an administrator has paused scheduling"
	case pb.ReasonCode_REASON_CODE_ARRAY_LIMIT:
		return fmt.Sprintf("its array may run only %s at once", Amount(r.GetNeed(), "tasks"))
	case pb.ReasonCode_REASON_CODE_PREEMPTING:
		return job(r.GetBehind()) + " is being stopped to make room for it, by " + moment(r.GetUntilMs())
	case pb.ReasonCode_REASON_CODE_STARTING:
		return "about to start"
	}
	return closure(r)
}

func unavailable(r *pb.Reason) string {
	if r.GetResource() == "tasks" {
		return fmt.Sprintf("needs room for %s, and the nodes in service%s hold %d", Amount(r.GetNeed(), "tasks"), inDomain(r), r.GetFree())
	}
	return fmt.Sprintf("needs %s, and %d that could run it %s in service%s", Amount(r.GetNeed(), "nodes"), r.GetFree(), is(r.GetFree()), inDomain(r))
}

func shortage(r *pb.Reason) string {
	need, free := Amount(r.GetNeed(), r.GetResource()), r.GetFree()
	switch {
	case r.GetOnOneNode():
		return fmt.Sprintf("needs %s on one node, and the most that is free for it%s is %d", need, inDomain(r), free)
	case r.GetResource() == "nodes":
		return fmt.Sprintf("needs %s, and there is room for it on %d%s", need, free, inDomain(r))
	case r.GetResource() == "tasks":
		return fmt.Sprintf("needs room for %s, and there is room for %d%s", need, free, inDomain(r))
	}
	return fmt.Sprintf("needs %s, and %d %s free%s", need, free, is(free), inDomain(r))
}

func priority(r *pb.Reason) string {
	switch {
	case r.GetBehind() == nil:
		return "other jobs' reservations were in its way, and it moves up when a job next ends"
	case r.GetUntilMs() == 0:
		return job(r.GetBehind()) + " is ahead of it, and jobs start strictly in order"
	case r.GetReserved():
		return "it would delay " + job(r.GetBehind())
	}
	return "it would delay " + job(r.GetBehind()) + ", which has nodes reserved from " + moment(r.GetUntilMs())
}

func closure(r *pb.Reason) string {
	text := "its wall limit of " + Length(r.GetNeed())
	switch r.GetCode() {
	case pb.ReasonCode_REASON_CODE_MAINTENANCE:
		if text += " would run into maintenance"; r.GetScope() != "" {
			text += " (" + r.GetScope() + ")"
		}
	case pb.ReasonCode_REASON_CODE_NODES_RESERVED:
		text += " would run into reservation " + r.GetScope()
	case pb.ReasonCode_REASON_CODE_CLOSED_HOURS:
		text += " would run outside the hours in which its nodes are open"
	case pb.ReasonCode_REASON_CODE_OWN_RESERVATION:
		text += " would run outside its reservation, " + r.GetScope()
	default:
		return ""
	}
	switch {
	case r.GetReserved():
		return text
	case r.GetUntilMs() == 0:
		return text + ", now and at any later time"
	}
	return text + "; it can start from " + moment(r.GetUntilMs())
}

// Amount is a count of a resource: "1 CPU", "4000 MB of memory".
func Amount(count int64, resource string) string {
	unit := map[string]string{"cpus": "CPU", "gpus": "GPU", "nodes": "node", "tasks": "task"}[resource]
	if unit != "" && count != 1 {
		unit += "s"
	} else if resource == "memory_mb" {
		unit = "MB of memory"
	}
	return fmt.Sprintf("%d %s", count, cmp.Or(unit, "of "+resource))
}

// Length is a number of seconds as a job file gives it: "5:40:00".
func Length(seconds int64) string {
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

func moment(ms int64) string { return time.UnixMilli(ms).Format("Mon Jan 2 15:04:05 MST") }

func job(ref *pb.StepRef) string { return fmt.Sprintf("job %d.%d", ref.GetJob(), ref.GetStep()) }

func is(count int64) string {
	if count == 1 {
		return "is"
	}
	return "are"
}

func inDomain(r *pb.Reason) string {
	if r.GetScope() == "" {
		return ""
	}
	return " in domain " + r.GetScope()
}
