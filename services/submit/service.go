// Package submit is the front door: it admits jobs and passes commands on to the dispatcher, and
// answers queries about live jobs and nodes from a replica of its own, so that no reader slows a decision.
package submit

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/telemetry"
	"github.com/ballast-sched/ballast/pkg/users"
)

type service struct {
	conn    *bus.Conn
	courier *courier
	replica *joblog.Replica
	// ledger observes the replica's state, and is read under its lock.
	ledger *limits.Ledger
	users  users.Directory
	// scans bounds the listings being built at once, so that readers leave processors for everything else.
	scans chan struct{}

	beatsMutex sync.Mutex
	beats      map[string]*pb.HeartbeatRequest // the last of each node
	skews      map[string]time.Duration        // how far ahead its clock then was
}

// Config is the service's settings.
type Config struct {
	// ClusterKey is the file with which credentials are signed. Without it, none are issued.
	ClusterKey string `split_words:"true"`
}

// Run serves until ctx ends.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	s := &service{
		conn: conn, courier: startCourier(ctx, conn), scans: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
		beats: map[string]*pb.HeartbeatRequest{}, skews: map[string]time.Duration{},
	}
	if s.replica, err = log.NewReplica(ctx, func(loaded *state.State) { s.ledger = limits.NewLedger(loaded) }); err != nil {
		return err
	}
	if err := errors.Join(
		bus.Serve(ctx, conn, api.Submit, s.submit),
		bus.Serve(ctx, conn, api.Control, s.control),
		bus.Serve(ctx, conn, api.Admin, s.admin),
		bus.Serve(ctx, conn, api.Jobs, s.jobs),
		bus.Serve(ctx, conn, api.Wait, s.wait),
		bus.Serve(ctx, conn, api.Nodes, s.nodes),
		bus.Serve(ctx, conn, api.Cluster, s.cluster),
		s.serveForecasts(ctx),
		s.serveVerbs(ctx),
		s.serveViews(ctx),
		s.serveDoctor(ctx, log),
		s.serveCredentials(ctx, config.ClusterKey),
		s.relayVouched(ctx),
		bus.Listen(ctx, conn, bus.Node(bus.Any, bus.Heartbeat), "", s.noteHeartbeat),
	); err != nil {
		return err
	}
	s.serveIntake(ctx)
	s.observe(ctx, log)
	if telemetry.Tracing() {
		go s.traceWaits(ctx)
	}
	ready()
	return s.replica.Follow(ctx)
}
