package nodeagent

import (
	"context"
	"errors"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

var errLeft = errors.New("it has left the cluster")

// leavePatience is how long past DrainFor the last jobs have to die, and their results to be recorded.
// It is also how long an empty node waits for a cluster that has gone.
const leavePatience = 90 * time.Second

// leave empties a node whose jobs cannot outlive its agent, once it is told to go.
func (a *agent) leave(ctx context.Context) error {
	select {
	case <-a.cfg.Leave:
	case <-ctx.Done():
		return nil
	}
	a.log.Info("draining before it stops", "at_most", a.cfg.DrainFor)
	a.held.record(nil, "its agent is shutting down")
	outOfTime, giveUp := time.After(a.cfg.DrainFor), time.After(a.cfg.DrainFor+leavePatience)
	// Only a heartbeat sent after the drain was recorded shows that no order is on its way, so it takes two.
	for idleBeats := 0; idleBeats < 2; {
		select {
		case <-a.caughtUp:
			if idleBeats++; !a.held.isEmpty() {
				idleBeats = 0
			}
		case <-outOfTime:
			if err := a.evict(); err != nil {
				return err
			}
		case <-time.After(leavePatience):
			if len(a.held.all()) == 0 {
				a.log.Warn("stopping with no jobs, since the cluster does not answer")
				return errLeft
			}
		case <-giveUp:
			a.log.Error("stopping without the cluster's word that the node is empty")
			return errLeft
		case <-ctx.Done():
			return nil
		}
	}
	return errLeft
}

// evict stops every job with the outcome for which the dispatcher requeues it.
func (a *agent) evict() error {
	stop := &pb.Stop{Outcome: pb.Outcome_OUTCOME_NODE_FAILED, Message: "node " + a.cfg.Name + " was shut down"}
	orders := &pb.Orders{}
	for _, attempt := range a.held.all() {
		orders.Orders = append(orders.Orders, &pb.Order{Attempt: attempt, Action: &pb.Order_Stop{Stop: stop}})
	}
	return a.tell(&wire.ToStarter{Orders: orders})
}

// isEmpty says that nothing runs, and that the dispatcher has recorded all there was to report.
func (l *ledger) isEmpty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.running) == 0 && len(l.ended) == 0 && l.fault == ""
}
