package feed

import (
	"context"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// followRefusals makes an event of each job that came through the intake stream and was refused.
func (w *writer) followRefusals(ctx context.Context, after uint64) error {
	stream, err := w.feed.conn.Stream(ctx, bus.RefusedStream)
	if err != nil {
		return err
	}
	if after > stream.CachedInfo().State.LastSeq {
		after = 0 // the stream has been made anew
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for err == nil {
		var msg jetstream.Msg
		if msg, err = messages.Next(jetstream.NextContext(ctx)); err == nil {
			err = w.addRefusal(msg)
		}
	}
	return err
}

func (w *writer) addRefusal(msg jetstream.Msg) error {
	metadata, err := msg.Metadata()
	if err != nil {
		return err
	}
	refused := &pb.IntakeRefused{}
	if err := proto.Unmarshal(msg.Data(), refused); err != nil || refused.GetUser() == "" {
		slog.Warn("a refusal is damaged, and gets no event", "stream", bus.RefusedStream.Name, "message", metadata.Sequence.Stream, "error", err)
		return nil
	}
	if cause := refused.GetError(); cause != nil {
		cause.Message = text(cause.GetMessage())
	}
	return w.locked(func() {
		w.cursor.Refusal = metadata.Sequence.Stream
		w.add(&pb.FeedEntry{Type: string(api.JobRefused), TimeMs: refused.GetTimeMs(), Data: &pb.EventData{
			User: text(refused.GetUser()), IdempotencyKey: text(refused.GetIdempotencyKey()), Error: refused.GetError(),
		}})
	})
}
