// Package scheduler runs the matcher for network domains and proposes its placements to the
// dispatcher. Each domain has a shard of its own, which stores nothing and is rebuilt from the log.
package scheduler

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Config is the scheduler's settings.
type Config struct {
	// Domains are those to schedule. With none, it shares every domain that a node names with the other schedulers.
	Domains []string `envconfig:"SCHEDULER_DOMAINS"`
}

const (
	// alive carries a pb.SchedulerAlive.
	alive      bus.Subject = "ballast.schedulers"
	aliveEvery             = 500 * time.Millisecond
	// A peer silent for this long loses its domains. If it was only slow, two shards propose for a
	// while, and the dispatcher refuses whichever comes second.
	peerTimeout = 2 * time.Second
)

type scheduler struct {
	conn  *bus.Conn
	log   *joblog.Log
	group *errgroup.Group
	self  *pb.SchedulerAlive

	peers   map[string]peer
	domains []string
	// found carries all the domains, whenever there is a new one.
	found chan []string
	stops map[string]context.CancelFunc // by domain
	// A replica is the costly part. So one shard, the scout, is loaded before it has a domain: it finds
	// the domains, and takes the first that falls to this scheduler.
	scout     chan<- string // nil once it has one
	stopScout context.CancelFunc
	// scoutsDomain is set while scout is nil.
	scoutsDomain string
}

// Run schedules until ctx ends.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	s := &scheduler{
		conn: conn, log: log, self: &pb.SchedulerAlive{Instance: rand.Text(), Domains: config.Domains},
		peers: map[string]peer{}, found: make(chan []string), stops: map[string]context.CancelFunc{},
	}
	s.group, ctx = errgroup.WithContext(ctx)
	s.group.Go(func() error { return s.run(ctx, ready) })
	return s.group.Wait()
}

func (s *scheduler) run(ctx context.Context, ready func()) error {
	heard := make(chan *pb.SchedulerAlive)
	if err := bus.Listen(ctx, s.conn, alive, "", func(_ bus.Caller, other *pb.SchedulerAlive) { offer(ctx, heard, other) }); err != nil {
		return err
	}
	defer func() { s.announce(&pb.SchedulerAlive{Instance: s.self.GetInstance(), Leaving: true}) }()
	s.startScout(ctx)
	// Peers hear of this scheduler only once it has loaded the state, and can take over at once.
	select {
	case s.domains = <-s.found:
	case <-ctx.Done():
		return nil
	}
	ready()
	s.announce(s.self)
	ticker := time.NewTicker(aliveEvery)
	defer ticker.Stop()
	for {
		maps.DeleteFunc(s.peers, func(_ string, p peer) bool { return time.Since(p.heard) > peerTimeout })
		s.peers[s.self.GetInstance()] = peer{time.Now(), s.self.GetDomains()}
		s.keep(ctx, share(s.self.GetInstance(), s.peers, s.domains))
		select {
		case s.domains = <-s.found:
		case other := <-heard:
			s.hear(other)
		case <-ticker.C:
			s.announce(s.self)
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *scheduler) announce(news *pb.SchedulerAlive) {
	_ = s.conn.Send(alive, news) // peers take silence for leaving
}

func (s *scheduler) hear(other *pb.SchedulerAlive) {
	if other.GetLeaving() {
		delete(s.peers, other.GetInstance())
		return
	}
	if _, known := s.peers[other.GetInstance()]; !known {
		s.announce(s.self)
	}
	s.peers[other.GetInstance()] = peer{time.Now(), other.GetDomains()}
}

// keep stops and starts shards until there is one for each of these domains and no other.
func (s *scheduler) keep(ctx context.Context, own []string) {
	for domain, stop := range s.stops {
		if !slices.Contains(own, domain) {
			slog.Info("another scheduler takes a domain", "domain", domain)
			stop()
			if delete(s.stops, domain); s.scout == nil && domain == s.scoutsDomain {
				s.startScout(ctx)
			}
		}
	}
	for _, domain := range own {
		if s.stops[domain] != nil {
			continue
		}
		slog.Info("scheduling a domain", "domain", domain)
		assignment := s.scout
		if assignment != nil {
			s.scout, s.scoutsDomain, s.stops[domain] = nil, domain, s.stopScout
		} else {
			assignment, s.stops[domain] = s.startShard(ctx, false)
		}
		assignment <- domain
	}
}

func (s *scheduler) startScout(ctx context.Context) { s.scout, s.stopScout = s.startShard(ctx, true) }

// startShard loads a replica, and schedules the domain that it is then sent.
func (s *scheduler) startShard(ctx context.Context, scouting bool) (chan<- string, context.CancelFunc) {
	ctx, stop := context.WithCancel(ctx)
	assignment := make(chan string, 1)
	s.group.Go(func() error {
		var loaded *shard
		err := persist(ctx, func() (err error) {
			loaded, err = newShard(ctx, s.group, s.conn, s.log)
			return err
		})
		if err != nil || ctx.Err() != nil {
			return err
		}
		if scouting {
			go s.watchDomains(ctx, loaded.replica)
		}
		select {
		case domain := <-assignment:
			return persist(ctx, func() error {
				attempt, unsubscribe := context.WithCancel(ctx)
				defer unsubscribe()
				return loaded.schedule(attempt, domain)
			})
		case <-ctx.Done():
			return nil
		}
	})
	return assignment, stop
}

// persist tries until it succeeds or ctx ends: domains change hands just when the bus is in trouble.
func persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		if _, damaged := errors.AsType[joblog.DataError](err); damaged || err == nil {
			return err
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // asked to stop
		}
		slog.Warn("a shard cannot start; trying again", "error", err)
		time.Sleep(retryPause)
	}
}

func (s *scheduler) watchDomains(ctx context.Context, replica *joblog.Replica) {
	for seen := -1; ctx.Err() == nil; {
		var domains []string
		changed := replica.View(func(cluster *state.State) { domains = cluster.Domains }) // only ever appended to
		if len(domains) != seen {
			seen = len(domains)
			offer(ctx, s.found, domains)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func offer[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
