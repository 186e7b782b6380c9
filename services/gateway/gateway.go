// Package gateway learns who is calling and puts the request on the bus. It holds nothing, and
// knows no method: it passes each body on as it came.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/pkg/unixsock"
	"github.com/ballast-sched/ballast/pkg/users"
)

// Config is the gateway's settings.
type Config struct {
	// Socket is the Unix socket to serve.
	Socket string
	// Node is set on a compute node, whose word is taken only for users who have a job on it.
	Node string `ignored:"true"`
	// HTTPS is for callers on other machines.
	HTTPS HTTPS
	Web   Web
}

// answerTimeout is longer than any service takes, a wait's long poll included.
const answerTimeout = 25 * time.Second

type gateway struct {
	// life ends before the gateway cuts its clients off.
	life  context.Context
	conn  *bus.Conn
	node  string
	users users.Directory
	page  page
}

// Run serves until ctx ends.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	mode := fs.FileMode(0o666)
	if os.Geteuid() != 0 {
		mode = 0o600
	}
	listener, err := unixsock.Listen(config.Socket, mode)
	if err != nil {
		return err
	}
	g := &gateway{life: ctx, conn: conn, node: config.Node}
	routes := http.NewServeMux()
	routes.Handle("POST "+api.PathPrefix+"{method...}", g.authenticated(g.forward))
	routes.Handle("POST "+api.PathPrefix+api.WillName, g.authenticated(g.holdWill))
	routes.Handle("POST "+api.PathPrefix+api.WebLink.Name, g.authenticated(g.webLink))
	server := &http.Server{Handler: routes, ConnContext: withPeer, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	// Calls in flight are cut off: their clients ask again, with the same idempotency key.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := errors.Join(g.preparePage(config), g.serveRemote(ctx, config.HTTPS), g.attend(ctx)); err != nil {
		return errors.Join(err, listener.Close())
	}
	ready()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving %s: %w", config.Socket, err)
	}
	return nil
}

// attend leaves out the gateways of compute nodes, of which there may be thousands.
func (g *gateway) attend(ctx context.Context) error {
	if g.node != "" {
		return nil
	}
	return g.conn.Attend(ctx, "gateway", "", bus.Peer)
}

func (g *gateway) forward(w http.ResponseWriter, r *http.Request, user *users.User) {
	ctx, method := r.Context(), strings.TrimPrefix(r.URL.EscapedPath(), api.PathPrefix)
	if method == api.Submit.Name { // only jobs have traces
		var span trace.Span
		ctx, span = telemetry.Gateway.Start(telemetry.Under(ctx, r.Header.Get(telemetry.Header)), "submit", trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
	}
	body, err := readBody(w, r)
	var code pb.ErrorCode
	if err == nil {
		body, code, err = g.exchange(ctx, user, method, contentType(r), body)
	}
	switch {
	case err != nil:
		refuse(w, r, err)
	case code == answered:
		respond(w, r, http.StatusOK, body)
	default:
		respond(w, r, statusOf(code), body)
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = api.TooLarge()
	}
	return body, err
}

// answered is the code of an answer that is no error.
const answered pb.ErrorCode = -1

// exchange puts a user's call on the bus, and returns the answer as it came.
func (g *gateway) exchange(ctx context.Context, user *users.User, method, contentType string, body []byte) ([]byte, pb.ErrorCode, error) {
	subject, err := g.subject(user, method)
	if err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	header := nats.Header{bus.ContentType: {contentType}}
	if traceparent := telemetry.Traceparent(ctx); traceparent != "" {
		header.Set(telemetry.Header, traceparent)
	}
	answer, err := g.conn.Exchange(ctx, &nats.Msg{Subject: string(subject), Data: body, Header: header})
	if err != nil {
		return nil, 0, err
	}
	if code := answer.Header.Get(bus.ErrorHeader); code != "" {
		return answer.Data, pb.ErrorCode(pb.ErrorCode_value[code]), nil
	}
	return answer.Data, answered, nil
}

func (g *gateway) subject(user *users.User, method string) (bus.Subject, error) {
	const maxMethod, maxNode = 64, 255
	escaped, ofNode := strings.CutPrefix(method, api.TasksName+"/")
	if node, err := url.PathUnescape(escaped); ofNode && err == nil && node != "" && len(node) <= maxNode {
		method = bus.TasksMethod(node)
	} else if method == "" || len(method) > maxMethod || strings.ContainsFunc(method, func(c rune) bool { return (c < 'a' || c > 'z') && c != '_' && c != '-' }) {
		return "", pb.NotFound.Errorf("there is no method %.80q", method)
	}
	if g.node != "" {
		return bus.ComputeNode.Vouched(bus.Name(g.node), bus.Name(user.Name), method), nil
	}
	return g.conn.API(user.Name, method), nil
}
