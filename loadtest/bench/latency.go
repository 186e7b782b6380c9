package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var (
	latencyJobs = flag.Int("latency", 25, "jobs timed for latency")
	idleFor     = flag.Duration("idle", 10*time.Second, "how long an idle cluster is watched")

	_ = register("latency", "from the submit command to the job's own clock reading, on an idle cluster", latency)
	_ = register("idle", "memory and CPU of all the processes of an idle Ballast", idle)
)

func latency(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		rows: []row{{Label: fmt.Sprintf("Latency, median of %d, ms", *latencyJobs), LowerIsBetter: true, Times: 7}},
		configure: func(system cluster.System, options *cluster.Options) {
			if system == cluster.Slurm { // a second timer halves its wait
				options.Args = []string{"--sched", "batch_sched_delay=0,sched_min_interval=0,bf_interval=1"}
			}
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			if err := warm(ctx, c); err != nil {
				return nil, err
			}
			wait, err := medianStart(ctx, c, c.Drain)
			return []float64{wait}, err
		},
	})
}

// medianStart times jobs one by one, and calls settle after each.
func medianStart(ctx context.Context, c *cluster.Cluster, settle func(context.Context) error) (float64, error) {
	submit, err := c.Prepare("job", "date +%s%N >stamp", 1)
	waits := make([]float64, max(*latencyJobs, 1))
	for i := 0; i < len(waits) && err == nil; i++ {
		if waits[i], err = millisecondsToStart(ctx, c, submit); err == nil {
			err = settle(ctx)
		}
	}
	return median(waits), err
}

func millisecondsToStart(ctx context.Context, c *cluster.Cluster, submit func(context.Context) error) (float64, error) {
	stamp := filepath.Join(c.Work, "stamp")
	defer os.Remove(stamp)
	// A pause of any length up to the system's period, so as not to fall in step with its timers.
	period := 200 * time.Millisecond
	if c.System == cluster.Slurm {
		period = time.Second
	}
	time.Sleep(rand.N(period))
	began := time.Now()
	if err := submit(ctx); err != nil {
		return 0, err
	}
	if err := awaitSize(ctx, stamp, 1); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(stamp)
	if err != nil {
		return 0, err
	}
	nanoseconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return time.Unix(0, nanoseconds).Sub(began).Seconds() * 1000, err
}

func idle(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: "Idle, resident memory, MB", LowerIsBetter: true, Bound: 100},
			{Label: "Idle, CPU, % of a core", LowerIsBetter: true, Bound: 1},
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			if err := warm(ctx, c); err != nil {
				return nil, err
			}
			return idleFigures(ctx, c)
		},
	})
}

// idleFigures are the megabytes and the per cent of a core that a cluster's processes take.
func idleFigures(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
	settleErr := sleep(ctx, time.Second)
	before, beforeErr := c.Usage()
	err := sleep(ctx, *idleFor)
	after, afterErr := c.Usage()
	share := float64(after.CPU-before.CPU) / float64(*idleFor)
	return []float64{float64(after.ResidentBytes) / 1e6, 100 * share}, errors.Join(settleErr, err, beforeErr, afterErr)
}
