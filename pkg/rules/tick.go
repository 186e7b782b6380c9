package rules

import (
	"fmt"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// TickEvery is how often Tick is to be called, while the dispatcher can hear the nodes.
	TickEvery = state.Second
	// killGrace is how long after its wall limit a node has surely killed a step.
	killGrace = 30 * state.Second
	// keepEndedAtLeast gives those who wait for a job, or repeat its submit, time to see it.
	keepEndedAtLeast = state.Minute
)

// Tick does what the passing of time calls for: it notices silent nodes and forgets ended jobs.
func (r *Rules) Tick(now state.Time) {
	r.begin(now, "")
	// A dispatcher that was itself paused or cut off cannot blame the nodes for that silence.
	if gap := r.now.Sub(r.lastTick); gap > 3*TickEvery {
		for _, from := range r.sessions {
			from.heard = min(from.heard.Add(gap), r.now)
		}
	}
	r.lastTick = r.now
	for _, node := range r.state.Nodes {
		if from := r.sessions[node]; from != nil && r.now.Sub(from.heard) > r.settings.NodeTimeout {
			r.lose(node, from.heard)
		}
		if node.Link == state.Lost && !node.Removed {
			r.tendLost(node)
		}
	}
	r.forgetEnded()
}

func (r *Rules) lose(node *state.Node, lastContact state.Time) {
	delete(r.sessions, node)
	r.record(&pb.Event{Fact: &pb.Event_NodeLost{NodeLost: &pb.NodeLost{Node: node.Name, LastContactMs: int64(lastContact)}}})
	if node.Mode == pb.NodeMode_NODE_MODE_DOWN {
		r.writeOff(node, fmt.Sprintf("node %s is down", node.Name))
	}
	for _, part := range livePartsOn(node) {
		if step := part.Step; step.Phase == state.Stopping {
			r.concludeIfEmpty(step)
		} else if len(step.Run.Parts) > 1 {
			r.stop(step, &pb.Stop{Outcome: pb.Outcome_OUTCOME_LOST, Message: fmt.Sprintf("node %s went silent", node.Name), Requeue: true})
		}
	}
	if len(node.Parts) > 0 {
		r.effects.Lost = append(r.effects.Lost, LostNode{node.Name, node.Registration})
	}
}

func (r *Rules) tendLost(node *state.Node) {
	expire := state.Seconds(node.Spec.GetExpireS())
	expired := expire > 0 && r.now.Sub(node.LastContact) > expire
	for _, part := range livePartsOn(node) {
		// A step on several nodes is already stopping, and ends when the others report.
		if step := part.Step; len(step.Run.Parts) == 1 && (expired || r.now > step.Deadline().Add(killGrace)) {
			r.conclude(step, &pb.Result{
				Outcome: pb.Outcome_OUTCOME_LOST, EndedMs: int64(node.LastContact),
				Message: fmt.Sprintf("node %s went silent and did not return in time", node.Name),
			}, false)
		}
	}
	if expired && len(node.Parts) == 0 {
		r.remove(node)
	}
}

func (r *Rules) forgetEnded() {
	for job := r.state.OldestEnded(); job != nil; job = r.state.OldestEnded() {
		keep := r.settings.KeepEnded
		if r.state.EndedSteps > r.settings.KeepEndedSteps {
			keep = min(keep, keepEndedAtLeast)
		}
		if r.now.Sub(job.Ended) < keep {
			return
		}
		r.record(&pb.Event{Fact: &pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{Job: uint64(job.ID)}}})
	}
}
