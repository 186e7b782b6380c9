// Package limits says whether a step may be queued and whether it may start. It does no I/O.
//
// A Ledger is a function of the state alone, so a scheduler that plans with one and the
// dispatcher that checks the plan with another agree whenever they are at the same position.
package limits

import (
	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Ledger counts what each limit is on. Only Parked, Eligible and Active may be called by several readers at once.
type Ledger struct {
	// OnParked, if set, is called when a change to one step parks another or lets it go. It is
	// not called when the rules change.
	OnParked func(*state.Step)
	// OnFreed, if set, is called with the Scope of the reasons that may have passed because a running step has changed or ended.
	OnFreed func(scope string)

	state    *state.State
	active   bool
	bindings map[accounts.Owner]*binding
	counters map[counterKey]*counter
	held     map[*state.Step]*holding
	reserved []*holding
	// tickets holds each queueing step's place at the first of its gates.
	tickets map[*state.Step]*ticket
	// letIn holds when each waiting step that has been parked was last let into the queue.
	letIn map[*state.Step]state.Time
	// changing is the step that the ledger is being told of.
	changing *state.Step

	// Steps come in runs of one user and shape.
	lastUser    *state.User
	lastShape   *state.Shape
	lastBinding *binding
	today       calendar
}

// binding is the limits on one owner's steps, with their counters.
type binding struct {
	bounds
	// counters are in step with bounds.shared.
	counters    []*counter
	gates       []*gate
	usageFactor float64
}

type counterKey struct {
	scope     string
	overdrawn bool
}

// counter is what the steps in one scope hold.
type counter struct {
	running, waiting int64
	amounts          [resources]int64
	starts           accounts.Starts
	// minutes is nil without a limit on run minutes.
	minutes *runMinutes
	// gates are for QueuedJobs and WaitingJobs, where such steps are parked.
	gates [2]*gate
}

// holding is what one running step counts for.
type holding struct {
	binding     *binding
	demand      Demand
	commitments []commitment
	// first marks a reserved start that was counted in the week and month.
	first bool
}

// NewLedger counts the steps in a state and observes it from then on.
func NewLedger(s *state.State) *Ledger {
	l := &Ledger{state: s}
	l.RulesChanged()
	s.Observe(l)
	return l
}

// Active says whether any limit is in force.
func (l *Ledger) Active() bool { return l.active }

// RulesChanged counts everything afresh.
func (l *Ledger) RulesChanged() {
	s := l.state
	before := *l
	*l = Ledger{state: s, active: s.Policy.Limits.Used() != 0 || s.Accounts.Troubled()}
	if l.active {
		l.recount()
		l.letIn = map[*state.Step]state.Time{}
		for step := range before.tickets {
			if before.Parked(step) != nil {
				l.letIn[step] = s.Now
			} else if at, found := before.letIn[step]; found {
				l.letIn[step] = at
			}
		}
	}
	l.OnParked, l.OnFreed = before.OnParked, before.OnFreed
}

func (l *Ledger) recount() {
	s := l.state
	l.bindings, l.counters = map[accounts.Owner]*binding{}, map[counterKey]*counter{}
	l.held, l.tickets = map[*state.Step]*holding{}, map[*state.Step]*ticket{}
	for owner, starts := range s.Accounts.Starts() {
		l.bind(owner).countStarts(starts)
	}
	for step := range s.Live() {
		l.update(step, &state.Step{})
	}
}

// NodeChanged does nothing: no limit depends on a node.
func (l *Ledger) NodeChanged(*state.Node) {}

// StepChanged moves a step between the counts.
func (l *Ledger) StepChanged(step, was *state.Step) {
	if !l.active {
		return
	}
	l.update(step, was)
	if was.Phase == state.Waiting && step.Phase.Active() && l.countsAsStart(step.Attempt) {
		l.bindStep(step).countStarts(l.calendar(l.state.Now).starts(1))
	}
}

func (l *Ledger) countsAsStart(attempt uint32) bool {
	return attempt <= 1 && l.state.Policy.Limits.Used()&policy.PeriodLimits != 0
}

func (l *Ledger) update(step, was *state.Step) {
	l.changing = step
	var before, after *binding
	if was.Phase == state.Waiting {
		before = l.bindStep(was)
		before.countWaiting(-1)
		if l.leaveGates(step); step.Phase != state.Waiting {
			delete(l.letIn, step)
		}
	} else if was.Phase.Active() {
		held := l.held[step]
		before = held.binding
		held.release()
		delete(l.held, step)
		for i := 0; l.OnFreed != nil && i < len(before.shared); i++ {
			l.OnFreed(before.shared[i].scope)
		}
	}
	if step.Phase == state.Waiting {
		after = l.bindStep(step)
		after.countWaiting(1)
		l.enterGates(step, after)
	} else if step.Phase.Active() {
		after = l.bindStep(step)
		l.held[step] = after.hold(DemandOf(step.Run.Start.GetShares()), step.Run.Started.Add(step.Run.SuspendedFor+wallOf(step)))
	}
	l.settle(before)
	if after != before {
		l.settle(after)
	}
}

func (l *Ledger) bindStep(step *state.Step) *binding {
	if step.Job.User != l.lastUser || step.Shape != l.lastShape {
		l.lastUser, l.lastShape = step.Job.User, step.Shape
		l.lastBinding = l.bind(accounts.OwnerOf(step.Job.User.Name, step.Shape.Request))
	}
	return l.lastBinding
}

func (l *Ledger) bind(owner accounts.Owner) *binding {
	b := l.bindings[owner]
	if b != nil {
		return b
	}
	b = &binding{bounds: boundsOf(l.state, owner), usageFactor: l.state.Policy.UsageFactor(owner.QOS)}
	for _, shared := range b.shared {
		key := counterKey{shared.scope, shared.overdrawn}
		if shared.caps == &l.state.Policy.Limits.EachUser {
			key.scope += " " // apart from the user's own level, which has the same scope
		}
		count := l.counters[key]
		if count == nil {
			count = l.newCounter(shared)
			l.counters[key] = count
		}
		b.counters = append(b.counters, count)
		for _, gate := range count.gates {
			if gate != nil && shared.enforced.Has(gate.limit) {
				b.gates = append(b.gates, gate)
			}
		}
	}
	l.bindings[owner] = b
	return b
}

func (l *Ledger) newCounter(shared bound) *counter {
	count := &counter{}
	set := finite(shared.caps, shared.caps.Set)
	if set&policy.RunMinuteLimits != 0 {
		count.minutes = newRunMinutes()
	}
	for i, limit := range [...]policy.Limit{policy.QueuedJobs, policy.WaitingJobs} {
		if set.Has(limit) && l.state.Policy.Limits.OverQueueLimit == policy.Park {
			count.gates[i] = newGate(count, shared, limit)
		}
	}
	return count
}

func (b *binding) countWaiting(change int64) {
	for _, count := range b.counters {
		count.waiting += change
	}
}

func (b *binding) countStarts(starts accounts.Starts) {
	for _, count := range b.counters {
		count.starts = count.starts.Plus(starts)
	}
}

func (b *binding) hold(demand Demand, deadline state.Time) *holding {
	held := &holding{binding: b, demand: demand}
	for _, count := range b.counters {
		count.add(demand, 1)
		if count.minutes != nil {
			held.commitments = append(held.commitments, commitment{in: count.minutes, weights: weigh(demand, b.usageFactor), deadline: deadline})
		}
	}
	for i := range held.commitments {
		held.commitments[i].in.add(&held.commitments[i])
	}
	return held
}

func (h *holding) release() {
	for _, count := range h.binding.counters {
		count.add(h.demand, -1)
	}
	for i := range h.commitments {
		h.commitments[i].in.remove(&h.commitments[i])
	}
}

func (c *counter) add(demand Demand, sign int64) {
	c.running += sign
	for i, amount := range demand.amounts() {
		c.amounts[i] += sign * amount
	}
}
