package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/policy"
)

// GREEDY tries combinations of the first greedySteps steps that fit, for at most greedyTries placements.
const (
	greedySteps = 64
	greedyTries = 10_000
)

// backfill starts steps out of turn, and then those of other domains, wherever they delay no booking.
func (m *Matcher) backfill() {
	mode := m.policy.Scheduler.Backfill
	if m.own.freeCPUs == 0 || m.full() || mode == policy.NoBackfill && m.blocked != nil {
		return
	}
	m.leaders()
	m.candidates.items = m.candidates.items[:0]
	for _, f := range m.bracket.families {
		if f.root.best == nil || f.root.fewest > m.ceilingsOf(f).most {
			continue
		}
		m.raiseCeilings(f)
		m.addCandidates(f)
	}
	if mode == policy.Greedy {
		m.startBestCombination()
	}
	m.candidates.build()
	for len(m.candidates.items) > 0 && m.own.freeCPUs > 0 && !m.full() {
		l := m.candidates.pop()
		m.fill(l)
		if next := m.nextCandidate(l); next != nil {
			m.candidates.push(next)
		}
	}
}

// addCandidates adds a family's first line that may fit, or if a metric decides, all of them.
func (m *Matcher) addCandidates(f *family) {
	for {
		ceilings := m.ceilingsOf(f)
		switch l := f.root.bestUnder(&ceilings, nil); {
		case l == nil:
		case !m.byMetric():
			m.candidates.items = append(m.candidates.items, l)
		case m.fitOrLearn(l) == nil:
			continue // each refusal rules out many lines that then need no sorting
		default:
			m.candidates.items = f.root.allUnder(&ceilings, m.candidates.items)
		}
		return
	}
}

func (m *Matcher) byMetric() bool {
	return m.policy.Scheduler.Backfill == policy.BestFit || m.policy.Scheduler.Backfill == policy.Greedy
}

func (m *Matcher) metric(l *line) float64 {
	switch m.policy.Scheduler.BackfillMetric {
	case policy.Seconds:
		return float64(l.wall)
	case policy.ProcSeconds:
		return float64(l.wall) * float64(l.cpus)
	}
	return float64(l.cpus)
}

func (m *Matcher) fillsBefore(a, b *line) bool {
	if m.byMetric() && a.family.guest == b.family.guest && m.metric(a) != m.metric(b) {
		return m.metric(a) > m.metric(b)
	}
	return a.key.before(&b.key)
}

// fill starts one step of a line, or else sees to it that the line is no candidate for the rest of the pass.
func (m *Matcher) fill(l *line) {
	f, e := l.family, l.first
	if !m.ceilingsAllow(l) {
		return
	}
	if f.guest {
		if e = m.guestOf(l); e == nil {
			m.setAside(l)
			return
		}
	}
	if !m.withinLimits(e) {
		return
	}
	if spots := m.fitOrLearn(l); spots != nil {
		m.start(e, spots)
	}
}

func (m *Matcher) ceilingsAllow(l *line) bool {
	ceilings := m.ceilingsOf(l.family)
	return l.active() && ceilings.allow(l.units, l.wall)
}

// fitOrLearn returns the spots for a line's steps, or gives its family a ceiling.
func (m *Matcher) fitOrLearn(l *line) []spot {
	spots, refusal := m.fit(l.family, l.shape, m.now.Add(l.wall))
	if spots == nil {
		l.family.addCeiling(refusal)
	}
	return spots
}

// nextCandidate returns the line that takes the place of one that has been tried.
func (m *Matcher) nextCandidate(tried *line) *line {
	if !m.byMetric() {
		ceilings := m.ceilingsOf(tried.family)
		tried.family.root.summarize()
		return tried.family.root.bestUnder(&ceilings, nil)
	}
	if m.ceilingsAllow(tried) {
		return tried
	}
	return nil
}

// combination is a search for the set of steps that fit together and have the largest metric.
type combination struct {
	*Matcher
	steps []*entry
	// rest is the summed metric of each step and those after it.
	rest         []float64
	chosen, best []*entry
	most         float64
	tries        int
}

func (m *Matcher) startBestCombination() {
	search := combination{Matcher: m}
	atHome := slices.DeleteFunc(slices.Clone(m.candidates.items), func(l *line) bool { return l.id.tier >= tierGuest })
	inOrder := heap[*line]{atHome, func(a, b *line) bool { return a.key.before(&b.key) }}
	for inOrder.build(); len(inOrder.items) > 0 && len(search.steps) < greedySteps; {
		l := inOrder.pop()
		if !m.ceilingsAllow(l) || m.fitOrLearn(l) == nil || !m.withinLimits(l.first) {
			continue
		}
		for e, cpus := l.first, l.cpus; e != nil && cpus <= m.own.freeCPUs && len(search.steps) < greedySteps; e = e.next {
			search.steps, cpus = append(search.steps, e), cpus+l.cpus
		}
	}
	search.rest = make([]float64, len(search.steps)+1)
	for i, e := range slices.Backward(search.steps) {
		search.rest[i] = search.rest[i+1] + m.metric(e.line)
	}
	search.extend(0, 0)
	for _, e := range search.best {
		if e.line.active() && m.withinLimits(e) {
			m.startNow(e)
		}
	}
}

func (c *combination) extend(from int, sum float64) {
	if sum > c.most {
		c.most, c.best = sum, append(c.best[:0], c.chosen...)
	}
	for i := from; i < len(c.steps) && sum+c.rest[i] > c.most && c.tries < greedyTries; i++ {
		e := c.steps[i]
		if i > from && e.line == c.steps[i-1].line {
			continue // its twin has been tried in this place
		}
		c.tries++
		spots, _ := c.fit(e.line.family, e.shape, c.now.Add(e.shape.wall))
		if spots == nil {
			continue
		}
		claim := c.claimOn(e, spots, c.now, false)
		c.hold(claim, 1)
		c.chosen = append(c.chosen, e)
		c.extend(i+1, sum+c.metric(e.line))
		c.chosen = c.chosen[:len(c.chosen)-1]
		c.hold(claim, -1)
		c.claims.vacate(claim.slot)
	}
}
