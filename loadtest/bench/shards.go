package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var (
	shardDomains = flag.Int("domains", 2, "network domains in the measure of shards")

	_ = register("shards", "proposals refused during a burst that every domain could run", shards)
)

func shards(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: fmt.Sprintf("Burst of %d on %d domains, jobs/s", *burstJobs, *shardDomains)},
			{Label: "  proposals lost, %", LowerIsBetter: true, Bound: 5},
		},
		configure: func(_ cluster.System, options *cluster.Options) {
			options.Nodes, options.CPUs = *shardDomains, max(options.CPUs / *shardDomains, 1)
			options.Args, options.Env = []string{"--domains", fmt.Sprint(*shardDomains)}, []string{"BALLAST_LOG_LEVEL=debug"}
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			submit, err := c.Prepare("job", tally, *burstJobs)
			if err != nil {
				return nil, err
			}
			jobsPerSecond, err := rate(ctx, c, *burstJobs, submit)
			lost, logErr := percentRefused(c.Log())
			return []float64{jobsPerSecond, lost}, errors.Join(err, logErr)
		},
	})
}

// percentRefused adds up the schedulers' log lines. With no cancels or failures, only another shard causes a refusal.
func percentRefused(log string) (float64, error) {
	text, err := os.ReadFile(log)
	if err != nil {
		return 0, err
	}
	var proposed, refused int
	for line := range strings.Lines(string(text)) {
		var some, lost int
		_, counts, _ := strings.Cut(line, " proposals=")
		if _, err := fmt.Sscanf(counts, "%d refused=%d", &some, &lost); err == nil {
			proposed, refused = proposed+some, refused+lost
		}
	}
	if proposed == 0 {
		return 0, errors.New("the schedulers logged no proposals")
	}
	return 100 * float64(refused) / float64(proposed), nil
}
