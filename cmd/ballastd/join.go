package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/credentials"
	nodeagent "github.com/ballast-sched/ballast/services/node-agent"
)

func joinCommand() *cobra.Command {
	dir := new(place)
	var node nodeagent.Config
	var onlyJoin bool
	command := &cobra.Command{
		Use: "join [TOKEN]", Short: "Join a cluster as a compute node or a login host, and serve it", Args: cobra.MaximumNArgs(1),
		Long: "Trades a token from `ballast credentials invite` for this host's own credentials, and runs the node\n" +
			"agent or, on a login host, the gateway. A host that has joined needs the token no more.\n" +
			"Other users can read a command line: on a shared host, give the token in BALLAST_JOIN_TOKEN.",
		RunE: func(command *cobra.Command, args []string) error {
			token := cmp.Or(append(args, os.Getenv("BALLAST_JOIN_TOKEN"))...)
			return untilSignalled(func(ctx context.Context) error {
				// Hooks and the starter inherit this environment.
				if err := errors.Join(os.Unsetenv("BALLAST_JOIN_TOKEN"), dir.create()); err != nil {
					return err
				}
				host, err := join(ctx, dir, token, node)
				switch {
				case err != nil:
					return err
				case onlyJoin:
					fmt.Printf("joined as %s %s\n", host.Role, host.Name)
					return nil
				case host.Role == bus.Login:
					return serveAlone(ctx, dir, "gateway", gatewayRunner(dir))
				}
				return serveAlone(ctx, dir, "node-agent", agentRunner(dir))
			})(command, args)
		},
	}
	dir.addFlag(command)
	command.Flags().StringVar(&node.Name, "name", os.Getenv("BALLAST_NODE_NAME"), "this host's name in the cluster (BALLAST_NODE_NAME; default: its short name)")
	command.Flags().BoolVar(&onlyJoin, "no-start", false, "only save the credentials, for a later `ballastd join` with no token")
	return command
}

func join(ctx context.Context, dir *place, token string, node nodeagent.Config) (bus.Host, error) {
	saved, err := bus.ReadAccess(string(*dir))
	switch host := saved.Host(); {
	case errors.Is(err, fs.ErrNotExist) && token == "":
		return host, fmt.Errorf("this host has not joined in %s: give a token from `ballast credentials invite`", *dir)
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return host, err
	case host.Name == "":
		return host, fmt.Errorf("%s holds the credentials of a cluster's services: give another --dir", *dir)
	case node.Name != "" && node.Name != host.Name:
		return host, fmt.Errorf("%s holds the credentials of %s: give another --dir", *dir, host.Name)
	case token == "" || !shutOut(saved):
		return host, nil
	default:
		node.Name = host.Name
	}
	invitation, err := credentials.ReadInvitation(token)
	if err != nil {
		return bus.Host{}, err
	}
	name, nameErr := node.NodeName()
	key, err := pendingKey(dir)
	if err := errors.Join(nameErr, err); err != nil {
		return bus.Host{}, err
	}
	access, err := credentials.Join(ctx, invitation, name, key)
	if isShutOut(err) {
		err = errors.New("the invitation has expired or been revoked: ask for another from `ballast credentials invite`")
	}
	if err != nil {
		return bus.Host{}, err
	}
	if err := access.Write(string(*dir)); err != nil {
		return bus.Host{}, err
	}
	return access.Host(), os.Remove(dir.path(pendingKeyFile))
}

const pendingKeyFile = "joining.key"

// pendingKey is saved before it is used, so that a join that was cut short can be made again.
func pendingKey(dir *place) (nkeys.KeyPair, error) {
	if seed, err := os.ReadFile(dir.path(pendingKeyFile)); err == nil {
		return nkeys.FromSeed(seed)
	}
	key, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	seed, err := key.Seed()
	return key, errors.Join(err, renameio.WriteFile(dir.path(pendingKeyFile), seed, 0o600))
}

func shutOut(access bus.Access) bool {
	conn, err := access.Connect("join")
	if err == nil {
		conn.Close()
	}
	return isShutOut(err)
}

func isShutOut(err error) bool { return errors.Is(err, nats.ErrAuthorization) }
