package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/loadtest/cluster"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

var (
	rounds    = flag.Int("rounds", 3, "how often failover causes each fault")
	only      = flag.String("fault", "", "the one fault to cause, by its name in the table")
	burstJobs = flag.Int("burst", 10_000, "the jobs in a burst")
)

type fault struct {
	name   string
	target time.Duration
	signal syscall.Signal
	victim func(ctx context.Context, c *replicated.Cluster, round int) *replicated.Process
}

func faults() []fault {
	dispatcher := func(_ context.Context, c *replicated.Cluster, _ int) *replicated.Process { return c.ActiveDispatcher() }
	either := func(service string) func(context.Context, *replicated.Cluster, int) *replicated.Process {
		return func(_ context.Context, c *replicated.Cluster, round int) *replicated.Process {
			return c.Processes(service)[round%2]
		}
	}
	return []fault{
		{"kill-dispatcher", 5 * time.Second, syscall.SIGKILL, dispatcher},
		{"kill-scheduler", 5 * time.Second, syscall.SIGKILL, either("scheduler")},
		{"kill-submit", 5 * time.Second, syscall.SIGKILL, either("submit")},
		{"kill-leader", 15 * time.Second, syscall.SIGKILL, logLeader},
		{"pause-leader", 15 * time.Second, syscall.SIGSTOP, logLeader},
	}
}

// logLeader waits until the job log has all its copies.
func logLeader(ctx context.Context, c *replicated.Cluster, _ int) *replicated.Process {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if leader, err := c.LogLeader(ctx); err == nil {
			return leader
		}
	}
	return nil
}

// failover strikes while jobs flow, and times a job for every node, from the fault until all have run and been waited for.
func failover(ctx context.Context, c *replicated.Cluster) error {
	gateway := client.New(c.Socket())
	flowing, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() {
		for ; flowing.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_ = runOn(flowing, gateway, "") // only the timed jobs count
		}
	})
	var missed error
	for _, f := range faults() {
		if *only != "" && *only != f.name {
			continue
		}
		fmt.Printf("%-16s target %2.0f s, resumed after", f.name, f.target.Seconds())
		for round := range *rounds {
			took, err := f.strike(ctx, c, gateway, round)
			if err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			if fmt.Printf(" %5.1f", took.Seconds()); took > f.target {
				missed = errors.New("a target was missed")
			}
		}
		fmt.Println()
	}
	return missed
}

func (f fault) strike(ctx context.Context, c *replicated.Cluster, gateway *client.Client, round int) (time.Duration, error) {
	logLeader(ctx, c, round)
	time.Sleep(3 * time.Second) // for those that have just come back to take their share
	victim := f.victim(ctx, c, round)
	if victim == nil {
		return 0, errors.New("found nothing to strike")
	}
	began := time.Now()
	if f.signal == syscall.SIGKILL {
		victim.End(f.signal)
	} else {
		victim.Signal(f.signal)
	}
	failures := make([]error, c.Nodes)
	var jobs sync.WaitGroup
	for i, node := range c.Processes("node") {
		jobs.Go(func() { failures[i] = runOn(ctx, gateway, node.Name) })
	}
	jobs.Wait()
	took := time.Since(began)
	if victim.Signal(syscall.SIGCONT); !victim.Running() {
		failures = append(failures, victim.Start(ctx))
	}
	return took, errors.Join(failures...)
}

func runOn(ctx context.Context, gateway *client.Client, node string) error {
	step := &pb.StepSpec{Request: &pb.Request{}, Launch: &pb.Launch{Executable: "/bin/true", Output: os.DevNull}}
	if node != "" {
		step.Request.Requirements = fmt.Sprintf("Machine == %q", node)
	}
	queued, err := client.Call(ctx, gateway, api.Submit, &pb.SubmitRequest{IdempotencyKey: rand.Text(), Job: &pb.JobSpec{SubmitDir: "/", Steps: []*pb.StepSpec{step}}})
	if err != nil {
		return err
	}
	ended, err := gateway.Wait(ctx, &pb.WaitRequest{Jobs: []*pb.JobRef{{Job: queued.GetJob()}}})
	if err == nil && ended.GetUnsuccessful() > 0 {
		err = fmt.Errorf("job %d failed: %v", queued.GetJob(), ended.GetFirstResult())
	}
	return err
}

// burst is the measure of that name in the benchmark: one submit of many empty scripts, until all have ended.
func burst(ctx context.Context, c *replicated.Cluster) error {
	script := filepath.Join(c.Dir, "burst.cmd")
	if err := os.WriteFile(script, []byte("#!/bin/sh\n"+cluster.Directives(*burstJobs)+":\n"), 0o755); err != nil {
		return err
	}
	began := time.Now()
	_, err := c.Run(ctx, "llsubmit", script)
	if err == nil {
		_, err = c.Run(ctx, "ballast", "wait", "--all")
	}
	if err == nil {
		fmt.Printf("replicated: %.0f jobs a second in a burst of %d\n", float64(*burstJobs)/time.Since(began).Seconds(), *burstJobs)
	}
	return err
}
