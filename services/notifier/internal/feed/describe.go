package feed

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// These bound an event's size.
const (
	maxNodes     = 1000
	maxTextBytes = 1024
)

// text suits a string to JSON, which holds only UTF-8.
func text(bytes string) string {
	return strings.ToValidUTF8(bytes[:min(len(bytes), maxTextBytes)], "\uFFFD")
}

func publicResult(result *pb.Result) *pb.Result {
	if result == nil {
		return nil
	}
	return &pb.Result{
		Outcome: result.GetOutcome(), ExitCode: result.ExitCode, Signal: result.GetSignal(), Message: text(result.GetMessage()), Usage: result.GetUsage(),
	}
}

// about begins an event with what a step's job and request say.
func about(kind api.EventType, at state.Time, step *state.Step) *pb.FeedEntry {
	job, request := step.Job, step.Shape.Request
	return &pb.FeedEntry{Type: string(kind), TimeMs: int64(at), Traceparent: text(job.Spec().GetTraceparent()), Data: &pb.EventData{
		User: text(job.User.Name), Job: uint64(job.ID), JobName: text(job.Name()), SubmittedMs: int64(job.Submitted),
		Class: text(request.GetClass()), Account: text(request.GetAccount()),
	}}
}

func jobEvent(kind api.EventType, at state.Time, job *state.Job) *pb.FeedEntry {
	entry := about(kind, at, &job.Steps[0])
	entry.Data.Steps, entry.Data.IdempotencyKey = uint32(len(job.Steps)), text(job.Record.GetIdempotencyKey())
	return entry
}

// stepEvent describes a step and, if it has one, the attempt concerned.
func stepEvent(kind api.EventType, at state.Time, step *state.Step, run *state.Run) *pb.FeedEntry {
	entry := about(kind, at, step)
	data := entry.Data
	data.Step, data.StepName = new(step.Index), text(step.Spec.GetName())
	if step.Job.Spec().GetArray() != nil {
		data.ArrayIndex = new(step.ArrayIndex())
	}
	switch kind {
	case api.StepEnded:
		data.Result, data.EndedMs = publicResult(step.Result), int64(step.Ended)
	case api.StepRequeued:
		data.Result, data.EndedMs = publicResult(step.Result), cmp.Or(step.Result.GetEndedMs(), int64(at))
	}
	if run != nil {
		addRun(data, step, run)
	}
	return entry
}

func addRun(data *pb.EventData, step *state.Step, run *state.Run) {
	data.Attempt, data.StartedMs = run.Start.GetAttempt(), int64(run.Started)
	granted := &pb.Granted{WallLimitS: step.Shape.Request.GetWallLimitS()}
	for _, share := range run.Start.GetShares() {
		if granted.Nodes++; granted.Nodes <= maxNodes {
			data.Nodes = append(data.Nodes, text(share.GetNode()))
		}
		granted.Cpus += share.GetCpus()
		granted.MemoryMb += share.GetMemoryMb()
		granted.Gpus += share.GetGpus()
	}
	data.Granted = granted
}

// jobEnded sums up a job's steps. What it says was granted is that of the first that ran.
func jobEnded(job *state.Job) *pb.FeedEntry {
	entry := jobEvent(api.JobEnded, job.Ended, job)
	data, usage, result := entry.Data, &pb.Usage{}, job.Steps[0].Result
	outcomes, nodes := map[pb.Outcome]uint32{}, map[string]bool{}
	for i := range job.Steps {
		step := &job.Steps[i]
		outcomes[step.Result.GetOutcome()]++
		if result.GetOutcome() == pb.Outcome_OUTCOME_COMPLETED {
			result = step.Result
		}
		data.EndedMs = max(data.EndedMs, int64(step.Ended))
		if step.Run == nil {
			continue
		}
		if data.Granted == nil {
			addRun(data, step, step.Run)
		}
		data.StartedMs = min(data.StartedMs, int64(step.Run.Started))
		for _, share := range step.Run.Start.GetShares() {
			if len(nodes) < maxNodes {
				nodes[text(share.GetNode())] = true
			}
		}
		used := step.Result.GetUsage()
		usage.UserCpuUs += used.GetUserCpuUs()
		usage.SystemCpuUs += used.GetSystemCpuUs()
		usage.PeakMemoryKb = max(usage.PeakMemoryKb, used.GetPeakMemoryKb())
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		data.Outcomes = append(data.Outcomes, &pb.OutcomeCount{Outcome: outcome, Steps: outcomes[outcome]})
	}
	data.Attempt, data.Nodes, data.Result = 0, slices.Sorted(maps.Keys(nodes)), publicResult(result)
	if data.Result != nil && data.Granted != nil {
		data.Result.Usage = usage
	}
	return entry
}
