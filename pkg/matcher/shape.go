package matcher

import (
	"fmt"
	"hash/maphash"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// shape is a state.Shape, compiled for as long as a waiting step has it.
type shape struct {
	*form
	wall state.Duration
	// fixedScore is the part of the priority that depends on the request alone.
	fixedScore float64
	// line is one of its lines. The others are in Matcher.otherLines.
	line *line

	of    *state.Shape
	slot  uint32
	steps int32
}

// form is what the shapes that differ only in wall limit or account have in common.
type form struct {
	formKey
	set, preferred *nodeSet
	hosts          []*domain
	// preempts are the rules that let it preempt.
	preempts []*policy.PreemptRule
	// plain is the family of its steps at home that have no user of their own.
	plain *family
}

type formKey struct {
	layout
	nodeSetKey
	preferences, qos string
}

// hash is several times quicker than a map's own. If it collides, a form is just made again.
func (k *formKey) hash() uint64 {
	hash := uint64(k.units)<<40 ^ uint64(k.maxUnits)<<20 ^ uint64(k.chunk)
	for _, n := range [...]int64{k.perTask.memory<<32 | k.perNode.memory, int64(k.perTask.cpus)<<32 | int64(k.perTask.gpus<<16^k.perNode.gpus<<2) | int64(k.sharing)} {
		hash = mix(hash) ^ uint64(n)
	}
	for _, text := range [...]string{k.class, k.requirements, k.preferences, k.qos, k.reservation, k.arch} {
		if hash *= 31; text != "" {
			hash ^= maphash.String(formSeed, text)
		}
	}
	if k.stack {
		hash++
	}
	return hash
}

var formSeed = maphash.MakeSeed()

func (m *Matcher) shapeOf(of *state.Shape) *shape {
	if s := m.shapes.get(of.Slot); s != nil && s.of == of {
		return s
	}
	slot, s := m.shapes.take()
	r := of.Request
	*s = shape{form: m.formOf(r), wall: state.Seconds(min(max(r.GetWallLimitS(), 1), maxWallS)), of: of, slot: slot}
	if of.Slot = slot; m.policy.Scheduler.Order == policy.ByPriority {
		s.fixedScore = m.ranker.Fixed(&fairshare.Job{Request: r, Nodes: s.nodes(), CPUs: s.cpus()}).Sum()
	}
	return s
}

func (m *Matcher) formOf(r *pb.Request) *form {
	key := formKey{layoutOf(r, m.policy), nodeSetKeyOf(r), r.GetPreferences(), r.GetQos()}
	hash := key.hash()
	if known := m.forms[hash]; known != nil && known.formKey == key {
		return known
	}
	f := &form{formKey: key, set: m.nodeSet(key.nodeSetKey)}
	if f.hosts = m.hostsOf(f); key.preferences != "" {
		f.preferred = m.nodeSet(nodeSetKey{requirements: key.preferences})
	}
	for _, rule := range m.policy.Preemption.Rules {
		if rule.Empowers(key.class, key.qos) {
			f.preempts = append(f.preempts, rule)
		}
	}
	if len(m.forms) >= maxCached {
		clear(m.forms)
	}
	if f.particulars == &noParticulars {
		put(&m.forms, hash, f)
	}
	return f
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
