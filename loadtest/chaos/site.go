package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

const database = "postgres"

// server is the one program on a host.
type server interface {
	Start(context.Context) error
	Running() bool
	Signal(syscall.Signal)
}

// site is the cluster under test. Its servers and disks go by the names of their hosts.
type site struct {
	*network
	cluster *replicated.Cluster
	gateway *client.Client
	servers map[string]server
	disks   map[string]disk
}

func buildSite(ctx context.Context, dir string) (*site, error) {
	binaries, binErr := filepath.Abs(*bin)
	wires, err := newNetwork()
	if err := errors.Join(binErr, err, os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	s := &site{network: wires, servers: map[string]server{}, disks: map[string]disk{}}
	enter, err := s.plugIn(database)
	if err := errors.Join(err, s.addDisk(database, filepath.Join(dir, database), 1024*mib)); err != nil {
		return nil, err
	}
	if s.servers[database], err = newPostgres(ctx, s.disks[database].dir, enter); err != nil {
		return nil, err
	}
	options := replicated.Options{
		Bin: binaries, Dir: filepath.Join(dir, "cluster"), Nodes: *nodes, CPUs: *cpus, Domains: 2,
		// Short times and small snapshots make the faults meet lost nodes and a trimmed log.
		Env: []string{
			"BALLAST_DATABASE_URL=postgres://ballast@" + s.address(database) + "/postgres?sslmode=disable",
			"BALLAST_NODE_TIMEOUT=6s", "BALLAST_NODE_HEARTBEAT=1s", "BALLAST_SNAPSHOT_BYTES=500000",
			"BALLAST_FEED_BYTES=67108864", "BALLAST_NODE_CGROUP=off", "BALLAST_NODE_TMP_DIR=" + filepath.Join(dir, "tmp"),
		},
	}
	for _, port := range []string{":4222", ":6222"} {
		options.Addresses = append(options.Addresses, s.address("bus1")+port, s.address("bus2")+port, s.address("bus3")+port)
	}
	options.Prepare = func(p *replicated.Process) error { return s.house(p, filepath.Join(options.Dir, p.Name)) }
	if err := (disk{filepath.Join(dir, "tmp"), 256 * mib}).mount(); err != nil {
		return nil, err
	}
	if s.cluster, err = replicated.Start(ctx, options); err != nil {
		return nil, err
	}
	s.gateway = client.New(s.cluster.Socket())
	s.gateway.KeepConnections(submitters)
	return s, nil
}

// house gives a process its host and, if it stores anything, its disk.
func (s *site) house(p *replicated.Process, dir string) error {
	enter, err := s.plugIn(p.Name)
	p.Command, s.servers[p.Name] = append(enter, p.Command...), p
	switch {
	case strings.HasPrefix(p.Name, "bus"):
		return errors.Join(err, s.addDisk(p.Name, filepath.Join(dir, "data"), 1024*mib))
	case strings.HasPrefix(p.Name, "node"):
		return errors.Join(err, s.addDisk(p.Name, dir, 64*mib))
	}
	return err
}

func (s *site) addDisk(host, dir string, bytes uint64) error {
	s.disks[host] = disk{dir, bytes}
	return s.disks[host].mount()
}

// recover waits until the cluster is whole. Its only help is what a service manager gives: a process that has ended is started.
func (s *site) recover(ctx context.Context, load *workload) error {
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	ended := load.ended()
	for trouble := error(nil); ; sleep(ctx, 250*time.Millisecond) {
		var starting errgroup.Group
		for _, server := range s.servers {
			if !server.Running() {
				starting.Go(func() error { return server.Start(ctx) })
			}
		}
		err := starting.Wait()
		if err == nil {
			err = s.whole(ctx)
		}
		if now := load.ended(); err == nil && now == ended && now < int(load.released.Load()) {
			err = errors.New("no job has ended since")
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("the cluster did not recover: %w", errors.Join(trouble, context.Cause(ctx)))
		}
		trouble = err
	}
}

func (s *site) whole(ctx context.Context) error {
	if _, err := s.cluster.LogLeader(ctx); err != nil {
		return err
	}
	listed, err := s.gateway.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range listed.GetNodes() {
		if !node.GetConnected() || node.GetReason() != "" && !strings.Contains(node.GetReason(), syscall.ENOSPC.Error()) {
			return fmt.Errorf("%s takes no jobs: %v %s", node.GetSpec().GetName(), node.GetMode(), node.GetReason())
		}
	}
	_, err = s.gateway.Usage(ctx, &pb.UsageRequest{})
	return err
}
