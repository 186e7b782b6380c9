// Package bus is how services talk: typed requests and messages over NATS.
package bus

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// MaxPayload is the message size that the bus must allow: a request, with room to wrap it in an event.
const MaxPayload = 8 << 20

// clusterReplicas lets a stream outlive one server.
const clusterReplicas = 3

// Conn is one service's connection to the bus.
type Conn struct {
	*nats.Conn
	JS     jetstream.JetStream
	Access Access
	// Host is zero for a service.
	Host Host

	replicas int
	quotas   quotas
	era      era
}

// Connect joins the bus, and rejoins it for as long as it takes whenever it is lost.
func (a Access) Connect(service string, extra ...nats.Option) (*Conn, error) {
	c := &Conn{Access: a, Host: a.Host(), quotas: quotas{rate: cmp.Or(a.UserRate, DefaultUserRate)}}
	options := []nats.Option{
		nats.Name("ballast-" + service),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(100 * time.Millisecond),
		// A request kept through an outage would be carried out long after its caller gave up.
		nats.ReconnectBufSize(-1),
		// The default pings take minutes to notice a paused server.
		nats.PingInterval(2 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Warn("bus error", "service", service, "error", err)
		}),
	}
	if a.user() != nil {
		options = append(options, nats.UserCredentialBytes(a.Credentials))
	}
	if trusted := a.Certificates(); trusted != nil {
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(trusted) {
			return nil, errors.New("the certificate to trust for the bus is damaged")
		}
		options = append(options, nats.Secure(&tls.Config{RootCAs: roots}))
	}
	if c.Host.Name != "" {
		options = append(options, nats.CustomInboxPrefix(c.Host.Inbox()))
	}
	var err error
	if c.Conn, err = nats.Connect(a.URL, append(options, extra...)...); err != nil {
		return nil, fmt.Errorf("cannot join the bus at %s: %w", a.With(nil).URL, err)
	}
	if allowed := c.MaxPayload(); allowed < MaxPayload {
		c.Close()
		return nil, fmt.Errorf("the bus allows messages of %d bytes: set max_payload to %d or more", allowed, MaxPayload)
	}
	if c.replicas = a.Replicas; c.replicas == 0 && c.ConnectedClusterName() != "" {
		c.replicas = clusterReplicas
	}
	c.JS, err = jetstream.New(c.Conn)
	return c, err
}
