package matcher

import (
	"cmp"
	"slices"
	"time"

	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// latePatience is how long a booking that is due waits for its nodes before all are planned again.
	latePatience = state.Minute
	// maxPreemptors is how many steps beyond the reservation depth may try to preempt in a pass.
	maxPreemptors = 32
)

func durationOf(d policy.Duration) state.Duration { return state.Duration(d.Std() / time.Millisecond) }

// keepsBookings says whether a booking outlasts being overtaken in the queue.
func (m *Matcher) keepsBookings() bool {
	return m.policy.Scheduler.ReservationDepth == policy.All || m.policy.Scheduler.ReservationPolicy == policy.Highest
}

// takeTurns goes through the booked and queued steps in order. Each starts or is booked, until
// the policy's number of bookings is reached.
func (m *Matcher) takeTurns() {
	old := m.takeBookings()
	depth, preemptors := int(m.policy.Scheduler.ReservationDepth), 0
	for !m.full() {
		l, turn := m.head()
		if len(old) > 0 && !m.overtakes(l, &turn, old[0]) {
			m.review(old[0])
			old = old[1:]
			continue
		}
		if l == nil {
			break
		}
		beyondDepth := m.blocked != nil && len(m.bookings) >= depth
		if beyondDepth {
			if preemptors++; len(l.shape.preempts) == 0 || preemptors > maxPreemptors {
				break
			}
		}
		switch e := l.first; {
		case !m.withinLimits(e) || m.startNow(e) || !m.bookable(l):
		case len(old) > 0:
			m.unbookAll(old)
			old = nil
		default:
			m.takeTurn(e, !beyondDepth && depth > 0)
		}
	}
	if m.loosened = m.loosened && m.full(); m.full() {
		m.bookings = append(m.bookings, old...)
	} else {
		m.unbookAll(old)
	}
	m.restoreAside()
}

// takeBookings empties the list of bookings, and returns them in the order in which to review them.
func (m *Matcher) takeBookings() []*entry {
	old := m.bookings
	m.bookings, m.reviewing = m.reviewing[:0], old
	for _, e := range old {
		late := m.now.Sub(e.claim.start)
		m.replan = m.replan || e.claim.victim == nil && late > 0 && (len(old) == 1 || late >= min(latePatience, e.shape.wall))
	}
	if m.replan {
		old, m.replan = m.placeAgain(old), false
	}
	if len(old) == 0 || m.keepsBookings() {
		slices.SortStableFunc(old, func(a, b *entry) int { return cmp.Compare(a.line.privilege(), b.line.privilege()) })
		return old
	}
	m.leaders()
	for _, e := range old {
		p := m.placeOf(e.line, e.arrival())
		if e.claim.turn = m.turnOf(p.key, p.guardedFrom, e.step.ID()); e.claim.victim != nil {
			e.claim.turn.tier = -1
		}
	}
	slices.SortStableFunc(old, func(a, b *entry) int { return a.claim.turn.compare(&b.claim.turn) })
	return old
}

// privilege is lower for steps that are favoured or may preempt. They overtake even the bookings that are kept.
func (l *line) privilege() int32 { return l.id.tier / tierMeek }

// placeAgain plans afresh bookings that no longer hold, in the order in which they were to start.
func (m *Matcher) placeAgain(old []*entry) []*entry {
	byStart := slices.Clone(old)
	slices.SortStableFunc(byStart, func(a, b *entry) int { return cmp.Compare(a.claim.start, b.claim.start) })
	made := make([]state.Time, len(old))
	for i, e := range byStart {
		made[i] = e.claim.made
		m.unbook(e)
	}
	m.floorEpoch++
	for i, e := range byStart {
		if !m.full() && m.withinLimits(e) && !m.startNow(e) && len(e.shape.preempts) == 0 && m.bookEarliest(e) {
			e.claim.made = made[i]
		}
	}
	m.bookings = m.bookings[:0]
	return slices.DeleteFunc(old, func(e *entry) bool { return e.status != booked })
}

// overtakes says whether the head of the queue comes before a booked step.
func (m *Matcher) overtakes(l *line, turn *key, e *entry) bool {
	if l == nil || e.claim.victim != nil {
		return false
	} else if m.keepsBookings() {
		return l.privilege() < e.line.privilege()
	}
	return turn.before(&e.claim.turn)
}

// bookable says whether a line that cannot start may hold a booking. If not, it gets out of the way.
func (m *Matcher) bookable(l *line) bool {
	if m.capacity(l.shape.form, m.own, true) < l.units {
		m.park(l, parkedForNodes, never, nil)
		return false
	}
	if opens := m.opensFor(l.shape); opens > m.now {
		m.park(l, parkedForNodes, opens, nil)
		return false
	}
	if l.deferred > m.now {
		m.wakeAt(l.deferred)
		m.setAside(l)
		return false
	}
	return true
}

// opensFor is the first time at which the calendar lets any node start a shape.
func (m *Matcher) opensFor(s *shape) state.Time {
	opens := never
	for _, calendar := range s.set.calendars {
		opens = min(opens, calendar.firstFit(m.now, s.wall))
	}
	return opens
}

// takeTurn deals with the first step in the queue, which does not fit now.
func (m *Matcher) takeTurn(e *entry, mayBook bool) {
	switch {
	case m.preempt(e):
	case !mayBook:
		m.blocked = cmp.Or(m.blocked, e.step)
		m.setAside(e.line)
	case m.bookEarliest(e):
		m.keep(e)
	default:
		m.park(e.line, parkedForNodes, never, nil)
	}
}

func (m *Matcher) bookEarliest(e *entry) bool {
	start, spots := m.earliest(e.line.family, e.shape, never)
	if spots != nil {
		m.bookOn(e, spots, start)
	}
	return spots != nil
}

func (m *Matcher) bookOn(e *entry, spots []spot, start state.Time) {
	m.dequeue(e)
	e.status, e.claim = booked, m.claimOn(e, spots, start, true)
	e.claim.made = m.now
	m.book(e.claim, 1)
	m.bookings = append(m.bookings, e)
}

// keep notes that a step stays booked through this pass.
func (m *Matcher) keep(e *entry) {
	m.blocked = cmp.Or(m.blocked, e.step)
	m.countBooking(e)
	if c := e.claim; c.start > m.now+1 {
		m.wakeAt(c.start)
	} else {
		m.wakeAt(m.now.Add(min(latePatience, e.shape.wall))) // it waits for steps that are overdue, whose ends will wake it
	}
	if hold := m.policy.Scheduler.AccumulateFor; hold > 0 {
		m.wakeAt(e.claim.made.Add(durationOf(hold)))
	}
}

func (m *Matcher) unbook(e *entry) {
	m.book(e.claim, -1)
	m.requeue(e)
	m.withdraw(e.step)
}

// requeue puts a step whose booking has been lifted back in its line.
func (m *Matcher) requeue(e *entry) {
	m.discard(e.claim)
	e.claim = nil
	m.enqueue(e)
}

func (m *Matcher) unbookAll(entries []*entry) {
	for _, e := range entries {
		m.unbook(e)
		m.floorEpoch++
	}
}

// review starts a booked step, moves its booking forward, or leaves it be.
func (m *Matcher) review(e *entry) {
	c, settings := e.claim, &m.policy.Scheduler
	if m.loosened || c.start <= m.now || len(e.shape.preempts) > 0 {
		if m.book(c, -1); m.startBooked(e) {
			return
		}
		before := c.start
		if m.loosened && settings.ReservationDepth != policy.All {
			before++ // other nodes for the same start may leave more for backfill
		}
		if start, spots := m.earliest(e.line.family, e.shape, before); spots != nil && !c.isOn(spots, start) {
			e.claim = m.claimOn(e, spots, start, true)
			e.claim.made = c.made
			m.discard(c)
		}
		m.book(e.claim, 1)
	}
	if settings.AccumulateFor > 0 && m.now.Sub(e.claim.made) >= durationOf(settings.AccumulateFor) {
		e.line.deferred, m.loosened = m.now.Add(durationOf(settings.DeferFor)), true
		m.unbook(e)
		return
	}
	m.bookings = append(m.bookings, e)
	m.keep(e)
}

// startBooked starts a step whose booking has been lifted, if it can, and says whether the booking is gone.
func (m *Matcher) startBooked(e *entry) bool {
	spots, _ := m.fit(e.line.family, e.shape, m.now.Add(e.shape.wall))
	if spots == nil && e.claim.start <= m.now {
		spots = m.bookedSpots(e)
	}
	if spots == nil {
		return len(e.shape.preempts) > 0 && m.preemptBooked(e)
	}
	if m.requeue(e); m.withinLimits(e) {
		m.start(e, spots)
	}
	return true
}

// bookedSpots returns the nodes of a booking that is due, if they are free. Starting a moment late
// it overlaps the bookings that follow by that moment, which must not cost it its place.
func (m *Matcher) bookedSpots(e *entry) []spot {
	f, s := e.line.family, e.shape
	m.spots = m.spots[:0]
	for _, p := range e.claim.parts {
		if !p.node.open || roomNow(f, p.node) < p.tasks || p.node.calendarFor(f.set.reservation).next(m.now).start < m.now.Add(s.wall) {
			return nil
		}
		m.spots = append(m.spots, p.spot)
	}
	if slices.ContainsFunc(e.claim.counters, func(p counterPart) bool { return p.timeline.free.memory < p.count }) {
		return nil
	}
	return m.spots
}
