package matcher

import (
	"cmp"
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// The parts of a tier, from the most telling down.
const (
	tierGuest     = 1 << 16
	tierUnfavored = 1 << 15
	tierMeek      = 1 << 14
)

// key is a step's place in the queue.
type key struct {
	score float64
	arrival
	tier int32
	// behind counts the user priorities that it gives way to, where it has taken their place.
	behind int32
}

func (a *key) before(b *key) bool {
	switch {
	case a.tier != b.tier:
		return a.tier < b.tier
	case a.score != b.score:
		return a.score > b.score
	case a.arrival != b.arrival:
		return a.arrival.before(&b.arrival)
	}
	return a.behind < b.behind
}

func (l *line) guardsBefore(other *line) bool {
	switch {
	case l.key.tier != other.key.tier:
		return l.key.tier < other.key.tier
	case l.guardedFrom != other.guardedFrom:
		return l.guardedFrom < other.guardedFrom
	case l.key.behind != other.key.behind:
		return l.key.behind < other.key.behind
	}
	return l.front.before(&other.front)
}

// place is a position in both orders.
type place struct {
	key         key
	guardedFrom state.Time
}

func (m *Matcher) tierOf(step *state.Step, s *shape, place int) int32 {
	tier := int32(place) * tierGuest
	if !step.Controls.GetFavored() && !step.Job.User.Favored {
		tier += tierUnfavored
	}
	if len(s.preempts) == 0 {
		tier += tierMeek
	}
	if m.policy.Priority.Levels {
		tier += min(max(m.state.Accounts.Level(m.policy, step.Job.User.Name), 0), tierMeek-1)
	}
	return tier
}

// placeOf works out where a step of a line stands.
func (m *Matcher) placeOf(l *line, step arrival) place {
	p := place{key{arrival: step, tier: l.id.tier}, never}
	if m.policy.Scheduler.Order == policy.ByPriority {
		changing := m.ranker.Changing(m.aged.Sub(step.since), fairshare.PredictedArea(l.cpus, l.wall, l.user.LastRuns), l.standing)
		p.key.score, p.guardedFrom, m.eldest = l.fixedScore+changing.Sum(), m.guardedFrom(l, step.since), min(m.eldest, step.since)
	}
	if l.id.tier >= 2*tierGuest {
		// Those who help after a step's first helper each go their own way through the queue, so as not to meet.
		p.key.score = float64(mix(uint64(step.id.Job)*uint64(m.own.index+1)) >> 11)
	}
	if l.yields != nil {
		yields := l.yields.key
		if yields.tier = p.key.tier; p.key.before(&yields) {
			p.key = yields
		}
		p.key.behind, p.guardedFrom = yields.behind, max(p.guardedFrom, l.yields.guardedFrom)
	}
	return p
}

// SetStandings gives the users' fairshare standings, which hold until the next.
func (m *Matcher) SetStandings(standings *fairshare.Standings) {
	if standings == m.standings {
		return
	}
	if m.standings = standings; m.stale || m.policy.Scheduler.Order != policy.ByPriority {
		return
	}
	for _, u := range m.users {
		for _, l := range u.lines {
			if standing := m.standingOf(l); standing != l.standing {
				l.standing = standing
				m.outdate(u)
			}
		}
	}
}

func (m *Matcher) standingOf(l *line) fairshare.Standing {
	if m.standings == nil {
		return m.standings.Of("", "")
	}
	u, account := l.user, l.shape.of.Request.GetAccount()
	if last := &u.lastStanding; last.of != m.standings || last.account != account {
		last.of, last.account, last.Standing = m.standings, account, m.standings.Of(u.Name, account)
	}
	return u.lastStanding.Standing
}

// nextAges is when the ages must be taken again. Steps all age alike, which leaves their order as it is,
// until one reaches the greatest age. From then on the ages are taken often enough to move in 200 steps.
func (m *Matcher) nextAges() state.Time {
	if m.policy.Priority.Age == 0 || m.eldest == never {
		return never
	}
	greatest := durationOf(m.policy.Priority.MaxAge)
	return max(m.eldest.Add(greatest), m.aged.Add(min(max(greatest/200, state.Second), 5*state.Minute)))
}

func (m *Matcher) takeAges() {
	if m.now >= m.nextAges() {
		m.aged, m.eldest = m.now, never
		for _, u := range m.users {
			m.outdate(u)
		}
	}
}

// wakeForAge asks for a pass when time alone next changes the order.
func (m *Matcher) wakeForAge() {
	oldest := m.leaders().oldest
	if m.wakeAt(m.nextAges()); oldest != nil {
		m.wakeAt(oldest.guardedFrom.Add(m.ageGuard()))
	}
}

// turnOf is a step's place when it comes to taking turns: one that has waited past the age guard goes first.
func (m *Matcher) turnOf(k key, guardedFrom state.Time, id state.StepID) key {
	if m.now.Sub(guardedFrom) >= m.ageGuard() {
		if k.score, k.since = math.Inf(1), guardedFrom; k.behind == 0 {
			k.id = id
		}
	}
	return k
}

// head returns the line whose turn it is, or nil, and its place.
func (m *Matcher) head() (*line, key) {
	leaders := m.leaders()
	best, oldest := leaders.best, leaders.oldest
	if best == nil {
		return nil, key{}
	}
	turn := m.turnOf(best.key, best.guardedFrom, best.front.id)
	if oldest != nil && oldest != best {
		if guarded := m.turnOf(oldest.key, oldest.guardedFrom, oldest.front.id); guarded.before(&turn) {
			return oldest, guarded
		}
	}
	return best, turn
}

// leaders brings all keys and summaries up to date.
func (m *Matcher) leaders() leaders {
	for _, u := range m.staleUsers {
		m.rekeyUser(u)
	}
	m.staleUsers = m.staleUsers[:0]
	return m.bracket.leaders()
}

// rekey weighs a line's first step again.
func (m *Matcher) rekey(l *line) {
	if l.first == nil {
		return
	}
	if p := m.placeOf(l, l.front); p != (place{l.key, l.guardedFrom}) {
		l.key, l.guardedFrom = p.key, p.guardedFrom
		m.touch(l)
	}
}

func (m *Matcher) outdate(u *user) {
	if !u.stale && len(u.lines) > 0 {
		u.stale, m.staleUsers = true, append(m.staleUsers, u)
	}
}

// repredict follows a change in a user's predicted run time. A user with very many lines has only some of
// them weighed again at each, in rotation: the others keep a prediction that is a few steps old.
func (m *Matcher) repredict(u *user) {
	const atOnce = 256
	if len(u.lines) <= atOnce || u.ranked > 0 || u.cursor >= len(u.lines) && u.hoards != m.hoards(u) {
		m.outdate(u)
		return
	}
	if u.cursor >= len(u.lines) {
		u.cursor = 0
	}
	for _, l := range u.lines[u.cursor:min(u.cursor+atOnce, len(u.lines))] {
		m.rekey(l)
	}
	u.cursor += atOnce
}

// rekeyUser puts each of a user's lines no further forward than the last of those with a higher
// user priority. So a user priority only ever moves steps back, and never past another user's.
func (m *Matcher) rekeyUser(u *user) {
	u.stale, u.hoards = false, m.policy.Scheduler.Order == policy.ByPriority && m.hoards(u)
	if u.ranked > 0 {
		slices.SortFunc(u.lines, func(a, b *line) int { return cmp.Compare(b.id.userPriority, a.id.userPriority) })
	}
	var yields, last *place
	for i, l := range u.lines {
		if u.ranked > 0 && last != nil && l.id.userPriority != u.lines[i-1].id.userPriority {
			yields = new(*last)
			yields.key.behind++
		}
		l.yields, l.userSlot = yields, uint32(i)
		if m.rekey(l); u.ranked > 0 && l.first != nil && !l.family.guest {
			last = later(last, place{l.key, l.guardedFrom})
		}
	}
}

// later returns the later of two places in each order, whatever their tiers. The first may be nil.
func later(a *place, b place) *place {
	if b.key.tier = 0; a == nil {
		return &b
	}
	if a.guardedFrom = max(a.guardedFrom, b.guardedFrom); a.key.before(&b.key) {
		a.key = b.key
	}
	return a
}

func (a *key) compare(b *key) int {
	switch {
	case a.before(b):
		return -1
	case b.before(a):
		return 1
	}
	return 0
}
