package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// claim is what a step holds from now, or has booked from start, until end.
type claim struct {
	start, end state.Time
	parts      []part
	counters   []counterPart
	user       *user
	singleUser bool
	suspended  bool
	slot       uint32

	// The rest is for bookings.
	turn key
	// made is when the step first had a booking.
	made state.Time
	// victim is a step that is being stopped to make room for this one.
	victim *state.Step
}

type part struct {
	spot
	amounts
}

type counterPart struct {
	timeline *timeline
	count    int64
}

func (m *Matcher) newClaim(step *state.Step, start, end state.Time) *claim {
	slot, c := m.claims.take()
	*c = claim{
		start: start, end: end, parts: c.parts[:0], counters: c.counters[:0], slot: slot, user: m.userOf(step.Job.User),
		singleUser: step.Shape.Request.GetSharing() == pb.Sharing_SHARING_SINGLE_USER,
	}
	return c
}

// claimOn makes the claim of a waiting step on some spots.
func (m *Matcher) claimOn(e *entry, spots []spot, start state.Time, booking bool) *claim {
	s := e.shape
	c := m.newClaim(e.step, start, start.Add(s.wall))
	for _, spot := range spots {
		share := s.share(&spot.node.size, spot.tasks)
		if booking {
			share = s.plannedShare(&spot.node.size, spot.tasks)
		}
		c.parts = append(c.parts, part{spot, share})
		for _, need := range s.counters {
			c.counters = append(c.counters, counterPart{spot.node.counters[need.name], need.total(int64(spot.tasks), 1)})
		}
	}
	for _, need := range s.licences {
		c.counters = append(c.counters, counterPart{m.licences[need.name], need.total(tasksOn(spots), int64(len(spots)))})
	}
	return c
}

func (c *claim) isOn(spots []spot, start state.Time) bool {
	return c.start == start && slices.EqualFunc(c.parts, spots, func(p part, s spot) bool { return p.spot == s })
}

func tasksOn(spots []spot) (tasks int64) {
	for _, spot := range spots {
		tasks += int64(spot.tasks)
	}
	return tasks
}

// claimOf makes the claim of an active step.
func (m *Matcher) claimOf(step *state.Step) *claim {
	c := m.newClaim(step, step.Run.Started, m.expectedEnd(step))
	c.suspended = step.Run.Suspended != 0
	count := func(counters map[string]*timeline, held []*pb.Amount) {
		for _, amount := range held {
			if counter := counters[amount.GetName()]; counter != nil {
				c.counters = append(c.counters, counterPart{counter, int64(amount.GetCount())})
			}
		}
	}
	for _, held := range step.Run.Parts {
		if n, share := m.byIndex[held.Node.Index], held.Share; n != nil {
			c.parts = append(c.parts, part{spot{n, bounded(share.GetTasks())}, amountsOf(share)})
			count(n.counters, share.GetResources())
		}
	}
	count(m.licences, step.Run.Start.GetLicences())
	return c
}

func amountsOf(share *pb.Share) amounts {
	return amounts{bounded(share.GetCpus()), bounded(share.GetGpus()), int64(bounded(share.GetMemoryMb()))}
}

const defaultGrace = 30 * state.Second

func (m *Matcher) expectedEnd(step *state.Step) state.Time {
	switch run := step.Run; step.Phase {
	case state.Stopping:
		if grace := run.Stop.GetGraceS(); grace > 0 {
			return run.Stopping.Add(state.Seconds(grace))
		}
		return run.Stopping.Add(defaultGrace)
	case state.Suspended:
		if preemptor := m.state.Step(run.SuspendedBy); preemptor != nil {
			return step.Deadline().Add(preemptor.WallLimit())
		}
	}
	return step.Deadline()
}

func (a amounts) times(sign int32) amounts {
	return amounts{a.cpus * sign, a.gpus * sign, a.memory * int64(sign)}
}

// hold takes what a claim holds now, or with a sign of -1 gives it back.
func (m *Matcher) hold(c *claim, sign int32) {
	for _, p := range c.parts {
		p.node.hold(p.times(sign), c.end)
		p.node.tenants.add(c.user, c.singleUser, sign)
		if c.suspended {
			p.node.suspended += p.cpus * sign
		}
		m.recount(p.node)
	}
	for _, p := range c.counters {
		p.timeline.hold(amounts{memory: p.count}.times(sign), c.end)
	}
}

// book takes what a claim has booked, or with a sign of -1 gives it back.
func (m *Matcher) book(c *claim, sign int32) {
	for _, p := range c.parts {
		p.node.book(p.times(sign), c.start, c.end)
	}
	for _, p := range c.counters {
		p.timeline.book(amounts{memory: p.count}.times(sign), c.start, c.end)
	}
	m.version++
}

// discard forgets a claim that has been given back for good.
func (m *Matcher) discard(c *claim) {
	for _, p := range c.parts {
		m.noteRoom(p.node)
	}
	m.claims.vacate(c.slot)
}

// startOf is the fact that a claim stands for. The common step on one node takes a single allocation.
func startOf(e *entry, spots []spot, backfilled bool) *pb.Proposal {
	step, s := e.step, e.shape
	block := &struct {
		proposal pb.Proposal
		action   pb.Proposal_Start
		start    pb.StepStarted
		share    [1]pb.Share
		shares   [1]*pb.Share
	}{}
	start, shares := &block.start, block.share[:]
	block.proposal.Revision, block.proposal.Action, block.action.Start = step.Revision, &block.action, start
	start.Job, start.Step, start.Attempt, start.Backfilled = uint64(step.Job.ID), step.Index, step.Attempt+1, backfilled
	if start.Shares = block.shares[:]; len(spots) > 1 {
		start.Shares, shares = make([]*pb.Share, len(spots)), make([]pb.Share, len(spots))
	}
	for i, spot := range spots {
		share, held := &shares[i], s.share(&spot.node.size, spot.tasks)
		share.Node, share.Tasks = spot.node.Name, uint32(spot.tasks)
		share.Cpus, share.Gpus, share.MemoryMb = uint32(held.cpus), uint32(held.gpus), uint64(held.memory)
		share.Resources = totalsOf(s.counters, int64(spot.tasks), 1)
		start.Shares[i] = share
	}
	start.Licences = totalsOf(s.licences, tasksOn(spots), int64(len(spots)))
	return &block.proposal
}

func totalsOf(needs []counterNeed, tasks, nodes int64) (totals []*pb.Amount) {
	for _, need := range needs {
		totals = append(totals, &pb.Amount{Name: need.name, Count: uint64(need.total(tasks, nodes))})
	}
	return totals
}
