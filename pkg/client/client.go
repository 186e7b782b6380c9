// Package client calls a cluster through its gateway. It links no server and no bus.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/unixsock"
)

// How long a call is retried. Some workflow tools read a failed listing as "all jobs gone".
const (
	// startPatience covers a new cluster that has not made its socket yet, as just after `ballastd up &`.
	startPatience = time.Second
	// restartPatience covers a gateway that is restarting. It is also how long a stopped cluster takes to report.
	restartPatience = 5 * time.Second
	// failoverPatience covers a cluster that has answered, and is changing leaders.
	failoverPatience = 30 * time.Second
)

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	// Socket is the gateway's.
	Socket    string
	transport *http.Transport
}

// New returns a client of the gateway at a socket. It connects on its first call.
func New(socket string) *Client {
	return &Client{Socket: socket, transport: &http.Transport{
		DisableCompression: true,
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return unixsock.Dial(ctx, socket) },
	}}
}

// Default returns a client of the cluster that BALLAST_SOCKET names, else the user's own, else the system's.
func Default() *Client {
	if socket := os.Getenv("BALLAST_SOCKET"); socket != "" {
		return New(socket)
	}
	own, system := filepath.Join(api.DefaultDir(), api.SocketName), filepath.Join(api.SystemDir, api.SocketName)
	if _, err := os.Stat(own); err != nil {
		if _, err := os.Stat(system); !errors.Is(err, fs.ErrNotExist) {
			return New(system)
		}
	}
	return New(own)
}

// Call makes one call, and repeats it while the cluster is briefly away.
// An error from the cluster is a *pb.Error.
func Call[Request, Response proto.Message](ctx context.Context, c *Client, method api.Method[Request, Response], request Request) (Response, error) {
	response := api.New[Response]()
	body, err := proto.Marshal(request)
	if err != nil {
		return response, err
	}
	var failingSince time.Time
	patience := startPatience
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err = c.post(ctx, method.Name, traceparentOf(request), body, response)
		wire, answered := errors.AsType[*pb.Error](err)
		switch {
		case err == nil || ctx.Err() != nil || answered && wire.GetCode() != pb.Unavailable:
			return response, err
		case errors.Is(err, fs.ErrPermission):
			return response, c.unreachable(err)
		case errors.Is(err, syscall.ECONNREFUSED):
			patience = max(patience, restartPatience)
		case !errors.Is(err, fs.ErrNotExist):
			patience = failoverPatience
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if time.Since(failingSince) > patience {
			if answered {
				return response, err
			}
			return response, c.unreachable(err)
		}
		time.Sleep(pause)
	}
}

// traceparentOf repeats a job's trace context in a header for the gateway, which reads no body.
func traceparentOf(request proto.Message) string {
	submit, _ := request.(*pb.SubmitRequest)
	if traceparent := submit.GetJob().GetTraceparent(); !strings.ContainsFunc(traceparent, unicode.IsControl) {
		return traceparent
	}
	return ""
}

func (c *Client) unreachable(cause error) error {
	if path, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = path.Err
	}
	return pb.Unavailable.Errorf("no cluster answers at %s (%v): start one with `ballastd up`, or set BALLAST_SOCKET to its socket", c.Socket, cause)
}

func (c *Client) post(ctx context.Context, method, traceparent string, body []byte, response proto.Message) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://ballast"+api.PathPrefix+method, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if len(body) > api.MaxRequestBytes {
		return api.TooLarge()
	}
	request.Header.Set("Content-Type", api.Protobuf)
	if traceparent != "" {
		request.Header.Set("Traceparent", traceparent)
	}
	answer, err := c.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	if err != nil {
		return err
	}
	if answer.StatusCode == http.StatusOK {
		return proto.Unmarshal(data, response)
	}
	wire := &pb.Error{}
	if err := proto.Unmarshal(data, wire); err != nil {
		return fmt.Errorf("the gateway answered %s: %w", answer.Status, err)
	}
	return wire
}
