package rules

import (
	"cmp"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// idsPerMs is several times the fastest that a dispatcher gives out job numbers or registrations.
	idsPerMs = 100
	// epochMargin allows for the clocks of the hosts that take and restore a backup.
	epochMargin = 5 * state.Minute
)

// NewEpoch makes a state from a backup safe to carry on from, and returns the facts that do it.
// Anything may have happened since the backup: numbers were given out, and waiting jobs ran.
func NewEpoch(s *state.State, taken, now state.Time) []*pb.Event {
	r := &Rules{state: s}
	r.begin(now, "")
	// In proportion to the time, so that a later restore of any backup also clears an earlier one's numbers.
	gap := uint64(max(r.now.Sub(taken), 0)+epochMargin) * idsPerMs
	r.record(&pb.Event{Fact: &pb.Event_EpochStarted{EpochStarted: &pb.EpochStarted{
		LastJob: uint64(s.LastJob) + gap, LastRegistration: s.LastRegistration + gap,
	}}})
	// The hold also catches a running step, if its node turns out not to have it any more.
	r.adjust(slices.Collect(s.Live()), func(controls *pb.Controls) { controls.SystemHold = true })
	for _, node := range s.Nodes {
		if node.Removed {
			continue
		}
		lastContact := cmp.Or(node.LastContact, taken)
		// With its journal unknown, a step that a node lacks is not taken for an order that never arrived.
		r.record(&pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: node.Registered, Registration: s.LastRegistration + 1}}})
		r.record(&pb.Event{Fact: &pb.Event_NodeLost{NodeLost: &pb.NodeLost{Node: node.Name, LastContactMs: int64(lastContact)}}})
	}
	return r.effects.Events
}
