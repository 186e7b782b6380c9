package dispatcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/rules"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/users"
)

// A group commit takes no more requests once it holds this many events or answers.
const maxGathered = 20_000

// term is one stretch of leading. Its state runs ahead of the log, so any failed append ends it.
type term struct {
	conn   *bus.Conn
	log    *joblog.Log
	config Config
	start  *pb.DispatcherStarted
	group  *errgroup.Group

	// decisions are run one at a time by decide, the only goroutine to touch the next three.
	decisions chan func(now state.Time)
	state     *state.State
	rules     *rules.Rules
	gathering commit

	// durable is the log's end, as far as this term has appended.
	durable   atomic.Uint64
	snapshots snapshotter
	disks     disks
	spaceLow  atomic.Bool
}

func lead(ctx context.Context, conn *bus.Conn, log *joblog.Log, config Config, ready func()) error {
	start, err := introduction(config)
	if err != nil {
		return err
	}
	loaded, at, err := log.Load(ctx, state.Options{KeepBlobs: true})
	if err != nil {
		return err
	}
	_, logBytes, err := log.End(ctx)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	t := &term{conn: conn, log: log, config: config, start: start, state: loaded, decisions: make(chan func(state.Time), 1024)}
	t.group, ctx = errgroup.WithContext(ctx)
	t.durable.Store(uint64(at))
	t.snapshots.log, t.snapshots.leastBytes = log, config.SnapshotBytes
	t.snapshots.grown.Store(int64(logBytes))
	loaded.Observe(newWitness(t))
	t.rules = rules.TakeOver(loaded, rules.Settings{
		NodeTimeout: duration(config.NodeTimeout), MaxLiveSteps: config.MaxLiveSteps,
		KeepEnded: duration(config.KeepEnded), KeepEndedSteps: config.KeepEndedSteps,
	}, now(), start)
	t.checkSpace()
	if err := t.carryOut(ctx, t.seal()); err != nil {
		return err
	}
	if err := errors.Join(t.listen(ctx), conn.Send(bus.DispatcherStarted, start)); err != nil {
		return err
	}
	slog.Info("the dispatcher leads", "cluster", loaded.Cluster, "position", at, "live_steps", loaded.LiveSteps)
	ready()
	t.group.Go(func() error { return t.decide(ctx) })
	return t.group.Wait()
}

func introduction(config Config) (*pb.DispatcherStarted, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	operator, err := new(users.Directory).ByID(uint32(os.Geteuid()))
	if err != nil {
		return nil, fmt.Errorf("the dispatcher's own user: %w", err)
	}
	cluster, _, _ := strings.Cut(cmp.Or(config.ClusterName, host), ".") // clients split job ids at dots
	return &pb.DispatcherStarted{Instance: host + "-" + rand.Text()[:8], Cluster: cluster, Operator: operator.Name}, nil
}

func now() state.Time { return state.At(time.Now()) }

func duration(d time.Duration) state.Duration { return state.Duration(d.Milliseconds()) }

// decide is the group commit. It has no timer: whatever gathers while one append is in flight is the next.
func (t *term) decide(ctx context.Context) error {
	commits, idle := make(chan commit), make(chan struct{}, 1)
	idle <- struct{}{}
	defer close(commits)
	t.group.Go(func() error { return t.commitEach(ctx, commits, idle) })
	ticker := time.NewTicker(rules.TickEvery.Std())
	defer ticker.Stop()
	for {
		decisions, mayCommit := t.decisions, idle
		if t.full() {
			decisions = nil
		}
		if t.rules.Pending() == 0 && len(t.gathering.answers) == 0 {
			mayCommit = nil
		}
		select {
		case decision := <-decisions:
			decision(now())
		case <-mayCommit:
			for len(t.decisions) > 0 && !t.full() {
				(<-t.decisions)(now())
			}
			commits <- t.seal()
		case <-ticker.C:
			if t.checkSpace(); t.conn.IsConnected() {
				t.rules.Tick(now())
			}
		case <-ctx.Done():
			t.gathering.abandon()
			return context.Cause(ctx)
		}
	}
}

func (t *term) full() bool { return t.rules.Pending()+len(t.gathering.answers) >= maxGathered }

// queue hands a decision to the deciding goroutine.
func (t *term) queue(ctx context.Context, decision func(state.Time)) {
	select {
	case t.decisions <- decision:
	case <-ctx.Done():
	}
}
