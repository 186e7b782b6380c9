package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// maxCached bounds the caches of node sets, forms and families. What is in use outlives its cache.
const maxCached = 1 << 14

// nodeSetKey is the part of a request that says which nodes it may have.
type nodeSetKey struct{ class, reservation, requirements, arch string }

func nodeSetKeyOf(r *pb.Request) nodeSetKey {
	return nodeSetKey{r.GetClass(), r.GetReservation(), r.GetRequirements(), r.GetArch()}
}

// filter is a compiled nodeSetKey.
type filter struct {
	class        *policy.Class
	reservation  *policy.Reservation
	requirements expression
	arch         string
}

func (k nodeSetKey) compile(rules *policy.Policy) (filter, error) {
	f := filter{class: rules.Classes[k.class], reservation: rules.Reservations[k.reservation], arch: k.arch}
	if f.class == nil && k.class != "" {
		f.class = rules.Classes[rules.DefaultClass] // the class has left the policy since the step was admitted
	}
	var err error
	if f.requirements, err = parseExpression(k.requirements, rules); f.requirements.namesArch {
		f.arch = ""
	}
	return f, err
}

func (f *filter) inReservation(node *pb.NodeSpec) bool {
	return f.reservation == nil || f.reservation.Nodes.Match(node.GetName())
}

func (f *filter) hasArch(node *pb.NodeSpec) bool {
	return f.arch == "" || node.GetArch() == "" || f.arch == node.GetArch()
}

func (f *filter) admits(node *pb.NodeSpec) bool {
	return f.class.Has(node) && f.inReservation(node) && f.hasArch(node) && f.requirements.holds(node)
}

// nodeSet is the nodes that a request may have, found once for all the steps that ask alike.
type nodeSet struct {
	reservation string
	// bits are those in the matcher's domain, and only the one if there is just one.
	bits      nodeBits
	only      *node
	calendars []*calendar
	// kinds cover every domain. Their open counts are as of epoch.
	kinds []nodeKind
	epoch uint64
	// atKeyboard is set if someone's typing is all that closes one of the nodes.
	atKeyboard bool
}

// nodeKind is nodes that are alike, so that one answer covers them all.
type nodeKind struct {
	nodes []*node
	open  int64
}

func (m *Matcher) nodeSet(key nodeSetKey) *nodeSet {
	if set := m.sets[key]; set != nil {
		return set
	}
	if len(m.sets) >= maxCached {
		clear(m.sets)
	}
	set := &nodeSet{reservation: key.reservation, bits: newNodeBits(len(m.nodes))}
	m.sets[key] = set
	filter, err := key.compile(m.policy)
	if err != nil || key.reservation != "" && filter.reservation == nil {
		return set
	}
	kinds, own := map[int]int{}, 0
	for _, n := range m.byIndex {
		if n == nil || !filter.admits(n.spec) {
			continue
		}
		if kinds[n.kind] == 0 {
			set.kinds = append(set.kinds, nodeKind{})
			kinds[n.kind] = len(set.kinds)
		}
		kind := &set.kinds[kinds[n.kind]-1]
		if kind.nodes = append(kind.nodes, n); n.index < 0 {
			continue
		}
		set.bits.set(n.index, true)
		set.only, own = n, own+1
		if calendar := n.calendarFor(key.reservation); !slices.Contains(set.calendars, calendar) {
			set.calendars = append(set.calendars, calendar)
		}
	}
	if own > 1 {
		set.only = nil
	}
	return set
}

// capacity is how many of a shape's units a domain holds when idle, on its open nodes or on all.
func (m *Matcher) capacity(s *form, d *domain, openOnly bool) int64 {
	if s.set.epoch != m.epoch {
		s.set.epoch, s.set.atKeyboard = m.epoch, false
		for i := range s.set.kinds {
			kind := &s.set.kinds[i]
			kind.open = 0
			for _, n := range kind.nodes {
				if n.open {
					kind.open++
				} else if n.Open() {
					s.set.atKeyboard = true
				}
			}
		}
	}
	m.tally.reset(&s.layout)
	for _, kind := range s.set.kinds {
		if n, count := kind.nodes[0], int64(len(kind.nodes)); n.domain == d {
			if openOnly {
				count = kind.open
			}
			m.tally.add(s.tasksWhenIdle(&n.size, n.spec), count)
		}
	}
	return m.tally.have()
}
