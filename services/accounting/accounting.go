// Package accounting follows the job log into a database of history and usage, publishes the
// fairshare standings, keeps the projects' standing in line with their balances, and answers
// queries on all of these. Nothing waits for it: jobs run while it or its database is away.
package accounting

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// Config is the service's settings.
type Config struct {
	// Dir holds the SQLite file that is used when there is no DatabaseURL.
	Dir string `ignored:"true"`
	// DatabaseURL names a PostgreSQL or CockroachDB database.
	DatabaseURL string `envconfig:"DATABASE_URL"`
}

const (
	// startPatience is how long the service delays the cluster's start, so that an unusable database is refused at once.
	startPatience = 2 * time.Second
	// queryTimeout bounds the work for one answer; the caller has given up by then.
	queryTimeout = 8 * time.Second
	retryPause   = 500 * time.Millisecond
)

type service struct {
	conn  *bus.Conn
	log   *joblog.Log
	store *store.Store
	// warnings keeps the clients' retries from filling the log.
	warnings rate.Sometimes

	mutex   sync.Mutex
	session *session // nil while there is none
	// opened is closed when a session begins.
	opened chan struct{}
	// trouble is why the last session ended or could not begin.
	trouble error
}

// Run serves until ctx ends. It fails only on settings or stored data that trying again cannot mend.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	database, err := store.Open(config.DatabaseURL, config.Dir)
	if err != nil {
		return err
	}
	defer database.Close()
	s := &service{conn: conn, log: log, store: database, warnings: rate.Sometimes{Interval: time.Minute}, opened: make(chan struct{})}
	if err := errors.Join(
		serve(ctx, s, api.History, (*session).history),
		serve(ctx, s, api.Usage, (*session).usage),
		serve(ctx, s, api.Shares, (*session).shares),
		serve(ctx, s, api.Priorities, (*session).priorities),
		serve(ctx, s, api.Accounts, (*session).accounts),
		serve(ctx, s, api.Ledger, (*session).ledger),
		bus.Serve(ctx, conn, api.ChangeAccounts, s.changeAccounts),
		conn.Attend(ctx, "accounting", "", bus.Peer),
	); err != nil {
		return err
	}
	ready = sync.OnceFunc(ready)
	defer time.AfterFunc(startPatience, ready).Stop()
	for {
		err := s.runSession(ctx, ready)
		if ctx.Err() != nil {
			return nil
		}
		if _, damaged := errors.AsType[joblog.DataError](err); damaged || errors.Is(err, store.ErrUnusable) {
			return err
		}
		ready()
		s.noteTrouble(err)
		pause(ctx, retryPause)
	}
}

func (s *service) runSession(ctx context.Context, ready func()) error {
	current, err := s.load(ctx)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	s.session, s.trouble = current, nil
	close(s.opened)
	s.mutex.Unlock()
	defer func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.session, s.opened = nil, make(chan struct{})
	}()
	ready()
	return current.run(ctx)
}

func (s *service) noteTrouble(err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.trouble == nil {
		slog.Warn("accounting is held up, and keeps trying; jobs run meanwhile", "database", s.store.Name, "error", err)
	}
	s.trouble = err
}

// current returns the session once it shows all that has been acknowledged to anyone.
func (s *service) current(ctx context.Context) (*session, error) {
	for {
		s.mutex.Lock()
		current, opened, trouble := s.session, s.opened, s.trouble
		s.mutex.Unlock()
		if current != nil {
			return current, current.catchUp(ctx)
		}
		if trouble != nil && !errors.Is(trouble, store.ErrOvertaken) {
			return nil, errNoDatabase()
		}
		select {
		case <-opened:
		case <-ctx.Done():
			return nil, errNoDatabase()
		}
	}
}

func errNoDatabase() error {
	return pb.Unavailable.Errorf("the accounting database does not answer: jobs run as usual and nothing is lost; try again later, or tell an admin")
}

// databaseError keeps the cause, which may name hosts and roles, for the admins' log.
func (s *service) databaseError(err error) error {
	if _, ours := errors.AsType[*pb.Error](err); ours || err == nil {
		return err
	}
	s.warnings.Do(func() { slog.Warn("a query failed", "database", s.store.Name, "error", err) })
	return errNoDatabase()
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func serve[Request, Response proto.Message](ctx context.Context, s *service, method api.Method[Request, Response],
	answer func(*session, context.Context, string, Request) (Response, error),
) error {
	return bus.Serve(ctx, s.conn, method, func(ctx context.Context, user string, request Request) (response Response, err error) {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		current, err := s.current(ctx)
		if err == nil {
			response, err = answer(current, ctx, user, request)
		}
		return response, s.databaseError(err)
	})
}
