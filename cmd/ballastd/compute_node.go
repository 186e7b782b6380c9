package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/services/gateway"
	nodeagent "github.com/ballast-sched/ballast/services/node-agent"
)

func agentDir(dir *place, config *nodeagent.Config) string {
	return cmp.Or(config.Dir, dir.path("agents", cmp.Or(config.Name, "this")))
}

// runComputeNode runs an agent and, unless it is given a socket, a gateway for the commands in its jobs.
func runComputeNode(dir *place) func(context.Context, *bus.Conn, nodeagent.Config, func()) error {
	return func(ctx context.Context, conn *bus.Conn, config nodeagent.Config, ready func()) error {
		config.Dir = agentDir(dir, &config)
		if joined := conn.Host.Name; joined != "" {
			if config.Name = cmp.Or(config.Name, joined); config.Name != joined {
				return fmt.Errorf("this host joined as %s, so it cannot be %s: unset BALLAST_NODE_NAME", joined, config.Name)
			}
		}
		if config.Socket != "" {
			return nodeagent.Run(ctx, conn, config, ready)
		}
		name, err := config.NodeName()
		if err != nil {
			return err
		}
		config.Socket = dir.path(url.PathEscape(name) + ".node.sock")
		// The gateway follows the agent, so that a second agent is refused before it takes the first one's socket.
		group, ctx := errgroup.WithContext(ctx)
		config.Started = func() {
			serving := make(chan struct{})
			group.Go(func() error {
				return gateway.Run(ctx, conn, gateway.Config{Socket: config.Socket, Node: name}, func() { close(serving) })
			})
			select {
			case <-serving:
			case <-ctx.Done():
			}
		}
		group.Go(func() error { return nodeagent.Run(ctx, conn, config, ready) })
		return group.Wait()
	}
}

func pamCommand(dir *place) *cobra.Command {
	command := &cobra.Command{
		Use: "pam-access", Short: "For pam_exec: succeed if PAM_USER is root or has a job on this node", Args: cobra.NoArgs,
		Example: "  account required pam_exec.so quiet stdout /usr/bin/ballastd pam-access",
	}
	config := nodeagent.Config{Dir: os.Getenv("BALLAST_NODE_DIR"), Name: os.Getenv("BALLAST_NODE_NAME")}
	command.RunE = func(command *cobra.Command, _ []string) error {
		user := os.Getenv("PAM_USER")
		if user == "" {
			return errors.New("PAM_USER is not set: this command is for pam_exec to run")
		}
		return nodeagent.MayLogIn(command.Context(), agentDir(dir, &config), user)
	}
	dir.addFlag(command)
	command.Flags().StringVar(&config.Dir, "node-dir", config.Dir, "the agent's own directory, if it was given a name or a directory (BALLAST_NODE_DIR)")
	return command
}
