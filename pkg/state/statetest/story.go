// Package statetest tells a state what happens, with no dispatcher or scheduler to decide it.
package statetest

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// T is a test or a property test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Story is a state and the events that made it.
type Story struct {
	State *state.State
	// Now is the time of the next event.
	Now    state.Time
	Events []*pb.Event
	t      T
}

// New begins at noon UTC on Monday 2 March 2020, under a policy.
func New(t T, policy string) *Story {
	s := &Story{State: state.New(state.Options{}), Now: state.At(time.Date(2020, 3, 2, 12, 0, 0, 0, time.UTC)), t: t}
	s.SetPolicy(policy)
	return s
}

// Apply gives an event the story's time, and applies it.
func (s *Story) Apply(event *pb.Event) {
	s.t.Helper()
	event.TimeMs, s.Events = int64(s.Now), append(s.Events, event)
	if err := s.State.Apply(event); err != nil {
		s.t.Fatalf("%v", err)
	}
}

// Pass lets time go by.
func (s *Story) Pass(d state.Duration) *Story {
	s.Now = s.Now.Add(d)
	return s
}

// SetPolicy applies a policy file.
func (s *Story) SetPolicy(text string) {
	s.t.Helper()
	s.Apply(&pb.Event{Fact: &pb.Event_PolicyApplied{PolicyApplied: &pb.PolicyApplied{Toml: text}}})
}

// Node registers a node.
func (s *Story) Node(name string, cpus uint32) {
	s.Apply(&pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: &pb.NodeSpec{Name: name, Cpus: cpus}}}})
}

// ChangeAccounts makes changes as root.
func (s *Story) ChangeAccounts(changes ...*pb.AccountChange) {
	s.t.Helper()
	s.Apply(&pb.Event{By: "root", Fact: &pb.Event_AccountChanged{AccountChanged: &pb.AccountChanged{Changes: changes}}})
}

// Account makes an account with members.
func (s *Story) Account(name, parent string, members ...string) {
	changes := []*pb.AccountChange{{Account: name, Change: &pb.AccountChange_Set{Set: &pb.AccountSettings{Parent: &parent}}}}
	for _, user := range members {
		changes = append(changes, &pb.AccountChange{Account: name, Change: &pb.AccountChange_SetMember{SetMember: &pb.MemberSettings{User: user}}})
	}
	s.ChangeAccounts(changes...)
}

// SubmitJob queues a job.
func (s *Story) SubmitJob(user string, spec *pb.JobSpec) *state.Job {
	for _, step := range spec.GetSteps() {
		step.PackLaunch()
	}
	record := &pb.JobRecord{Id: uint64(s.State.LastJob + 1), User: user, Spec: spec}
	s.Apply(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: record}}})
	return s.State.Job(s.State.LastJob)
}

// Submit queues a job of one step.
func (s *Story) Submit(user string, request *pb.Request) *state.Step {
	return &s.SubmitJob(user, &pb.JobSpec{Name: "job", Steps: []*pb.StepSpec{{Request: request}}}).Steps[0]
}

// Start gives a step some CPUs of a node, and 1 GB for each.
func (s *Story) Start(step *state.Step, node string, cpus uint32) {
	s.Apply(&pb.Event{Fact: &pb.Event_StepStarted{StepStarted: &pb.StepStarted{
		Job: uint64(step.Job.ID), Step: step.Index, Attempt: step.Attempt + 1, Shares: []*pb.Share{{Node: node, Tasks: 1, Cpus: cpus, MemoryMb: uint64(cpus) << 10}},
	}}})
}

// End ends a step for good.
func (s *Story) End(step *state.Step, result *pb.Result) {
	s.Apply(&pb.Event{Fact: &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: uint64(step.Job.ID), Step: step.Index, Result: result}}})
}

// Requeue ends an attempt.
func (s *Story) Requeue(step *state.Step, result *pb.Result) {
	s.Apply(&pb.Event{Fact: &pb.Event_StepRequeued{StepRequeued: &pb.StepRequeued{Job: uint64(step.Job.ID), Step: step.Index, Result: result}}})
}

// Suspend takes a step's CPUs away.
func (s *Story) Suspend(step *state.Step) {
	s.Apply(&pb.Event{Fact: &pb.Event_StepSuspended{StepSuspended: &pb.StepSuspended{Job: uint64(step.Job.ID), Step: step.Index}}})
}

// Resume gives them back.
func (s *Story) Resume(step *state.Step) {
	s.Apply(&pb.Event{Fact: &pb.Event_StepResumed{StepResumed: &pb.StepResumed{Job: uint64(step.Job.ID), Step: step.Index}}})
}

// Adjust sets a step's holds and exemptions.
func (s *Story) Adjust(step *state.Step, controls *pb.Controls) {
	s.Apply(&pb.Event{Fact: &pb.Event_StepAdjusted{StepAdjusted: &pb.StepAdjusted{Job: uint64(step.Job.ID), Step: step.Index, Controls: controls}}})
}

// Edit gives a step another request.
func (s *Story) Edit(step *state.Step, request *pb.Request) {
	spec := proto.CloneOf(step.Spec)
	spec.Request = request
	s.Apply(&pb.Event{Fact: &pb.Event_StepEdited{StepEdited: &pb.StepEdited{Job: uint64(step.Job.ID), Step: step.Index, Spec: spec}}})
}

// Random lets up to two hours pass, and has one thing happen to a step, on the first node and whatever the limits.
func (s *Story) Random(t *rapid.T, newJob func() (user string, request *pb.Request)) {
	s.Pass(state.Duration(rapid.Int64Range(0, int64(2*state.Hour)).Draw(t, "pause")))
	live, choice := slices.Collect(s.State.Live()), rapid.IntRange(0, 9).Draw(t, "choice")
	if len(live) == 0 || choice == 9 || choice == 8 {
		user, request := newJob()
		s.SubmitJob(user, &pb.JobSpec{Name: "job", Steps: []*pb.StepSpec{{Request: request, Count: rapid.Uint32Range(1, 4).Draw(t, "steps")}}})
		return
	}
	switch step := live[rapid.IntRange(0, len(live)-1).Draw(t, "step")]; {
	case choice == 7 && step.Phase == state.Waiting:
		s.End(step, &pb.Result{Outcome: pb.Outcome_OUTCOME_CANCELLED})
	case choice == 6 && step.Phase == state.Waiting:
		_, request := newJob()
		s.Edit(step, request)
	case choice == 5:
		s.Adjust(step, &pb.Controls{UserHold: !step.Held()})
	case step.Phase == state.Waiting:
		s.Start(step, s.State.Nodes[0].Name, rapid.Uint32Range(1, 4).Draw(t, "cpus"))
	case choice == 4 && step.Phase == state.Running:
		s.Suspend(step)
	case choice >= 4 && step.Phase == state.Suspended:
		s.Resume(step)
	case choice == 3:
		s.Requeue(step, &pb.Result{Outcome: rapid.SampledFrom([]pb.Outcome{pb.Outcome_OUTCOME_PREEMPTED, pb.Outcome_OUTCOME_NODE_FAILED}).Draw(t, "cause")})
	default:
		ended := rapid.Int64Range(int64(step.Run.Started), int64(s.Now)).Draw(t, "ended")
		s.End(step, &pb.Result{Outcome: pb.Outcome_OUTCOME_COMPLETED, ExitCode: new(int32(0)), EndedMs: ended})
	}
}

// Restored returns the state as a snapshot of it is read back.
func (s *Story) Restored() *state.State {
	s.t.Helper()
	head, jobs := s.State.Snapshot()
	restored, err := state.Restore(state.Options{}, head, func() (job *pb.SnapshotJob, err error) {
		job, jobs = proto.CloneOf(jobs[0]), jobs[1:]
		return job, nil
	})
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return restored
}
