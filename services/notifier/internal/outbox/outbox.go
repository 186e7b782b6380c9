// Package outbox holds mail and webhook calls on the bus until they are delivered or set aside.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

// Destination is the mail server, or one webhook.
type Destination interface {
	// Name is letters, digits, '-' and '_'.
	Name() string
	// Address is for the admin's eyes, and holds no secret.
	Address() string
	// Prepare returns the deliveries that an event calls for. What it changes in the cursor is stored with them.
	Prepare(event feed.Event, cursor *pb.OutboxCursor, now time.Time) ([]*pb.Delivery, error)
	// Due returns some of the deliveries that the passing of time calls for, likewise.
	Due(cursor *pb.OutboxCursor, now time.Time) []*pb.Delivery
	// Deliver makes one attempt. An error that is neither ErrRefused nor ErrDeferred says that the destination is down.
	Deliver(ctx context.Context, delivery *pb.Delivery) error
}

// Failures that concern one delivery alone.
var (
	ErrRefused  = errors.New("refused")
	ErrDeferred = errors.New("deferred")
)

const (
	streamName     = "BALLAST_OUTBOX"
	waitingPrefix  = "ballast.outbox.waiting."
	cursorPrefix   = "ballast.outbox.cursor."
	asideStream    = "BALLAST_UNDELIVERED"
	asideSubject   = "ballast.undelivered"
	maxWaiting     = 20_000
	maxBytes       = 128 << 20
	maxAsideBytes  = 32 << 20
	keepAsideFor   = 30 * 24 * time.Hour
	requestTimeout = 5 * time.Second
)

// Outbox is a queue for each destination, and what has been set aside.
type Outbox struct {
	conn          *bus.Conn
	feed          *feed.Feed
	stream, aside jetstream.Stream
	queues        []*queue
	giveUpAfter   time.Duration
}

type queue struct {
	*Outbox
	to       Destination
	consumer jetstream.Consumer
	// failure is that of the last attempt.
	failure atomic.Pointer[string]
}

// Open finds the outbox. A destination that is new starts at the feed's present end. With none, nothing is stored.
func Open(ctx context.Context, conn *bus.Conn, events *feed.Feed, destinations []Destination, giveUpAfter time.Duration) (*Outbox, error) {
	o := &Outbox{conn: conn, feed: events, giveUpAfter: giveUpAfter}
	if len(destinations) == 0 {
		return o, nil
	}
	var err error
	o.stream, err = conn.Stream(ctx, jetstream.StreamConfig{
		Name: streamName, Subjects: []string{waitingPrefix + "*", cursorPrefix + "*"}, Retention: jetstream.WorkQueuePolicy,
		MaxBytes: maxBytes, MaxMsgsPerSubject: maxWaiting, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		AllowAtomicPublish: true, AllowRollup: true,
	})
	if err == nil {
		o.aside, err = conn.Stream(ctx, jetstream.StreamConfig{Name: asideStream, Subjects: []string{asideSubject}, MaxBytes: maxAsideBytes, MaxAge: keepAsideFor})
	}
	for _, to := range destinations {
		if err == nil {
			err = o.openQueue(ctx, to)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the outbox: %w", err)
	}
	return o, nil
}

func (o *Outbox) openQueue(ctx context.Context, to Destination) (err error) {
	q := &queue{Outbox: o, to: to}
	o.queues = append(o.queues, q)
	q.consumer, err = o.stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: to.Name(), FilterSubject: waitingPrefix + to.Name(), AckWait: ackWait, MaxAckPending: maxWaiting,
	})
	if err != nil {
		return err
	}
	p, err := q.loadPoster(ctx)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if p.cursor.After, err = o.feed.End(ctx); err == nil {
			err = p.store(ctx, nil)
		}
	}
	return err
}

// Run fills and empties the queues until ctx ends, or stored data cannot be read.
func (o *Outbox) Run(ctx context.Context) error {
	o.measure(ctx)
	tasks, ctx := errgroup.WithContext(ctx)
	for _, q := range o.queues {
		tasks.Go(func() error {
			return q.persist(ctx, "nothing is added to the outbox; the event feed holds it meanwhile", q.post)
		})
		tasks.Go(func() error { return q.persist(ctx, "the outbox cannot be read", q.send) })
	}
	return tasks.Wait()
}
