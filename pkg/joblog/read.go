package joblog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// appended is where the stream repeats each message once it is durable.
	appended bus.Subject = "ballast.appended"
	// readAhead bounds the bytes that a reader holds and has not yet applied.
	readAhead = 4 * bus.MaxPayload
	// What a reader that is behind asks for at a time.
	fetchMessages, fetchBytes = 4096, bus.MaxPayload
	// quiet is how long a reader hears nothing before it asks whether it has missed something.
	quiet = 2 * time.Second
	// lagPause gives a server's copy of the stream time to gain what its leader has announced.
	lagPause = 10 * time.Millisecond
)

// Read calls handle with each message after a position, in order and as they arrive, until ctx
// ends or handle fails. It returns ErrTrimmed where JetStream would skip ahead silently.
//
// It hears what the stream repeats, and fetches what it missed from the nearest copy. A JetStream
// consumer would live on one server, and take two elections to replace.
// A batch may be shared with other readers, and must not be changed.
func (l *Log) Read(ctx context.Context, after Position, handle func(Position, *pb.Batch) error) error {
	live, err := l.conn.SubscribeSync(string(appended))
	if err != nil {
		return err
	}
	defer live.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &reader{conn: l.conn, at: after, handle: handle, handled: l.observeLag(ctx, after)}
	if err := errors.Join(live.SetPendingLimits(-1, readAhead), r.catchUp(ctx)); err != nil {
		return err
	}
	for err == nil {
		var msg *nats.Msg
		if msg, err = next(ctx, live, quiet); msg != nil {
			err = r.hear(ctx, msg)
		} else if err == nil {
			err = r.catchUp(ctx)
		}
	}
	return err
}

// next returns neither a message nor an error if one may have been lost.
func next(ctx context.Context, from *nats.Subscription, patience time.Duration) (*nats.Msg, error) {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	msg, err := from.NextMsgWithContext(bounded)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrSlowConsumer) || errors.Is(err, nats.ErrNoResponders) {
		return nil, ctx.Err()
	}
	return msg, err
}

func positionIn(msg *nats.Msg, header string) Position {
	position, _ := strconv.ParseUint(msg.Header.Get(header), 10, 64) // a status message has none
	return Position(position)
}

type reader struct {
	conn    *bus.Conn
	at      Position
	handle  func(Position, *pb.Batch) error
	handled *atomic.Uint64
}

func (r *reader) hear(ctx context.Context, msg *nats.Msg) error {
	position := positionIn(msg, jetstream.SequenceHeader)
	for pause := time.Duration(0); position > r.at+1; pause = min(2*pause+lagPause, quiet) {
		time.Sleep(pause)
		if err := errors.Join(r.catchUp(ctx), ctx.Err()); err != nil {
			return err
		}
	}
	if position == r.at+1 {
		return r.take(msg.Data)
	}
	return nil
}

// catchUp reads on until a server has no more, or none answers.
func (r *reader) catchUp(ctx context.Context) error {
	for {
		before := r.at
		if err := r.fetch(ctx); err != nil || r.at == before {
			return err
		}
	}
}

func (r *reader) fetch(ctx context.Context) error {
	answers, err := r.conn.SubscribeSync(r.conn.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, r.at+1, fetchMessages, fetchBytes)
	if r.conn.PublishRequest("$JS.API.DIRECT.GET."+streamName, answers.Subject, request) != nil {
		return nil // the link is down, and the caller asks again
	}
	for {
		msg, err := next(ctx, answers, bus.LookTimeout)
		if msg == nil || msg.Header.Get("Status") != "" {
			return err
		}
		switch previous := positionIn(msg, jetstream.LastSequenceHeader); {
		case previous != 0 && previous != r.at:
			return nil // part of the answer was lost on its way
		case positionIn(msg, jetstream.SequenceHeader) != r.at+1:
			return ErrTrimmed
		}
		if err := r.take(msg.Data); err != nil {
			return err
		}
	}
}

func (r *reader) take(data []byte) error {
	r.at++
	batch, err := batches.get(data)
	if err != nil {
		return DataError{fmt.Errorf("the job log is damaged at position %d: %w", r.at, err)}
	}
	if err := CheckFormat("the job log", batch.GetFormat()); err != nil {
		return err
	}
	err = r.handle(r.at, batch)
	r.handled.Store(uint64(r.at))
	return err
}
