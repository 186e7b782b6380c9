package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

const (
	// ackWait is how long a delivery waits for a notifier that died holding it.
	ackWait = 10 * time.Second
	// attemptTimeout bounds an attempt, and stopGrace the rest of one once the notifier is to stop.
	attemptTimeout = time.Minute
	stopGrace      = 3 * time.Second
	// longestPause is for a destination that is down, and longestDeferral for one delivery.
	longestPause    = time.Minute
	longestDeferral = 15 * time.Minute
)

// backoff is the wait after so many failures in a row.
func backoff(failures uint64, longest time.Duration) time.Duration {
	return min(250*time.Millisecond<<min(failures, 20), longest)
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// persist runs a task again, ever more slowly, each time the bus fails it.
func (q *queue) persist(ctx context.Context, trouble string, task func(ctx context.Context, progress func()) error) error {
	for failures := uint64(0); ; failures++ {
		err := task(ctx, func() { failures = 0 })
		if errors.Is(err, feed.ErrUnreadable) {
			return err
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // asked to stop
		}
		slog.Warn(trouble, "destination", q.to.Name(), "error", err)
		pause(ctx, backoff(failures, longestPause))
	}
}

// sender empties one queue, a delivery at a time. While the destination is down it makes one attempt
// after each pause, however many deliveries wait.
type sender struct {
	*queue
	// down is the last failure of the destination as a whole, and downFor counts those in a row.
	down    error
	downFor uint64
}

func (q *queue) send(ctx context.Context, progress func()) error {
	s := &sender{queue: q}
	for ctx.Err() == nil {
		waiting, cancel := context.WithTimeout(ctx, lookEvery)
		msg, err := q.consumer.Next(jetstream.FetchContext(waiting))
		cancel()
		if err == nil {
			err = s.handle(ctx, msg)
		} else if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			continue
		}
		if err != nil {
			return err
		}
		progress()
	}
	return nil
}

func (s *sender) handle(ctx context.Context, msg jetstream.Msg) error {
	metadata, err := msg.Metadata()
	if err != nil {
		return err
	}
	delivery := &pb.Delivery{}
	if err := feed.Decode(&jetstream.RawStreamMsg{Subject: msg.Subject(), Sequence: metadata.Sequence.Stream, Data: msg.Data()}, delivery); err != nil {
		return err
	}
	expired, failure := time.Since(metadata.Timestamp) > s.giveUpAfter, s.down
	if !expired || failure == nil || metadata.NumDelivered > 1 {
		failure = s.attempt(ctx, msg, delivery)
	}
	// The result is recorded even while stopping, or the next notifier would repeat the delivery.
	recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	switch {
	case failure == nil:
		return msg.DoubleAck(recording)
	case errors.Is(failure, ErrRefused):
	case expired && ctx.Err() == nil:
		failure = fmt.Errorf("not delivered in %s: %w", s.giveUpAfter, failure)
	case errors.Is(failure, ErrDeferred):
		return msg.NakWithDelay(backoff(metadata.NumDelivered+1, longestDeferral))
	default:
		err := msg.Nak()
		pause(ctx, backoff(s.downFor, longestPause))
		return err
	}
	if err := s.setAside(recording, delivery, metadata.Sequence.Stream, failure); err != nil {
		return err
	}
	return msg.DoubleAck(recording)
}

// attempt delivers once, and keeps the bus from handing the delivery to another notifier meanwhile.
func (s *sender) attempt(ctx context.Context, msg jetstream.Msg, delivery *pb.Delivery) error {
	attempting, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	go func() {
		for pause(attempting, ackWait/3); attempting.Err() == nil; pause(attempting, ackWait/3) {
			_ = msg.InProgress() // at worst the delivery is repeated
		}
	}()
	span := telemetry.Span{
		Traceparent: delivery.GetTraceparent(), Step: state.StepIDOf(delivery), Name: "webhook", Start: time.Now(),
	}
	err := s.to.Deliver(attempting, delivery)
	if span.End = time.Now(); err != nil {
		span.Failure = printable(err.Error())
	}
	if delivery.GetRecipient() != "" {
		span.Name = "mail"
	}
	telemetry.Notifier.Record(span)
	s.failure.Store(&span.Failure)
	s.noteHealth(err)
	return err
}

func (s *sender) noteHealth(err error) {
	if err == nil || errors.Is(err, ErrRefused) || errors.Is(err, ErrDeferred) {
		if s.down != nil {
			slog.Info("a destination is back", "destination", s.to.Name())
		}
		s.down, s.downFor = nil, 0
		return
	}
	if s.down == nil {
		slog.Warn("a destination is down; its deliveries wait in the outbox", "destination", s.to.Name(), "address", s.to.Address(), "error", err)
	}
	s.down = err
	s.downFor++
}
