package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/loadtest/cluster"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var (
	arrayTasks = flag.Int("array", 1_000_000, "tasks in the array")
	queuedJobs = flag.Int("queued", 100_000, "separate jobs that wait while the queue is listed")
	listers    = flag.Int("listers", 50, "clients that each list that queue once a second")

	_ = register("array", "sbatch of one large array, until it is accepted", array)
	_ = register("queue", "listings, look-ups and a new job's start, with a long queue", queue)
)

func array(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows:    []row{{Label: fmt.Sprintf("Array of %d tasks accepted, ms", *arrayTasks), LowerIsBetter: true, Bound: 1000}},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			// The throttle leaves the machine to the next measure while the cluster is stopped.
			taken, err := timeCommand(ctx, c, 1, "sbatch", fmt.Sprintf("--array=1-%d%%1", *arrayTasks), "-o", "/dev/null", "--wrap", "sleep 600")
			return []float64{taken}, err
		},
	})
}

func queue(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: []cluster.System{cluster.Ballast, cluster.Slurm},
		rows: []row{
			{Label: fmt.Sprintf("squeue of %d jobs, ms", *queuedJobs), LowerIsBetter: true, Times: 3},
			{Label: "llq of them (Slurm: squeue), ms", LowerIsBetter: true, Times: 3},
			{Label: "scontrol show job, ms", LowerIsBetter: true, Times: 1},
			{Label: "llq of one (Slurm: scontrol), ms", LowerIsBetter: true, Times: 1},
			{Label: fmt.Sprintf("Latency with %d clients listing (Slurm: idle and empty), ms", *listers), LowerIsBetter: true, Times: 1},
		},
		configure: func(system cluster.System, options *cluster.Options) {
			if system == cluster.Slurm { // as for latency
				options.Args = []string{"--sched", "batch_sched_delay=0,sched_min_interval=0,bf_interval=1"}
			}
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			if c.System == cluster.Slurm {
				return slurmQueue(ctx, c)
			}
			return ballastQueue(ctx, c, &b.notes)
		},
	})
}

const listings, lookUps = 5, 51

func slurmQueue(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
	latency, err := medianStart(ctx, c, c.Drain)
	if err != nil {
		return nil, err
	}
	err = fill(ctx, 8, func(ctx context.Context) error {
		_, err := c.Run(ctx, "sbatch", "-Q", "-H", "-t", "10", "--wrap", "true")
		return err
	})
	if err := errors.Join(err, countListed(ctx, c)); err != nil {
		return nil, err
	}
	list, err1 := timeCommand(ctx, c, listings, "squeue")
	one, err2 := timeCommand(ctx, c, lookUps, "scontrol", "show", "job", strconv.Itoa(*queuedJobs/2+*latencyJobs))
	return []float64{list, list, one, one, latency}, errors.Join(err1, err2)
}

func ballastQueue(ctx context.Context, c *cluster.Cluster, notes *[]string) ([]float64, error) {
	const submitters = 64
	gateway := client.New(c.Getenv("BALLAST_SOCKET"))
	gateway.KeepConnections(submitters)
	err := fill(ctx, submitters, func(ctx context.Context) error {
		_, err := gateway.Submit(ctx, &pb.JobSpec{
			Name: "wrap", Dialect: pb.Dialect_DIALECT_SLURM, Script: "#!/bin/sh\ntrue\n", SubmitDir: c.Work,
			Steps: []*pb.StepSpec{{UserHold: true, Request: &pb.Request{WallLimitS: 600}}},
		})
		return err
	})
	if err := errors.Join(err, countListed(ctx, c)); err != nil {
		return nil, err
	}
	id := strconv.Itoa(*queuedJobs / 2)
	squeue, err1 := timeCommand(ctx, c, listings, "squeue")
	llq, err2 := timeCommand(ctx, c, listings, "llq")
	scontrol, err3 := timeCommand(ctx, c, lookUps, "scontrol", "show", "job", id)
	llqOne, err4 := timeCommand(ctx, c, lookUps, "llq", id)

	began := time.Now()
	stop := keepListing(ctx, c)
	latency, err5 := medianStart(ctx, c, func(context.Context) error { return nil })
	listed, err6 := stop()
	*notes = append(*notes, fmt.Sprintf("The %d clients, each of which waits for its last listing, finished %.1f listings a second between them.",
		*listers, float64(listed)/time.Since(began).Seconds()))
	return []float64{squeue, llq, scontrol, llqOne, latency}, errors.Join(err1, err2, err3, err4, err5, err6)
}

func fill(ctx context.Context, submitters int, submit func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var submitted atomic.Int64
	for range submitters {
		group.Go(func() (err error) {
			for err == nil && submitted.Add(1) <= int64(*queuedJobs) {
				err = submit(ctx)
			}
			return err
		})
	}
	return group.Wait()
}

func countListed(ctx context.Context, c *cluster.Cluster) error {
	listing, err := c.Run(ctx, "squeue", "-h")
	if lines := strings.Count(listing, "\n"); err == nil && lines != *queuedJobs {
		return fmt.Errorf("squeue lists %d jobs, not %d", lines, *queuedJobs)
	}
	return err
}

// timeCommand returns the median of the milliseconds that a command takes, with its output discarded.
func timeCommand(ctx context.Context, c *cluster.Cluster, runs int, name string, args ...string) (float64, error) {
	taken := make([]float64, runs)
	for i := range taken {
		command, began := c.Command(ctx, name, args...), time.Now()
		if err := command.Run(); err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
		taken[i] = time.Since(began).Seconds() * 1000
	}
	return median(taken), nil
}

// keepListing starts the clients. Stopping them lets their listings finish, and returns the count of all.
func keepListing(ctx context.Context, c *cluster.Cluster) (stop func() (int64, error)) {
	var group errgroup.Group
	var listed atomic.Int64
	listing, cancel := context.WithCancel(ctx)
	for range *listers {
		group.Go(func() error {
			for pause := rand.N(time.Second); sleep(listing, pause) == nil && listing.Err() == nil; listed.Add(1) {
				next := time.Now().Add(time.Second)
				if err := c.Command(ctx, "squeue").Run(); err != nil {
					return fmt.Errorf("a listing client: %w", err)
				}
				pause = time.Until(next)
			}
			return nil
		})
	}
	_ = sleep(ctx, 2*time.Second) // until all are under way; the next call reports an interrupt
	return func() (int64, error) {
		cancel()
		err := group.Wait()
		return listed.Load(), err
	}
}
