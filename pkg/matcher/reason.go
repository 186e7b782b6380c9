package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Reason says why a ready step has not started, as of the last plan. It returns nil for a step
// that is not ready or whose home is another domain.
func (m *Matcher) Reason(step *state.Step) *pb.Reason {
	if !step.Ready() {
		return nil
	}
	if m.stale {
		m.rebuild()
	}
	m.now = max(m.now, m.state.Now)
	e := m.entryOf(step)
	switch {
	case e == nil:
		return m.whyLeftOut(step)
	case e.status == sleeping:
		return &pb.Reason{Code: pb.ReasonCode_REASON_CODE_START_DATE, UntilMs: int64(e.since)}
	case e.status == elsewhere || e.line.family.guest:
		return nil
	case e.status == proposed:
		return &pb.Reason{Code: pb.ReasonCode_REASON_CODE_STARTING}
	case e.status == queued:
		return m.whyNotNow(e)
	case e.claim.victim != nil:
		return &pb.Reason{Code: pb.ReasonCode_REASON_CODE_PREEMPTING, Behind: e.claim.victim.ID().Ref(), UntilMs: int64(e.claim.end) - int64(e.shape.wall), Reserved: true}
	}
	reason := m.shortage(e)
	if reason == nil {
		m.book(e.claim, -1)
		reason = m.obstacle(e)
		m.book(e.claim, 1)
	}
	reason.Reserved, reason.UntilMs = true, int64(max(e.claim.start, m.now))
	return reason
}

func (m *Matcher) whyLeftOut(step *state.Step) *pb.Reason {
	if parked := m.ledger.Parked(step); parked != nil {
		return parked
	}
	reason := &pb.Reason{Code: pb.ReasonCode_REASON_CODE_PAUSED}
	if !m.state.Paused[""] {
		reason.Scope = step.Shape.Request.GetClass()
	}
	return reason
}

func (m *Matcher) whyNotNow(e *entry) *pb.Reason {
	s := e.shape
	if have := m.capacity(s.form, m.own, true); have < s.units {
		reason := m.places(s, have)
		reason.Code = pb.ReasonCode_REASON_CODE_NODES_UNAVAILABLE
		if s.set.atKeyboard {
			reason.Code = pb.ReasonCode_REASON_CODE_KEYBOARD_IN_USE
		}
		return reason
	}
	if reason := m.whyLimited(e); reason != nil {
		return reason
	}
	if opens := m.opensFor(s); opens > m.now {
		reason := closureReason(s.set.calendars[0].next(m.now), s)
		reason.UntilMs, reason.LongestNowS = int64(opens%never), m.longestNow(e).seconds
		return reason
	}
	if reason := m.shortage(e); reason != nil {
		return reason
	}
	return m.obstacle(e)
}

func closureReason(c closure, s *shape) *pb.Reason {
	return &pb.Reason{Code: c.code, Scope: c.name, Need: int64(s.wall / state.Second), UntilMs: int64(c.end % never)}
}

// places counts in nodes where the step names a number of them, and otherwise in tasks.
func (m *Matcher) places(s *shape, have int64) *pb.Reason {
	reason := &pb.Reason{Code: pb.ReasonCode_REASON_CODE_RESOURCES, Resource: "nodes", Need: s.units, Free: max(have, 0)}
	if s.stack {
		reason.Resource, reason.Need, reason.Free = "tasks", s.tasks, min(reason.Free*int64(s.chunk), s.tasks-1)
	}
	if len(m.domains) > 1 {
		reason.Scope = m.domain
	}
	return reason
}

// survey is what a family's nodes have free at one version, shared by the reasons of all its steps.
type survey struct {
	version uint64
	have    int64
	// lanes are CPUs, GPUs, memory and then the family's counters.
	lanes []lane
	// longest is by number of units.
	longest map[int64]window
}

// lane is the total free of one resource, and the most that any node has with room in the lanes before.
type lane struct {
	name              string
	total, most, need int64
}

func (m *Matcher) surveyOf(f *family, s *shape) *survey {
	if f.survey != nil && f.survey.version == m.version {
		return f.survey
	}
	f.survey = &survey{version: m.version, lanes: []lane{{name: "cpus"}, {name: "gpus"}, {name: "memory_mb"}}}
	for _, need := range s.counters {
		f.survey.lanes = append(f.survey.lanes, lane{name: need.name})
	}
	m.tally.reset(&s.layout)
	for i := range m.roomy.and(f.set.bits) {
		n, lanes, fits := m.nodes[i], f.survey.lanes, true
		m.tally.add(roomNow(f, n), 1)
		count := func(free, need int64) {
			l := &lanes[0]
			if l.total += max(free, 0); fits && free >= l.most {
				l.most, l.need = free, need
			}
			lanes, fits = lanes[1:], fits && free >= need
		}
		free, chunk := n.freeNow(), int64(s.chunk)
		count(int64(free.cpus), chunk*int64(s.perTask.cpus))
		count(int64(free.gpus), chunk*int64(s.perTask.gpus)+int64(s.perNode.gpus))
		count(free.memory, chunk*s.memoryPerTask(&n.size)+s.perNode.memory)
		for _, need := range s.counters {
			var free int64
			if counter := n.counters[need.name]; counter != nil {
				free = counter.free.memory
			}
			count(free, need.total(chunk, 1))
		}
	}
	f.survey.have = m.tally.have()
	return f.survey
}

// shortage names what there is too little of at this moment, or returns nil.
func (m *Matcher) shortage(e *entry) *pb.Reason {
	s, survey := e.shape, m.surveyOf(e.line.family, e.shape)
	reason := m.places(s, survey.have)
	for _, need := range s.licences {
		if free, total := m.licences[need.name].free.memory, need.total(s.tasks, s.nodes()); free < total {
			reason.Resource, reason.Scope, reason.Need, reason.Free = need.name, "", total, max(free, 0)
			return reason
		}
	}
	if survey.have >= s.units {
		return nil
	}
	if cpus := survey.lanes[0].total; cpus < s.cpus() && s.sharing != pb.Sharing_SHARING_EXCLUSIVE {
		reason.Resource, reason.Need, reason.Free = "cpus", s.cpus(), cpus
	} else if i := slices.IndexFunc(survey.lanes, func(l lane) bool { return l.most < l.need }); i >= 0 {
		lane := survey.lanes[i]
		reason.Resource, reason.Need, reason.Free, reason.OnOneNode = lane.name, lane.need, lane.most, true
	}
	return reason
}

// window is how long a step could run from now, and what it would then run into.
type window struct {
	seconds int64
	ends    state.Time
	// wall is the longest limit that has been asked about.
	wall    state.Duration
	closure closure
	behind  *entry
}

// longestNow finds the longest wall limit, up to its own, with which a step would start now.
func (m *Matcher) longestNow(e *entry) window {
	f, s := e.line.family, e.shape
	survey := m.surveyOf(f, s)
	if known, ok := survey.longest[s.units]; ok && (known.wall >= s.wall || known.ends < m.now.Add(known.wall)) {
		return known
	}
	w := window{wall: s.wall, ends: m.now.Add(s.wall)}
	for w.ends > m.now {
		spots, refusal := m.fit(f, s, w.ends)
		if spots != nil {
			break
		}
		w.ends = max(refusal.after, m.now)
	}
	w.seconds = int64(w.ends.Sub(m.now) / state.Second)
	for _, calendar := range s.set.calendars {
		if closure := calendar.next(m.now); max(closure.start, m.now) == w.ends {
			w.closure = closure
		}
	}
	w.behind = m.bookingAt(e, w.ends)
	put(&survey.longest, s.units, w)
	return w
}

// bookingAt returns the booking that a step would run into at a time: one on its nodes if there is one.
func (m *Matcher) bookingAt(e *entry, at state.Time) (found *entry) {
	for _, other := range m.bookings {
		if other == e || other.claim.start > at || found != nil && other.claim.start < found.claim.start {
			continue
		}
		if len(e.shape.licences) > 0 && len(other.shape.licences) > 0 ||
			slices.ContainsFunc(other.claim.parts, func(p part) bool { return e.shape.set.bits.has(p.node.index) }) {
			found = other
		}
	}
	return found
}

// obstacle says what keeps back a step for which enough is free.
func (m *Matcher) obstacle(e *entry) *pb.Reason {
	w := m.longestNow(e)
	inStrictOrder := m.policy.Scheduler.Backfill == policy.NoBackfill && m.blocked != nil && m.blocked != e.step
	reason := &pb.Reason{Code: pb.ReasonCode_REASON_CODE_PRIORITY}
	switch {
	case w.ends >= m.now.Add(e.shape.wall):
		if inStrictOrder {
			reason.Behind = m.blocked.ID().Ref()
		} else if e.status != booked {
			reason.Code = pb.ReasonCode_REASON_CODE_STARTING
		}
		return reason
	case w.closure.code != 0:
		reason = closureReason(w.closure, e.shape)
	case w.behind != nil:
		reason.Behind, reason.UntilMs = w.behind.step.ID().Ref(), int64(w.ends)
	}
	if reason.Need = int64(e.shape.wall / state.Second); !inStrictOrder {
		reason.LongestNowS = w.seconds
	}
	return reason
}
