package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// defaultDomain is that of a node that names none.
const defaultDomain = "default"

// Register gives an agent a new registration, and orders for what it should hold and does not.
func (r *Rules) Register(now state.Time, request *pb.RegisterRequest) (*pb.RegisterResponse, error) {
	r.begin(now, "")
	name := request.GetNode().GetName()
	if name == "" || request.GetNode().GetCpus() == 0 {
		return nil, pb.Invalid.Errorf("a node needs a name and at least one CPU")
	}
	request.Node.Domain = cmp.Or(request.GetNode().GetDomain(), defaultDomain)
	node := r.state.Node(name)
	newJournal := node != nil && node.Journal != request.GetJournal()
	if newJournal && (node.Link == state.Connected || node.Link == state.Connecting && len(node.Parts) > 0) {
		return nil, pb.Unavailable.Errorf("another agent is registered as %s: give this one another name, or wait until that one is lost", name)
	}
	var current uint64
	if node != nil {
		current = node.Registration
	}
	held, strays := r.sortHeld(name, request.GetHeld())
	if len(strays) > 0 || node != nil && request.GetReplaces() != current {
		return &pb.RegisterResponse{Strays: strays, Current: current}, nil
	}
	fresh := &session{heard: r.now}
	if old := r.sessions[node]; old != nil {
		fresh.returned, old.pending = old.returned, nil
	} else if node != nil {
		fresh.returned = r.now
	}
	r.record(&pb.Event{Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{
		Node: request.GetNode(), Registration: r.state.LastRegistration + 1, Journal: request.GetJournal(),
	}}})
	node = r.state.Node(name)
	fresh.node, r.sessions[node] = node, fresh
	for _, part := range livePartsOn(node) {
		r.reconcile(part, held[part], newJournal)
	}
	return &pb.RegisterResponse{Registration: node.Registration}, nil
}

func (r *Rules) sortHeld(node string, attempts []*pb.Attempt) (held map[*state.Part]bool, strays []*pb.Attempt) {
	held = make(map[*state.Part]bool, len(attempts))
	for _, attempt := range attempts {
		if part := r.livePart(node, attempt); part != nil {
			held[part] = true
		} else {
			strays = append(strays, attempt)
		}
	}
	return held, strays
}

func (r *Rules) reconcile(part *state.Part, held, newJournal bool) {
	step := part.Step
	switch {
	case !held && newJournal:
		r.endPart(part, &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST, Message: fmt.Sprintf("node %s returned without it", part.Node.Name)}, true)
	case !held && step.Phase == state.Stopping:
		r.endPart(part, nil, false)
	case step.Phase == state.Stopping:
		r.order(part.Node, stopOrder(step))
	default:
		// An agent journals an order before it acts, so one that is not in its journal was never carried out.
		if !held {
			r.order(part.Node, r.startOrder(step))
		}
		r.order(part.Node, steerOrder(step))
	}
}

// livePart returns the part that an attempt on a node is, or nil if that is over.
func (r *Rules) livePart(node string, attempt *pb.Attempt) *state.Part {
	step := r.state.Step(state.StepIDOf(attempt))
	if step == nil || !step.Phase.Active() || step.Attempt != attempt.GetAttempt() {
		return nil
	}
	if part := step.Run.PartOn(node); part != nil && !part.Ended {
		return part
	}
	return nil
}

// livePartsOn returns a copy, in order, since ending a step changes the node's own list.
func livePartsOn(node *state.Node) []*state.Part {
	parts := slices.DeleteFunc(slices.Clone(node.Parts), func(part *state.Part) bool { return part.Ended })
	slices.SortFunc(parts, func(a, b *state.Part) int { return a.Step.ID().Compare(b.Step.ID()) })
	return parts
}

// Report records the results that a node has seen. One that is already recorded changes nothing.
func (r *Rules) Report(now state.Time, request *pb.ReportRequest) {
	r.begin(now, "")
	node := r.state.Node(request.GetNode())
	if node == nil {
		return
	}
	if request.GetFault() != "" && node.Mode == pb.NodeMode_NODE_MODE_UNSPECIFIED {
		r.setMode(node, pb.NodeMode_NODE_MODE_DRAINED, request.GetFault())
	}
	var returned state.Time
	if from := r.sessions[node]; from != nil {
		from.heard, returned = r.now, from.returned
	}
	for _, report := range request.GetReports() {
		if part := r.livePart(node.Name, report.GetAttempt()); part != nil {
			outcome := report.GetResult().GetOutcome()
			wentDownWithNode := outcome == pb.Outcome_OUTCOME_LOST && part.Step.Run.Started < returned
			r.endPart(part, report.GetResult(), wentDownWithNode || outcome == pb.Outcome_OUTCOME_NODE_FAILED)
		}
	}
}

// Heartbeat notes that a node is alive. The answer must follow the orders taken so far.
func (r *Rules) Heartbeat(now state.Time, request *pb.HeartbeatRequest) *pb.HeartbeatResponse {
	node := r.state.Node(request.GetNode())
	if node == nil || node.Link != state.Connected || node.Registration != request.GetRegistration() {
		return &pb.HeartbeatResponse{}
	}
	from := r.sessions[node]
	from.heard = max(now, from.heard)
	return &pb.HeartbeatResponse{Registration: node.Registration, Sequence: from.sequence}
}

// Fenced requeues a lost node's steps, now that the site's command has made sure it is dead.
func (r *Rules) Fenced(now state.Time, lost LostNode) {
	r.begin(now, "")
	if node := r.state.Node(lost.Name); node != nil && node.Link == state.Lost && node.Registration == lost.Registration {
		r.writeOff(node, fmt.Sprintf("node %s was fenced", node.Name))
	}
}

// writeOff requeues the steps of a node that is known to run nothing.
func (r *Rules) writeOff(node *state.Node, why string) {
	for _, part := range livePartsOn(node) {
		r.endPart(part, &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST, Message: why, EndedMs: int64(node.LastContact)}, true)
	}
}

func (r *Rules) setMode(node *state.Node, mode pb.NodeMode, reason string) {
	r.record(&pb.Event{Fact: &pb.Event_NodeModeSet{NodeModeSet: &pb.NodeModeSet{Node: node.Name, Mode: mode, Reason: reason}}})
}

func (r *Rules) remove(node *state.Node) {
	delete(r.sessions, node)
	r.record(&pb.Event{Fact: &pb.Event_NodeRemoved{NodeRemoved: &pb.NodeRemoved{Node: node.Name}}})
}
