package matcher

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// observer keeps the matcher in step with the state.
type observer struct{ *Matcher }

func (m observer) RulesChanged() { m.stale = true }

func (m observer) NodeChanged(known *state.Node) {
	if m.stale || known.Removed || known.Index >= len(m.byIndex) {
		m.stale = true
		return
	}
	if n := m.byIndex[known.Index]; n == nil || n.spec != known.Spec && !proto.Equal(n.spec, known.Spec) {
		m.stale = true
	} else {
		m.sense(n)
	}
}

func (m observer) StepChanged(step, was *state.Step) {
	if m.stale {
		return
	}
	e := m.entryOf(step)
	switch {
	case e == nil:
	case e.status == proposed && step.Phase == state.Running && m.confirm(e):
		return
	case e.status == running && step.Phase == was.Phase && e.claim.end == m.expectedEnd(step) && e.claim.suspended == (step.Run.Suspended != 0):
		return
	default:
		m.drop(e)
	}
	if was.Phase.Active() && !step.Phase.Active() {
		m.stepLeft(step)
	}
	m.add(step)
}

// stepLeft follows the end of an attempt.
func (m *Matcher) stepLeft(step *state.Step) {
	if m.policy.Scheduler.Order == policy.ByPriority {
		m.chargeGuard(step)
		m.repredict(m.userOf(step.Job.User))
	}
	if len(m.parked) > 0 {
		m.unpark(parking{array: step.Job.ID})
		m.unpark(parkedForEnd)
	}
}

func (m *Matcher) entryOf(step *state.Step) *entry {
	if e := m.entries.get(step.Slot); e != nil && e.step == step {
		return e
	}
	return nil
}

// wants says whether the matcher keeps a record of a step.
func (m *Matcher) wants(step *state.Step) bool {
	return step.Phase.Active() || step.Ready() && (len(m.state.Paused) == 0 || !m.state.IsPaused(step.Shape.Request.GetClass())) &&
		(!m.ledger.Active() || m.ledger.Parked(step) == nil)
}

func (m *Matcher) add(step *state.Step) {
	if !m.wants(step) {
		return
	}
	if step.Shape.Request.GetSharing() == pb.Sharing_SHARING_SINGLE_USER {
		m.makeSingleUser(m.userOf(step.Job.User))
	}
	slot, e := m.entries.take()
	*e, step.Slot = entry{step: step, since: m.ledger.Eligible(step)}, slot
	if step.Phase.Active() {
		e.status, e.claim = running, m.claimOf(step)
		m.expose(e)
		if m.hold(e.claim, 1); step.Phase == state.Suspended && step.Run.Parts[0].Node.Spec.GetDomain() == m.domain {
			m.suspended = append(m.suspended, e)
		}
		return
	}
	e.shape = m.shapeOf(step.Shape)
	if e.shape.steps++; e.since > max(m.now, m.state.Now) {
		m.timers.push(timer{at: e.since, step: step})
	} else {
		m.file(e)
	}
}

// makeSingleUser moves a user's steps to families of their own, which can tell the user's nodes from others'.
func (m *Matcher) makeSingleUser(u *user) {
	if u.singleUser {
		return
	}
	u.singleUser = true
	moving := slices.DeleteFunc(slices.Clone(m.bookings), func(e *entry) bool { return e.line.user != u })
	for _, l := range u.lines {
		for e := l.first; e != nil; e = e.next {
			moving = append(moving, e)
		}
	}
	for _, e := range moving {
		was := e.status
		if was == queued {
			m.dequeue(e)
		}
		m.unfile(e)
		if m.file(e); was == booked {
			m.dequeue(e)
			e.status = booked
		}
	}
}

// reread forgets all that was planned for a step.
func (m *Matcher) reread(step *state.Step) {
	if e := m.entryOf(step); e != nil {
		m.drop(e)
	}
	m.add(step)
}

func (m *Matcher) drop(e *entry) {
	switch e.status {
	case queued:
		m.dequeue(e)
	case booked:
		m.bookings = slices.DeleteFunc(m.bookings, func(other *entry) bool { return other == e })
		m.book(e.claim, -1)
		m.withdraw(e.step)
		m.loosened = true
	case proposed, running:
		for _, p := range e.claim.parts {
			gone := min(p.node.unheard, p.cpus)
			p.node.load, p.node.unheard = p.node.load-gone, p.node.unheard-gone
		}
		m.hold(e.claim, -1)
		if e.status == proposed {
			m.withdraw(e.step)
		}
		// An end exactly on time is what the bookings were planned around.
		m.loosened = m.loosened || e.claim.end != m.state.Now
		if delete(m.exposed, e); len(m.suspended) > 0 {
			m.suspended = slices.DeleteFunc(m.suspended, func(other *entry) bool { return other == e })
		}
	}
	if e.claim != nil {
		m.discard(e.claim)
	}
	m.stopWaiting(e)
	m.entries.vacate(e.step.Slot)
	*e = entry{}
}

func (m *Matcher) stopWaiting(e *entry) {
	if e.line != nil {
		m.unfile(e)
	}
	if e.shape != nil {
		m.dropShape(e.shape)
		e.shape = nil
	}
}

// confirm turns a proposal into a run, if the step started as proposed.
func (m *Matcher) confirm(e *entry) bool {
	run, c := e.step.Run, e.claim
	if len(run.Parts) != len(c.parts) {
		return false
	}
	for i, p := range c.parts {
		if run.Parts[i].Node != p.node.Node || amountsOf(run.Parts[i].Share) != p.amounts || run.Parts[i].Share.GetTasks() != uint32(p.tasks) {
			return false
		}
	}
	if end := e.step.Deadline(); end != c.end {
		m.hold(c, -1)
		c.end = end
		m.hold(c, 1)
	}
	e.status = running
	m.expose(e)
	m.stopWaiting(e)
	return true
}

// rebuild indexes the state afresh, after a change to the rules or to what the nodes are.
func (m *Matcher) rebuild() {
	var promised []*entry
	if m.policy == m.state.Policy {
		promised = m.bookings
	}
	m.index = index{
		policy: m.state.Policy, eldest: never, families: map[familyKey]*family{}, parked: map[parking][]*line{},
		timers: heap[timer]{less: func(a, b timer) bool { return a.at < b.at }},
	}
	m.indexNodes()
	m.hostsEpoch, m.ranker, m.aged = m.epoch, fairshare.RankerOf(m.state), m.now
	live := m.state.LiveSteps
	m.entries.all, m.shapes.all, m.lines.all = make([]*entry, 0, live+maxBlock), make([]*shape, 0, live+maxBlock), make([]*line, 0, live+maxBlock)
	steps := make([]*state.Step, 0, live)
	for step := range m.state.Live() {
		steps = append(steps, step)
	}
	slices.SortStableFunc(steps, func(a, b *state.Step) int { return int(m.ledger.Eligible(a) - m.ledger.Eligible(b)) })
	for batch := range slices.Chunk(steps, 128) {
		m.addAll(batch)
	}
	for _, u := range m.users {
		if len(u.lines) > 0 && m.policy.Scheduler.Order == policy.ByPriority && m.hoards(u) {
			m.outdate(u)
		}
	}
	for _, old := range promised {
		m.carryOver(old)
	}
	m.stale = false
}

// addAll first reads a little of each step. Those reads do not wait for each other, so the processor
// fetches the steps from memory together and not one by one.
func (m *Matcher) addAll(steps []*state.Step) {
	for _, step := range steps {
		request := step.Shape.Request
		m.fetched += request.GetWallLimitS() + int64(len(request.GetClass())+len(request.GetArch())) +
			int64(step.Job.Spec().GetArray().GetMaxRunning()) + int64(step.Job.User.Index)
	}
	for _, step := range steps {
		m.add(step)
	}
}

// carryOver gives a step the booking that it had in the last index. If its nodes have changed, the next pass finds others.
func (m *Matcher) carryOver(old *entry) {
	e := m.entryOf(old.step)
	if e == nil || e.status != queued || e.line.family.guest || e.shape.of != old.shape.of {
		return
	}
	var spots []spot
	for _, p := range old.claim.parts {
		n := m.byIndex[p.node.Index]
		if n == nil || !n.open || !proto.Equal(n.spec, p.node.spec) || old.claim.victim != nil {
			spots = nil
			break
		}
		spots = append(spots, spot{n, p.tasks})
	}
	m.bookOn(e, spots, old.claim.start)
	e.claim.made, m.replan = old.claim.made, m.replan || spots == nil
}
