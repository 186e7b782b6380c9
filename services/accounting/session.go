package accounting

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// maxBacklog bounds the ended steps held for a database that is away. The rest wait in the log.
const maxBacklog = 200_000

// session is one run along the log, from the database's checkpoint. What the database already
// has is worked out again and not written.
type session struct {
	*service
	// loaded is how far the database had got when the session began.
	loaded store.Progress
	writer writer
	// reviewing lets one review of the projects run at a time.
	reviewing sync.Mutex

	mutex    sync.Mutex
	books    *books
	position joblog.Position
	// changed is closed, and replaced, when the position moves or rows are taken to be written.
	changed chan struct{}
	// stored is the position of the rows in the database, and taken that of the rows handed to the writer.
	stored, taken joblog.Position
	// readers counts the history queries under way by the stored position at their start.
	readers map[joblog.Position]int
	// published are the standings that the schedulers have.
	published *fairshare.Standings
}

func (s *service) load(ctx context.Context) (*session, error) {
	progress, checkpoint, err := s.store.Load(ctx)
	if err != nil {
		return nil, err
	}
	end, _, err := s.log.End(ctx)
	if err != nil {
		return nil, err
	}
	if progress.Position > end {
		return nil, s.foreign()
	}
	restored, err := restoreBooks(checkpoint)
	if err != nil || progress.Checkpoint > 0 && len(checkpoint) == 0 {
		return nil, s.store.Unusable("its checkpoint cannot be read (%v): restore it from a backup, or run the newer Ballast that wrote it", err)
	}
	return &session{
		service: s, loaded: progress, books: restored, position: progress.Checkpoint, stored: progress.Position,
		changed: make(chan struct{}), readers: map[joblog.Position]int{},
		writer: writer{turn: make(chan struct{}, 1), hurry: make(chan struct{}, 1)},
	}, nil
}

func (s *service) foreign() error {
	return s.store.Unusable("it holds the history of another job log: give each cluster a database of its own")
}

func (s *session) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.follow(ctx) })
	group.Go(func() error { return s.keepWriting(ctx) })
	group.Go(func() error { return s.keepStandings(ctx) })
	return group.Wait()
}

// view calls read with the books held still, and returns a channel that is closed at the next change.
func (s *session) view(read func(*books)) <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	read(s.books)
	return s.changed
}

// await waits until something holds of the books.
func (s *session) await(ctx context.Context, holds func(*books) bool) error {
	for {
		var done bool
		changed := s.view(func(b *books) { done = holds(b) })
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *session) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// catchUp waits until the books show all that has been acknowledged to anyone.
func (s *session) catchUp(ctx context.Context) error {
	end, _, err := s.log.End(ctx)
	if err == nil {
		err = s.await(ctx, func(*books) bool { return s.position >= end })
	}
	if err != nil {
		return pb.Unavailable.Errorf("accounting is behind the job log: try again")
	}
	return nil
}

func (s *session) follow(ctx context.Context) error {
	for {
		// The checkpoint's own message is read again, to see that the database belongs to this log.
		err := s.log.Read(ctx, max(s.position, 1)-1, func(at joblog.Position, batch *pb.Batch) error {
			if err := s.await(ctx, func(b *books) bool { return len(b.pending.ended) < maxBacklog }); err != nil {
				return err
			}
			return s.apply(at, batch.GetEvents())
		})
		if errors.Is(err, joblog.ErrTrimmed) {
			err = s.crossGap(ctx)
		}
		if _, damaged := errors.AsType[joblog.DataError](err); damaged || errors.Is(err, store.ErrUnusable) || ctx.Err() != nil {
			return err
		}
		if err != nil {
			slog.Warn("accounting cannot read the job log; trying again", "error", err)
			pause(ctx, retryPause)
		}
	}
}

func (s *session) apply(at joblog.Position, events []*pb.Event) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if at == s.loaded.Position && len(events) > 0 && events[len(events)-1].GetTimeMs() != s.loaded.TimeMs {
		return s.foreign()
	}
	if at == s.position {
		return nil
	}
	for _, event := range events {
		if err := s.books.apply(at, event); err != nil {
			return s.store.Unusable("position %d of the job log does not follow from its checkpoint (%v): it is damaged, or of another job log", at, err)
		}
	}
	if s.position = at; at <= s.stored {
		s.books.pending = newPending()
		s.forgetStored()
	} else if len(s.books.pending.ended) >= hurryAt {
		select {
		case s.writer.hurry <- struct{}{}:
		default:
		}
	}
	s.announce()
	return nil
}

// crossGap carries on from the present state. The log is trimmed only behind the database, so this
// is a new database on an old cluster, or one restored from a backup.
func (s *session) crossGap(ctx context.Context) error {
	present, at, err := s.log.Load(ctx, state.Options{})
	if err != nil {
		return fmt.Errorf("the log is trimmed past the database: %w", err)
	}
	s.view(func(b *books) {
		slog.Error("the job log is trimmed past the accounting database: history and usage leave out what happened in between",
			"database", s.store.Name, "from", b.state.Now.Std().Format(time.RFC3339), "to", present.Now.Std().Format(time.RFC3339))
		s.books, s.position = b.across(present, at), at
		s.announce()
	})
	return nil
}

// forgetStored drops the ended jobs that every history query under way will find in the database.
func (s *session) forgetStored() {
	safe := s.stored
	for position := range s.readers {
		safe = min(safe, position)
	}
	s.books.forget(safe)
}
