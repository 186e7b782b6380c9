package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/state"
)

// homeHeadStart is how long a step is left to its home domain, if that has CPUs for it.
// Only the home knows of its bookings, so a step that is still waiting then evidently cannot start there.
const homeHeadStart = 500 * state.Duration(1)

// domain is a network domain. No step spans two.
type domain struct {
	name           string
	index          uint32
	cpus, freeCPUs int64
}

func (m *Matcher) domainNamed(name string) *domain {
	for _, d := range m.domains {
		if d.name == name {
			return d
		}
	}
	d := m.own
	if name != m.domain {
		d = &domain{name: name}
	}
	m.domains = append(m.domains, d)
	return d
}

// hostsOf returns the domains that could run a shape: with the nodes now open, or else with all.
func (m *Matcher) hostsOf(s *form) []*domain {
	if len(m.domains) <= 1 {
		return m.domains
	}
	var hosts []*domain
	for _, openOnly := range [...]bool{true, false} {
		for _, d := range m.domains {
			if m.capacity(s, d, openOnly) >= s.units {
				hosts = append(hosts, d)
			}
		}
		if hosts != nil {
			return hosts
		}
	}
	return m.domains
}

// hostsChanged says whether nodes that opened or closed have moved any step's home.
func (m *Matcher) hostsChanged() bool {
	if len(m.domains) <= 1 || m.hostsEpoch == m.epoch {
		return false
	}
	m.hostsEpoch = m.epoch
	clear(m.forms)
	checked := map[*form]bool{}
	for _, s := range m.shapes.all {
		if s.steps > 0 && !checked[s.form] {
			if checked[s.form] = true; !slices.Equal(s.hosts, m.hostsOf(s.form)) {
				return true
			}
		}
	}
	return false
}

// homeOf returns a step's home, and this matcher's place in the order of those that may run it:
// zero at home, and -1 if it may not. Every shard finds the same order, from the step's id alone.
// Homes are spread by size, and the rest of the order varies, so that helpers start on different steps.
func (m *Matcher) homeOf(step *state.Step, s *shape) (home *domain, place int) {
	own := slices.Index(s.hosts, m.own)
	switch {
	case len(s.hosts) == 0:
		return m.own, 0
	case len(s.hosts) == 1:
		return s.hosts[0], own
	}
	var total int64
	for _, d := range s.hosts {
		total += d.cpus + 1
	}
	// Multiples of the golden ratio spread consecutive jobs and steps more evenly than chance would.
	hash := (uint64(step.Job.ID) + uint64(step.Index)) * 0x9e3779b97f4a7c15
	first, point := 0, int64((hash>>40)*uint64(total)>>24)
	for point > s.hosts[first].cpus {
		point, first = point-s.hosts[first].cpus-1, first+1
	}
	if own < 0 {
		return s.hosts[first], -1
	} else if own == first {
		return m.own, 0
	}
	others := len(s.hosts) - 1
	return s.hosts[first], 1 + ((own-first+others)%len(s.hosts)+int(mix(hash)>>40))%others
}

// mix scrambles a number, as SplitMix64 does.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// guestOf picks the step of another domain's line to run here, or none yet. It takes from the
// back, since the home takes from the front.
func (m *Matcher) guestOf(l *line) *entry {
	for _, e := range [...]*entry{l.last, l.first} {
		if m.domains[l.id.home].freeCPUs < l.cpus || m.now.Sub(e.since) >= homeHeadStart {
			return e
		}
	}
	m.wakeAt(l.first.since.Add(homeHeadStart))
	return nil
}
