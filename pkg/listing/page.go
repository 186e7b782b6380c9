// Package listing turns steps into the pages of a listing, for live jobs and for history alike.
package listing

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Rough sizes on the wire of what has no text in it; measuring each row would cost as much as sending it.
const (
	jobBytes   = 32
	stepBytes  = 32
	shareBytes = 32
)

// Page gathers steps, in order, until it is full.
type Page struct {
	// Response shares only messages that never change, so it can be sent after the state's lock is released.
	Response *pb.JobsResponse
	details  bool
	lastJob  state.JobID
	requests map[*pb.Request]uint32
	size     int
	// lastRow stands for the steps up to last.
	lastRow *pb.StepInfo
	last    *state.Step
}

// NewPage starts a page, with each step's details or without.
func NewPage(cluster string, details bool) *Page {
	return &Page{Response: &pb.JobsResponse{Cluster: cluster}, details: details, requests: map[*pb.Request]uint32{}}
}

// Add appends a step and returns its row. On a full page it returns nil, and makes the step the next page's first.
func (p *Page) Add(step *state.Step) *pb.StepInfo {
	if p.size > api.PageBytes {
		p.Response.Next = step.ID().Ref()
		return nil
	}
	if step.Job.ID != p.lastJob {
		p.addJob(step.Job)
	}
	row := &pb.StepInfo{
		Step: step.Index, Name: step.Spec.GetName(), ArrayIndex: step.ArrayIndex(), State: step.State(),
		Request: p.requestIndex(step.Shape.Request), Attempt: step.Attempt, EndedMs: int64(step.Ended), Result: step.Result,
		UserHold: step.Controls.GetUserHold(), SystemHold: step.Controls.GetSystemHold(), UserPriority: step.Controls.GetUserPriority(),
		AwaitsDependency: step.AwaitsDependency && step.Phase == state.Waiting, StartAfterMs: step.Spec.GetStartAfterMs(),
		Parallel: step.Spec.Parallel(), Comment: step.Spec.GetComment(), DependencyText: step.Spec.GetDependencyText(),
	}
	if run := step.Run; run != nil {
		row.StartedMs, row.Shares = int64(run.Started), run.Start.GetShares()
		row.NodeLost = step.Phase.Active() && slices.ContainsFunc(run.Parts, state.Part.Lost)
	}
	if p.details {
		row.Details = details(step)
		p.size += proto.Size(row.GetDetails())
	}
	p.size += stepBytes + len(row.GetName()) + len(row.GetComment()) + len(row.GetDependencyText()) +
		len(row.GetResult().GetMessage()) + shareBytes*len(row.GetShares())
	job := p.Response.Jobs[len(p.Response.Jobs)-1]
	job.Steps = append(job.Steps, row)
	p.lastRow, p.last = row, step
	return row
}

// Fold counts a step into the last row, if it is the next task of the same array and waits just as that one does.
func (p *Page) Fold(step *state.Step) bool {
	last := p.last
	alike := last != nil && last.Job == step.Job && last.Index+1 == step.Index && step.Job.Spec().GetArray() != nil &&
		last.Phase == state.Waiting && step.Phase == state.Waiting && last.AwaitsDependency == step.AwaitsDependency &&
		last.Spec == step.Spec && last.Controls == step.Controls && last.Attempt == step.Attempt
	if alike {
		p.lastRow.Followers++
		p.last = step
	}
	return alike
}

func (p *Page) addJob(job *state.Job) {
	spec := job.Spec()
	info := &pb.JobInfo{
		Id: uint64(job.ID), User: job.User.Name, Name: job.Name(), SubmittedMs: int64(job.Submitted), Dialect: spec.GetDialect(),
		SubmitHost: spec.GetSubmitHost(), SubmitDir: spec.GetSubmitDir(), ScriptPath: spec.GetScriptPath(), Array: spec.GetArray(),
	}
	if p.details {
		info.Traceparent = spec.GetTraceparent()
	}
	p.lastJob, p.Response.Jobs = job.ID, append(p.Response.Jobs, info)
	p.size += jobBytes + len(info.GetUser()) + len(info.GetName()) + len(info.GetSubmitHost()) + len(info.GetSubmitDir()) +
		len(info.GetScriptPath()) + len(info.GetTraceparent()) + 8*len(info.GetArray().GetRanges())
}

func (p *Page) requestIndex(request *pb.Request) uint32 {
	index, listed := p.requests[request]
	if !listed {
		index = uint32(len(p.Response.Requests))
		p.requests[request], p.Response.Requests = index, append(p.Response.Requests, request)
		p.size += proto.Size(request)
	}
	return index
}

func details(step *state.Step) *pb.StepSpec {
	spec, values := proto.CloneOf(step.Spec), step.Values()
	launch := spec.UnpackLaunch()
	paths := values.Paths(step.Job.Spec(), launch)
	launch.Directory, launch.Input, launch.Output, launch.Error = paths.Directory, paths.Input, paths.Output, paths.Error
	launch.Executable = values.Expand(launch.GetExecutable())
	for i, argument := range launch.GetArguments() {
		launch.Arguments[i] = values.Expand(argument)
	}
	launch.EnvironmentHash = nil // it would let others test guesses at a secret
	spec.Request, spec.Count, spec.Launch, spec.PackedLaunch = nil, 0, launch, nil
	return spec
}
