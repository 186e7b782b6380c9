package matcher

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (m *Matcher) watchLimits() {
	m.ledger = limits.NewLedger(m.state)
	m.ledger.OnParked = func(step *state.Step) {
		if !m.stale {
			m.reread(step)
		}
	}
	m.ledger.OnFreed = func(scope string) { m.unpark(parking{limit: scope}) }
}

// withinLimits says whether a queued step may start as far as limits go, and parks its line if not.
func (m *Matcher) withinLimits(e *entry) bool {
	job := e.step.Job
	if most := job.Spec().GetArray().GetMaxRunning(); most > 0 && int64(job.Active+m.arrayStarts[job]) >= int64(most) {
		m.park(e.line, parking{array: job.ID}, never, &pb.Reason{Code: pb.ReasonCode_REASON_CODE_ARRAY_LIMIT, Need: int64(most)})
		return false
	}
	return !m.ledger.Active() || m.allows(e, limits.Least(e.step.Shape.Request))
}

func (m *Matcher) allows(e *entry, demand limits.Demand) bool {
	refusal := m.ledger.Check(e.step, demand, m.now)
	if refusal != nil {
		m.park(e.line, parking{limit: refusal.GetScope()}, state.Time(refusal.GetUntilMs()), refusal)
	}
	return refusal == nil
}

// allowedOn returns the spots if the limits let a step have them, or as many as they do of a range of nodes.
// Otherwise it parks the line and returns nil.
func (m *Matcher) allowedOn(e *entry, spots []spot) []spot {
	if !m.ledger.Active() {
		return spots
	}
	s, demand := e.shape, demandOn(e.shape, spots)
	for last := len(spots) - 1; tasksOn(spots[:last]) >= s.tasks && m.ledger.Check(e.step, demand, m.now) != nil; last-- {
		spots = spots[:last]
		demand = demandOn(s, spots)
	}
	if m.allows(e, demand) {
		return spots
	}
	if e.line.refusal.GetFree() > 0 {
		// Other nodes might come to less, so the line cannot wait for its own scope alone.
		m.parked[parkedForEnd] = append(m.parked[parkedForEnd], e.line)
	}
	return nil
}

func demandOn(s *shape, spots []spot) limits.Demand {
	demand := limits.Demand{Nodes: int64(len(spots))}
	for _, spot := range spots {
		addShare(&demand, s, spot)
	}
	return demand
}

func addShare(to *limits.Demand, s *shape, spot spot) {
	share := s.share(&spot.node.size, spot.tasks)
	to.CPUs, to.GPUs, to.MemoryMB = to.CPUs+int64(share.cpus), to.GPUs+int64(share.gpus), to.MemoryMB+share.memory
}

// countStart holds a proposed step against the limits, for the rest of the pass.
func (m *Matcher) countStart(e *entry, spots []spot) {
	if job := e.step.Job; job.Spec().GetArray().GetMaxRunning() > 0 {
		put(&m.arrayStarts, job, m.arrayStarts[job]+1)
	}
	if m.ledger.Active() {
		m.ledger.Reserve(e.step, demandOn(e.shape, spots), m.now)
	}
}

// countBooking holds a booked step against the limits too, or later steps could use up what it needs to start.
func (m *Matcher) countBooking(e *entry) {
	if m.ledger.Active() {
		demand := limits.Demand{Nodes: int64(len(e.claim.parts))}
		for _, p := range e.claim.parts {
			addShare(&demand, e.shape, p.spot)
		}
		m.ledger.Reserve(e.step, demand, m.now)
	}
}

// whyLimited says which limit a queued step is over, or returns nil.
func (m *Matcher) whyLimited(e *entry) *pb.Reason {
	if refusal := m.ledger.Check(e.step, limits.Least(e.step.Shape.Request), m.now); refusal != nil || e.line.refusal == nil {
		return refusal
	}
	refusal := proto.CloneOf(e.line.refusal)
	if i := slices.IndexFunc(m.bookings, func(b *entry) bool { return b.line.user == e.line.user }); i >= 0 && refusal.GetScope() != "" {
		refusal.Behind = m.bookings[i].step.ID().Ref()
	}
	return refusal
}

// withdraw wakes the lines that may have been parked for the sake of a proposal or booking that is gone.
func (m *Matcher) withdraw(step *state.Step) {
	if len(m.parked) > 0 {
		m.unpark(parking{array: step.Job.ID})
		m.ledger.Withdraw(step)
	}
}
