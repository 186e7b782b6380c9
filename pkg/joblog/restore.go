package joblog

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// CheckUnused fails unless the log and its snapshots are as new.
func (l *Log) CheckUnused(ctx context.Context) error {
	end, _, err := l.End(ctx)
	if err != nil {
		return err
	}
	if _, err = l.snapshots.List(ctx); end == 0 && errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil
	} else if end == 0 && err != nil {
		return err
	}
	return errors.New("the bus already holds a job log")
}

// SkipTo makes an unused log go on from a position, as a restored one must.
func (l *Log) SkipTo(ctx context.Context, after Position) error {
	if after == 0 {
		return nil
	}
	return l.stream.Purge(ctx, jetstream.WithPurgeSequence(uint64(after)+1))
}
