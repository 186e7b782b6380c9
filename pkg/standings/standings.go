// Package standings carries the fairshare ranks from accounting to the schedulers. They are stored
// on the bus, so a scheduler that starts while accounting or its database is away has the last ones.
package standings

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	bucketName = "BALLAST_STANDINGS"
	key        = "ranks"
)

func bucket(ctx context.Context, conn *bus.Conn) (jetstream.KeyValue, error) {
	return conn.KeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName})
}

// Publish replaces the standings.
func Publish(ctx context.Context, conn *bus.Conn, standings *fairshare.Standings) error {
	data, err := proto.Marshal(standings.Message())
	if err != nil {
		return err
	}
	store, err := bucket(ctx, conn)
	if err == nil {
		_, err = store.Put(ctx, key, data)
	}
	return err
}

// Watch returns at once. From a goroutine of its own it calls handle with the last standings, if
// there are any, and with each later set, until ctx ends.
func Watch(ctx context.Context, conn *bus.Conn, handle func(*fairshare.Standings)) error {
	store, err := bucket(ctx, conn)
	var watcher jetstream.KeyWatcher
	if err == nil {
		watcher, err = bus.Persist(ctx, func(try context.Context) (jetstream.KeyWatcher, error) {
			// The watcher lasts as long as its context, so the try's may bound only its start.
			life, abandon := context.WithCancel(ctx)
			keep := context.AfterFunc(try, abandon)
			if watcher, err := store.Watch(life, key); keep() {
				return watcher, err
			}
			return nil, try.Err()
		})
	}
	if err != nil {
		return fmt.Errorf("cannot watch the standings: %w", err)
	}
	go func() {
		for entry := range watcher.Updates() {
			if entry == nil { // marks the end of what was stored
				continue
			}
			message := &pb.Standings{}
			if err := proto.Unmarshal(entry.Value(), message); err != nil {
				slog.Warn("the standings are damaged; keeping the last ones", "error", err)
				continue
			}
			handle(fairshare.StandingsOf(message))
		}
	}()
	return nil
}
