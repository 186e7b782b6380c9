package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// What the intake holds while nothing reads it. Past that, a publisher that asks for an acknowledgement is refused.
	maxIntakeBytes  = 256 << 20
	maxIntakeOfUser = 100_000

	// intakeWorkers is the number of users whose jobs are taken at once. One user's are taken in order.
	intakeWorkers = 16
	intakeBatch   = 256
	// intakeAckWait is how long the jobs that a dead submit had fetched wait for another.
	intakeAckWait = 10 * time.Second
	intakePause   = 500 * time.Millisecond
)

func (s *service) openIntake(ctx context.Context) (jetstream.Stream, error) {
	return s.conn.Stream(ctx, jetstream.StreamConfig{
		Name: "BALLAST_INTAKE", Subjects: []string{string(bus.Intake(bus.Any)), string(bus.PortalIntake(bus.Any, bus.Any))},
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		MaxBytes: maxIntakeBytes, MaxMsgsPerSubject: maxIntakeOfUser,
	})
}

// serveIntake returns once the intake keeps what is published, and queues those jobs until ctx ends.
// A bus with no room for the intake does not stop jobs that come by other ways.
func (s *service) serveIntake(ctx context.Context) {
	stream, err := s.openIntake(ctx)
	go func() {
		for pause := intakePause; ctx.Err() == nil; pause = min(2*pause, intakeAckWait) {
			if err == nil {
				err = s.drainIntake(ctx, stream)
			}
			if ctx.Err() == nil {
				slog.Warn("the intake is not being read; trying again", "error", err)
				time.Sleep(pause)
				stream, err = s.openIntake(ctx)
			}
		}
	}()
}

func (s *service) drainIntake(ctx context.Context, stream jetstream.Stream) error {
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: "submit", AckWait: intakeAckWait})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(intakeBatch), jetstream.PullHeartbeat(bus.LookTimeout))
	if err != nil {
		return err
	}
	defer messages.Stop()
	workers, ctx := errgroup.WithContext(ctx)
	lanes := make([]chan jetstream.Msg, intakeWorkers)
	for i := range lanes {
		lanes[i] = make(chan jetstream.Msg, intakeBatch)
		workers.Go(func() error {
			for msg := range lanes[i] {
				s.takeIn(ctx, msg)
			}
			return nil
		})
	}
	for err == nil {
		var msg jetstream.Msg
		if msg, err = messages.Next(jetstream.NextContext(ctx)); err == nil {
			lanes[laneOf(msg.Subject())] <- msg
		}
	}
	for _, lane := range lanes {
		close(lane)
	}
	return errors.Join(err, workers.Wait())
}

func laneOf(subject string) uint32 { return crc32.ChecksumIEEE([]byte(subject)) % intakeWorkers }

// takeIn keeps at one message until its job is queued or its refusal is stored.
func (s *service) takeIn(ctx context.Context, msg jetstream.Msg) {
	for ; ctx.Err() == nil; time.Sleep(intakePause) {
		if s.queueOrRefuse(ctx, msg) == nil {
			_ = msg.Ack() // if that is lost, the job's key or the refusal's id makes the repeat harmless
			return
		}
		_ = msg.InProgress() // likewise
	}
}

func (s *service) queueOrRefuse(ctx context.Context, msg jetstream.Msg) error {
	stored, err := msg.Metadata()
	if err != nil {
		return err
	}
	id := fmt.Sprintf("intake-%d-%d", stored.Timestamp.UnixNano(), stored.Sequence.Stream)
	subject := bus.Subject(msg.Subject())
	user, _ := url.PathUnescape(msg.Subject()[strings.LastIndexByte(msg.Subject(), '.')+1:]) // a malformed name is nobody's
	if subject != bus.Intake(bus.Name(user)) {
		err = s.checkVoucher(ctx, bus.Portal, subject.Owner(), user)
		if err != nil && pb.AsError(err).GetCode() == pb.Denied {
			// An event would let the portal write to the feed of someone it may not speak for.
			slog.Warn("a portal's job was dropped from the intake", "account", subject.Owner(), "cause", err)
			return nil
		}
	}
	request := &pb.SubmitRequest{}
	if err == nil {
		err = bus.Decode(msg.Headers().Get(bus.ContentType), msg.Data(), api.MaxRequestBytes, request)
	}
	refusal := &pb.IntakeRefused{User: user, Sequence: stored.Sequence.Stream, IdempotencyKey: fmt.Sprintf("%.*s", maxKeyBytes, request.GetIdempotencyKey())}
	if err == nil {
		request.IdempotencyKey = cmp.Or(request.GetIdempotencyKey(), id)
		_, err = s.submit(ctx, user, request)
	}
	if err == nil || pb.AsError(err).GetCode() == pb.Unavailable {
		return err
	}
	refusal.Error, refusal.TimeMs = pb.AsError(err), time.Now().UnixMilli()
	return s.storeRefusal(ctx, id, refusal)
}

func (s *service) storeRefusal(ctx context.Context, id string, refusal *pb.IntakeRefused) error {
	data, err := proto.Marshal(refusal)
	if err == nil {
		_, err = s.conn.Stream(ctx, bus.RefusedStream)
	}
	if err == nil {
		_, err = s.conn.JS.Publish(ctx, string(bus.Refused), data, jetstream.WithMsgID(id))
	}
	return err
}
