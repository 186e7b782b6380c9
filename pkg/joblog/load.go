package joblog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// loadAttempts allows for snapshots being replaced, and the log trimmed, while they are read. On a
// replicated bus, a server that lags may also hide the latest snapshot for as long as an election takes.
const (
	loadAttempts           = 3
	replicatedLoadAttempts = 30
	replicatedLoadPause    = 500 * time.Millisecond
)

var errCaughtUp = errors.New("caught up")

// Load returns the state at the log's present end, and that position.
func (l *Log) Load(ctx context.Context, options state.Options) (loaded *state.State, at Position, err error) {
	attempts, pause := loadAttempts, time.Duration(0)
	if l.stream.CachedInfo().Config.Replicas > 1 {
		attempts, pause = replicatedLoadAttempts, replicatedLoadPause
	}
	for range attempts {
		if loaded, at, err = l.loadOnce(ctx, options); err == nil || ctx.Err() != nil {
			return loaded, at, err
		}
		time.Sleep(pause)
	}
	if errors.Is(err, ErrTrimmed) {
		err = DataError{fmt.Errorf("the job log is damaged: position %d is in neither it nor a snapshot", at+1)}
	}
	return nil, 0, err
}

func (l *Log) loadOnce(ctx context.Context, options state.Options) (*state.State, Position, error) {
	loaded, at, err := l.loadSnapshot(ctx, options)
	if err != nil {
		return nil, 0, err
	}
	end, size, err := l.End(ctx)
	if err != nil || at == end {
		return loaded, at, err
	}
	if at > end {
		return nil, 0, DataError{fmt.Errorf("the job log is damaged: it ends at position %d, before its snapshot at %d", end, at)}
	}
	if size == 0 {
		return nil, 0, DataError{fmt.Errorf("the job log is damaged: positions %d to %d are missing", at+1, end)}
	}
	err = l.ReadTo(ctx, at, end, func(position Position, batch *pb.Batch) error {
		at = position
		return apply(loaded, position, batch)
	})
	return loaded, at, err
}

// ReadTo is Read up to a later position, which the log must have reached.
func (l *Log) ReadTo(ctx context.Context, after, end Position, handle func(Position, *pb.Batch) error) error {
	err := l.Read(ctx, after, func(position Position, batch *pb.Batch) error {
		if err := handle(position, batch); err != nil || position < end {
			return err
		}
		return errCaughtUp
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	}
	return err
}

func apply(to *state.State, position Position, batch *pb.Batch) error {
	for _, event := range batch.GetEvents() {
		if err := to.Apply(event); err != nil {
			return DataError{fmt.Errorf("the job log cannot be applied at position %d: %w", position, err)}
		}
	}
	return nil
}
