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
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/unixsock"
	"github.com/ballast-sched/ballast/pkg/users"
)

// Config is the gateway's settings.
type Config struct {
	// Socket is the Unix socket to serve.
	Socket string
}

// answerTimeout is longer than any service takes, a wait's long poll included.
const answerTimeout = 25 * time.Second

type gateway struct {
	conn  *bus.Conn
	users users.Directory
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
	g := &gateway{conn: conn}
	routes := http.NewServeMux()
	routes.Handle("POST "+api.PathPrefix+"{method}", g.authenticated(g.forward))
	server := &http.Server{Handler: routes, ConnContext: withPeer, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	// Calls in flight are cut off: their clients ask again, with the same idempotency key.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	ready()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving %s: %w", config.Socket, err)
	}
	return nil
}

func (g *gateway) forward(w http.ResponseWriter, r *http.Request, user *users.User) {
	method := r.PathValue("method")
	if len(method) > 64 || strings.ContainsFunc(method, func(c rune) bool { return (c < 'a' || c > 'z') && c != '_' && c != '-' }) {
		refuse(w, r, pb.NotFound.Errorf("there is no method %q", method))
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = api.TooLarge()
	}
	if err != nil {
		refuse(w, r, err)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	answer, err := g.conn.Exchange(ctx, &nats.Msg{
		Subject: string(bus.API(bus.Name(user.Name), method)), Data: body, Header: nats.Header{bus.ContentType: {contentType(r)}},
	})
	if err != nil {
		refuse(w, r, err)
		return
	}
	status := http.StatusOK
	if code := answer.Header.Get(bus.ErrorHeader); code != "" {
		status = statusOf(pb.ErrorCode(pb.ErrorCode_value[code]))
	}
	respond(w, r, status, answer.Data)
}
