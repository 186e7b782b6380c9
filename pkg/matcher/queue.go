package matcher

import (
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

type status uint8

const (
	// sleeping steps wait for their start date.
	sleeping status = iota
	// elsewhere are the steps that this domain cannot run.
	elsewhere
	queued
	booked
	// proposed steps hold their nodes here, until the state shows whether they started.
	proposed
	running
)

// entry is the matcher's record of a step that is ready or active.
type entry struct {
	step       *state.Step
	shape      *shape
	line       *line
	prev, next *entry
	claim      *claim
	since      state.Time
	status     status
}

// arrival is when a step became eligible, with its id for ties.
type arrival struct {
	since state.Time
	id    state.StepID
}

func (a *arrival) before(b *arrival) bool {
	switch {
	case a.since != b.since:
		return a.since < b.since
	case a.id.Job != b.id.Job:
		return a.id.Job < b.id.Job
	}
	return a.id.Step < b.id.Step
}

func (e *entry) arrival() arrival { return arrival{e.since, e.step.ID()} }

func (e *entry) before(other *entry) bool {
	return e.since < other.since || e.since == other.since && e.step.ID().Compare(other.step.ID()) < 0
}

// lineID is what the steps of a line have in common.
type lineID struct {
	// job is set for the tasks of an array with a limit, and with step for a step that has limits of its own.
	job         state.JobID
	step        uint32
	shape, user uint32
	// tier comes before any other part of the order. Lower is sooner.
	tier               int32
	userPriority, home uint32
}

// hash may collide: the steps of a line that is not found just get another.
func (id *lineID) hash() uint64 {
	rest := mix(uint64(id.job)<<24^uint64(id.step)) + uint64(id.tier)<<32 + uint64(id.userPriority)<<20 + uint64(id.home)
	return mix(rest) + uint64(id.shape)<<32 + uint64(id.user)
}

// line is one user's identical steps, oldest first. Only the first competes with other lines.
// It has copies of all that its place depends on, so that weighing it again reads nothing else.
type line struct {
	treeLinks
	key key
	// guardedFrom is when the age guard began to count for the first step; never if it does not.
	guardedFrom state.Time
	first, last *entry
	// A line is left out for the rest of a pass while aside, and until something changes while parked.
	aside, parked bool
	// steps counts the booked and proposed ones too, which are not in the list.
	steps      int32
	front      arrival
	cpus       int64
	fixedScore float64
	standing   fairshare.Standing
	// yields is the place that the user's higher priorities keep this line behind, if any do.
	yields *place
	user   *user
	family *family
	shape  *shape
	id     lineID

	// refusal is why the line is parked, where a limit is the cause.
	refusal *pb.Reason
	// timer is the time of the last timer set for it.
	timer state.Time
	// deferred is when the line may book again.
	deferred       state.Time
	slot, userSlot uint32
}

func (l *line) active() bool { return l.first != nil && !l.aside && !l.parked }

// user is the matcher's record of a user.
type user struct {
	*state.User
	lines []*line
	// ranked counts the lines with a user priority other than the default.
	ranked int
	// singleUser is set once any of the user's steps has asked for nodes of its own.
	singleUser bool
	// stale is set while the lines' keys are out of date.
	stale bool
	// cursor is the next line to be weighed by a new prediction.
	cursor int
	// hoards is set while the user has more work than the age guard will see through.
	hoards bool
	// requested is the CPUs times the wall limits of the steps in lines.
	requested float64
	*guardRecord
	// lastStanding saves looking the same one up for each line.
	lastStanding struct {
		fairshare.Standing
		of      *fairshare.Standings
		account string
	}
}

func (m *Matcher) userOf(of *state.User) *user {
	for len(m.users) <= of.Index {
		if len(m.guardRecords) == len(m.users) {
			m.guardRecords = append(m.guardRecords, &guardRecord{})
		}
		m.users = append(m.users, &user{User: m.state.Users[len(m.users)], guardRecord: m.guardRecords[len(m.users)]})
	}
	return m.users[of.Index]
}

// file puts a step whose start date has come into its line.
func (m *Matcher) file(e *entry) {
	step, s := e.step, e.shape
	home, place := m.homeOf(step, s)
	if place < 0 {
		e.status = elsewhere
		return
	}
	u := m.userOf(step.Job.User)
	id := lineID{shape: s.slot, user: uint32(u.Index), userPriority: step.Controls.GetUserPriority(), tier: m.tierOf(step, s, place), home: home.index}
	if len(step.Controls.GetExemptFrom()) > 0 {
		id.job, id.step = step.Job.ID, step.Index+1
	} else if step.Job.Spec().GetArray().GetMaxRunning() > 0 {
		id.job = step.Job.ID
	}
	if u.singleUser {
		id.user = ^id.user // apart from any line that remains from before
	}
	if s.line != nil && s.line.id == id {
		e.line = s.line
	} else if s.steps > 1 {
		if l := m.otherLines[id.hash()]; l != nil && l.id == id {
			e.line = l
		}
	}
	if e.line == nil {
		e.line = m.newLine(m.familyOf(s, u, place > 0), s, u, id)
	}
	e.line.steps++
	u.requested += float64(e.line.cpus) * float64(s.wall)
	m.enqueue(e)
}

func (m *Matcher) newLine(f *family, s *shape, u *user, id lineID) *line {
	slot, l := m.lines.take()
	m.linesMade++
	*l = line{id: id, family: f, shape: s, user: u, cpus: s.cpus(), fixedScore: s.fixedScore, slot: slot, userSlot: uint32(len(u.lines))}
	l.extent, l.weight, l.dirty, l.standing = extent{s.units, s.wall}, uint32(mix(m.linesMade)), true, m.standingOf(l)
	if u.lines = append(u.lines, l); id.userPriority != state.DefaultUserPriority {
		u.ranked++
	}
	if s.line == nil {
		s.line = l
	} else {
		put(&m.otherLines, id.hash(), l)
	}
	if f.seedlings = append(f.seedlings, seedling{l.extent, l}); f.slot < 0 {
		m.bracket.enter(f)
	}
	return l
}

// unfile takes a step that is not in its line's list off the line's count.
func (m *Matcher) unfile(e *entry) {
	l, u := e.line, e.line.user
	e.line, u.requested = nil, u.requested-float64(l.cpus)*float64(l.wall)
	if l.steps--; l.steps > 0 {
		return
	}
	if len(u.lines) == 1 {
		u.spent, u.requested, u.hoards = 0, 0, false
	}
	if l.shape.line == l {
		l.shape.line = nil
	} else {
		delete(m.otherLines, l.id.hash())
	}
	moved := u.lines[len(u.lines)-1]
	u.lines[l.userSlot], moved.userSlot = moved, l.userSlot
	if u.lines = u.lines[:len(u.lines)-1]; l.id.userPriority != state.DefaultUserPriority {
		u.ranked--
		m.outdate(u)
	}
	if l.family.remove(l); l.family.root == nil && len(l.family.seedlings) == 0 {
		m.bracket.leave(l.family)
	}
	m.bracket.touch(l.family)
	l.aside, l.parked = false, false
	m.lines.vacate(l.slot)
}

// enqueue links a step into its line. It looks from both ends, since steps arrive at the back and return to the front.
func (m *Matcher) enqueue(e *entry) {
	l := e.line
	e.status, e.prev, e.next = queued, l.last, nil
	for front := l.first; e.prev != nil && e.before(e.prev); front = front.next {
		if e.before(front) {
			e.prev, e.next = front.prev, front
			break
		}
		e.prev, e.next = e.prev.prev, e.prev
	}
	if e.next == nil {
		l.last = e
	} else {
		e.next.prev = e
	}
	if e.prev == nil {
		l.first = e
		m.frontChanged(l)
	} else {
		e.prev.next = e
	}
}

func (m *Matcher) dequeue(e *entry) {
	l := e.line
	if e.next == nil {
		l.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	if e.prev == nil {
		l.first = e.next
		m.frontChanged(l)
	} else {
		e.prev.next = e.next
	}
}

func (m *Matcher) frontChanged(l *line) {
	if l.first != nil {
		l.front = l.first.arrival()
	}
	if l.user.ranked > 0 {
		m.outdate(l.user)
	}
	m.rekey(l)
	m.touch(l)
}

func (m *Matcher) touch(l *line) {
	l.soil()
	m.bracket.touch(l.family)
}

func (m *Matcher) setAside(l *line) {
	l.aside, m.aside = true, append(m.aside, l)
	m.touch(l)
}

func (m *Matcher) restoreAside() {
	for _, l := range m.aside {
		l.aside = false
		m.touch(l)
	}
	m.aside = m.aside[:0]
}

// parking names what parked lines wait for.
type parking struct {
	limit string
	array state.JobID
	event uint8
}

var parkedForNodes, parkedForEnd = parking{event: 1}, parking{event: 2}

// park leaves a line out until what it waits for changes, or until a time.
// Waking a line too early is harmless, so neither the lists nor the timers need to be kept exact.
func (m *Matcher) park(l *line, on parking, until state.Time, refusal *pb.Reason) {
	l.parked, l.refusal = true, refusal
	m.touch(l)
	if len(m.parked[on]) > 2*len(m.lines.all) {
		m.unpark(on)
		l.parked = true
	}
	m.parked[on] = append(m.parked[on], l)
	if until > m.now && until < never && until != l.timer {
		l.timer = until
		m.timers.push(timer{at: until, line: l})
	}
}

func (m *Matcher) unpark(on parking) {
	for _, l := range m.parked[on] {
		m.unparkLine(l)
	}
	delete(m.parked, on)
}

func (m *Matcher) unparkLine(l *line) {
	if l.parked {
		l.parked, l.refusal = false, nil
		m.touch(l)
	}
}

// timer wakes a sleeping step or a parked line.
type timer struct {
	at   state.Time
	step *state.Step
	line *line
}

func (m *Matcher) fireTimers() {
	for len(m.timers.items) > 0 && m.timers.items[0].at <= m.now {
		if fired := m.timers.pop(); fired.line != nil {
			m.unparkLine(fired.line)
		} else if e := m.entryOf(fired.step); e != nil && e.status == sleeping && e.since <= m.now {
			m.file(e)
		}
	}
}
