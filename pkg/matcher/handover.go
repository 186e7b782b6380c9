package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// maxHandedOver bounds the nodes in a list of bookings, and so the time that a scheduler gives to making it.
const maxHandedOver = 16384

// Bookings lists the first bookings. They depend on earlier passes, so a new matcher of the same state might choose others.
func (m *Matcher) Bookings() (list []*pb.Booking) {
	if m.stale {
		return nil
	}
	size := 0
	for _, e := range m.bookings {
		if size += len(e.claim.parts); size > maxHandedOver && list != nil {
			break
		}
		if e.claim.victim != nil {
			continue // the state shows the victim, from which the booking follows
		}
		booking := &pb.Booking{Step: e.step.ID().Ref(), Revision: e.step.Revision, StartMs: int64(e.claim.start), MadeMs: int64(e.claim.made)}
		for _, p := range e.claim.parts {
			booking.Nodes, booking.Tasks = append(booking.Nodes, p.node.Name), append(booking.Tasks, uint32(p.tasks))
		}
		list = append(list, booking)
	}
	for i := 0; m.policy.Scheduler.AccumulateFor > 0 && i < len(m.lines.all) && len(list) < maxHandedOver; i++ {
		if l := m.lines.all[i]; l.first != nil && l.deferred > m.now {
			list = append(list, &pb.Booking{Step: l.first.step.ID().Ref(), Revision: l.first.step.Revision, DeferredUntilMs: int64(l.deferred)})
		}
	}
	return list
}

// Adopt gives a matcher that has made no pass another's bookings, but for those of steps or nodes that have changed since.
func (m *Matcher) Adopt(now state.Time, list []*pb.Booking) {
	if m.now = max(now, m.state.Now); m.stale {
		m.rebuild()
	}
	m.openCalendar()
	m.loosened = false
	for _, booking := range list {
		step := m.state.Step(state.StepIDOf(booking.GetStep()))
		if step == nil || step.Revision != booking.GetRevision() {
			continue
		}
		e := m.entryOf(step)
		if e == nil || e.status != queued || e.line.family.guest {
			continue
		}
		e.line.deferred = state.Time(booking.GetDeferredUntilMs())
		if spots := m.spotsOf(e.shape, booking); spots != nil {
			m.bookOn(e, spots, state.Time(booking.GetStartMs()))
			e.claim.made = state.Time(booking.GetMadeMs())
		}
	}
}

func (m *Matcher) spotsOf(s *shape, booking *pb.Booking) (spots []spot) {
	for i, name := range booking.GetNodes() {
		known := m.state.Node(name)
		if known == nil || i >= len(booking.GetTasks()) {
			return nil
		}
		n := m.byIndex[known.Index]
		if n == nil || n.index < 0 || !n.open || !s.set.bits.has(n.index) ||
			slices.ContainsFunc(s.counters, func(need counterNeed) bool { return n.counters[need.name] == nil }) {
			return nil
		}
		spots = append(spots, spot{n, bounded(booking.GetTasks()[i])})
	}
	return spots
}
