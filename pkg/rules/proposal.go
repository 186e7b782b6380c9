package rules

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Propose carries out the proposals that still hold, and counts the rest. Schedulers plan on
// replicas that lag, so this is the one place where a plan meets capacity and other shards' plans.
func (r *Rules) Propose(now state.Time, proposals *pb.Proposals) (refused uint32) {
	r.begin(now, "")
	for _, proposal := range proposals.GetProposals() {
		if !r.propose(proposal) {
			refused++
		}
	}
	return refused
}

func (r *Rules) propose(proposal *pb.Proposal) (accepted bool) {
	// planned returns the step if it is still as the scheduler saw it.
	planned := func(id state.StepID, phases ...state.Phase) *state.Step {
		if step := r.state.Step(id); step != nil && step.Revision == proposal.GetRevision() && slices.Contains(phases, step.Phase) {
			return step
		}
		return nil
	}
	switch action := proposal.GetAction().(type) {
	case *pb.Proposal_Start:
		step := planned(state.StepIDOf(action.Start), state.Waiting)
		return step != nil && r.start(step, action.Start)
	case *pb.Proposal_Preempt:
		if step := planned(state.StepIDOf(action.Preempt), state.Running, state.Suspended); step != nil && !onLostNode(step) {
			r.stop(step, action.Preempt.GetStop())
			return true
		}
	case *pb.Proposal_Suspend:
		if step := planned(state.StepIDOf(action.Suspend), state.Running); step != nil && !onLostNode(step) {
			r.record(&pb.Event{Fact: &pb.Event_StepSuspended{StepSuspended: action.Suspend}})
			r.orderAll(step, steerOrder)
			return true
		}
	case *pb.Proposal_Resume:
		if step := planned(state.StepIDOf(action.Resume), state.Suspended); step != nil && cpusFreeFor(step) {
			r.record(&pb.Event{Fact: &pb.Event_StepResumed{StepResumed: action.Resume}})
			r.orderAll(step, steerOrder)
			return true
		}
	}
	return false
}

func (r *Rules) start(step *state.Step, start *pb.StepStarted) (accepted bool) {
	throttle := step.Job.Spec().GetArray().GetMaxRunning()
	if !step.Ready() || r.state.IsPaused(step.Shape.Request.GetClass()) || throttle > 0 && uint32(step.Job.Active) >= throttle ||
		!r.sharesFit(start.GetShares()) || r.ledger.Check(step, limits.DemandOf(start.GetShares()), r.now) != nil {
		return false
	}
	for _, licence := range start.GetLicences() {
		if r.state.Licences[licence.GetName()]+licence.GetCount() > r.state.Policy.Licences[licence.GetName()] {
			return false
		}
	}
	start.Attempt = step.Attempt + 1
	r.record(&pb.Event{Fact: &pb.Event_StepStarted{StepStarted: start}})
	r.orderAll(step, r.startOrder)
	r.wakeWatchers(step)
	return true
}

func (r *Rules) sharesFit(shares []*pb.Share) bool {
	var seen map[*state.Node]bool
	if len(shares) > 1 {
		seen = make(map[*state.Node]bool, len(shares))
	}
	for _, share := range shares {
		node := r.state.Node(share.GetNode())
		if node == nil || seen[node] || !node.Open() || !hasRoom(node, share) {
			return false
		}
		if seen != nil {
			seen[node] = true
		}
	}
	return len(shares) > 0
}

func hasRoom(node *state.Node, share *pb.Share) bool {
	for _, wanted := range share.GetResources() {
		offered := node.Spec.GetResources()
		i := slices.IndexFunc(offered, func(amount *pb.Amount) bool { return amount.GetName() == wanted.GetName() })
		if i < 0 || node.Used.Resources[wanted.GetName()]+wanted.GetCount() > offered[i].GetCount() {
			return false
		}
	}
	return node.Used.CPUs+share.GetCpus() <= node.Spec.GetCpus() &&
		node.Used.MemoryMB+share.GetMemoryMb() <= node.Spec.GetMemoryMb() &&
		node.Used.GPUs+share.GetGpus() <= node.Spec.GetGpus()
}

func cpusFreeFor(suspended *state.Step) bool {
	return !slices.ContainsFunc(suspended.Run.Parts, func(part state.Part) bool {
		return part.Node.Used.CPUs+part.Share.GetCpus() > part.Node.Spec.GetCpus()
	})
}
