package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// loadPatience is how far off a booking is put on a node that outside load keeps busy.
	loadPatience = state.Minute
	// floorsFrom is the number of bookings from which searches start at a floor.
	floorsFrom = 64
)

// probe is a node's part in the current search.
type probe struct {
	search uint64
	// tasks is the room last found, and next the time before which it cannot grow.
	tasks int32
	next  state.Time
	// lasts is the last start for which the room is sure to hold.
	lasts state.Time
}

// floor says that no step with as many units and as long a limit can start before a time.
type floor struct {
	units int64
	wall  state.Duration
	start state.Time
}

// earliest finds a step's first start after now and before a time, and its nodes, which are valid
// until the next call. It returns never if there is none.
func (m *Matcher) earliest(f *family, s *shape, before state.Time) (state.Time, []spot) {
	from, useFloors := m.now+1, len(m.bookings) >= floorsFrom && f.set.only == nil
	if useFloors {
		from = max(from, m.floorOf(f, s))
	}
	for from < before {
		start := m.sweep(f, s, from, before)
		if from = start; start < before {
			m.spots = s.assign(m.spots[:0], m.rooms, s.units)
			for _, need := range s.licences {
				count := amounts{memory: need.total(s.tasks, int64(len(m.spots)))}
				from = m.licences[need.name].firstFit(count, from, never, s.wall)
			}
		}
		if from == start && useFloors {
			f.addFloor(floor{s.units, s.wall, min(start, before)})
		}
		if from == start && start < before {
			return start, m.spots
		}
	}
	return never, nil
}

func (m *Matcher) floorOf(f *family, s *shape) (start state.Time) {
	if f.floorEpoch != m.floorEpoch {
		f.floors, f.floorEpoch = f.floors[:0], m.floorEpoch
	}
	for _, known := range f.floors {
		if known.units <= s.units && known.wall <= s.wall {
			start = max(start, known.start)
		}
	}
	return start
}

func (f *family) addFloor(added floor) {
	f.floors = slices.DeleteFunc(f.floors, func(known floor) bool {
		return known.units >= added.units && known.wall >= added.wall && known.start <= added.start
	})
	f.floors = append(f.floors, added)
}

// sweep walks forward through the times at which nodes gain room, until they have enough together.
// It leaves their rooms in m.rooms, the last to come free first, so that what is idle now is left for backfill.
func (m *Matcher) sweep(f *family, s *shape, from, before state.Time) state.Time {
	m.lastKind = 0
	if n := f.set.only; n != nil {
		m.rooms = append(m.rooms[:0], spot{n, int32(s.tasks)})
		if !n.open || s.nodes() > 1 {
			return never
		}
		return m.firstRoom(f, s, n, s.tasks, from, before)
	}
	m.searches++
	m.tally.reset(&s.layout)
	m.rooms = m.rooms[:0]
	m.openings.reset(from, before)
	least, horizon := s.nextUseful(0), from.Add(max(s.wall, state.Hour))
	for i := range m.open.and(f.set.bits) {
		n := m.nodes[i]
		n.probe.next = m.firstRoom(f, s, n, least, from, horizon)
		m.openings.push(n.probe.next, n.index)
	}
	for at := m.openings.next(); at < never; at = m.openings.next() {
		horizon = at.Add(max(at.Sub(from), s.wall, state.Hour))
		for m.openings.next() == at {
			if n := m.nodes[m.openings.pop()]; n.probe.next == at {
				m.probe(f, s, n, at, horizon)
			}
		}
		if m.tally.enough() && m.verify(f, s, at, horizon) {
			slices.Reverse(m.rooms)
			m.spareIdle(f, s)
			return at
		}
	}
	return never
}

// spareIdle takes the room that a step does not need off the nodes where it is free now, so that backfill can have it.
func (m *Matcher) spareIdle(f *family, s *shape) {
	if !s.stack || s.remainder > 0 {
		return
	}
	surplus := m.tally.have() - s.units
	for i := len(m.rooms) - 1; i >= 0 && surplus > 0; i-- {
		room := &m.rooms[i]
		spared := min(surplus, s.unitsIn(min(room.tasks, roomNow(f, room.node))))
		room.tasks, surplus = room.tasks-int32(spared)*s.chunk, surplus-spared
	}
}

// probe counts a node's room for a start at a time, and notes when to look again.
func (m *Matcher) probe(f *family, s *shape, n *node, at, horizon state.Time) {
	tasks := m.roomAt(f, s, n, at)
	if n.probe.search == m.searches {
		m.tally.add(n.probe.tasks, -1)
	} else if tasks > 0 {
		n.probe.search, m.rooms = m.searches, append(m.rooms, spot{node: n})
	}
	m.tally.add(tasks, 1)
	if n.probe.lasts = at; len(s.counters) == 0 {
		end := at.Add(s.wall)
		n.probe.lasts = min(n.nextChange(end), n.calendarFor(f.set.reservation).next(at).start).Add(-s.wall)
	}
	n.probe.tasks, n.probe.next = tasks, m.firstRoom(f, s, n, s.nextUseful(tasks), at+1, horizon)
	m.openings.push(n.probe.next, n.index)
}

// verify checks the room that was counted at earlier times, which a booking or closure may since have ended.
func (m *Matcher) verify(f *family, s *shape, at, horizon state.Time) bool {
	kept := m.rooms[:0]
	for _, room := range m.rooms {
		n := room.node
		if at > n.probe.lasts {
			m.probe(f, s, n, at, horizon)
		}
		if n.probe.tasks > 0 {
			kept = append(kept, spot{n, n.probe.tasks})
		} else {
			n.probe.search = 0
		}
	}
	m.rooms = kept
	return m.tally.enough()
}

// opensAt is when a node's tenants and outside load let a family's steps in.
func (m *Matcher) opensAt(f *family, n *node) (at state.Time) {
	if n.tenants.shutOut(f) {
		at = n.emptyAt
	}
	if n.load > n.total.cpus-n.free.cpus {
		at = max(at, m.now.Add(loadPatience))
	}
	return at
}

// roomAt is how many tasks a node has room for if the step starts at a future time.
func (m *Matcher) roomAt(f *family, s *shape, n *node, at state.Time) int32 {
	end := at.Add(s.wall)
	if at < m.opensAt(f, n) || n.calendarFor(f.set.reservation).next(at).start < end {
		return 0
	}
	least, _ := n.least(n.freeAt(at), at, end)
	if s.sharing == pb.Sharing_SHARING_SINGLE_USER && least.cpus < n.total.cpus {
		return 0
	}
	tasks := s.tasksIn(&n.size, least)
	for _, need := range s.counters {
		counter := n.counters[need.name]
		if counter == nil {
			return 0
		}
		least, _ := counter.least(counter.freeAt(at), at, end)
		tasks = fitIn(tasks, least.memory-need.perNode, need.perTask)
	}
	return tasks
}

// firstRoom is the first start at which a node has room for some tasks; past the horizon, only a lower bound.
func (m *Matcher) firstRoom(f *family, s *shape, n *node, tasks int64, from, horizon state.Time) state.Time {
	if m.lastKind != n.kind {
		m.lastKind, m.lastIdle = n.kind, int64(s.tasksWhenIdle(&n.size, n.spec))
	}
	if tasks > m.lastIdle {
		return never
	}
	need, calendar := s.plannedShare(&n.size, int32(tasks)), n.calendarFor(f.set.reservation)
	for at := max(from, m.opensAt(f, n)); ; {
		fits := n.firstFit(need, at, horizon, s.wall)
		at = calendar.firstFit(fits, s.wall)
		for _, need := range s.counters {
			at = n.counters[need.name].firstFit(amounts{memory: need.total(tasks, 1)}, at, horizon, s.wall)
		}
		if at == fits || at >= horizon {
			return min(at, never)
		}
	}
}
