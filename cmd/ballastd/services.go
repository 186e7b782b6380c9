package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/credentials"
	"github.com/ballast-sched/ballast/services/accounting"
	"github.com/ballast-sched/ballast/services/dispatcher"
	"github.com/ballast-sched/ballast/services/gateway"
	nodeagent "github.com/ballast-sched/ballast/services/node-agent"
	"github.com/ballast-sched/ballast/services/notifier"
	"github.com/ballast-sched/ballast/services/scheduler"
	"github.com/ballast-sched/ballast/services/submit"
)

// runner runs a service until ctx ends. It calls ready, once or more, when it serves.
type runner func(ctx context.Context, conn *bus.Conn, ready func()) error

// configured reads a service's settings from the environment, and lets complete add to them.
func configured[Config any](run func(context.Context, *bus.Conn, Config, func()) error, complete func(*Config)) runner {
	return func(ctx context.Context, conn *bus.Conn, ready func()) error {
		config, err := settings[Config]()
		if err != nil {
			return err
		}
		complete(&config)
		return run(ctx, conn, config, ready)
	}
}

func gatewayRunner(dir *place) runner {
	return configured(gateway.Run, func(c *gateway.Config) { c.Socket = cmp.Or(c.Socket, dir.socket()) })
}

func submitRunner(dir *place) runner {
	return configured(submit.Run, func(c *submit.Config) { c.ClusterKey = cmp.Or(c.ClusterKey, dir.path(credentials.KeyFile)) })
}

func agentRunner(dir *place) runner {
	return configured(drainingFirst(runComputeNode(dir)), func(*nodeagent.Config) {})
}

func serviceCommands() []*cobra.Command {
	dir := new(place)
	return []*cobra.Command{
		pamCommand(dir),
		serviceCommand(dir, "gateway", "Serve the commands' socket", gatewayRunner(dir)),
		serviceCommand(dir, "submit", "Admit jobs and answer queries", submitRunner(dir)),
		serviceCommand(dir, "scheduler", "Place jobs on nodes", configured(scheduler.Run, func(*scheduler.Config) {})),
		serviceCommand(dir, "dispatcher", "Write the job log, or stand by to", configured(dispatcher.Run, func(*dispatcher.Config) {})),
		serviceCommand(dir, "accounting", "Keep history and usage, and publish the standings",
			configured(accounting.Run, func(c *accounting.Config) { c.Dir = string(*dir) })),
		serviceCommand(dir, "notifier", "Keep the event feed, and send mail and webhook calls", configured(notifier.Run, func(*notifier.Config) {})),
		serviceCommand(dir, "node-agent", "Run jobs on this machine", agentRunner(dir)),
	}
}

func serviceCommand(dir *place, name, short string, run runner) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		Long: short + ".\n\nIt joins the bus at BALLAST_BUS_URL, or else the one that its directory names.",
		RunE: untilSignalled(func(ctx context.Context) error { return serveAlone(ctx, dir, name, run) }),
	}
	dir.addFlag(command)
	return command
}

func serveAlone(ctx context.Context, dir *place, name string, run runner) error {
	conn, err := joinBus(ctx, dir, name)
	if err != nil {
		return err
	}
	defer conn.Close()
	if host := conn.Host; host.Name != "" && name != map[bus.Voucher]string{bus.ComputeNode: "node-agent", bus.Login: "gateway"}[host.Role] {
		return fmt.Errorf("%s joined as a %s host, and those credentials cannot run the %s: give another --dir", host.Name, host.Role, name)
	}
	readyWhileConnected(conn)
	if err := errors.Join(conn.WatchTurnover(), dir.create()); err != nil {
		return err
	}
	return run(ctx, conn, sync.OnceFunc(func() {
		conn.AnnounceTurnover()
		announce("%s", name)
	}))
}
