// Package feed turns the job log into public events, keeps them, and reads them back.
//
// Events are stored packed, as Protobuf, many to a message: that costs the bus a tenth of what a
// message for each does. They become JSON on their way to a reader.
package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Format is the version of all that the notifier stores.
const Format = 1

const (
	streamName    = "BALLAST_FEED"
	storedSubject = "ballast.feed.batch"
	// grownSubject wakes the readers in every notifier.
	grownSubject = "ballast.feed.grown"

	// An event's id is its batch's sequence number times idsPerBatch, plus its place in the batch.
	idsPerBatch = 1000
	// recentBatches are kept decoded, so that any number of readers at the feed's end cost one read.
	recentBatches = 4
)

// ErrUnreadable marks stored data that trying again will not mend.
var ErrUnreadable = errors.New("the notifier's data cannot be read")

// Decode reads a stored message, unless it is damaged or from a later version.
func Decode(stored *jetstream.RawStreamMsg, into interface {
	proto.Message
	GetFormat() uint32
},
) error {
	err := proto.Unmarshal(stored.Data, into)
	if err == nil && into.GetFormat() > Format {
		err = fmt.Errorf("it has format %d, and this build reads up to %d: run the newer Ballast that wrote it", into.GetFormat(), Format)
	}
	if err != nil {
		return fmt.Errorf("%w: message %d on %s: %w", ErrUnreadable, stored.Sequence, stored.Subject, err)
	}
	return nil
}

// Feed is a handle on the stored events. It is safe for concurrent use.
type Feed struct {
	conn   *bus.Conn
	stream jetstream.Stream

	// reading lets one batch be fetched at a time, so that readers far behind take one processor at most.
	reading sync.Mutex
	recent  [recentBatches]*batch
	absent  absence

	mutex sync.Mutex
	grown chan struct{}
}

// absence is a look that found the feed's end. It answers the other readers who woke to the same news.
type absence struct {
	sequence uint64
	grown    <-chan struct{}
	at       time.Time
}

type batch struct {
	*pb.FeedBatch
	sequence uint64
}

// Open finds the feed, creating it on a new bus. It keeps the latest maxBytes.
func Open(ctx context.Context, conn *bus.Conn, maxBytes int64) (*Feed, error) {
	// With no limit of age, the last message, which holds the cursor, always stays.
	stream, err := conn.Stream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{storedSubject}, MaxBytes: maxBytes})
	if err == nil && stream.CachedInfo().Config.MaxBytes != maxBytes {
		config := stream.CachedInfo().Config
		config.MaxBytes = maxBytes
		stream, err = conn.JS.UpdateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the event feed: %w", err)
	}
	f := &Feed{conn: conn, stream: stream, grown: make(chan struct{})}
	subscription, err := conn.Subscribe(grownSubject, func(*nats.Msg) {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		close(f.grown)
		f.grown = make(chan struct{})
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // fails only once the connection is closed
	return f, nil
}

// Grown returns a channel that is closed when events are added. The news may be lost: do not wait for it for ever.
func (f *Feed) Grown() <-chan struct{} {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.grown
}

func (f *Feed) held(ctx context.Context) (jetstream.StreamState, error) {
	stream, err := f.conn.JS.Stream(ctx, streamName) // a handle of its own: Info would race with other callers
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return stream.CachedInfo().State, nil
}

// End returns an id that no stored event is after, and every later one is.
func (f *Feed) End(ctx context.Context) (uint64, error) {
	held, err := f.held(ctx)
	return lastID(held.LastSeq), err
}

func lastID(sequence uint64) uint64 { return (sequence+1)*idsPerBatch - 1 }

// before returns an id that every event from a time on is after. No batch is stored before its events happen.
func (f *Feed) before(ctx context.Context, moment time.Time) (uint64, error) {
	held, err := f.held(ctx)
	if err != nil {
		return 0, err
	}
	low, high := max(held.FirstSeq, 1), held.LastSeq+1
	for low < high {
		middle := (low + high) / 2
		stored, err := f.stream.GetMsg(ctx, middle)
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return 0, err
		}
		if err != nil || stored.Time.Before(moment) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low == held.FirstSeq {
		return 1, nil // so that a reader is told if older events are gone
	}
	return lastID(low - 1), nil
}

// from returns the first batch with a sequence number or a later one; nil at the feed's end.
func (f *Feed) from(ctx context.Context, sequence uint64) (*batch, error) {
	f.reading.Lock()
	defer f.reading.Unlock()
	if known := f.recent[sequence%recentBatches]; known != nil && known.sequence == sequence {
		return known, nil
	}
	look := absence{sequence, f.Grown(), time.Now()}
	if f.absent.sequence == sequence && f.absent.grown == look.grown && look.at.Sub(f.absent.at) < gatherFor {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bus.LookTimeout)
	defer cancel()
	stored, err := f.stream.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(storedSubject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		f.absent = look
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	found := &batch{&pb.FeedBatch{}, stored.Sequence}
	if err := Decode(stored, found.FeedBatch); err != nil {
		return nil, err
	}
	f.remember(found)
	return found, nil
}

// remember needs f.reading.
func (f *Feed) remember(b *batch) {
	if slot := &f.recent[b.sequence%recentBatches]; *slot == nil || (*slot).sequence < b.sequence {
		*slot = b
	}
}

// Page is some consecutive events.
type Page struct {
	// Events are shared with other readers, and not to be changed. There may be none before the feed's end.
	Events []Event
	// Next is where to read on from.
	Next  uint64
	AtEnd bool
	// Missed says that events before these are no longer kept.
	Missed bool
}

// Read returns the next few events after an id. Zero reads from the oldest.
func (f *Feed) Read(ctx context.Context, after uint64) (Page, error) {
	wanted := max((after+1)/idsPerBatch, 1)
	found, err := f.from(ctx, wanted)
	if found == nil {
		return Page{Next: after, AtEnd: true}, err
	}
	page := Page{Events: found.events(), Next: lastID(found.sequence), Missed: after != 0 && found.sequence != wanted}
	for len(page.Events) > 0 && page.Events[0].ID <= after {
		page.Events = page.Events[1:]
	}
	return page, nil
}

func (b *batch) events() []Event {
	events := make([]Event, len(b.GetEntries()))
	for i, entry := range b.GetEntries() {
		events[i] = Event{FeedEntry: entry, ID: b.sequence*idsPerBatch + uint64(i), Cluster: b.GetCluster()}
	}
	return events
}

// append stores a batch, unless another notifier has stored one since the batch before it, and then announces its events.
func (f *Feed) append(ctx context.Context, b *batch) error {
	data, err := proto.Marshal(b.FeedBatch)
	if err != nil {
		return err
	}
	if _, err := f.conn.JS.Publish(ctx, storedSubject, data, jetstream.WithExpectLastSequence(b.sequence-1)); err != nil {
		return fmt.Errorf("adding to the event feed: %w", err)
	}
	if len(b.GetEntries()) == 0 {
		return nil
	}
	f.reading.Lock()
	f.remember(b)
	f.reading.Unlock()
	for _, event := range b.events() {
		if data, err = event.AppendJSON(data[:0]); err == nil {
			err = f.conn.Publish(string(bus.Events(bus.Name(event.GetData().GetUser()), event.GetType())), data)
		}
		if err != nil {
			return err
		}
	}
	return f.conn.Publish(grownSubject, nil)
}
