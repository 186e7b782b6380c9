package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	// ContentType is the header that marks a message as api.Protobuf. Without it a message is JSON.
	ContentType = "Content-Type"
	// ErrorHeader marks an answer that is a pb.Error, and holds its code.
	ErrorHeader = "Ballast-Error"

	// callTimeout bounds a call whose context has no deadline.
	callTimeout = 10 * time.Second
)

func encode(subject Subject, message proto.Message) (*nats.Msg, error) {
	data, err := proto.Marshal(message)
	return &nats.Msg{Subject: string(subject), Data: data, Header: nats.Header{ContentType: {api.Protobuf}}}, err
}

// Send publishes a message that needs no answer. It may be lost.
func (c *Conn) Send(subject Subject, message proto.Message) error {
	msg, err := encode(subject, message)
	if err != nil {
		return err
	}
	return c.PublishMsg(msg)
}

// Exchange sends an encoded request and returns the answer. If none comes, the error is
// pb.Unavailable, and the request may or may not have been carried out.
func (c *Conn) Exchange(ctx context.Context, request *nats.Msg) (*nats.Msg, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(callTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(c.era.context(), cancel)()
	ask := c.RequestMsgWithContext
	if Subject(request.Subject).answeredByNode() {
		ask = c.askNode
	}
	answer, err := ask(ctx, request)
	if errors.Is(err, nats.ErrMaxPayload) {
		return nil, api.TooLarge()
	}
	if err != nil {
		return nil, pb.Unavailable.Errorf("no service answered on %s (%v): try again, or ask an admin whether it is running", request.Subject, err)
	}
	return answer, nil
}

// Call sends a request and decodes its answer. Errors are as for Exchange, or the service's own *pb.Error.
func Call[Response proto.Message](ctx context.Context, c *Conn, subject Subject, request proto.Message) (Response, error) {
	response := api.New[Response]()
	msg, err := encode(subject, request)
	if err == nil {
		msg, err = c.Exchange(ctx, msg)
	}
	if err != nil {
		return response, err
	}
	if msg.Header.Get(ErrorHeader) == "" {
		return response, proto.Unmarshal(msg.Data, response)
	}
	wire := &pb.Error{}
	if err := proto.Unmarshal(msg.Data, wire); err != nil {
		return response, err
	}
	return response, wire
}

// CallAs calls a method of the API for a user.
func CallAs[Request, Response proto.Message](ctx context.Context, c *Conn, user string, method api.Method[Request, Response], request Request) (Response, error) {
	return Call[Response](ctx, c, c.API(user, method.Name), request)
}
