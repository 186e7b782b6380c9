package matcher

import (
	"fmt"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// shape is a state.Shape, compiled for as long as a waiting step has it.
type shape struct {
	layout
	wall           state.Duration
	set, preferred *nodeSet
	hosts          []*domain
	// fixedScore is the part of the priority that depends on the request alone.
	fixedScore float64
	// preempts are the rules that let it preempt.
	preempts []*policy.PreemptRule
	// plain is the family of its steps at home that have no user of their own.
	plain *family
	// line is one of its lines. The others are in Matcher.otherLines.
	line *line

	of    *state.Shape
	slot  uint32
	steps int
}

func (m *Matcher) shapeOf(of *state.Shape) *shape {
	if s := m.shapes.get(of.Slot); s != nil && s.of == of {
		return s
	}
	slot, s := m.shapes.take()
	m.compile(s, of.Request)
	s.of, s.slot, of.Slot = of, slot, slot
	return s
}

func (m *Matcher) compile(s *shape, r *pb.Request) {
	*s = shape{layout: layoutOf(r, m.policy), wall: state.Seconds(min(max(r.GetWallLimitS(), 1), maxWallS)), set: m.nodeSet(nodeSetKeyOf(r))}
	if s.hosts = m.hostsOf(s); m.policy.Scheduler.Order == policy.ByPriority {
		s.fixedScore = m.ranker.Fixed(&fairshare.Job{Request: r, Nodes: s.nodes(), CPUs: s.cpus()}).Sum()
	}
	if r.GetPreferences() != "" {
		s.preferred = m.nodeSet(nodeSetKey{requirements: r.GetPreferences()})
	}
	for _, rule := range m.policy.Preemption.Rules {
		if rule.Empowers(r.GetClass(), r.GetQos()) {
			s.preempts = append(s.preempts, rule)
		}
	}
}

func (m *Matcher) dropShape(s *shape) {
	if s.steps--; s.steps == 0 {
		s.of = nil
		m.shapes.vacate(s.slot)
	}
}

// familyKey is all that decides how much room a node has for a step.
type familyKey struct {
	demand
	set *nodeSet
	// user is set where the room depends on who asks.
	user *user
	// rest spells out counters, licences and groups.
	rest string
	// guest is set for the steps of other domains.
	guest bool
}

// family is the waiting steps that differ only in their number of units and their wall limit,
// so that one refusal covers all that are as large and as long.
type family struct {
	familyKey
	counters  []counterNeed
	root      *line
	seedlings []seedling
	// slot is the family's leaf in the bracket while it has lines.
	slot    int
	touched bool

	// ceilings hold up to position `seen` of the journal.
	ceilings []ceiling
	seen     int
	// floors hold while Matcher.floorEpoch is floorEpoch.
	floors     []floor
	floorEpoch uint64
	survey     *survey
}

func (m *Matcher) familyOf(s *shape, u *user, guest bool) *family {
	plain := !guest && !u.singleUser
	if plain && s.plain != nil {
		return s.plain
	}
	key := familyKey{demand: s.demand, set: s.set, guest: guest}
	if u.singleUser {
		key.user = u
	}
	if len(s.counters)+len(s.licences)+len(s.tiers) > 0 {
		key.rest = fmt.Sprintf("%#v", []any{s.counters, s.licences, s.tiers, s.units * int64(len(s.tiers))})
	}
	f := m.families[key]
	if f == nil {
		if len(m.families) >= maxCached+2*m.bracket.used() {
			clear(m.families)
		}
		f = &family{familyKey: key, counters: s.counters, slot: -1}
		m.families[key] = f
	}
	if plain {
		s.plain = f
	}
	return f
}
