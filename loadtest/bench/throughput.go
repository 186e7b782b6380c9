package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

var (
	burstJobs  = flag.Int("burst", 2000, "jobs in a burst")
	serialJobs = flag.Int("serial", 500, "submit commands in the serial loop")
	scaleJobs  = flag.Int("scale", 20000, "jobs in the large burst")

	_ = register("bare", "the job's script started with no scheduler", bare)
	_ = register("burst", "many jobs in one submit, to the last end", burst)
	_ = register("serial", "one submit command for each job, to the last end", serial)
	_ = register("scale", "Ballast's rate in a large burst against a usual one", scale)
)

// Every job adds one byte to a file, with no further process: proof that it ran, and ran once.
const (
	tallyFile = "tally"
	tally     = "echo >>" + tallyFile
)

func burst(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		rows: []row{
			{Label: fmt.Sprintf("Burst of %d, jobs/s", *burstJobs), Times: 10},
			{Label: "  CPU of the cluster's own processes, µs a job", LowerIsBetter: true},
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			submit, err := c.Prepare("job", tally, *burstJobs)
			if err = errors.Join(err, warm(ctx, c)); err != nil {
				return nil, err
			}
			before, beforeErr := c.Usage()
			jobsPerSecond, err := rate(ctx, c, *burstJobs, submit)
			if c.System != cluster.Ballast { // the peers work in short-lived processes, which Usage misses
				return []float64{jobsPerSecond}, err
			}
			after, afterErr := c.Usage()
			perJob := float64((after.CPU - before.CPU).Microseconds()) / float64(*burstJobs)
			return []float64{jobsPerSecond, perJob}, errors.Join(err, beforeErr, afterErr)
		},
	})
}

func serial(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		rows: []row{{Label: fmt.Sprintf("Serial, %d submit commands, jobs/s", *serialJobs), Times: 2.5}},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			submit, err := c.Prepare("job", tally, 1)
			if err = errors.Join(err, warm(ctx, c)); err != nil {
				return nil, err
			}
			jobsPerSecond, err := rate(ctx, c, *serialJobs, func(ctx context.Context) (err error) {
				for i := 0; i < *serialJobs && err == nil; i++ {
					err = submit(ctx)
				}
				return err
			})
			return []float64{jobsPerSecond}, err
		},
	})
}

func scale(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: fmt.Sprintf("Burst of %d, jobs/s", *scaleJobs)},
			{Label: fmt.Sprintf("  against a burst of %d, %%", *burstJobs), Bound: 80},
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			if err := warm(ctx, c); err != nil {
				return nil, err
			}
			var rates []float64
			for _, jobs := range []int{*burstJobs, *scaleJobs} {
				submit, err := c.Prepare("job", tally, jobs)
				if err != nil {
					return nil, err
				}
				jobsPerSecond, err := rate(ctx, c, jobs, submit)
				if err != nil {
					return nil, err
				}
				rates = append(rates, jobsPerSecond)
			}
			return []float64{rates[1], 100 * rates[1] / rates[0]}, nil
		},
	})
}

func bare(ctx context.Context, b *bench) error {
	dir, err := os.MkdirTemp(b.base.Parent, "loadtest-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	script := filepath.Join(dir, "job")
	if err := os.WriteFile(script, []byte("#!/bin/sh\n"+tally+"\n"), 0o755); err != nil {
		return err
	}
	var slots errgroup.Group
	slots.SetLimit(b.base.CPUs)
	began := time.Now()
	for range *burstJobs {
		slots.Go(func() error {
			command := exec.CommandContext(ctx, script)
			command.Dir, command.Env = dir, []string{}
			return command.Run()
		})
	}
	if err := slots.Wait(); err != nil {
		return err
	}
	b.notes = append(b.notes, fmt.Sprintf("With no scheduler, this machine starts the job's script %.0f times a second.",
		float64(*burstJobs)/time.Since(began).Seconds()))
	return nil
}

func llsubmit(c *cluster.Cluster, file string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.Run(ctx, "llsubmit", file)
		return err
	}
}

// warm runs one job, so that a system's start-up is not counted.
func warm(ctx context.Context, c *cluster.Cluster) error {
	submit, err := c.Prepare("warm", tally, 1)
	if err == nil {
		_, err = rate(ctx, c, 1, submit)
	}
	return err
}

// rate gives the jobs a second from the call of submit until the system lists none. Each job must run `tally`.
func rate(ctx context.Context, c *cluster.Cluster, jobs int, submit func(context.Context) error) (float64, error) {
	path := filepath.Join(c.Work, tallyFile)
	defer os.Remove(path)
	began := time.Now()
	if err := submit(ctx); err != nil {
		return 0, err
	}
	// A peer has to be polled, which would slow it: leave it alone until the last job has run.
	if c.System != cluster.Ballast {
		if err := awaitSize(ctx, path, jobs); err != nil {
			return 0, err
		}
	}
	if err := c.Drain(ctx); err != nil {
		return 0, err
	}
	took := time.Since(began)
	if ran := size(path); ran != jobs {
		return 0, fmt.Errorf("%d jobs were submitted, but %d ran", jobs, ran)
	}
	return float64(jobs) / took.Seconds(), nil
}

func awaitSize(ctx context.Context, path string, bytes int) error {
	for size(path) < bytes {
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return fmt.Errorf("jobs have written %d of %d bytes to %s: %w", size(path), bytes, filepath.Base(path), err)
		}
	}
	return nil
}

func size(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return int(info.Size())
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err()
}
