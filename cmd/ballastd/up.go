package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/bus/embedded"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/services/accounting"
	"github.com/ballast-sched/ballast/services/dispatcher"
	"github.com/ballast-sched/ballast/services/gateway"
	"github.com/ballast-sched/ballast/services/notifier"
	"github.com/ballast-sched/ballast/services/scheduler"
)

// oneProcess is a whole cluster in this process. Its services still talk only over the bus.
type oneProcess struct {
	dir        place
	policyFile string
	nodes      localNodes

	server   *embedded.Server
	conn     *bus.Conn // for setting the cluster up
	services *errgroup.Group
}

func upCommand() *cobra.Command {
	up := &oneProcess{}
	command := &cobra.Command{
		Use: "up", Short: "Run a whole cluster in this process", Args: cobra.NoArgs,
		Example: "  ballastd up\n  ballastd up --dir /tmp/trial --nodes 4 --cpus 8 --memory 28000MB --domains 2",
		RunE:    untilSignalled(up.run),
	}
	up.dir.addFlag(command)
	up.nodes.addFlags(command)
	command.Flags().StringVar(&up.policyFile, "policy", os.Getenv("BALLAST_POLICY"), "the site's policy file; without it, the last one applied stays (BALLAST_POLICY)")
	return command
}

func (up *oneProcess) run(ctx context.Context) error {
	if err := up.nodes.check(); err != nil {
		return err
	}
	policyText, err := readPolicy(up.policyFile)
	if err != nil {
		return err
	}
	return withBus(ctx, &up.dir, func(server *embedded.Server) error {
		up.server = server
		if up.conn, err = server.Connect("up"); err != nil {
			return err
		}
		defer up.conn.Close()
		ctx, stop := server.WhileStoring(ctx)
		defer stop()
		up.services, ctx = errgroup.WithContext(ctx)
		up.services.Go(func() error { return up.startAll(ctx, policyText) })
		return up.services.Wait()
	})
}

// readPolicy returns the text of a valid policy file; none without a path.
func readPolicy(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := policy.Read(file)
	if err != nil {
		return "", err
	}
	if _, err := policy.Parse(text); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// followerPatience is how long `ready` waits for the services that no job needs, which on a long queue load for seconds.
const followerPatience = time.Second

// startAll opens the socket only once the first job would meet the policy and every node.
func (up *oneProcess) startAll(ctx context.Context, policyText string) error {
	// These three load the log side by side, and so share the work of decoding it.
	awaitAll(ctx,
		up.start(ctx, "dispatcher", configured(dispatcher.Run, func(c *dispatcher.Config) { c.StoreDir = string(up.dir) })),
		up.start(ctx, "submit", submitRunner(&up.dir)),
		up.start(ctx, "scheduler", configured(scheduler.Run, func(*scheduler.Config) {})))
	if up.policyFile != "" {
		if err := up.administer(ctx, &pb.AdminRequest{Action: &pb.AdminRequest_ApplyPolicy{ApplyPolicy: &pb.PolicyApplied{Toml: policyText}}}); err != nil {
			return fmt.Errorf("%s: %w", up.policyFile, err)
		}
	}
	if err := up.startNodes(ctx); err != nil {
		return err
	}
	briefly, stop := context.WithTimeout(ctx, followerPatience)
	defer stop()
	awaitAll(briefly,
		up.start(ctx, "accounting", configured(accounting.Run, func(c *accounting.Config) { c.Dir = string(up.dir) })),
		up.start(ctx, "notifier", configured(notifier.Run, func(*notifier.Config) {})))
	// Any query brings submit's replica up to date.
	if _, err := bus.CallAs(ctx, up.conn, "root", api.Cluster, &pb.ClusterRequest{}); err != nil {
		return err
	}
	awaitAll(ctx, up.start(ctx, "gateway", configured(gateway.Run, func(c *gateway.Config) { c.Socket = up.dir.socket() })))
	if ctx.Err() == nil {
		announce("socket=%s bus=%s", up.dir.socket(), up.server.URL())
	}
	return nil
}

// start runs a service on a connection of its own. The channel is closed once it is ready.
func (up *oneProcess) start(ctx context.Context, name string, run runner) <-chan struct{} {
	ready := make(chan struct{})
	up.services.Go(func() error {
		conn, err := up.server.Connect(name)
		if err == nil {
			defer conn.Close()
			err = run(ctx, conn, sync.OnceFunc(func() { close(ready) }))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	return ready
}

func awaitAll(ctx context.Context, services ...<-chan struct{}) {
	for _, ready := range services {
		select {
		case <-ready:
		case <-ctx.Done():
		}
	}
}

func (up *oneProcess) administer(ctx context.Context, request *pb.AdminRequest) error {
	_, err := bus.Call[*pb.CommandResult](ctx, up.conn, bus.Commands, &pb.Command{User: "root", Request: &pb.Command_Admin{Admin: request}})
	return err
}
