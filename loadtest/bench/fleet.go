package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/loadtest/cluster"
	"github.com/ballast-sched/ballast/loadtest/fleet"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

var (
	fleetNodes   = flag.Int("fleet-nodes", 10_000, "simulated nodes")
	fleetDomains = flag.Int("fleet-domains", 1, "their network domains")
	fleetJobs    = flag.Int("fleet-jobs", 3_000_000, "jobs that they run (give -timeout 20m)")
	depthJobs    = flag.Int("depth-jobs", 1_000_000, "jobs queued in the measure of depth")

	_ = register("fleet", "separate jobs from submit to accounted, on simulated nodes", fleetRate)
	_ = register("depth", "the memory and the restart of a long queue", depth)
)

const (
	fleetShapes, fleetUsers = 2000, 100
	// fleetBacklog is how far submits may run ahead of ends.
	fleetBacklog = 30_000
)

func fleetJob(n int) (user string, request *pb.SubmitRequest) {
	shape := n * 7919 % fleetShapes
	user = fmt.Sprint("user", n%fleetUsers)
	return user, &pb.SubmitRequest{IdempotencyKey: rand.Text(), Job: &pb.JobSpec{
		Name: fmt.Sprint("sample-", n), SubmitDir: "/home/" + user + "/project", SubmitHost: "login1", Script: "#!/bin/sh\n./analyse \"$1\"\n",
		Steps: []*pb.StepSpec{{
			Launch: &pb.Launch{Arguments: []string{fmt.Sprint(n)}, Output: "out/%j.log"},
			Request: &pb.Request{
				CpusPerTask: uint32(1 + shape%8), MemoryPerTaskMb: uint64(1+shape/8%10) * 1000, WallLimitS: int64(1+shape/80) * 600,
				Requirements: `Feature == "` + fleet.Feature + `"`,
			},
		}},
	}}
}

// submitMany submits jobs 1 to count with many calls in flight. before is called ahead of each.
func submitMany(ctx context.Context, conn *bus.Conn, count int, before func(n int)) error {
	var next atomic.Int64
	submitters, ctx := errgroup.WithContext(ctx)
	for range 256 {
		submitters.Go(func() error {
			for n := int(next.Add(1)); n <= count; n = int(next.Add(1)) {
				before(n)
				user, request := fleetJob(n)
				if _, err := bus.CallAs(ctx, conn, user, api.Submit, request); err != nil {
					return errors.Join(context.Cause(ctx), err)
				}
			}
			return nil
		})
	}
	return submitters.Wait()
}

// withFleet joins the cluster's bus as a service, with the simulated nodes.
func withFleet(ctx context.Context, c *cluster.Cluster, use func(context.Context, *bus.Conn, *joblog.Log, *fleet.Fleet) error) error {
	access, err := bus.ReadAccess(c.Dir)
	if err != nil {
		return err
	}
	conn, err := access.Connect("loadtest")
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	log, err := joblog.Open(ctx, conn)
	if err != nil {
		return err
	}
	nodes, err := fleet.Join(ctx, conn, *fleetNodes, *fleetDomains, time.Second, fail)
	if err != nil {
		return err
	}
	return use(ctx, conn, log, nodes)
}

func fleetRate(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: fmt.Sprintf("%d jobs on %d simulated nodes, jobs/s", *fleetJobs, *fleetNodes), Bound: 5000},
			{Label: "  CPU of the cluster's own processes, µs a job"},
			{Label: "  most memory in the second third, MB"}, {Label: "  in the last third"},
			{Label: "  largest log in the second third, MB"}, {Label: "  in the last third"},
		},
		run: func(ctx context.Context, c *cluster.Cluster) (figures []float64, err error) {
			err = withFleet(ctx, c, func(ctx context.Context, conn *bus.Conn, log *joblog.Log, nodes *fleet.Fleet) error {
				figures, err = runFleet(ctx, c, conn, log, nodes)
				return err
			})
			return figures, err
		},
	})
}

func runFleet(ctx context.Context, c *cluster.Cluster, conn *bus.Conn, log *joblog.Log, nodes *fleet.Fleet) ([]float64, error) {
	awaitRecorded := func(count int) {
		for nodes.Recorded.Load() < int64(count) && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
	}
	var memory, logSize [3]float64
	var sampling errgroup.Group
	sampling.Go(func() error {
		for done := 0; done < *fleetJobs && ctx.Err() == nil; done = int(nodes.Recorded.Load()) {
			usage, err := c.Usage()
			_, size, logErr := log.End(ctx)
			if err != nil || logErr != nil {
				return errors.Join(err, logErr)
			}
			third := done * 3 / *fleetJobs
			memory[third], logSize[third] = max(memory[third], float64(usage.ResidentBytes>>20)), max(logSize[third], float64(size>>20))
			time.Sleep(time.Second)
		}
		return nil
	})
	began := time.Now()
	if err := submitMany(ctx, conn, *fleetJobs, func(n int) { awaitRecorded(n - fleetBacklog) }); err != nil {
		return nil, err
	}
	awaitRecorded(*fleetJobs)
	// A report of usage is made from the database, once all that came before it is there.
	usage, err := c.Run(ctx, "ballast", "usage", "--csv")
	took := time.Since(began)
	used, usageErr := c.Usage()
	if err := errors.Join(context.Cause(ctx), err, usageErr, sampling.Wait()); err != nil {
		return nil, err
	}
	if started := nodes.Started.Load(); started != int64(*fleetJobs) || strings.Count(usage, "\n") < 2 {
		return nil, fmt.Errorf("%d starts of %d jobs, with usage %q", started, *fleetJobs, usage)
	}
	jobs := float64(*fleetJobs)
	return []float64{jobs / took.Seconds(), float64(used.CPU.Microseconds()) / jobs, memory[1], memory[2], logSize[1], logSize[2]}, nil
}

func depth(ctx context.Context, b *bench) error {
	return b.try(ctx, trial{
		systems: onlyBallast,
		rows: []row{
			{Label: fmt.Sprintf("%d queued jobs, bytes each in a replica", *depthJobs), LowerIsBetter: true, Bound: 1024},
			{Label: "  memory of the whole cluster, MB"},
			{Label: "  from kill -9 to the first answer, s", LowerIsBetter: true, Bound: 10},
		},
		run: func(ctx context.Context, c *cluster.Cluster) ([]float64, error) {
			var perJob float64
			_, err := c.Run(ctx, "ballast", "pause")
			if err == nil {
				err = withFleet(ctx, c, func(ctx context.Context, conn *bus.Conn, log *joblog.Log, _ *fleet.Fleet) error {
					if err = submitMany(ctx, conn, *depthJobs, func(int) {}); err == nil {
						perJob, err = replicaBytesPerJob(ctx, log)
					}
					return err
				})
			}
			usage, usageErr := c.Usage()
			if err != nil || usageErr != nil {
				return nil, errors.Join(err, usageErr)
			}
			began := time.Now()
			if err := c.KillAndRestart(ctx); err != nil {
				return nil, err
			}
			if listed, err := c.Run(ctx, "llq", "-r", "%st", fmt.Sprint(*depthJobs)); err != nil || listed != "I\n" {
				return nil, errors.Join(fmt.Errorf("the last job is listed as %q", listed), err)
			}
			return []float64{perJob, float64(usage.ResidentBytes >> 20), time.Since(began).Seconds()}, nil
		},
	})
}

func replicaBytesPerJob(ctx context.Context, log *joblog.Log) (float64, error) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := live()
	replica, _, err := log.Load(ctx, state.Options{})
	if err != nil {
		return 0, err
	}
	time.Sleep(7 * time.Second) // for the log to let go of the messages that it has just decoded
	return (live() - before) / float64(replica.LiveSteps), nil
}
