// Package simulator runs the production state and matcher in virtual time.
package simulator

import (
	"cmp"
	"container/heap"
	"fmt"
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/rules"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Never is later than anything that happens.
const Never = state.Time(math.MaxInt64)

// Engine stands in for the dispatcher and the nodes: it carries out every domain's plans at once,
// and ends steps, successfully, when their time is up. As in a cluster, each domain's matcher has a replica of its own.
type Engine struct {
	// State is the one that the engine was given. Change it only through Apply.
	State *state.State
	// RunTime is how long a step runs if it is left alone. By default, or if longer, it is the wall limit.
	RunTime func(*state.Step) state.Duration
	// OnStart and OnEnd, if set, are called as a step has started and as it has ended for good.
	OnStart, OnEnd func(*state.Step)

	now     state.Time
	shards  []*shard
	endings endings
	starts  uint64
	// dependents is set if any step awaited a dependency at the beginning.
	dependents *rules.Dependents
	due        []ending
	// The state keeps no pointer to these, so one of each serves every step.
	event     pb.Event
	started   pb.Event_StepStarted
	ended     pb.Event_StepEnded
	stepEnded pb.StepEnded
	completed pb.Result
}

type shard struct {
	domain  string
	state   *state.State
	matcher *matcher.Matcher
	wake    state.Time
}

// NewEngine takes over a state that has no matcher, and whose nodes have all registered.
// Set the exported fields before calling Begin.
func NewEngine(s *state.State) (*Engine, error) {
	e := &Engine{State: s, now: s.Now}
	e.completed.Outcome, e.stepEnded.Result, e.ended.StepEnded = pb.Outcome_OUTCOME_COMPLETED, &e.completed, &e.stepEnded
	e.completed.ExitCode = new(int32(0))
	var domains []string
	for _, node := range s.Nodes {
		if !node.Removed && !slices.Contains(domains, node.Spec.GetDomain()) {
			domains = append(domains, node.Spec.GetDomain())
		}
	}
	slices.Sort(domains)
	for i, domain := range domains {
		replica := s
		if i > 0 {
			var err error
			if replica, err = copyOf(s); err != nil {
				return nil, err
			}
		}
		e.shards = append(e.shards, &shard{domain: domain, state: replica, matcher: matcher.New(replica, domain)})
	}
	return e, nil
}

func copyOf(s *state.State) (*state.State, error) {
	head, jobs := s.Snapshot()
	return state.Restore(state.Options{}, head, func() (job *pb.SnapshotJob, _ error) {
		job, jobs = jobs[0], jobs[1:]
		return job, nil
	})
}

// Begin sets the clock, and the ends of the steps that are active already. An overdue one ends at the next Advance.
func (e *Engine) Begin(now state.Time) {
	e.now = max(now, e.State.Now)
	for step := range e.State.Live() {
		if e.expectEnd(step); step.AwaitsDependency && e.dependents == nil {
			e.dependents = rules.NewDependents(e.State)
		}
		if step.AwaitsDependency {
			e.follow(step)
		}
	}
}

// follow settles the dependencies that hang on a step.
func (e *Engine) follow(step *state.Step) {
	if e.dependents == nil {
		return
	}
	for _, event := range e.dependents.Follow(e.now, step) {
		for i := 1; i < len(e.shards); i++ {
			mustApply(e.shards[i].state.Apply(event))
		}
	}
}

// Now is the virtual time.
func (e *Engine) Now() state.Time { return e.now }

// Matchers calls a function with each domain's matcher and its replica, in which to look up steps for it.
func (e *Engine) Matchers(visit func(domain string, m *matcher.Matcher, replica *state.State)) {
	for _, s := range e.shards {
		visit(s.domain, s.matcher, s.state)
	}
}

// SetStandings gives every matcher the users' standings.
func (e *Engine) SetStandings(standings *fairshare.Standings) {
	for _, s := range e.shards {
		s.matcher.SetStandings(standings)
	}
}

// Apply gives an event the virtual time, and applies it to every replica.
func (e *Engine) Apply(event *pb.Event) error {
	event.TimeMs = int64(e.now)
	err := e.State.Apply(event)
	for i := 1; i < len(e.shards) && err == nil; i++ {
		err = e.shards[i].state.Apply(event)
	}
	return err
}

// must applies an event that the engine itself made from the state.
func (e *Engine) must(event *pb.Event) { mustApply(e.Apply(event)) }

func mustApply(err error) {
	if err != nil {
		panic(fmt.Sprintf("the simulator made an event that does not apply: %v", err))
	}
}

// Next is when a step next ends or a matcher wants to plan; Never if neither will.
func (e *Engine) Next() state.Time {
	next := Never
	if len(e.endings) > 0 {
		next = e.endings[0].at
	}
	for _, s := range e.shards {
		next = min(next, cmp.Or(s.wake, Never))
	}
	return max(next, e.now)
}

// Advance moves the clock to a time no later than Next, and ends the steps that are due.
func (e *Engine) Advance(to state.Time) {
	for _, due := range e.takeDue(to) {
		e.end(due)
		e.reconsider()
	}
}

// takeDue moves the clock, and returns the ends that are due in the order their steps started.
func (e *Engine) takeDue(to state.Time) []ending {
	e.now, e.due = to, e.due[:0]
	for len(e.endings) > 0 && e.endings[0].at <= to {
		last := len(e.endings) - 1
		e.due = append(e.due, e.endings[0])
		e.endings[0], e.endings = e.endings[last], e.endings[:last]
		if last > 0 {
			heap.Fix(&e.endings, 0)
		}
	}
	return e.due
}

func (e *Engine) reconsider() {
	for _, s := range e.shards {
		s.matcher.Reconsider()
	}
}

// Settle makes a pass in every domain, and repeats while one has more to do.
func (e *Engine) Settle() {
	for again := true; again; {
		again = false
		for _, s := range e.shards {
			plan := s.matcher.Plan(e.now)
			for _, proposal := range plan.Proposals {
				e.carryOut(proposal)
				again = again || len(e.shards) > 1 || e.dependents != nil || proposal.GetStart() == nil
			}
			s.wake, again = plan.Wake, again || plan.Wake == e.now
		}
	}
}

func (e *Engine) carryOut(proposal *pb.Proposal) {
	var id state.StepID
	switch action := proposal.GetAction().(type) {
	case *pb.Proposal_Start:
		id, e.started.StepStarted, e.event.Fact = state.StepIDOf(action.Start), action.Start, &e.started
	case *pb.Proposal_Preempt:
		id, e.event.Fact = state.StepIDOf(action.Preempt), &pb.Event_StepStopping{StepStopping: action.Preempt}
	case *pb.Proposal_Suspend:
		id, e.event.Fact = state.StepIDOf(action.Suspend), &pb.Event_StepSuspended{StepSuspended: action.Suspend}
	case *pb.Proposal_Resume:
		id, e.event.Fact = state.StepIDOf(action.Resume), &pb.Event_StepResumed{StepResumed: action.Resume}
	}
	e.must(&e.event)
	step := e.State.Step(id)
	if e.expectEnd(step); proposal.GetStart() == nil {
		return
	}
	if e.follow(step); e.OnStart != nil {
		e.OnStart(step)
	}
}

// expectEnd notes when a step will end. A stopping step is taken to use all of its grace.
func (e *Engine) expectEnd(step *state.Step) {
	if step.Phase != state.Running && step.Phase != state.Stopping {
		return
	}
	at := step.Deadline()
	if e.RunTime != nil {
		at = min(at, step.Run.Started.Add(e.RunTime(step)+step.Run.SuspendedFor))
	}
	if step.Phase == state.Stopping {
		at = min(at, step.Run.Stopping.Add(state.Seconds(cmp.Or(step.Run.Stop.GetGraceS(), 30))))
	}
	e.starts++
	e.endings = append(e.endings, ending{max(at, e.now), e.starts, step, step.Attempt, step.Phase, step.Run.SuspendedFor})
	heap.Fix(&e.endings, len(e.endings)-1)
}

func (e *Engine) end(due ending) {
	step := due.step
	if step.Attempt != due.attempt || step.Phase != due.phase || step.Run.SuspendedFor != due.suspendedFor {
		return // it has been stopped or suspended since
	}
	job, stop := uint64(step.Job.ID), step.Run.Stop
	switch {
	case stop == nil:
		e.stepEnded.Job, e.stepEnded.Step, e.event.Fact = job, step.Index, &e.ended
	case stop.GetRequeue():
		e.event.Fact = &pb.Event_StepRequeued{StepRequeued: &pb.StepRequeued{Job: job, Step: step.Index, Result: &pb.Result{Outcome: stop.GetOutcome()}}}
	default:
		e.event.Fact = &pb.Event_StepEnded{StepEnded: &pb.StepEnded{Job: job, Step: step.Index, Result: &pb.Result{Outcome: stop.GetOutcome()}}}
	}
	e.must(&e.event)
	if e.follow(step); step.Phase == state.Ended && e.OnEnd != nil {
		e.OnEnd(step)
	}
}

// ending is when a step will end, if it is then still as it was.
type ending struct {
	at           state.Time
	order        uint64
	step         *state.Step
	attempt      uint32
	phase        state.Phase
	suspendedFor state.Duration
}

// endings is a heap. Only heap.Fix is used on it, since Push and Pop would allocate.
type endings []ending

func (h endings) Len() int      { return len(h) }
func (h endings) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h endings) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}
func (*endings) Push(any) { panic("not used") }
func (*endings) Pop() any { panic("not used") }
