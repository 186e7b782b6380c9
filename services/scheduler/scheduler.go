// Package scheduler runs the matcher for network domains and proposes its placements to the
// dispatcher. Each domain has a shard of its own, which stores nothing and is rebuilt from the log.
package scheduler

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
)

// Config is the scheduler's settings.
type Config struct {
	// Domains are those to schedule. With none, it schedules every domain that a node names.
	Domains []string `envconfig:"SCHEDULER_DOMAINS"`
}

// Run schedules until ctx ends.
func Run(ctx context.Context, conn *bus.Conn, config Config, ready func()) error {
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	start := func(domain string) {
		group.Go(func() error {
			s, err := newShard(ctx, group, conn, log)
			if err != nil {
				return err
			}
			return s.schedule(ctx, domain)
		})
	}
	for _, domain := range config.Domains {
		start(domain)
	}
	if len(config.Domains) == 0 {
		// A replica is the costly part, so the first shard's also serves to find the other domains.
		first, err := newShard(ctx, group, conn, log)
		if err != nil {
			return err
		}
		var known []string
		group.Go(func() error {
			return first.watchDomains(ctx, func(domain string) {
				if len(known) == 0 {
					group.Go(func() error { return first.schedule(ctx, domain) })
				} else if slices.Contains(known, domain) {
					return
				} else {
					start(domain)
				}
				known = append(known, domain)
			})
		})
	}
	ready()
	return group.Wait()
}
