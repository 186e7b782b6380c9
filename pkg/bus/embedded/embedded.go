// Package embedded runs a nats-server inside the process: a one-machine cluster's, or one server of a larger bus.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/credentials"
)

// ConfigFile is where, in a server's directory, `ballastd init` puts its settings.
const ConfigFile = "config/nats.conf"

// Server is a running bus. It takes only the cluster's credentials, and syncs every write.
type Server struct {
	// Access is what Connect uses. Start sets it to the services'.
	Access bus.Access
	server *server.Server
	// storing ends with the first failed write.
	storing context.Context
}

// Start runs a one-machine bus on loopback, on the data in dir. It keeps the last run's key and,
// if that is free, its port, so that clients outside the process find it again.
func Start(ctx context.Context, dir string) (*Server, error) {
	store := filepath.Join(dir, "bus")
	if err := os.MkdirAll(store, 0o700); err != nil {
		return nil, err
	}
	last, _ := bus.ReadAccess(dir) // what is missing is made anew
	if last.Certificates() != nil {
		return nil, fmt.Errorf("%s belongs to a cluster on many machines: give another --dir", dir)
	}
	authority, err := credentials.Load(filepath.Join(dir, credentials.KeyFile))
	if streams, _ := os.ReadDir(filepath.Join(store, "jetstream")); errors.Is(err, fs.ErrNotExist) && len(streams) > 0 {
		// A new key would open a new account, in which the queue is empty.
		return nil, fmt.Errorf("%s holds a job log but no %s: restore that from a backup, or give another --dir", dir, credentials.KeyFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		authority, err = credentials.Create(filepath.Join(dir, credentials.KeyFile))
		last.Credentials = nil
	}
	if err != nil {
		return nil, err
	}
	options := &server.Options{
		ServerName: "ballast", Host: "127.0.0.1", Port: freePort(ctx, last.URL),
		JetStream: true, StoreDir: store, SyncAlways: true, MaxPayload: bus.MaxPayload,
		// The default refuses streams whose limits add up to more than is free. The dispatcher watches the disk itself.
		JetStreamMaxStore: 1 << 60,
	}
	if err := trust(options, authority); err != nil {
		return nil, err
	}
	s, err := start(options)
	if err != nil {
		return nil, err
	}
	if s.Access = (bus.Access{URL: s.URL(), Credentials: last.Credentials}); len(last.Credentials) == 0 {
		s.Access.Credentials, err = authority.Services()
	}
	if err == nil && (s.Access.URL != last.URL || len(last.Credentials) == 0) {
		err = s.Access.Write(dir)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func trust(options *server.Options, authority *credentials.Authority) error {
	trusted, err := authority.Trust()
	if err != nil {
		return err
	}
	operator, err := jwt.DecodeOperatorClaims(trusted.Operator)
	if err != nil {
		return err
	}
	accounts, err := server.NewDirAccResolver(filepath.Join(options.StoreDir, "accounts"), 0, 0, server.NoDelete)
	if err != nil {
		return err
	}
	for key, account := range trusted.Accounts {
		// One that is there may hold revocations.
		if stored, _ := accounts.LoadAcc(key); stored == "" {
			err = errors.Join(err, accounts.Store(key, account))
		}
	}
	options.TrustedOperators, options.SystemAccount, options.AccountResolver = []*jwt.OperatorClaims{operator}, trusted.SystemAccount, accounts
	return err
}

// StartConfigured runs the server that ConfigFile describes, in the working directory.
func StartConfigured() (*Server, error) {
	options, err := server.ProcessConfigFile(ConfigFile)
	if err != nil {
		return nil, err
	}
	return start(options)
}

func start(options *server.Options) (*Server, error) {
	options.NoSigs = true
	natsServer, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	storing, fail := context.WithCancelCause(context.Background())
	log := &logger{fatal: make(chan string, 1), fail: fail}
	natsServer.SetLogger(log, false, false)
	natsServer.Start()
	s := &Server{server: natsServer, storing: storing}
	select {
	case cause := <-log.fatal:
		err = fmt.Errorf("the bus did not start: %s", cause)
	default:
		if natsServer.ReadyForConnections(time.Minute) {
			return s, nil
		}
		err = errors.New("the bus did not start within a minute")
	}
	s.Stop()
	return nil, err
}

func freePort(ctx context.Context, lastURL string) int {
	last, err := url.Parse(lastURL)
	if err != nil || last.Port() == "" {
		return server.RANDOM_PORT
	}
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+last.Port())
	if err != nil || probe.Close() != nil {
		return server.RANDOM_PORT
	}
	port, _ := strconv.Atoi(last.Port()) // it has just been listened on
	return port
}

// URL is where the server listens.
func (s *Server) URL() string { return s.server.ClientURL() }

// Connect joins the bus from inside the process.
func (s *Server) Connect(service string) (*bus.Conn, error) {
	// Pings would only mistake a busy machine for a broken link.
	return s.Access.Connect(service, nats.InProcessServer(s.server), nats.PingInterval(nats.DefaultPingInterval))
}

// Reload reads ConfigFile and the certificates again. Connections stay open.
func (s *Server) Reload() error { return s.server.Reload() }

// Stop shuts the bus down and waits until its files are closed.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// logger passes the server's warnings and errors on to slog.
type logger struct {
	fatal chan string
	fail  context.CancelCauseFunc
}

func (*logger) Noticef(format string, args ...any) {
	slog.Debug("bus: " + fmt.Sprintf(format, args...))
}

func (*logger) Warnf(format string, args ...any) { slog.Warn("bus: " + fmt.Sprintf(format, args...)) }

func (l *logger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	slog.Error("bus: " + message)
	l.noteFailure(message)
}

func (l *logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}

func (*logger) Debugf(string, ...any) {}
func (*logger) Tracef(string, ...any) {}
