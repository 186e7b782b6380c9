package bus

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stream opens a stream, and creates it on a new bus with as many replicas as the cluster keeps.
func (c *Conn) Stream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = c.replicas
	return openOrCreate(ctx, config.Name, c.JS.Stream, config, c.JS.CreateStream)
}

// KeyValue is Stream for a bucket of keys.
func (c *Conn) KeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	config.Replicas = c.replicas
	return openOrCreate(ctx, config.Bucket, c.JS.KeyValue, config, c.JS.CreateKeyValue)
}

// ObjectStore is Stream for a bucket of objects.
func (c *Conn) ObjectStore(ctx context.Context, config jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error) {
	config.Replicas = c.replicas
	return openOrCreate(ctx, config.Bucket, c.JS.ObjectStore, config, c.JS.CreateObjectStore)
}

const (
	// electionPatience is how long a bus that is choosing its leaders is waited for.
	electionPatience = time.Minute
	// LookTimeout bounds a question to JetStream. One that reaches a leaderless stream is never answered.
	LookTimeout = 2 * time.Second
	// createTimeout allows for the election of a new stream's leader.
	createTimeout = 10 * time.Second
)

func openOrCreate[Config, Store any](ctx context.Context, name string, open func(context.Context, string) (Store, error),
	config Config, create func(context.Context, Config) (Store, error),
) (Store, error) {
	return Persist(ctx, func(looking context.Context) (Store, error) {
		store, err := open(looking, name)
		if !errors.Is(err, jetstream.ErrStreamNotFound) && !errors.Is(err, jetstream.ErrBucketNotFound) {
			return store, err
		}
		creating, cancel := context.WithTimeout(ctx, createTimeout)
		defer cancel()
		return create(creating, config)
	})
}

// Persist puts a question to JetStream, and repeats it while the bus's servers start or choose a leader.
// The first tries are short, and the later ones long enough for a slow disk.
func Persist[Answer any](ctx context.Context, ask func(context.Context) (Answer, error)) (Answer, error) {
	for began, told := time.Now(), false; ; time.Sleep(100 * time.Millisecond) {
		bounded, cancel := context.WithTimeout(ctx, max(LookTimeout, time.Since(began)/4))
		answer, err := ask(bounded)
		cancel()
		if err == nil || ctx.Err() != nil || !passing(err) || time.Since(began) > electionPatience {
			return answer, err
		}
		if !told && time.Since(began) > 2*LookTimeout {
			slog.Warn("waiting for the bus's servers to agree on a leader", "cause", err)
			told = true
		}
	}
}

// passing says whether an error is one that a bus gives while its servers start, or choose a leader.
func passing(err error) bool {
	const unavailable, noPeers, offline jetstream.ErrorCode = 10008, 10005, 10118
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return slices.Contains([]jetstream.ErrorCode{unavailable, noPeers, offline}, refusal.ErrorCode)
	}
	// The client makes its watchers with its older interface, which has its own type of error.
	if refusal, ok := errors.AsType[*nats.APIError](err); ok {
		return passing(&jetstream.APIError{ErrorCode: jetstream.ErrorCode(refusal.ErrorCode)})
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) ||
		errors.Is(err, nats.ErrTimeout) ||
		errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrDisconnected)
}
