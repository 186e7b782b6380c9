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

func (e *entry) before(other *entry) bool {
	return e.since < other.since || e.since == other.since && e.step.ID().Compare(other.step.ID()) < 0
}

// lineKey is what the steps of a line have in common.
type lineKey struct {
	units int64
	wall  state.Duration
	user  *user
	shape *shape
	// apart is set for the tasks of an array with a limit, and for a step with limits of its own.
	apart        state.StepID
	userPriority uint32
	// tier comes before any other part of the order. Lower is sooner.
	tier int32
	home *domain
}

// line is one user's identical steps, oldest first. Only the first competes with other lines.
type line struct {
	treeLinks
	key key
	// guardedFrom is when the age guard began to count for the first step; never if it does not.
	guardedFrom state.Time
	first, last *entry
	// A line is left out for the rest of a pass while aside, and until something changes while parked.
	aside, parked bool
	lineKey

	family   *family
	standing fairshare.Standing
	// steps counts the booked and proposed ones too, which are not in the list.
	steps int
	// yields is the place that the user's higher priorities keep this line behind.
	yields place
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
	// hoards is set while the user has more work than the age guard will see through.
	hoards bool
	*guardRecord
	// lastStanding saves looking the same one up for each line.
	lastStanding struct {
		fairshare.Standing
		of      *fairshare.Standings
		account string
		known   bool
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
	key := lineKey{
		units: s.units, wall: s.wall, user: m.userOf(step.Job.User), shape: s,
		userPriority: step.Controls.GetUserPriority(), tier: m.tierOf(step, s, place), home: home,
	}
	if len(step.Controls.GetExemptFrom()) > 0 {
		key.apart = state.StepID{Job: step.Job.ID, Step: step.Index + 1}
	} else if step.Job.Spec().GetArray().GetMaxRunning() > 0 {
		key.apart.Job = step.Job.ID
	}
	f := m.familyOf(s, key.user, place > 0)
	if link, parent := f.locate(&key); *link != nil {
		e.line = *link
	} else {
		e.line = m.newLine(f, &key)
		f.insert(e.line, link, parent)
	}
	e.line.steps++
	m.enqueue(e)
}

func (m *Matcher) newLine(f *family, key *lineKey) *line {
	slot, l := m.lines.take()
	m.linesMade++
	*l = line{lineKey: *key, family: f, slot: slot, userSlot: uint32(len(key.user.lines))}
	l.weight, l.standing = mix(m.linesMade), m.standingOf(l)
	if l.user.lines = append(l.user.lines, l); l.userPriority != state.DefaultUserPriority {
		l.user.ranked++
	}
	if f.slot < 0 {
		m.bracket.enter(f)
	}
	return l
}

// unfile takes a step that is not in its line's list off the line's count.
func (m *Matcher) unfile(e *entry) {
	l, u := e.line, e.line.user
	e.line = nil
	if l.steps--; l.steps > 0 {
		return
	}
	if len(u.lines) == 1 {
		u.spent, u.hoards = 0, false
	}
	moved := u.lines[len(u.lines)-1]
	u.lines[l.userSlot], moved.userSlot = moved, l.userSlot
	if u.lines = u.lines[:len(u.lines)-1]; l.userPriority != state.DefaultUserPriority {
		u.ranked--
		m.outdate(u)
	}
	if l.family.remove(l); l.family.root == nil {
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
	if l.user.ranked > 0 {
		m.outdate(l.user)
	}
	m.rekey(l)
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
