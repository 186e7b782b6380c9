package client

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Bequest describes a call for Leave.
func Bequest[Request, Response proto.Message](method api.Method[Request, Response], request Request) *pb.WillCall {
	body, _ := proto.Marshal(request) // a generated message always encodes
	return &pb.WillCall{Method: method.Name, Request: body}
}

// Leave has the gateway make calls when ctx ends or this process does, even by SIGKILL. It returns
// once a gateway holds them, or the first try has failed; either way it goes on seeing that one does.
func (c *Client) Leave(ctx context.Context, calls ...*pb.WillCall) {
	body, _ := proto.Marshal(&pb.Will{Calls: calls}) // a generated message always encodes
	held := c.deposit(ctx, body)
	go func() {
		for ; ctx.Err() == nil; held = c.deposit(ctx, body) {
			if held != nil {
				_, _ = io.Copy(io.Discard, held) // returns when the gateway has gone
				held.Close()
			}
			time.Sleep(time.Second / 4)
		}
	}()
}

// deposit returns nil if no gateway answers. The calls that the client is about to make will say why.
func (c *Client) deposit(ctx context.Context, will []byte) io.ReadCloser {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://ballast"+api.PathPrefix+api.WillName, bytes.NewReader(will))
	if err != nil {
		return nil
	}
	request.Header.Set("Content-Type", api.Protobuf)
	answer, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil
	}
	return answer.Body
}

// KeepConnections prepares for many calls at once. It must come before the first.
func (c *Client) KeepConnections(count int) { c.transport.MaxIdleConnsPerHost = count }
