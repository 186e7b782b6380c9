// Package joblog is the job log: a JetStream stream of facts, with snapshots in an object store.
package joblog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

// Format is the version of the log's messages and snapshots that this build writes.
const Format = 1

const (
	streamName     = "BALLAST_LOG"
	snapshotBucket = "BALLAST_SNAPSHOTS"
)

// Position is the sequence number of a message of the log. Zero is before the first.
type Position uint64

// Errors that a caller recovers from by loading the state again.
var (
	ErrFenced  = errors.New("another dispatcher has written to the job log")
	ErrTrimmed = errors.New("the job log has been trimmed past this reader")
)

// DataError reports stored data that cannot be read. Trying again does not help.
type DataError struct{ error }

func (e DataError) Unwrap() error { return e.error }

// CheckFormat refuses data of a later version.
func CheckFormat(what string, format uint32) error {
	if format > Format {
		return DataError{fmt.Errorf("%s has format %d, and this build reads up to %d: run the newer Ballast that wrote it", what, format, Format)}
	}
	return nil
}

// Log is a handle on the job log.
type Log struct {
	conn      *bus.Conn
	js        jetstream.JetStream
	stream    jetstream.Stream
	snapshots jetstream.ObjectStore
}

// Open finds the log, creating it on a new bus.
func Open(ctx context.Context, conn *bus.Conn) (*Log, error) {
	stream, err := conn.Stream(ctx, jetstream.StreamConfig{
		Name: streamName, Subjects: []string{string(bus.Log)}, Storage: jetstream.FileStorage,
		Discard: jetstream.DiscardNew, DenyDelete: true,
		AllowDirect: true, RePublish: &jetstream.RePublish{Source: string(bus.Log), Destination: string(appended)},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the job log: %w", err)
	}
	snapshots, err := conn.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: snapshotBucket})
	if err != nil {
		return nil, fmt.Errorf("cannot open the snapshots: %w", err)
	}
	return &Log{conn: conn, js: conn.JS, stream: stream, snapshots: snapshots}, nil
}

// End returns the position of the last message, and the bytes that the log holds.
func (l *Log) End(ctx context.Context) (end Position, size int, err error) {
	stream, err := bus.Persist(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		return l.js.Stream(ctx, streamName) // a handle of its own: Info would race with other callers
	})
	if err != nil {
		return 0, 0, err
	}
	held := stream.CachedInfo().State
	return Position(held.LastSeq), int(held.Bytes), nil
}

// Append makes events durable as the message after a position, and returns its size. It fails
// with ErrFenced if the log does not end there. It waits out an election. After any other error they may or may not be in the log.
func (l *Log) Append(ctx context.Context, after Position, events []*pb.Event) (size int, err error) {
	batch := &pb.Batch{Format: Format, Events: events}
	data, err := proto.Marshal(batch)
	if err != nil {
		return 0, err
	}
	batches.put(data, batch)
	tries := 0
	_, err = bus.Persist(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		tries++
		return l.js.Publish(ctx, string(bus.Log), data, jetstream.WithExpectLastSequence(uint64(after)))
	})
	// The server gives the second code when the expectation fails on a replicated stream.
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && (refusal.ErrorCode == 10071 || refusal.ErrorCode == 10164) {
		if tries > 1 && l.holds(ctx, after+1, data) {
			return len(data), nil
		}
		return 0, ErrFenced
	}
	return len(data), err
}

// holds says whether an append whose answer was lost did arrive, which saves the dispatcher a reload after
// each election. Another dispatcher's message would differ: its first has its own name in it.
func (l *Log) holds(ctx context.Context, at Position, data []byte) bool {
	stored, err := bus.Persist(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return l.stream.GetMsg(ctx, uint64(at)) })
	return err == nil && bytes.Equal(stored.Data, data)
}

// observeLag offers, until ctx ends, how far a reader is from the log's end. The reader keeps the result current.
func (l *Log) observeLag(ctx context.Context, from Position) (handled *atomic.Uint64) {
	handled = new(atomic.Uint64)
	handled.Store(uint64(from))
	telemetry.Gauge(ctx, "ballast.log.lag", "Messages of the job log that a service has yet to read", func(ctx context.Context, report telemetry.Report) error {
		at := handled.Load()
		end, _, err := l.End(ctx)
		if err == nil {
			report(int64(end)-int64(at), metric.WithAttributes(attribute.String("reader", l.js.Conn().Opts.Name)))
		}
		return err
	})
	return handled
}

// Copies says on how many servers the log is kept, and names those that are away or behind.
func (l *Log) Copies(ctx context.Context) (copies int, behind []string, err error) {
	stream, err := l.js.Stream(ctx, streamName)
	if err != nil {
		return 0, nil, err
	}
	info := stream.CachedInfo()
	if info.Cluster != nil {
		for _, replica := range info.Cluster.Replicas {
			if replica.Offline || !replica.Current {
				behind = append(behind, replica.Name)
			}
		}
	}
	return info.Config.Replicas, behind, nil
}
