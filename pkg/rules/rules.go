// Package rules is the dispatcher's decisions: a state and a request in; facts and orders, or a
// refusal, out. It does no I/O and has no clock. A refused request leaves no fact behind.
package rules

import (
	"cmp"
	"fmt"

	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Settings are the bounds that the rules keep.
type Settings struct {
	// NodeTimeout is how long a node may be silent before it is lost.
	NodeTimeout state.Duration
	// MaxLiveSteps bounds the queue.
	MaxLiveSteps int
	// An ended job stays in the state for KeepEnded, or less while more than KeepEndedSteps have ended.
	KeepEnded      state.Duration
	KeepEndedSteps int
}

// Effects are what has been decided. The orders may be sent only once the events are durable.
type Effects struct {
	Events []*pb.Event
	Orders []NodeOrders
	// Lost names the nodes that have just gone silent with steps on them, for fencing.
	Lost []LostNode
}

// LostNode is a node as it was when it went silent.
type LostNode struct {
	Name         string
	Registration uint64
}

// Rules decides on a state that runs ahead of the log by the events not yet taken or durable.
// If those fail to be appended, both must be thrown away.
type Rules struct {
	state    *state.State
	settings Settings
	ledger   *limits.Ledger

	now      state.Time
	by       string
	groups   []string // of the user in by
	effects  Effects
	watchers watchers
	sessions map[*state.Node]*session
	ordered  []*session // those with orders not yet taken
	lastTick state.Time
	recent   recentControls
}

// TakeOver starts deciding on a state, which must keep blobs. A cluster keeps the name it first had.
func TakeOver(s *state.State, settings Settings, now state.Time, start *pb.DispatcherStarted) *Rules {
	r := &Rules{state: s, settings: settings, ledger: limits.NewLedger(s), watchers: watchers{}, sessions: map[*state.Node]*session{}}
	r.begin(now, "")
	r.lastTick = r.now
	r.record(&pb.Event{Fact: &pb.Event_DispatcherStarted{DispatcherStarted: &pb.DispatcherStarted{
		Instance: start.GetInstance(), Cluster: cmp.Or(s.Cluster, start.GetCluster()), Operator: start.GetOperator(),
	}}})
	for _, node := range s.Nodes {
		if node.Link == state.Connecting && !node.Removed {
			r.sessions[node] = &session{node: node, heard: r.now}
		}
	}
	// The last dispatcher may have stopped between a step's end and what follows from it.
	for step := range s.Live() {
		switch {
		case step.AwaitsDependency:
			r.checkDependency(step)
		case step.Phase == state.Stopping:
			r.concludeIfEmpty(step)
		case step.Phase.Active():
			r.stopIfPartEnded(step)
		}
	}
	return r
}

// Take returns what has been decided since it was last called.
func (r *Rules) Take() Effects {
	effects := r.effects
	r.effects = Effects{}
	for _, to := range r.ordered {
		effects.Orders = append(effects.Orders, to.takeOrders()...)
	}
	r.ordered = r.ordered[:0]
	return effects
}

// Pending is the number of events not yet taken.
func (r *Rules) Pending() int { return len(r.effects.Events) }

// Command carries out a user's request.
func (r *Rules) Command(now state.Time, command *pb.Command) (*pb.CommandResult, error) {
	r.begin(now, command.GetUser())
	r.groups = command.GetGroups()
	switch request := command.GetRequest().(type) {
	case *pb.Command_Submit:
		return r.submit(request.Submit)
	case *pb.Command_Control:
		return r.control(request.Control)
	case *pb.Command_Admin:
		return &pb.CommandResult{}, r.admin(request.Admin)
	case *pb.Command_CreateCredential:
		return r.createCredential(request.CreateCredential)
	case *pb.Command_RevokeCredential:
		return r.revokeCredentials(request.RevokeCredential.GetIdOrName())
	case *pb.Command_Account:
		fact, err := r.state.Accounts.Decide(r.state.Policy, r.state.IsAdmin(r.by), r.by, request.Account, int64(r.now))
		if fact != nil && err == nil {
			r.record(&pb.Event{Fact: &pb.Event_AccountChanged{AccountChanged: fact}})
		}
		return &pb.CommandResult{}, err
	}
	return nil, pb.Invalid.Errorf("the command asks for nothing that this dispatcher knows")
}

func (r *Rules) begin(now state.Time, by string) { r.now, r.by = max(now, r.state.Now), by }

func (r *Rules) record(event *pb.Event) {
	event.TimeMs, event.By = int64(r.now), r.by
	if err := r.state.Apply(event); err != nil {
		// Appending it would stop every replica; stopping here loses nothing that was acknowledged.
		panic(fmt.Sprintf("the rules made an event that does not apply: %v", err))
	}
	r.effects.Events = append(r.effects.Events, event)
}
