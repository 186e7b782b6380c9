package matcher

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// victim is an active step that a preemptor could have the place of.
type victim struct {
	*entry
	// rule is nil for a step that is stopping already.
	rule *policy.PreemptRule
	cpus int64
	// priority is that of its class.
	priority int64
}

func (v victim) suspends() bool { return v.rule != nil && v.rule.Mode == policy.Suspend }

// free says whether taking its place harms nobody further.
func (v victim) free() bool { return v.rule == nil || v.suspends() && v.claim.suspended }

// whatIf is a search for victims. It takes their claims off the timelines, and must put them back.
type whatIf struct {
	*Matcher
	preemptor *entry
	room      tally
	counted   map[*node]int32
	out       []victim
}

// preempt makes room for a queued step at the cost of others, and says whether it could.
func (m *Matcher) preempt(e *entry) bool {
	victims, spots := m.findVictims(e)
	if spots != nil {
		m.displace(e, victims, spots)
	}
	return spots != nil
}

// preemptBooked is preempt for a step whose booking has been lifted. It says whether the booking is gone.
func (m *Matcher) preemptBooked(e *entry) bool {
	if awaited := e.claim.victim; awaited != nil && awaited.Phase == state.Stopping && m.now.Sub(m.expectedEnd(awaited)) < latePatience {
		return false
	}
	victims, spots := m.findVictims(e)
	if spots == nil && e.claim.victim == nil {
		return false
	}
	if m.requeue(e); spots != nil && m.withinLimits(e) {
		m.displace(e, victims, spots)
	}
	return true
}

// findVictims returns the fewest steps whose places let a step run, and the nodes that it then gets.
func (m *Matcher) findVictims(e *entry) ([]victim, []spot) {
	if len(e.shape.preempts) == 0 {
		return nil, nil
	}
	candidates := m.possibleVictims(e)
	reach := m.own.freeCPUs
	for _, v := range candidates {
		reach += v.cpus
	}
	if len(candidates) == 0 || reach < e.shape.cpus() {
		return nil, nil
	}
	w := whatIf{Matcher: m, preemptor: e, counted: map[*node]int32{}}
	w.room.reset(&e.shape.layout)
	for i := range m.roomy.and(e.shape.set.bits) {
		w.count(m.nodes[i])
	}
	for len(candidates) > 0 && !w.fits() {
		alike := 1
		for alike < len(candidates) && compareCost(candidates[0], candidates[alike]) == 0 {
			alike++
		}
		w.takeFrom(candidates[:alike])
		candidates = candidates[alike:]
	}
	var spots []spot
	if w.fits() {
		w.spare()
		modest := *e.shape
		modest.form = new(*modest.form)
		modest.maxUnits = modest.units
		spots, _ = m.fit(e.line.family, &modest, m.now.Add(modest.wall))
	}
	for _, v := range w.out {
		w.shift(v, 1)
	}
	return w.out, spots
}

// compareCost puts first the victims that cost nothing, and then those of the lowest class priority.
func compareCost(a, b victim) int {
	switch {
	case a.free() && b.free():
		return 0
	case a.free():
		return -1
	case b.free():
		return 1
	}
	return cmp.Compare(a.priority, b.priority)
}

// expose notes a step that has become active, if any rule could have its place taken.
func (m *Matcher) expose(e *entry) {
	request := e.step.Shape.Request
	if slices.ContainsFunc(m.policy.Preemption.Rules, func(rule *policy.PreemptRule) bool {
		return e.step.Phase == state.Stopping || rule.Exposes(request.GetClass(), request.GetQos())
	}) {
		put(&m.exposed, e, struct{}{})
	}
}

// possibleVictims lists the steps that a step may preempt, the cheapest, smallest and youngest first.
func (m *Matcher) possibleVictims(e *entry) (victims []victim) {
	inSet := func(p part) bool { return p.node.index >= 0 && p.node.open && e.shape.set.bits.has(p.node.index) }
	for exposed := range m.exposed {
		if v, ok := m.victimOf(e, exposed); ok && slices.ContainsFunc(exposed.claim.parts, inSet) {
			victims = append(victims, v)
		}
	}
	slices.SortFunc(victims, func(a, b victim) int {
		return cmp.Or(compareCost(a, b), cmp.Compare(a.cpus, b.cpus), cmp.Compare(b.step.Run.Started, a.step.Run.Started), b.step.ID().Compare(a.step.ID()))
	})
	return victims
}

func (m *Matcher) victimOf(preemptor, e *entry) (victim, bool) {
	v, request := victim{entry: e}, e.step.Shape.Request
	for _, p := range e.claim.parts {
		if v.cpus += int64(p.cpus); p.node.Link != state.Connected {
			return v, false // it could not be told to stop
		}
	}
	if e.step.Phase == state.Stopping || e.claim.victim != nil {
		// One that has outstayed its grace is not waited for.
		return v, m.now.Sub(e.claim.end) < latePatience
	}
	i := slices.IndexFunc(preemptor.shape.preempts, func(rule *policy.PreemptRule) bool { return rule.Exposes(request.GetClass(), request.GetQos()) })
	own := preemptor.step.Shape.Request
	mutual := func(rule *policy.PreemptRule) bool {
		return rule.Empowers(request.GetClass(), request.GetQos()) && rule.Exposes(own.GetClass(), own.GetQos())
	}
	if i < 0 || slices.ContainsFunc(m.policy.Preemption.Rules, mutual) {
		return v, false
	}
	v.rule = preemptor.shape.preempts[i]
	if class := m.policy.Classes[request.GetClass()]; class != nil {
		v.priority = class.Priority
	}
	exposed := e.step.Run.Started.Add(durationOf(v.rule.ExemptFor))
	m.wakeAt(exposed)
	return v, exposed <= m.now
}

// takeFrom takes out the smallest victim that suffices alone, or else the largest until they do.
func (w *whatIf) takeFrom(victims []victim) {
	for _, v := range victims {
		if v.cpus+w.own.freeCPUs < w.preemptor.shape.cpus() {
			continue
		}
		if w.shift(v, -1); w.fits() {
			w.out = append(w.out, v)
			return
		}
		w.shift(v, 1)
	}
	largestFirst := slices.Clone(victims)
	slices.SortStableFunc(largestFirst, func(a, b victim) int { return cmp.Compare(b.cpus, a.cpus) })
	for _, v := range largestFirst {
		w.shift(v, -1)
		if w.out = append(w.out, v); w.fits() {
			return
		}
	}
}

// spare puts back every victim that the step can do without, the last taken first.
func (w *whatIf) spare() {
	for i, v := range slices.Backward(w.out) {
		if w.shift(v, 1); w.fits() {
			w.out = slices.Delete(w.out, i, i+1)
		} else {
			w.shift(v, -1)
		}
	}
}

// shift takes a victim out, with a sign of -1, or puts it back. A suspended step gives up only its CPUs.
func (w *whatIf) shift(v victim, sign int32) {
	if !v.suspends() {
		w.hold(v.claim, sign)
	}
	for _, p := range v.claim.parts {
		if v.suspends() {
			p.node.hold(amounts{cpus: p.cpus * sign}, v.claim.end)
		}
		if w.policy.Scheduler.NodeAvailability == policy.Combined && !v.claim.suspended {
			p.node.load += p.cpus * sign
		}
		w.recount(p.node)
		w.count(p.node)
	}
}

func (w *whatIf) count(n *node) {
	if s := w.preemptor.shape; n.index >= 0 && n.open && s.set.bits.has(n.index) {
		w.room.add(w.counted[n], -1)
		w.counted[n], _ = w.Matcher.room(w.preemptor.line.family, n, w.now.Add(s.wall))
		w.room.add(w.counted[n], 1)
	}
}

func (w *whatIf) fits() bool {
	s := w.preemptor.shape
	short, _ := w.licenceShort(s, s.tasks, s.nodes(), w.now.Add(s.wall))
	return short == nil && w.room.enough()
}

// displace stops the victims and books their places for a queued step, or suspends them and starts it.
func (m *Matcher) displace(e *entry, victims []victim, spots []spot) {
	if m.allowedOn(e, spots) == nil {
		return
	}
	var awaited *entry
	for _, v := range victims {
		if !v.suspends() {
			m.stop(v, e.step)
			if awaited == nil || v.claim.end > awaited.claim.end {
				awaited = v.entry
			}
		}
	}
	if awaited != nil {
		// Booked from now, so that nothing else gets in as the victims leave one by one.
		m.bookOn(e, spots, m.now)
		e.claim.end, e.claim.victim = m.extend(e.claim, awaited.claim.end.Add(e.shape.wall)), awaited.step
		m.keep(e)
		return
	}
	for _, v := range victims {
		if !v.claim.suspended {
			m.setSuspended(v.entry, true)
			suspend := &pb.StepSuspended{Job: uint64(v.step.Job.ID), Step: v.step.Index, Preemptor: e.step.ID().Ref()}
			m.propose(v.step, &pb.Proposal{Revision: v.step.Revision, Action: &pb.Proposal_Suspend{Suspend: suspend}})
		}
	}
	m.start(e, spots)
}

func (m *Matcher) extend(c *claim, end state.Time) state.Time {
	m.book(c, -1)
	c.end = max(c.end, end)
	m.book(c, 1)
	return c.end
}

func (m *Matcher) stop(v victim, preemptor *state.Step) {
	if v.rule == nil {
		return
	}
	stop := &pb.Stop{
		Outcome: pb.Outcome_OUTCOME_PREEMPTED, Message: fmt.Sprintf("preempted by job %v", preemptor.ID()), Preemptor: preemptor.ID().Ref(),
		Requeue: v.rule.Mode == policy.Requeue && !v.step.Spec.GetNoRequeue(), GraceS: v.rule.Grace.Seconds(),
	}
	stopping := &pb.StepStopping{Job: uint64(v.step.Job.ID), Step: v.step.Index, Stop: stop}
	m.propose(v.step, &pb.Proposal{Revision: v.step.Revision, Action: &pb.Proposal_Preempt{Preempt: stopping}})
	m.hold(v.claim, -1)
	v.claim.end, v.claim.victim = m.now.Add(cmp.Or(durationOf(v.rule.Grace), defaultGrace)), v.step
	m.hold(v.claim, 1)
	for _, p := range v.claim.parts {
		m.noteRoom(p.node)
	}
}

func (m *Matcher) setSuspended(e *entry, suspended bool) {
	m.hold(e.claim, -1)
	e.claim.suspended = suspended
	m.hold(e.claim, 1)
}

// resume lets suspended steps go on, once their CPUs are free and no preemptor waits for them.
func (m *Matcher) resume() {
	for _, e := range m.suspended {
		taken := func(p part) bool {
			return p.node.Link != state.Connected || p.node.free.cpus+p.node.suspended < p.cpus
		}
		if e.claim.suspended && e.claim.victim == nil && !m.full() && !slices.ContainsFunc(e.claim.parts, taken) {
			m.setSuspended(e, false)
			resume := &pb.StepResumed{Job: uint64(e.step.Job.ID), Step: e.step.Index}
			m.propose(e.step, &pb.Proposal{Revision: e.step.Revision, Action: &pb.Proposal_Resume{Resume: resume}})
		}
	}
}
