// Package bus is how services talk: typed requests and messages over NATS.
package bus

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// MaxPayload is the message size that the bus must allow: a request, with room to wrap it in an event.
const MaxPayload = 8 << 20

// Conn is one service's connection to the bus.
type Conn struct {
	*nats.Conn
	JS jetstream.JetStream

	replicas int
}

// Connect joins the bus, and rejoins it for as long as it takes whenever it is lost.
func Connect(url, service string, options ...nats.Option) (*Conn, error) {
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Name("ballast-" + service),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(100 * time.Millisecond),
		// A request kept through an outage would be carried out long after its caller gave up.
		nats.ReconnectBufSize(-1),
		// The default pings take minutes to notice a paused server.
		nats.PingInterval(5 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Warn("bus error", "service", service, "error", err)
		}),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("cannot join the bus: %w", err)
	}
	if allowed := conn.MaxPayload(); allowed < MaxPayload {
		conn.Close()
		return nil, fmt.Errorf("the bus allows messages of %d bytes: set max_payload to %d or more", allowed, MaxPayload)
	}
	js, err := jetstream.New(conn)
	return &Conn{Conn: conn, JS: js, replicas: 1}, err
}
