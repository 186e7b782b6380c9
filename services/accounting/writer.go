package accounting

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

const (
	// gatherFor makes few and large transactions. No query waits for it.
	gatherFor = time.Second
	// hurryAt is the count of ended steps that is worth a transaction at once.
	hurryAt = 20_000
	// writeTimeout gives up on a server that has gone without closing the connection.
	writeTimeout = 2 * time.Minute
)

// writer is the session's side of the database. Whoever has the turn may use it.
type writer struct {
	turn, hurry chan struct{}
	// unwritten is kept until it is known to be committed.
	unwritten *store.Changes
	// traced are the unwritten steps that get a span.
	traced    []*state.Step
	accounted joblog.Position
}

func (s *session) keepWriting(ctx context.Context) error {
	for failing := false; ; {
		err := s.await(ctx, func(*books) bool { return s.taken > s.stored || s.hasWork() })
		if err != nil {
			return err
		}
		if failing {
			pause(ctx, retryPause)
		} else {
			select {
			case <-time.After(gatherFor):
			case <-s.writer.hurry:
			case <-ctx.Done():
			}
		}
		bounded, cancel := context.WithTimeout(ctx, writeTimeout)
		err = s.flush(bounded, func(*books) {}, func() error { return nil })
		cancel()
		switch {
		case errors.Is(err, store.ErrOvertaken) || ctx.Err() != nil:
			return err
		case err != nil && !failing:
			slog.Warn("accounting cannot write, and keeps trying; jobs run meanwhile", "database", s.store.Name, "error", err)
		case err == nil && failing:
			slog.Info("accounting writes again", "database", s.store.Name)
		}
		failing = err != nil
	}
}

// hasWork is false while the books are still replaying what the database has.
func (s *session) hasWork() bool {
	return s.position >= s.stored && (!s.books.pending.empty() || s.books.checkpointDue())
}

// flush writes the pending rows. It calls look as it takes them from the books, and read once
// they are committed and before any more are, so that the two see one moment.
func (s *session) flush(ctx context.Context, look func(*books), read func() error) error {
	w := &s.writer
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.commit(ctx); err != nil {
		return err
	}
	s.take(look)
	if err := s.commit(ctx); err != nil {
		return err
	}
	return read()
}

func (s *session) take(look func(*books)) {
	var rows *pending
	var checkpoint *pb.Checkpoint
	changes := &store.Changes{}
	s.view(func(b *books) {
		if look(b); !s.hasWork() {
			return
		}
		changes.From, changes.To, changes.TimeMs, s.taken = s.stored, s.position, int64(b.state.Now), s.position
		rows, b.pending = b.pending, newPending()
		if b.checkpointDue() {
			checkpoint, b.replayCost = b.checkpoint(), 0
		}
		s.announce()
	})
	if rows == nil {
		return
	}
	changes.History, changes.Usage, changes.Capacity, changes.Ledger = recordsOf(rows.ended), rows.usage, rows.capacity, rows.ledger
	if checkpoint != nil {
		changes.Checkpoint = encode(checkpoint)
	}
	s.writer.unwritten = changes
	s.writer.traced = slices.DeleteFunc(rows.ended, func(step *state.Step) bool { return !telemetry.TracesStep(step) })
}

// encode cannot fail: the schemas have no required fields, and take any bytes as a string.
func encode(message proto.Message) []byte {
	data, err := proto.Marshal(message)
	if err != nil {
		panic(err)
	}
	return data
}

func (s *session) commit(ctx context.Context) error {
	w := &s.writer
	if w.unwritten == nil {
		return nil
	}
	began := time.Now()
	checkpoint, err := s.store.Write(ctx, w.unwritten)
	if err != nil {
		return err
	}
	s.view(func(b *books) {
		if s.stored = w.unwritten.To; w.unwritten.Checkpoint != nil {
			b.checkpointSize = len(w.unwritten.Checkpoint)
		}
		for _, step := range w.traced {
			telemetry.Accounting.Record(telemetry.SpanOf(step, "account", began, time.Now()))
		}
		s.forgetStored()
		s.announce() // with less in the books, a checkpoint may be due
	})
	w.unwritten, w.traced = nil, nil
	if checkpoint > w.accounted && s.log.SetAccounted(ctx, checkpoint) == nil { // else next time: it only delays trimming
		w.accounted = checkpoint
	}
	return nil
}
