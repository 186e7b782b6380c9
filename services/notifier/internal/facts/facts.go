// Package facts makes events of the job log for the notifier's tests.
package facts

import "github.com/ballast-sched/ballast/pkg/pb"

// Node registers the node n1.
func Node() *pb.Event {
	return &pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: &pb.NodeSpec{Name: "n1", Cpus: 1 << 20}, Registration: 1}}}
}

// Submit is a job of ann's: an array of so many tasks or, with none, a single step.
func Submit(job uint64, tasks uint32, mail *pb.Mail) *pb.Event {
	spec := &pb.JobSpec{Name: "model", SubmitDir: "/home/ann", Steps: []*pb.StepSpec{{Request: &pb.Request{WallLimitS: 3600}, Mail: mail}}}
	if tasks > 0 {
		spec.Array = &pb.Array{Ranges: []*pb.IndexRange{{First: 1, Last: tasks}}}
	}
	return &pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: &pb.JobRecord{Id: job, User: "ann", Spec: spec}}}}
}

// Start is a step's first start, on n1.
func Start(job uint64, step uint32) *pb.Event {
	return &pb.Event{Fact: &pb.Event_StepStarted{StepStarted: &pb.StepStarted{
		Job: job, Step: step, Attempt: 1, Shares: []*pb.Share{{Node: "n1", Tasks: 1, Cpus: 1, MemoryMb: 100}},
	}}}
}

// End is a step's end.
func End(job uint64, step uint32, outcome pb.Outcome) *pb.Event {
	return &pb.Event{Fact: &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: job, Step: step, Result: &pb.Result{
		Outcome: outcome, Usage: &pb.Usage{UserCpuUs: 1500, PeakMemoryKb: 2048},
	}}}}
}
