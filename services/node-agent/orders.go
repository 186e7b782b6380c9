package nodeagent

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// orderBacklog is how many messages may wait. One that is dropped shows as a gap.
const orderBacklog = 1024

// intake follows the stream of orders, which is whole only within one registration.
type intake struct {
	*agent
	orders, restarts chan *nats.Msg
	reconnects       chan nats.Status

	// registration is zero when it is no longer trusted.
	registration, sequence uint64
	// replaces is the last registration known to be the node's.
	replaces uint64
}

func (a *agent) takeOrders(ctx context.Context) error {
	in := &intake{
		agent: a, orders: make(chan *nats.Msg, orderBacklog), restarts: make(chan *nats.Msg, 8),
		reconnects: a.bus.StatusChanged(nats.CONNECTED),
	}
	defer a.bus.RemoveStatusListener(in.reconnects)
	for subject, channel := range map[bus.Subject]chan *nats.Msg{a.subject(bus.Orders): in.orders, bus.DispatcherStarted: in.restarts} {
		subscription, err := a.bus.ChanSubscribe(string(subject), channel)
		if err != nil {
			return err
		}
		defer subscription.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	}
	for {
		if err := in.register(ctx); err != nil {
			return err
		}
		trim()
		a.ready()
		if err := in.follow(ctx); err != nil {
			return err
		}
	}
}

func (in *intake) register(ctx context.Context) error {
	var retry backoff
	for {
		request := &pb.RegisterRequest{Node: in.spec, Journal: in.journal, Held: in.held.all(), Replaces: in.replaces}
		response, err := bus.Call[*pb.RegisterResponse](ctx, in.bus, in.subject(bus.Register), request)
		switch {
		case err == nil && response.GetRegistration() != 0:
			in.registration, in.replaces, in.sequence = response.GetRegistration(), response.GetRegistration(), 0
			return nil
		case err == nil:
			in.replaces = response.GetCurrent()
			if err := in.discard(ctx, response.GetStrays()); err != nil {
				return err
			}
		case pb.AsError(err).GetCode() == pb.Invalid:
			return fmt.Errorf("the cluster refuses this node: %w", err)
		default:
			in.log.Debug("not registered yet", "error", err)
		}
		select {
		case <-retry.next():
		case <-in.restarts:
		case <-in.reconnects:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// discard ends the attempts that the cluster has written off, before their resources are given out again.
func (in *intake) discard(ctx context.Context, strays []*pb.Attempt) error {
	if err := in.tell(&wire.ToStarter{Kill: strays}); err != nil {
		return err
	}
	if err := in.held.awaitEnd(ctx, strays); err != nil {
		return err
	}
	return in.forget(strays, "")
}

// follow takes orders until one may have been missed.
func (in *intake) follow(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	beats := make(chan *pb.HeartbeatResponse)
	go in.beat(ctx, in.registration, beats)
	for in.registration != 0 && err == nil {
		select {
		case msg := <-in.orders:
			err = in.take(msg)
		case answer := <-beats:
			// The orders sent before this answer have arrived before it.
			for len(in.orders) > 0 && err == nil {
				err = in.take(<-in.orders)
			}
			if answer.GetRegistration() != in.registration || answer.GetSequence() > in.sequence {
				in.registration = 0
				break
			}
			select {
			case in.caughtUp <- struct{}{}:
			default:
			}
		case <-in.restarts:
			in.registration = 0
		case <-in.reconnects:
			in.registration = 0
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (in *intake) take(msg *nats.Msg) error {
	orders := &pb.Orders{}
	if err := proto.Unmarshal(msg.Data, orders); err != nil {
		in.log.Warn("unreadable orders", "error", err)
		orders.Reset() // they then show as missed
	}
	switch {
	case in.registration == 0, orders.GetRegistration() != in.registration, orders.GetSequence() <= in.sequence:
		return nil
	case orders.GetSequence() > in.sequence+1:
		in.registration = 0
		return nil
	}
	in.sequence++
	for _, order := range orders.GetOrders() {
		if order.GetStart() != nil {
			in.held.add(wire.IDOf(order.GetAttempt()))
		}
	}
	return in.tell(&wire.ToStarter{Orders: orders})
}

func (a *agent) beat(ctx context.Context, registration uint64, answers chan<- *pb.HeartbeatResponse) {
	ticker := time.NewTicker(a.cfg.Heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		request := &pb.HeartbeatRequest{Node: a.cfg.Name, Registration: registration, Load: load(), KeyboardIdleS: keyboardIdleSeconds(), ClockMs: time.Now().UnixMilli()}
		call, cancel := context.WithTimeout(ctx, a.cfg.Heartbeat)
		answer, err := bus.Call[*pb.HeartbeatResponse](call, a.bus, a.subject(bus.Heartbeat), request)
		cancel()
		if err != nil {
			continue // a dispatcher that comes back says so
		}
		select {
		case answers <- answer:
		case <-ctx.Done():
		}
	}
}
