package outbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

const (
	pageLength = 500
	// resendFor is how long one call resends before it answers.
	resendFor = 5 * time.Second
)

// printable bounds a remote server's words, and suits them to JSON.
func printable(text string) string { return strings.ToValidUTF8(text[:min(len(text), 1000)], "?") }

func (o *Outbox) publish(ctx context.Context, subject string, delivery *pb.Delivery, from string, sequence uint64) error {
	data, err := proto.Marshal(delivery)
	if err == nil {
		_, err = o.conn.JS.Publish(ctx, subject, data, jetstream.WithMsgID(from+strconv.FormatUint(sequence, 10)))
	}
	return err
}

func (o *Outbox) setAside(ctx context.Context, delivery *pb.Delivery, sequence uint64, cause error) error {
	delivery.Error = printable(cause.Error())
	slog.Warn("a delivery is set aside: see `ballast outbox`", "destination", delivery.GetDestination(), "recipient", delivery.GetRecipient(), "error", cause)
	return o.publish(ctx, asideSubject, delivery, streamName, sequence)
}

// asideFrom returns the first delivery set aside with an id or a later one.
func (o *Outbox) asideFrom(ctx context.Context, id uint64) (*jetstream.RawStreamMsg, *pb.Delivery, error) {
	if o.aside == nil {
		return nil, nil, jetstream.ErrMsgNotFound
	}
	stored, err := o.aside.GetMsg(ctx, max(id, 1), jetstream.WithGetMsgSubject(asideSubject))
	if err != nil {
		return nil, nil, err
	}
	delivery := &pb.Delivery{}
	return stored, delivery, feed.Decode(stored, delivery)
}

func (q *queue) waiting(ctx context.Context) (uint64, error) {
	consumer, err := q.stream.Consumer(ctx, q.to.Name()) // a handle of its own: Info would race with other callers
	if err != nil {
		return 0, err
	}
	return consumer.CachedInfo().NumPending + uint64(consumer.CachedInfo().NumAckPending), nil
}

// List describes the queues, and a page of what was set aside.
func (o *Outbox) List(ctx context.Context, request *pb.OutboxRequest) (*pb.OutboxResponse, error) {
	response := &pb.OutboxResponse{}
	for _, q := range o.queues {
		waiting, err := q.waiting(ctx)
		if err != nil {
			return nil, err
		}
		info := &pb.DestinationInfo{Name: q.to.Name(), Address: q.to.Address(), Waiting: waiting}
		if failure := q.failure.Load(); failure != nil {
			info.Error = *failure
		}
		response.Destinations = append(response.Destinations, info)
	}
	for response.Next = request.GetFrom(); len(response.Undelivered) < pageLength; {
		stored, delivery, err := o.asideFrom(ctx, response.GetNext())
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			response.Next = 0
			break
		}
		if err != nil {
			return nil, err
		}
		response.Next, response.Undelivered = stored.Sequence+1, append(response.Undelivered, &pb.Undelivered{
			Id: stored.Sequence, Destination: delivery.GetDestination(), Recipient: printable(delivery.GetRecipient()),
			Summary: printable(delivery.GetSummary()), Error: delivery.GetError(), SetAsideMs: stored.Time.UnixMilli(),
		})
	}
	return response, nil
}

// Resend puts deliveries that were set aside back in their queues, or deletes them. An unknown id changes nothing.
func (o *Outbox) Resend(ctx context.Context, request *pb.ResendRequest) (*pb.ResendResponse, error) {
	if request.GetAll() == (len(request.GetIds()) > 0) {
		return nil, pb.Invalid.Errorf("give either the ids that `ballast outbox` lists, or --all")
	}
	if request.GetAll() {
		return o.resendAll(ctx, request)
	}
	ids := slices.Compact(slices.Sorted(slices.Values(request.GetIds())))
	if len(ids) > pageLength {
		return nil, pb.OverLimit.Errorf("%d ids are given, and %d is the most: give fewer at a time, or --all", len(ids), pageLength)
	}
	deliveries := make([]*pb.Delivery, len(ids))
	for i, id := range ids {
		stored, delivery, err := o.asideFrom(ctx, id)
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && stored.Sequence != id {
			return nil, pb.NotFound.Errorf("nothing with id %d is set aside: `ballast outbox` lists what is", id)
		}
		if err != nil {
			return nil, err
		}
		if !request.GetDiscard() && !o.serves(delivery) {
			return nil, pb.Invalid.Errorf("delivery %d is for %s, which is no longer configured: configure it again, or discard the delivery", id, delivery.GetDestination())
		}
		deliveries[i] = delivery
	}
	for i, id := range ids {
		if err := o.takeBack(ctx, id, deliveries[i], request.GetDiscard()); err != nil {
			return nil, err
		}
	}
	return &pb.ResendResponse{Count: uint32(len(ids))}, nil
}

// resendAll leaves what is set aside from now on, since that may be what it has just resent.
func (o *Outbox) resendAll(ctx context.Context, request *pb.ResendRequest) (*pb.ResendResponse, error) {
	held, err := o.heldAside(ctx)
	if err != nil {
		return nil, err
	}
	response, last := &pb.ResendResponse{}, cmp.Or(request.GetUpTo(), held.LastSeq)
	for id, began := uint64(1), time.Now(); ; id++ {
		stored, delivery, err := o.asideFrom(ctx, id)
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && stored.Sequence > last {
			return response, nil
		}
		if err != nil {
			return nil, err
		}
		if id = stored.Sequence; !request.GetDiscard() && !o.serves(delivery) {
			continue
		}
		if err := o.takeBack(ctx, id, delivery, request.GetDiscard()); err != nil {
			return nil, err
		}
		if response.Count++; time.Since(began) > resendFor {
			response.UpTo = last
			return response, nil
		}
	}
}

func (o *Outbox) heldAside(ctx context.Context) (jetstream.StreamState, error) {
	if o.aside == nil {
		return jetstream.StreamState{}, nil
	}
	stream, err := o.conn.JS.Stream(ctx, asideStream)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return stream.CachedInfo().State, nil
}

func (o *Outbox) serves(delivery *pb.Delivery) bool {
	return slices.ContainsFunc(o.queues, func(q *queue) bool { return q.to.Name() == delivery.GetDestination() })
}

func (o *Outbox) takeBack(ctx context.Context, id uint64, delivery *pb.Delivery, discard bool) error {
	if !discard {
		delivery.Error = ""
		if err := o.publish(ctx, waitingPrefix+delivery.GetDestination(), delivery, asideStream, id); err != nil {
			return pb.OverLimit.Errorf("the outbox did not take delivery %d (%v): try again when it has emptied", id, err)
		}
	}
	return o.aside.DeleteMsg(ctx, id)
}

func (o *Outbox) measure(ctx context.Context) {
	telemetry.Gauge(ctx, "ballast.outbox", "Mails and webhook calls that wait to be delivered", func(ctx context.Context, report telemetry.Report) error {
		for _, q := range o.queues {
			waiting, err := q.waiting(ctx)
			if err != nil {
				return err
			}
			report(int64(waiting), metric.WithAttributes(attribute.String("destination", q.to.Name())))
		}
		return nil
	})
	telemetry.Gauge(ctx, "ballast.outbox.set_aside", "Mails and webhook calls that could not be delivered", func(ctx context.Context, report telemetry.Report) error {
		held, err := o.heldAside(ctx)
		if err == nil {
			report(int64(held.Msgs))
		}
		return err
	})
}
