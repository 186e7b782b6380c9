package matcher

import (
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
		share := s.share(&spot.node.size, spot.tasks)
		demand.CPUs, demand.GPUs, demand.MemoryMB = demand.CPUs+int64(share.cpus), demand.GPUs+int64(share.gpus), demand.MemoryMB+share.memory
	}
	return demand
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

// unparkLimited wakes the lines that may have been parked for the sake of a proposal that was refused.
func (m *Matcher) unparkLimited() {
	for on := range m.parked {
		if on != parkedForNodes {
			m.unpark(on)
		}
	}
}
