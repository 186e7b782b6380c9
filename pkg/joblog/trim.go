package joblog

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// Accounting's position is kept on the bus, so that the dispatcher needs no database.
const (
	positionBucket = "BALLAST_POSITIONS"
	accountedKey   = "accounting"
)

// SetAccounted says that accounting has committed everything up to a position, which may then be trimmed.
func (l *Log) SetAccounted(ctx context.Context, at Position) error {
	positions, err := l.conn.KeyValue(ctx, jetstream.KeyValueConfig{Bucket: positionBucket})
	if err == nil {
		_, err = positions.PutString(ctx, accountedKey, strconv.FormatUint(uint64(at), 10))
	}
	return err
}

// accounted may be stale, which only trims less.
func (l *Log) accounted(ctx context.Context) (Position, error) {
	positions, err := l.js.KeyValue(ctx, positionBucket)
	var entry jetstream.KeyValueEntry
	if err == nil {
		entry, err = positions.Get(ctx, accountedKey)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrKeyNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	at, err := strconv.ParseUint(string(entry.Value()), 10, 64)
	return Position(at), err
}

// Trim drops the messages that both the snapshot at a position and accounting are past. The
// message at that position stays, so that a reader left behind always meets the gap.
func (l *Log) Trim(ctx context.Context, snapshot Position) error {
	accounted, err := l.accounted(ctx)
	keepFrom := min(snapshot, accounted)
	if err != nil || keepFrom <= 1 {
		return err
	}
	return l.stream.Purge(ctx, jetstream.WithPurgeSequence(uint64(keepFrom)))
}

// Unaccounted is how many messages accounting has yet to commit.
func (l *Log) Unaccounted(ctx context.Context) (Position, error) {
	accounted, err := l.accounted(ctx)
	end, _, endErr := l.End(ctx)
	return max(end, accounted) - accounted, errors.Join(err, endErr)
}
