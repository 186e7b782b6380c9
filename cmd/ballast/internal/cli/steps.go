package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
)

// Submission is the JSON form of a job that has been queued.
type Submission struct {
	Job     uint64 `json:"job"`
	Steps   uint32 `json:"steps"`
	Cluster string `json:"cluster"`
}

// Submitted returns the JSON form of the answer to a submit.
func Submitted(response *pb.SubmitResponse) Submission {
	return Submission{response.GetJob(), response.GetSteps(), response.GetCluster()}
}

// OrNull returns nil for a zero value, which JSON then shows as null.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// Instant returns a time of the schemas for JSON; nil if it is unset.
func Instant(ms int64) *time.Time {
	if ms == 0 {
		return nil
	}
	return new(time.UnixMilli(ms).UTC())
}

// StepID is 41.0, or 41_7 for a task of an array.
func StepID(step client.Step) string {
	job := strconv.FormatUint(step.Job.GetId(), 10)
	if step.Job.GetArray() != nil {
		return job + "_" + strconv.Itoa(int(step.GetArrayIndex()))
	}
	return job + "." + strconv.Itoa(int(step.GetStep()))
}

// LiveStates are the words for pb.StepState, from STEP_STATE_QUEUED on.
var LiveStates = []string{"queued", "held", "running", "suspended", "stopping"}

// Outcomes are the words for pb.Outcome, from OUTCOME_COMPLETED on.
var Outcomes = []string{"completed", "failed", "cancelled", "not_run", "timeout", "out_of_memory", "lost", "preempted", "node_failed"}

// State is the word for what a step is doing, or for how it ended.
func State(step client.Step) string {
	if step.GetState() == pb.StepState_STEP_STATE_ENDED {
		return Outcome(step.GetResult().GetOutcome())
	}
	return nth(LiveStates, int(step.GetState()))
}

// Outcome is the word for how a step ended.
func Outcome(outcome pb.Outcome) string { return nth(Outcomes, int(outcome)) }

// nth counts from 1. A newer cluster may know more states than this command.
func nth(words []string, n int) string {
	if n < 1 || n > len(words) {
		return "unknown"
	}
	return words[n-1]
}

// Why says why a step waits, or why it ended if not by a plain exit. It is empty otherwise.
func Why(step client.Step) string {
	switch {
	case step.Reason != nil:
		return reason.Text(step.Reason)
	case step.GetNodeLost():
		return "node lost"
	case step.GetState() == pb.StepState_STEP_STATE_ENDED:
		return step.GetResult().GetMessage()
	}
	return ""
}

// NodeNames lists the nodes that a step has or had. It is never nil.
func NodeNames(step client.Step) []string {
	names := make([]string, len(step.GetShares()))
	for i, share := range step.GetShares() {
		names[i] = share.GetNode()
	}
	return names
}

// Tasks counts the tasks that a step was given or, while it waits, the fewest it asks for.
func Tasks(step client.Step) (tasks uint64) {
	for _, share := range step.GetShares() {
		tasks += uint64(share.GetTasks())
	}
	if tasks == 0 {
		tasks, _ = loadleveler.Tasks(step.Request)
	}
	return tasks
}

// CPUs counts the CPUs that a step was given or, while it waits, the fewest it asks for.
func CPUs(step client.Step) (cpus uint64) {
	for _, share := range step.GetShares() {
		cpus += uint64(share.GetCpus())
	}
	if cpus == 0 {
		return Tasks(step) * uint64(max(step.Request.GetCpusPerTask(), 1))
	}
	return cpus
}

// NamedNodes returns the nodes named, each of which must exist, or all of them.
func NamedNodes(ctx context.Context, c *client.Client, names []string) (*pb.NodesResponse, error) {
	response, err := c.Nodes(ctx, names...)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(response.GetNodes(), func(node *pb.NodeInfo) bool { return node.GetSpec().GetName() == name }) {
			return nil, fmt.Errorf("there is no node %s: `ballast nodes` lists them", jobfile.Quote(name))
		}
	}
	return response, nil
}
