package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	nodeagent "github.com/ballast-sched/ballast/services/node-agent"
)

// maxLocalNodes keeps a slip of the finger from starting a process for each of a million nodes.
const maxLocalNodes = 1024

// localNodes are the agents that `up` runs.
type localNodes struct {
	count, domains uint
	cpus           uint32
	memory         policy.Memory
}

func (n *localNodes) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.UintVar(&n.count, "nodes", 0, "run this many agents, node00, node01 and so on (default: one, named after the host)")
	flags.Uint32Var(&n.cpus, "cpus", 0, "the CPUs that each node offers (default: as detected)")
	flags.Func("memory", "the `size` of memory that each node offers, such as 28000MB (default: as detected)",
		func(text string) error { return n.memory.UnmarshalText([]byte(text)) })
	flags.UintVar(&n.domains, "domains", 1, "share the nodes out among this many network domains")
}

func (n *localNodes) check() error {
	if n.count > maxLocalNodes {
		return fmt.Errorf("--nodes can be %d at most", maxLocalNodes)
	}
	if n.domains == 0 || n.domains > max(n.count, 1) {
		return errors.New("--domains must be between 1 and the number of --nodes")
	}
	return nil
}

func nodeName(i uint) string { return fmt.Sprintf("node%02d", i) }

func (n *localNodes) domainOf(i uint) string {
	return fmt.Sprint("domain", i*n.domains/max(n.count, 1))
}

func (n *localNodes) names() ([]string, error) {
	if n.count == 0 {
		host, err := os.Hostname()
		short, _, _ := strings.Cut(host, ".")
		return []string{short}, err
	}
	var names []string
	for i := range n.count {
		names = append(names, nodeName(i))
	}
	return names, nil
}

func (up *oneProcess) startNodes(ctx context.Context) error {
	names, err := up.nodes.names()
	if err != nil {
		return err
	}
	var waits []<-chan struct{}
	for i, name := range names {
		waits = append(waits, up.start(ctx, "node-agent-"+name, configured(nodeagent.Run, func(c *nodeagent.Config) {
			c.Name, c.Dir, c.Socket, c.SharesMachine = name, up.dir.path("nodes", name), up.dir.socket(), len(names) > 1
			c.CPUs, c.MemoryMB = cmp.Or(up.nodes.cpus, c.CPUs), cmp.Or(uint64(up.nodes.memory), c.MemoryMB)
			// A slot's share of one machine is too small a cap for a job that asked for no amount.
			c.EnforceDefaultMemory = false
			if up.nodes.domains > 1 {
				c.Domain = up.nodes.domainOf(uint(i))
			}
		})))
	}
	awaitAll(ctx, waits...)
	return up.removeFormerNodes(ctx, names)
}

// removeFormerNodes takes out those that an earlier `up` on the directory ran and this one does not.
func (up *oneProcess) removeFormerNodes(ctx context.Context, current []string) error {
	all, err := os.ReadDir(up.dir.path("nodes"))
	for _, node := range all {
		if !slices.Contains(current, node.Name()) {
			request := &pb.AdminRequest{Action: &pb.AdminRequest_RemoveNodes{RemoveNodes: &pb.RemoveNodes{Names: []string{node.Name()}}}}
			if err := up.administer(ctx, request); err != nil && pb.AsError(err).GetCode() != pb.NotFound {
				slog.Warn("a node of an earlier run has no agent now", "node", node.Name(), "error", err)
			}
		}
	}
	return err
}
