package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/bus/embedded"
)

func busCommand() *cobra.Command {
	var dir place
	command := &cobra.Command{
		Use: "bus", Short: "Run only the embedded bus, for services started one by one on this machine", Args: cobra.NoArgs,
		RunE: untilSignalled(func(ctx context.Context) error {
			return withBus(ctx, &dir, func(server *embedded.Server) error {
				announce("bus=nats://%s", server.URL.Host)
				<-ctx.Done()
				return nil
			})
		}),
	}
	dir.addFlag(command)
	return command
}

// withBus runs the embedded bus on a directory for as long as use runs.
func withBus(ctx context.Context, dir *place, use func(*embedded.Server) error) error {
	if err := dir.create(); err != nil {
		return err
	}
	lock, err := dir.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	server, err := embedded.Start(ctx, string(*dir))
	if err != nil {
		return err
	}
	defer server.Stop()
	return use(server)
}
