package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

const (
	// gatherFor is how long an event waits for others. It keeps the feed's sync away from the start of the job just submitted.
	gatherFor = 100 * time.Millisecond
	// saveCursorAfter is how long a cursor that has moved with no event goes unsaved.
	saveCursorAfter = 10 * time.Second
	batchBytes      = 256 << 10
	// writeTimeout bounds one write, and so how long a stop waits.
	writeTimeout = 5 * time.Second
)

// writer adds the log's events to the feed. Each batch names the one it follows, so of two writers only one goes on.
type writer struct {
	feed *Feed
	mail bool
	// ctx outlives a stop, so that what has gathered is still saved.
	ctx context.Context

	mutex    sync.Mutex
	sequence uint64
	cursor   *pb.FeedCursor
	cluster  string
	pending  []*pb.FeedEntry
	size     int
	// unsaved says that the cursor has moved since the last batch.
	unsaved bool
	due     *time.Timer
	// err is the first failure to write, after which nothing more is written.
	err error

	// towards is the position that the events being made lead to, and made counts them.
	towards, made uint64
}

// Write keeps the feed current until ctx ends, the bus fails, or another notifier writes to it.
func (f *Feed) Write(ctx context.Context, log *joblog.Log, mail bool) error {
	w := &writer{feed: f, mail: mail, ctx: context.WithoutCancel(ctx), cursor: &pb.FeedCursor{}, due: time.NewTimer(saveCursorAfter)}
	if err := w.resume(ctx, log); err != nil {
		return err
	}
	refusal := w.cursor.GetRefusal()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		for {
			if err := w.follow(ctx, log); !errors.Is(err, joblog.ErrTrimmed) {
				return err
			}
		}
	})
	tasks.Go(func() error { return w.followRefusals(ctx, refusal) })
	tasks.Go(func() error {
		for ctx.Err() == nil {
			select {
			case <-w.due.C:
			case <-ctx.Done():
			}
			if err := w.locked(w.save); err != nil {
				return err
			}
		}
		return nil
	})
	return tasks.Wait()
}

func (w *writer) resume(ctx context.Context, log *joblog.Log) error {
	held, err := w.feed.held(ctx)
	if w.sequence = held.LastSeq; err != nil || held.Msgs == 0 {
		return err
	}
	last, err := w.feed.from(ctx, held.LastSeq)
	if err != nil || last == nil {
		return errors.Join(err, jetstream.ErrMsgNotFound)
	}
	w.sequence, w.cluster = last.sequence, last.GetCluster()
	proto.Merge(w.cursor, last.GetCursor())
	end, _, err := log.End(ctx)
	if err == nil && w.cursor.GetPosition() > uint64(end) {
		slog.Warn("the event feed is ahead of the job log, as after a restore, and goes on from the log's end", "feed", w.cursor.GetPosition(), "log", end)
		w.cursor.Position, w.cursor.PartialPosition, w.unsaved = uint64(end), 0, true
	}
	return err
}

// follow loads the snapshot and reads the log on from it. What the cursor is past only rebuilds the state.
func (w *writer) follow(ctx context.Context, log *joblog.Log) error {
	loaded, at, err := log.LoadSnapshot(ctx)
	if err != nil {
		return err
	}
	t := newTranslator(loaded, w.cursor, w.mail, w.emit)
	told := joblog.Position(w.cursor.GetPosition()) // only this goroutine moves it
	if at > told {
		if told > 0 {
			slog.Warn("the job log was trimmed past the notifier: starts and ends are taken from the snapshot, but other events and jobs since forgotten get no event or mail",
				"from", time.UnixMilli(w.cursor.GetTimeMs()), "to", loaded.Now.Std())
			telemetry.Counter("ballast.feed.gaps", "Times that the job log was trimmed past the notifier").Add(ctx, 1)
		}
		if err := w.advance(t, at, func() error { t.bridge(); return nil }); err != nil {
			return err
		}
	}
	observe := sync.OnceFunc(func() { loaded.Observe(t) })
	return log.Read(ctx, at, func(position joblog.Position, batch *pb.Batch) error {
		if position <= told {
			return unfit(position, applyAll(loaded, batch.GetEvents(), func(*pb.Event) {}))
		}
		observe()
		return w.advance(t, position, func() error { return unfit(position, applyAll(loaded, batch.GetEvents(), t.applied)) })
	})
}

func applyAll(to *state.State, events []*pb.Event, applied func(*pb.Event)) error {
	for _, event := range events {
		if err := to.Apply(event); err != nil {
			return err
		}
		applied(event)
	}
	return nil
}

func unfit(position joblog.Position, err error) error {
	if err != nil {
		return fmt.Errorf("%w: the job log cannot be applied at position %d: %w", ErrUnreadable, position, err)
	}
	return nil
}

// advance takes the events of a change that brings the translator's state to a position.
func (w *writer) advance(t *translator, to joblog.Position, change func() error) error {
	return w.locked(func() {
		w.towards, w.made = uint64(to), 0
		w.cluster = cmp.Or(t.state.Cluster, w.cluster)
		if err := change(); err != nil {
			w.err = err
			return
		}
		t.reach(uint64(to))
		w.cluster = t.state.Cluster
		w.moved()
	})
}

func (w *writer) locked(change func()) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	change()
	return w.err
}

// emit takes one of the events that lead to w.towards, unless an earlier writer has stored it.
func (w *writer) emit(entry *pb.FeedEntry) {
	if w.made++; w.towards == w.cursor.GetPartialPosition() && w.made <= w.cursor.GetPartialEvents() {
		return
	}
	w.cursor.PartialPosition, w.cursor.PartialEvents = w.towards, w.made
	w.add(entry)
}

// add takes an event that the cursor already covers.
func (w *writer) add(entry *pb.FeedEntry) {
	if len(w.pending) == 0 {
		w.due.Reset(gatherFor)
	}
	w.pending, w.unsaved = append(w.pending, entry), true
	if w.size += proto.Size(entry); w.size >= batchBytes || len(w.pending) == idsPerBatch {
		w.save()
	}
}

func (w *writer) moved() {
	if !w.unsaved {
		w.unsaved = true
		w.due.Reset(saveCursorAfter)
	}
}

func (w *writer) save() {
	if w.unsaved && w.err == nil {
		ctx, cancel := context.WithTimeout(w.ctx, writeTimeout)
		defer cancel()
		w.sequence++
		w.err = w.feed.append(ctx, &batch{&pb.FeedBatch{Format: Format, Cluster: w.cluster, Cursor: proto.CloneOf(w.cursor), Entries: w.pending}, w.sequence})
	}
	w.pending, w.size, w.unsaved = nil, 0, false
}
