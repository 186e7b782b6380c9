package matcher

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/reason"
	"github.com/ballast-sched/ballast/pkg/state"
)

// monday is when tests begin: the first Monday of a month, at midnight UTC.
var monday = state.At(time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC))

const byArrival = "[scheduler]\norder = 'arrival'\n"

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// site is a state with a matcher for each domain, driven by hand. Steps run to their wall limits.
type site struct {
	t   failer
	now state.Time
	*state.State
	*Matcher
	// shards are the matchers of all domains, each on a replica. The embedded one is the first.
	shards []*Matcher
	wake   state.Time
}

func nodes(count int, cpus uint32) (specs []*pb.NodeSpec) {
	for i := range count {
		specs = append(specs, &pb.NodeSpec{Name: fmt.Sprintf("node%02d", i), Cpus: cpus, MemoryMb: 1000 * uint64(cpus), Arch: "amd64", Os: "linux"})
	}
	return specs
}

func newSite(t failer, rules string, specs ...*pb.NodeSpec) *site {
	t.Helper()
	s := &site{t: t, now: monday}
	for _, spec := range specs {
		if !slices.ContainsFunc(s.shards, func(m *Matcher) bool { return m.domain == spec.GetDomain() }) {
			s.shards = append(s.shards, New(state.New(state.Options{}), spec.GetDomain()))
		}
	}
	s.Matcher, s.State = s.shards[0], s.shards[0].state
	s.setPolicy(rules)
	for _, spec := range specs {
		s.apply(&pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: spec}}})
	}
	return s
}

func (s *site) apply(event *pb.Event) {
	event.TimeMs = int64(s.now)
	for _, m := range s.shards {
		if err := m.state.Apply(event); err != nil {
			s.t.Fatalf("%v", err)
		}
	}
}

func (s *site) setPolicy(rules string) {
	s.apply(&pb.Event{Fact: &pb.Event_PolicyApplied{PolicyApplied: &pb.PolicyApplied{Toml: rules}}})
}

func (s *site) setMode(node string, mode pb.NodeMode) {
	s.apply(&pb.Event{Fact: &pb.Event_NodeModeSet{NodeModeSet: &pb.NodeModeSet{Node: node, Mode: mode}}})
}

// cpus asks for one-CPU tasks wherever there is room, and perNode for some on each of some nodes.
func cpus(count uint32, minutes int64) *pb.Request {
	return &pb.Request{TotalTasks: count, CpusPerTask: 1, WallLimitS: 60 * minutes}
}

func perNode(nodes, tasks uint32, minutes int64) *pb.Request {
	return &pb.Request{MinNodes: nodes, MaxNodes: nodes, TasksPerNode: tasks, CpusPerTask: 1, WallLimitS: 60 * minutes}
}

func with(r *pb.Request, change func(*pb.Request)) *pb.Request {
	change(r)
	return r
}

func inClass(class string, r *pb.Request) *pb.Request {
	r.Class = class
	return r
}

func (s *site) submitJob(user string, spec *pb.JobSpec) *state.Job {
	s.apply(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: &pb.JobRecord{Id: uint64(s.LastJob + 1), User: user, Spec: spec}}}})
	return s.Job(s.LastJob)
}

func (s *site) submitStep(user string, spec *pb.StepSpec) *state.Step {
	s.t.Helper()
	if _, err := Admit(s.State, user, spec.GetRequest()); err != nil {
		s.t.Fatalf("not admitted: %v", err)
	}
	return &s.submitJob(user, &pb.JobSpec{Steps: []*pb.StepSpec{spec}}).Steps[0]
}

func (s *site) submit(user string, r *pb.Request) *state.Step {
	s.t.Helper()
	return s.submitStep(user, &pb.StepSpec{Request: r})
}

// run submits a step and makes a pass.
func (s *site) run(user string, r *pb.Request) *state.Step {
	s.t.Helper()
	step := s.submit(user, r)
	s.settle()
	return step
}

func (s *site) control(step *state.Step, controls *pb.Controls) {
	s.apply(&pb.Event{Fact: &pb.Event_StepAdjusted{StepAdjusted: &pb.StepAdjusted{Job: uint64(step.Job.ID), Step: step.Index, Controls: controls}}})
}

// end ends a step or its attempt.
func (s *site) end(step *state.Step) {
	if job := uint64(step.Job.ID); step.Phase == state.Stopping && step.Run.Stop.GetRequeue() {
		s.apply(&pb.Event{Fact: &pb.Event_StepRequeued{StepRequeued: &pb.StepRequeued{Job: job, Step: step.Index}}})
	} else {
		s.apply(&pb.Event{Fact: &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: job, Step: step.Index}}})
	}
}

func (s *site) carryOut(proposal *pb.Proposal) {
	event := &pb.Event{}
	switch action := proposal.GetAction().(type) {
	case *pb.Proposal_Start:
		event.Fact = &pb.Event_StepStarted{StepStarted: action.Start}
	case *pb.Proposal_Preempt:
		event.Fact = &pb.Event_StepStopping{StepStopping: action.Preempt}
	case *pb.Proposal_Suspend:
		event.Fact = &pb.Event_StepSuspended{StepSuspended: action.Suspend}
	case *pb.Proposal_Resume:
		event.Fact = &pb.Event_StepResumed{StepResumed: action.Resume}
	}
	s.apply(event)
}

// settle plans and carries out the plans, until there is nothing more to do now.
func (s *site) settle() {
	for again := true; again; {
		again, s.wake = false, never
		for _, m := range s.shards {
			plan := m.Plan(s.now)
			for _, proposal := range plan.Proposals {
				s.carryOut(proposal)
				again = true
			}
			if plan.Wake != 0 {
				s.wake = min(s.wake, plan.Wake)
			}
		}
	}
}

// next is when a step next reaches its end, or a matcher wants a pass.
func (s *site) next() state.Time {
	next := s.wake
	for step := range s.Live() {
		if step.Phase == state.Running || step.Phase == state.Stopping {
			next = min(next, s.expectedEnd(step))
		}
	}
	return max(next, s.now)
}

func (s *site) endDue() {
	for step := range s.Live() {
		if (step.Phase == state.Running || step.Phase == state.Stopping) && s.expectedEnd(step) <= s.now {
			s.end(step)
		}
	}
}

// wait lets time pass, with passes only where a step ends or a matcher asked for one.
func (s *site) wait(d state.Duration) {
	until := s.now.Add(d)
	for s.settle(); s.next() <= until; s.settle() {
		s.now = s.next()
		s.endDue()
	}
	s.now = until
}

// wantStarts checks the minutes at which steps last started; -1 for not yet.
func (s *site) wantStarts(steps []*state.Step, minutes ...float64) {
	s.t.Helper()
	got := slices.Repeat([]float64{-1}, len(steps))
	for i, step := range steps {
		if step.Run != nil {
			got[i] = step.Run.Started.Sub(monday).Std().Minutes()
		}
	}
	if !slices.Equal(got, minutes) {
		s.t.Fatalf("steps started at minutes %v, want %v", got, minutes)
	}
}

// wantOn checks a step's tasks on each node, as in "node00:2 node01:1"; empty for one that is not running.
func (s *site) wantOn(step *state.Step, want string) {
	s.t.Helper()
	var got []string
	if step.Phase == state.Running {
		for _, share := range step.Run.Start.GetShares() {
			got = append(got, fmt.Sprintf("%s:%d", share.GetNode(), share.GetTasks()))
		}
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("step %v runs on %q, want %q", step.ID(), got, want)
	}
}

// why returns the one answer that the domains give for a step.
func (s *site) why(step *state.Step) *pb.Reason {
	s.t.Helper()
	var answers []*pb.Reason
	for _, m := range s.shards {
		if answer := m.Reason(m.state.Step(step.ID())); answer != nil {
			answers = append(answers, answer)
		}
	}
	if len(answers) != 1 {
		s.t.Fatalf("step %v has %d reasons, want 1: %v", step.ID(), len(answers), answers)
	}
	return answers[0]
}

func (s *site) wantWhy(step *state.Step, parts ...string) {
	s.t.Helper()
	text := reason.Text(s.why(step))
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("step %v waits because %q, want %q in that", step.ID(), text, part)
		}
	}
}
