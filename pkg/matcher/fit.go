package matcher

import (
	"cmp"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// roomNow is how many tasks a node has room for at this moment, whatever is booked.
func roomNow(f *family, n *node) int32 {
	tasks := f.tasksIn(&n.size, n.freeNow())
	if tasks == 0 || n.tenants.shutOut(f) {
		return 0
	}
	for _, need := range f.counters {
		counter := n.counters[need.name]
		if counter == nil {
			return 0
		}
		tasks = fitIn(tasks, counter.free.memory-need.perNode, need.perTask)
	}
	return tasks
}

// room is how many tasks a node has room for from now until a time. The room is the same for any
// end between conflict and that time; conflict is zero if it is the same for any end up to then.
func (m *Matcher) room(f *family, n *node, until state.Time) (tasks int32, conflict state.Time) {
	if tasks = roomNow(f, n); tasks == 0 {
		return 0, 0
	}
	closes := n.calendarFor(f.set.reservation).next(m.now).start
	if f.sharing == pb.Sharing_SHARING_SINGLE_USER {
		closes = min(closes, n.nextBooking(m.now))
	}
	if closes < until {
		return 0, closes
	}
	if len(n.booked) == 0 {
		return tasks, 0
	}
	least, lowered := n.least(n.free, m.now, until)
	if fewer := f.tasksIn(&n.size, least); fewer < tasks {
		tasks, conflict = fewer, lowered
	}
	for _, need := range f.counters {
		counter := n.counters[need.name]
		least, lowered := counter.least(counter.free, m.now, until)
		if fewer := fitIn(tasks, least.memory-need.perNode, need.perTask); fewer < tasks {
			tasks, conflict = fewer, max(conflict, lowered)
		}
	}
	return tasks, conflict
}

// licenceShort returns a licence of which too few stay free from now until a time, and since when.
func (m *Matcher) licenceShort(s *shape, tasks, nodes int64, until state.Time) (*counterNeed, state.Time) {
	for i, need := range s.licences {
		counter := m.licences[need.name]
		if counter.free.memory < need.total(tasks, nodes) {
			return &s.licences[i], 0
		}
		if least, lowered := counter.least(counter.free, m.now, until); least.memory < need.total(tasks, nodes) {
			return &s.licences[i], lowered
		}
	}
	return nil, 0
}

// fit chooses the nodes on which a step can run from now until a time, delaying no booking.
// They are valid until the next call. If there are none, it says what the refusal proves.
func (m *Matcher) fit(f *family, s *shape, until state.Time) ([]spot, ceiling) {
	if m.own.freeCPUs < s.cpus() {
		return nil, ceiling{units: s.units - 1, brief: true}
	}
	if short, conflict := m.licenceShort(s, s.tasks, s.nodes(), until); short != nil {
		return nil, ceiling{after: conflict, units: s.units - 1, brief: true}
	}
	conflict := m.findRooms(f, s, until)
	if !m.tally.enough() {
		return nil, ceiling{after: conflict, units: m.tally.have()}
	}
	m.arrange(s, until)
	for units := s.maxUnits; ; units = s.units {
		m.spots = s.assign(m.spots[:0], m.rooms, units)
		short, conflict := m.licenceShort(s, tasksOn(m.spots), int64(len(m.spots)), until)
		if short == nil {
			return m.spots, ceiling{}
		} else if units == s.units {
			return nil, ceiling{after: conflict, units: s.units - 1, brief: true}
		}
	}
}

// findRooms fills m.rooms and m.tally, with all the nodes that have room or with the first that suffice.
func (m *Matcher) findRooms(f *family, s *shape, until state.Time) (conflict state.Time) {
	allocation := m.policy.Scheduler.NodeAllocation
	takeFirst := s.preferred == nil && (allocation == policy.MinResource || allocation == policy.FirstAvailable ||
		allocation == policy.LastAvailable && len(m.bookings) == 0 && len(m.calendars.byRules) == 0)
	m.rooms = m.rooms[:0]
	m.tally.reset(&s.layout)
	for i := range m.roomy.and(f.set.bits) {
		tasks, lowered := m.room(f, m.nodes[i], until)
		if conflict = max(conflict, lowered); s.unitsIn(tasks) == 0 {
			continue
		}
		m.rooms = append(m.rooms, spot{m.nodes[i], tasks})
		if m.tally.add(tasks, 1); takeFirst && m.tally.have() >= s.maxUnits {
			break
		}
	}
	return conflict
}

// arrange orders m.rooms by the step's preferences, and then by the allocation policy.
func (m *Matcher) arrange(s *shape, until state.Time) {
	switch m.policy.Scheduler.NodeAllocation {
	case policy.LastAvailable:
		gap := func(n *node) state.Time {
			return min(n.nextBooking(until), n.calendarFor(s.set.reservation).next(until).start)
		}
		sortRooms(m.rooms, gap)
	case policy.CPULoad:
		sortRooms(m.rooms, func(n *node) int32 { return -min(n.freeNow().cpus, n.total.cpus-m.readings[n.Node].load) })
	case policy.Contiguous:
		m.narrowestSpan(s)
	}
	if s.preferred != nil {
		sortRooms(m.rooms, func(n *node) int {
			if s.preferred.bits.has(n.index) {
				return 0
			}
			return 1
		})
	}
}

func sortRooms[K cmp.Ordered](rooms []spot, by func(*node) K) {
	slices.SortStableFunc(rooms, func(a, b spot) int { return cmp.Compare(by(a.node), by(b.node)) })
}

// narrowestSpan moves to the front the rooms that suffice and lie closest together.
func (m *Matcher) narrowestSpan(s *shape) {
	wanted := min(m.tally.have(), s.maxUnits)
	m.tally.reset(&s.layout)
	best, narrowest, first := 0, int32(len(m.nodes)), 0
	for _, room := range m.rooms {
		for m.tally.add(room.tasks, 1); m.tally.have() >= wanted; first++ {
			if span := room.node.index - m.rooms[first].node.index; span < narrowest {
				best, narrowest = first, span
			}
			m.tally.add(m.rooms[first].tasks, -1)
		}
	}
	m.rooms = slices.Concat(m.rooms[best:], m.rooms[:best])
}
