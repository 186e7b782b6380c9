// Command replicated starts the many-process form of a cluster on this machine, and serves or measures it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/loadtest/cluster"
	"github.com/ballast-sched/ballast/pkg/replicated"
)

var (
	bin     = flag.String("bin", "bin", "the directory of Ballast's commands")
	parent  = flag.String("dir", cluster.DefaultParent, "where the cluster's directory is made")
	nodes   = flag.Int("nodes", 2, "the number of nodes")
	cpus    = flag.Int("cpus", 32, "slots on a node")
	domains = flag.Int("domains", 2, "the number of network domains")
	timeout = flag.Duration("timeout", 10*time.Minute, "give up on a measurement after this long")
)

var scenarios = map[string]func(context.Context) error{
	"serve": on(serve), "failover": on(failover), "burst": on(burst), "submits": on(submitsReplicated), "submits-up": submitsUp,
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	for _, name := range flag.Args() {
		err = errors.Join(err, run(ctx, name))
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "replicated:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name string) error {
	if scenarios[name] == nil {
		return fmt.Errorf("no scenario is called %q: choose serve, failover, burst, submits or submits-up", name)
	}
	if name != "serve" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *timeout)
		defer cancel()
	}
	return scenarios[name](ctx)
}

// on gives a scenario a new cluster, whose directory is kept only if it fails.
func on(scenario func(context.Context, *replicated.Cluster) error) func(context.Context) error {
	return func(ctx context.Context) error {
		binaries, binErr := filepath.Abs(*bin)
		dir, err := os.MkdirTemp(*parent, "ballast-cluster-")
		if err := errors.Join(binErr, err, os.Chmod(dir, 0o755)); err != nil {
			return err
		}
		c, err := replicated.Start(ctx, replicated.Options{Bin: binaries, Dir: dir, Nodes: *nodes, CPUs: *cpus, Domains: *domains})
		if err == nil {
			err = scenario(ctx, c)
			c.Stop()
		}
		if err != nil {
			return fmt.Errorf("%w\nthe logs are in %s", err, dir)
		}
		return os.RemoveAll(dir)
	}
}

func serve(ctx context.Context, c *replicated.Cluster) error {
	for _, p := range c.Processes("") {
		fmt.Printf("%-12s pid %d\n", p.Name, p.PID())
	}
	fmt.Printf("Logs are in %s. An interrupt stops the cluster and removes it. In another shell:\n", c.Dir)
	fmt.Printf("  export PATH=%s:$PATH BALLAST_SOCKET=%s\nready\n", c.Bin, c.Socket())
	<-ctx.Done()
	return nil
}
