package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Gap is what a node has free from now until a time; zero if there is no end to it.
type Gap struct {
	Node       *state.Node
	Until      state.Time
	CPUs, GPUs uint32
	MemoryMB   uint64
}

// Gaps lists what is free for backfill, as of the last plan, on the nodes that a request may have.
// A node's gaps are together, each lasting longer and holding less than the one before.
func (m *Matcher) Gaps(r *pb.Request) (gaps []Gap) {
	if m.stale {
		m.rebuild()
	}
	if m.policy.Scheduler.Backfill == policy.NoBackfill && m.blocked != nil {
		return nil
	}
	set := m.nodeSet(nodeSetKeyOf(r))
	for i := range m.roomy.and(set.bits) {
		n, first := m.nodes[i], len(gaps)
		for until := n.calendarFor(set.reservation).next(m.now).start; until > m.now && n.tenants.singleUser == 0; {
			least, lowered := n.least(n.free, m.now, until)
			if least = least.least(n.freeNow()); least.cpus > 0 {
				gaps = append(gaps, Gap{n.Node, until % never, uint32(least.cpus), uint32(max(least.gpus, 0)), uint64(max(least.memory, 0))})
			}
			until = lowered
		}
		slices.Reverse(gaps[first:])
	}
	return gaps
}
