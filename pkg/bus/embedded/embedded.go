// Package embedded runs a nats-server inside the process, for a one-machine cluster.
package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/bus"
)

// urlFile holds the bus's address and the services' password, for services started by themselves.
const urlFile = "bus.url"

// Server is a running bus. It listens on loopback, needs a password, and syncs every write.
type Server struct {
	// URL includes the services' credentials.
	URL    *url.URL
	server *server.Server
}

// ReadURL returns the address, with credentials, of the bus that keeps its data in dir.
func ReadURL(dir string) (*url.URL, error) {
	text, err := os.ReadFile(filepath.Join(dir, urlFile))
	if err != nil {
		return nil, err
	}
	return url.Parse(strings.TrimSpace(string(text)))
}

// Start runs a bus on the data in dir. It keeps the last run's password and, if that is free, its
// port, so that services outside the process find it again.
func Start(ctx context.Context, dir string) (*Server, error) {
	address, err := ReadURL(dir)
	if errors.Is(err, fs.ErrNotExist) {
		address, err = &url.URL{Scheme: "nats", Host: "127.0.0.1:0", User: url.UserPassword("services", rand.Text())}, nil
	}
	if err != nil {
		return nil, err
	}
	store := filepath.Join(dir, "bus")
	if err := os.MkdirAll(store, 0o700); err != nil {
		return nil, err
	}
	password, _ := address.User.Password()
	natsServer, err := server.NewServer(&server.Options{
		ServerName: "ballast", Host: "127.0.0.1", Port: freePort(ctx, address), NoSigs: true,
		Username: address.User.Username(), Password: password,
		JetStream: true, StoreDir: store, SyncAlways: true, MaxPayload: bus.MaxPayload, DisableJetStreamBanner: true,
	})
	if err != nil {
		return nil, err
	}
	log := &logger{fatal: make(chan string, 1)}
	natsServer.SetLogger(log, false, false)
	natsServer.Start()
	s := &Server{URL: address, server: natsServer}
	select {
	case cause := <-log.fatal:
		err = fmt.Errorf("the bus did not start: %s", cause)
	default:
		if !natsServer.ReadyForConnections(time.Minute) {
			err = errors.New("the bus did not start within a minute")
			break
		}
		address.Host = natsServer.Addr().String()
		err = renameio.WriteFile(filepath.Join(dir, urlFile), []byte(address.String()+"\n"), 0o600)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func freePort(ctx context.Context, last *url.URL) int {
	port, _ := strconv.Atoi(last.Port())
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", last.Host)
	if err != nil || probe.Close() != nil || port == 0 {
		return server.RANDOM_PORT
	}
	return port
}

// Connect joins the bus from inside the process.
func (s *Server) Connect(service string) (*bus.Conn, error) {
	return bus.Connect(s.URL.String(), service, nats.InProcessServer(s.server))
}

// Stop shuts the bus down and waits until its files are closed.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// logger passes the server's warnings and errors on to slog.
type logger struct{ fatal chan string }

func (*logger) Noticef(format string, args ...any) {
	slog.Debug("bus: " + fmt.Sprintf(format, args...))
}

func (*logger) Warnf(format string, args ...any) {
	// The password is random, and lives in a file that only its owner reads.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		slog.Warn("bus: " + fmt.Sprintf(format, args...))
	}
}

func (*logger) Errorf(format string, args ...any) { slog.Error("bus: " + fmt.Sprintf(format, args...)) }

func (l *logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}

func (*logger) Debugf(string, ...any) {}
func (*logger) Tracef(string, ...any) {}
