package limits

import (
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// gate is one queue limit. It admits the earliest of the steps that reach it, and parks the rest.
// A step reaches a gate only once those before it admit it, so steps parked by their user's
// limit take no places in their class's. Held steps, and those that await others, take none at all.
type gate struct {
	bound   bound
	limit   policy.Limit
	counter *counter
	// admitted has its latest step on top, and parked its earliest.
	admitted, parked ordered[*ticket]
}

// ticket is a step's place at one gate.
type ticket struct {
	step *state.Step
	// gates starts with this ticket's.
	gates    []*gate
	next     *ticket
	index    int
	admitted bool
}

func (t *ticket) place() *int { return &t.index }

func earlier(a, b *ticket) bool { return a.step.ID().Compare(b.step.ID()) < 0 }

func newGate(count *counter, shared bound, limit policy.Limit) *gate {
	g := &gate{bound: shared, limit: limit, counter: count}
	g.parked.before, g.admitted.before = earlier, func(a, b *ticket) bool { return earlier(b, a) }
	return g
}

// Parked returns why a step is kept out of the queue, or nil.
func (l *Ledger) Parked(step *state.Step) *pb.Reason {
	for t := l.tickets[step]; t != nil; t = t.next {
		if g := t.gates[0]; !t.admitted {
			return g.bound.reason(g.limit, g.bound.caps.Value[g.limit], 0)
		}
	}
	return nil
}

// Eligible is when a waiting step's age counts from. Time spent parked does not count, or stuffing
// the queue would still pay. This alone is not a function of the state: a new ledger does not know of earlier parking.
func (l *Ledger) Eligible(step *state.Step) state.Time { return max(step.Eligible, l.letIn[step]) }

func (l *Ledger) enterGates(step *state.Step, b *binding) {
	if len(b.gates) > 0 && step.Ready() {
		if first := queueAt(step, b.gates); first != nil {
			l.tickets[step] = first
		}
	}
}

// queueAt parks a step at the first of the gates that it is not exempt from, until that one is balanced.
func queueAt(step *state.Step, gates []*gate) *ticket {
	for i, g := range gates {
		if !exempt(step, g.limit.String()) {
			t := &ticket{step: step, gates: gates[i:]}
			g.parked.add(t)
			return t
		}
	}
	return nil
}

// leaveGates leaves the gates to be balanced by settle.
func (l *Ledger) leaveGates(step *state.Step) {
	if first := l.tickets[step]; first != nil {
		first.leave()
		delete(l.tickets, step)
	}
}

// leave gives up this ticket and those after it.
func (t *ticket) leave() {
	for ; t != nil; t = t.next {
		if t.admitted {
			t.gates[0].admitted.remove(t)
		} else {
			t.gates[0].parked.remove(t)
		}
	}
}

// settle balances every gate that one of a binding's steps can have disturbed.
func (l *Ledger) settle(b *binding) {
	if b == nil {
		return
	}
	for _, count := range b.counters {
		for _, g := range count.gates {
			if g != nil {
				l.balance(g)
			}
		}
	}
}

func (l *Ledger) balance(g *gate) {
	room := g.bound.caps.Value[g.limit]
	if g.limit == policy.QueuedJobs {
		room = max(0, room-g.counter.running)
	}
	for {
		switch admitted, anyParked := int64(g.admitted.Len()), g.parked.Len() > 0; {
		case admitted > room, admitted == room && room > 0 && anyParked && earlier(g.parked.items[0], g.admitted.items[0]):
			l.park(g.admitted.items[0])
		case admitted < room && anyParked:
			l.admit(g.parked.items[0])
		default:
			return
		}
	}
}

func (l *Ledger) admit(t *ticket) {
	t.gates[0].parked.remove(t)
	t.gates[0].admitted.add(t)
	t.admitted, t.next = true, queueAt(t.step, t.gates[1:])
	if t.next != nil {
		l.balance(t.next.gates[0])
	} else if l.letIn != nil && t.step != l.changing {
		l.letIn[t.step] = l.state.Now
	}
	l.announce(t.step)
}

func (l *Ledger) park(t *ticket) {
	t.leave()
	t.admitted, t.next = false, nil
	t.gates[0].parked.add(t)
	for _, later := range t.gates[1:] {
		l.balance(later)
	}
	l.announce(t.step)
}

func (l *Ledger) announce(step *state.Step) {
	if l.OnParked != nil && step != l.changing {
		l.OnParked(step)
	}
}
