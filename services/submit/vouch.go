package submit

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// relayTimeout is as long as a gateway waits.
const relayTimeout = 25 * time.Second

// relayVouched passes on the calls that compute nodes make for the users of their jobs, until ctx ends.
func (s *service) relayVouched(ctx context.Context) error {
	subscription, err := s.conn.QueueSubscribe(string(bus.Vouched(bus.Any, bus.Any, ">")), "vouch", func(call *nats.Msg) {
		go func() {
			if err := call.RespondMsg(s.relay(ctx, call)); err != nil {
				slog.Debug("an answer was not sent", "subject", call.Subject, "error", err)
			}
		}()
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // fails only once the connection is closed
	return s.conn.Flush()
}

func (s *service) relay(ctx context.Context, call *nats.Msg) *nats.Msg {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	from := bus.Subject(call.Subject)
	err := s.checkVoucher(ctx, from.Owner(), from.Call().Owner())
	if err == nil {
		var answer *nats.Msg
		if answer, err = s.conn.Exchange(ctx, &nats.Msg{Subject: string(from.Call()), Header: call.Header, Data: call.Data}); err == nil {
			return &nats.Msg{Header: answer.Header, Data: answer.Data}
		}
	}
	refusal := pb.AsError(err)
	data, _ := api.Marshal(call.Header.Get(bus.ContentType), refusal) // at worst, the code goes alone
	return &nats.Msg{Header: nats.Header{bus.ErrorHeader: {refusal.GetCode().String()}}, Data: data}
}

func (s *service) checkVoucher(ctx context.Context, node, user string) error {
	if s.hasJobOn(node, user) {
		return nil
	}
	// The job may be newer than the replica.
	if _, err := s.replica.CatchUp(ctx); err != nil || s.hasJobOn(node, user) {
		return err
	}
	return pb.Denied.Errorf("%s is a compute node, and speaks only for users who have a job on it, which %s has not: use a login host", node, user)
}

func (s *service) hasJobOn(name, user string) (has bool) {
	s.replica.View(func(cluster *state.State) {
		node := cluster.Node(name)
		has = node != nil && slices.ContainsFunc(node.Parts, func(part *state.Part) bool {
			return !part.Ended && part.Step.Job.Record.GetUser() == user
		})
	})
	return has
}
