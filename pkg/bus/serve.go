package bus

import (
	"context"
	"log/slog"
	"math"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

var refusals = telemetry.Counter("ballast.refusals", "Calls answered with an error")

// Caller is the sender of a message, to be answered now or later.
type Caller struct {
	// Subject is where the message was sent.
	Subject     Subject
	conn        *Conn
	inbox       string
	contentType string
	traceparent string
}

// Answer sends the response or, if err is set, the error. A caller that hears nothing asks again,
// so a failure to send is only logged.
func (c Caller) Answer(response proto.Message, err error) {
	if !IsInbox(c.inbox) {
		return
	}
	msg := &nats.Msg{Subject: c.inbox}
	if err == nil {
		if msg.Data, err = api.Marshal(c.contentType, response); len(msg.Data) > MaxPayload {
			err = pb.OverLimit.Errorf("the answer is larger than %d MiB: ask for less at a time", MaxPayload>>20)
		}
	}
	if err != nil {
		wire := pb.AsError(err)
		msg.Header = nats.Header{ErrorHeader: {wire.GetCode().String()}}
		msg.Data, err = api.Marshal(c.contentType, wire)
	}
	if err == nil {
		err = c.conn.PublishMsg(msg)
	}
	if err != nil {
		slog.Warn("an answer was not sent", "subject", c.Subject, "error", err)
	}
}

// Decode reads a request of at most limit bytes. Its error is one for the caller.
func Decode(contentType string, data []byte, limit int, request proto.Message) error {
	if len(data) > limit {
		return api.TooLarge()
	}
	if err := api.Unmarshal(contentType, data, request); err != nil {
		return pb.Invalid.Errorf("the request is not a %s: %.500v", proto.MessageName(request).Name(), err)
	}
	return nil
}

// Receive calls handle with each message on a subject, one at a time and in order, until ctx ends.
// Of the listeners that name the same group, one gets each message; with no group, all do.
func (c *Conn) Receive(ctx context.Context, subject Subject, group string, handle nats.MsgHandler) error {
	subscription, err := c.QueueSubscribe(string(subject), group, handle)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // fails only once the connection is closed
	// If the link breaks first, the subscription is made when it is back.
	if _ = c.Flush(); c.IsClosed() {
		return nats.ErrConnectionClosed
	}
	return nil
}

func (c *Conn) callerOf(msg *nats.Msg) Caller {
	return Caller{Subject: Subject(msg.Subject), conn: c, inbox: msg.Reply, contentType: msg.Header.Get(ContentType), traceparent: msg.Header.Get(telemetry.Header)}
}

// Listen is Receive for messages of one type.
func Listen[M proto.Message](ctx context.Context, c *Conn, subject Subject, group string, handle func(Caller, M)) error {
	return c.Receive(ctx, subject, group, func(msg *nats.Msg) {
		caller, message := c.callerOf(msg), api.New[M]()
		if err := Decode(caller.contentType, msg.Data, math.MaxInt, message); err != nil {
			caller.Answer(nil, err)
			return
		}
		handle(caller, message)
	})
}

// Serve answers a method of the API for every user, each call in its own goroutine, until ctx ends.
// The instances of a service share the calls.
func Serve[Request, Response proto.Message](ctx context.Context, c *Conn, method api.Method[Request, Response],
	handle func(ctx context.Context, user string, request Request) (Response, error),
) error {
	answer := func(caller Caller, response proto.Message, err error) {
		if caller.Answer(response, err); err != nil {
			refusals.Add(ctx, 1, metric.WithAttributes(attribute.String("method", method.Name), attribute.String("code", telemetry.Word(pb.AsError(err).GetCode()))))
		}
	}
	return c.Receive(ctx, API(Any, method.Name), method.Name, func(msg *nats.Msg) {
		caller := c.callerOf(msg)
		user, size := caller.Subject.Owner(), len(msg.Data)
		if user == "" {
			answer(caller, nil, pb.Denied.Errorf("subject %s names no user", caller.Subject))
			return
		}
		quota, err := c.quotas.take(user, size)
		if err != nil {
			answer(caller, nil, err)
			return
		}
		go func() {
			request := api.New[Request]()
			var response Response
			err := Decode(caller.contentType, msg.Data, api.MaxRequestBytes, request)
			if err == nil {
				response, err = handle(telemetry.Under(ctx, caller.traceparent), user, request)
			}
			quota.release(size)
			answer(caller, response, err)
		}()
	})
}
