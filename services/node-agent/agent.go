// Package nodeagent joins one machine to the cluster. It registers the node, passes the
// dispatcher's orders to the starter, and reports what the starter saw. It keeps nothing that
// matters, so it can be killed at any moment.
package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/version"
	"github.com/ballast-sched/ballast/services/node-agent/internal/footprint"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// Run serves a node until ctx ends, and leaves its jobs running. It calls ready once the node is first registered.
func Run(ctx context.Context, conn *bus.Conn, cfg Config, ready func()) error {
	spec, settings, err := cfg.resolve()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(cfg.Dir, "agent.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another agent is using %s: stop it, or give this one its own directory", cfg.Dir)
	}
	if cfg.Started != nil {
		cfg.Started()
	}
	if err := serveTasks(ctx, conn, &cfg); err != nil {
		return err
	}
	ready = sync.OnceFunc(ready)
	for {
		a := &agent{cfg: &cfg, spec: spec, bus: conn, ready: ready, caughtUp: make(chan struct{}), log: slog.With("node", cfg.Name)}
		err := a.run(ctx, settings)
		if ctx.Err() != nil {
			return nil
		}
		switch {
		case errors.Is(err, errStarterOutdated):
			a.log.Info("starting a new starter", "cause", err)
		case errors.Is(err, errStarterGone):
			a.log.Error("starting a new starter", "cause", err)
		default:
			return fmt.Errorf("node %s: %w", cfg.Name, err)
		}
	}
}

var trim = sync.OnceFunc(footprint.Trim)

var (
	errStarterGone     = errors.New("the starter has gone")
	errStarterOutdated = errors.New("the starter is of another release, and has no jobs left")
)

// agent lasts as long as one connection to the starter.
type agent struct {
	cfg     *Config
	spec    *pb.NodeSpec
	bus     *bus.Conn
	ready   func()
	log     *slog.Logger
	starter *wire.Conn
	journal string
	held    *ledger
	// caughtUp tells whoever waits on it that a heartbeat's answer showed no order to be missing.
	caughtUp chan struct{}
}

func (a *agent) run(ctx context.Context, settings *wire.Settings) error {
	starter, first, err := meetStarter(ctx, a.cfg.Dir, settings)
	if err != nil {
		return err
	}
	defer hangUp(starter)
	a.log.Debug("met the starter", "containment", first.GetWelcome().GetContainment(), "running", len(first.GetWelcome().GetRunning()))
	a.starter, a.journal, a.held = starter, first.GetWelcome().GetJournal(), newLedger()
	for _, attempt := range first.GetWelcome().GetRunning() {
		a.held.add(wire.IDOf(attempt))
	}

	group, ctx := errgroup.WithContext(ctx)
	a.hear(ctx, first)
	group.Go(func() error { return a.listen(ctx) })
	group.Go(func() error { return a.takeOrders(ctx) })
	group.Go(func() error { return a.report(ctx) })
	group.Go(func() error { return a.checkHealth(ctx) })
	group.Go(func() error { return a.leave(ctx) })
	if welcome := first.GetWelcome(); welcome.GetVersion() != version.Version && len(welcome.GetRunning()) > 0 {
		group.Go(func() error { return a.retireStarter(ctx) })
	}
	return group.Wait()
}

// retireStarter ends this agent once the node is idle. The starter then exits, unless a job has come meanwhile.
func (a *agent) retireStarter(ctx context.Context) error {
	// The pause lets clients collect their jobs' last output.
	const pause = time.Second
	for {
		if err := a.held.await(ctx, func() bool { return len(a.held.running) == 0 }); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		if len(a.held.all()) == 0 {
			return errStarterOutdated
		}
	}
}

func (a *agent) subject(topic string) bus.Subject { return bus.Node(bus.Name(a.cfg.Name), topic) }

func (a *agent) tell(message *wire.ToStarter) error {
	if err := a.starter.Send(message); err != nil {
		return fmt.Errorf("%w: %w", errStarterGone, err)
	}
	return nil
}

// listen takes in what the starter says.
func (a *agent) listen(ctx context.Context) error {
	defer a.starter.InterruptWhen(ctx)()
	for {
		message := &wire.FromStarter{}
		if err := a.starter.Receive(message); err != nil {
			return fmt.Errorf("%w: %w", errStarterGone, err)
		}
		a.hear(ctx, message)
	}
}

func (a *agent) hear(ctx context.Context, message *wire.FromStarter) {
	a.held.record(message.GetEnded(), message.GetFault())
	for _, call := range message.GetRollCalls() {
		go a.callRoll(ctx, call)
	}
}
