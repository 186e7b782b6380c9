package outbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

const (
	// postAtOnce leaves room, under the server's 1,000 messages in an atomic batch, for the last event's deliveries.
	postAtOnce = 900
	// saveEvery is how many pages are read before the cursor is stored, with deliveries or without.
	saveEvery = 200
	// restAfterPost lets a burst's deliveries gather: an atomic batch costs the bus as much as 150 messages in it.
	restAfterPost = time.Second
	// lookEvery covers lost news of the feed's growth, and deliveries that fall due.
	lookEvery = 15 * time.Second
)

// poster copies from the feed to one queue. Deliveries and the cursor behind them are stored as one
// atomic batch that names the cursor before it, so no crash or second notifier adds one twice.
type poster struct {
	*queue
	cursor   *pb.OutboxCursor
	revision uint64
	// unsaved counts the pages read since the cursor was stored.
	unsaved int
}

func (q *queue) loadPoster(ctx context.Context) (*poster, error) {
	p := &poster{queue: q, cursor: &pb.OutboxCursor{}}
	stored, err := q.stream.GetLastMsgForSubject(ctx, cursorPrefix+q.to.Name())
	if err != nil {
		return p, err
	}
	p.revision = stored.Sequence
	return p, feed.Decode(stored, p.cursor)
}

func (q *queue) post(ctx context.Context, progress func()) error {
	p, err := q.loadPoster(ctx)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		grown := q.feed.Grown()
		deliveries, atEnd, err := p.gather(ctx)
		if err == nil && (len(deliveries) > 0 || p.unsaved >= saveEvery) {
			err = p.store(ctx, deliveries)
		}
		if err != nil {
			return err
		}
		if progress(); !atEnd {
			continue
		}
		if len(deliveries) > 0 {
			pause(ctx, restAfterPost)
			continue
		}
		select {
		case <-grown:
		case <-time.After(lookEvery):
		case <-ctx.Done():
		}
	}
	return nil
}

// gather moves the cursor on, to the feed's end or as far as one batch holds, and returns the deliveries that it has passed.
func (p *poster) gather(ctx context.Context) (deliveries []*pb.Delivery, atEnd bool, err error) {
	now := time.Now()
	deliveries = p.to.Due(p.cursor, now)
	for ; p.unsaved < saveEvery; p.unsaved++ {
		page, err := p.feed.Read(ctx, p.cursor.GetAfter())
		if err != nil || page.AtEnd {
			return deliveries, true, err
		}
		if page.Missed {
			slog.Warn("the event feed has dropped events before they reached the outbox, and what they called for is not sent: raise BALLAST_FEED_BYTES", "destination", p.to.Name())
			telemetry.Counter("ballast.outbox.gaps", "Times that the event feed dropped events before they reached the outbox").Add(ctx, 1)
		}
		for _, event := range page.Events {
			if len(deliveries) >= postAtOnce {
				p.cursor.After = event.ID - 1
				return deliveries, false, nil
			}
			more, err := p.to.Prepare(event, p.cursor, now)
			if err != nil {
				return nil, false, err
			}
			for i, delivery := range more {
				delivery.Id = fmt.Sprintf("%d-%d-%d", event.GetTimeMs(), event.ID, i)
				delivery.TimeMs, delivery.Traceparent = event.GetTimeMs(), event.GetTraceparent()
				delivery.Job, delivery.Step = event.GetData().GetJob(), event.GetData().GetStep()
			}
			deliveries = append(deliveries, more...)
		}
		p.cursor.After = page.Next
	}
	return deliveries, false, nil
}

func (p *poster) store(ctx context.Context, deliveries []*pb.Delivery) error {
	batch, count := rand.Text(), 0
	message := func(subject string, content proto.Message) (*nats.Msg, error) {
		count++
		data, err := proto.Marshal(content)
		return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{"Nats-Batch-Id": {batch}, "Nats-Batch-Sequence": {strconv.Itoa(count)}}}, err
	}
	for _, delivery := range deliveries {
		delivery.Format, delivery.Destination = feed.Format, p.to.Name()
		msg, err := message(waitingPrefix+p.to.Name(), delivery)
		if err == nil {
			err = p.conn.PublishMsg(msg) // the last message's answer says whether all arrived
		}
		if err != nil {
			return err
		}
	}
	p.cursor.Format = feed.Format
	last, err := message(cursorPrefix+p.to.Name(), p.cursor)
	if err != nil {
		return err
	}
	last.Header.Set("Nats-Batch-Commit", "1")
	last.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := p.conn.JS.PublishMsg(ctx, last, jetstream.WithExpectLastSequencePerSubject(p.revision))
	if err == nil {
		p.revision, p.unsaved = ack.Sequence, 0
	}
	return err
}
