package moab

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

func mdiagCommand() *cli.Command {
	var nodes bool
	return &cli.Command{
		Use: "mdiag -n [NODE...]", Short: "Show each node's available and configured processors and memory", Example: "  mdiag -n",
		Options: getopt.Options{
			getopt.Flag("-n", "show nodes", &nodes), getopt.Ignored("-v"),
			getopt.Refused("-j", "use checkjob"), getopt.Refused("-p", "use sprio"), getopt.Refused("-f", "use sshare"), getopt.Refused("-c", "use sinfo"),
		},
		Run: func(ctx context.Context, names, _ []string) error {
			if !nodes {
				return errors.New("only `mdiag -n` is supported")
			}
			return listNodes(ctx, names)
		},
	}
}

func listNodes(ctx context.Context, names []string) error {
	c := client.Default()
	cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
	if err != nil {
		return err
	}
	site, err := policy.Parse(cluster.GetPolicy())
	if err != nil {
		return err
	}
	response, err := cli.NamedNodes(ctx, c, names)
	if err != nil {
		return err
	}
	out := cli.Stdout()
	write := func(name, state, procs, memory, system string) {
		fmt.Fprintf(out, "%-20s %8s %9s %17s %9s\n", cli.Text(name), state, procs, memory, cli.Text(system))
	}
	ratio := func(part, whole uint64) string { return fmt.Sprintf("%d:%d", part, whole) }
	fmt.Fprintln(out, "compute node summary")
	write("Name", "State", "Procs", "Memory", "Opsys")
	fmt.Fprintln(out)
	var freeCPUs, cpus, freeMB, memoryMB uint64
	states := map[string]int{}
	for _, node := range response.GetNodes() {
		spec := node.GetSpec()
		state, free := availability(node, site)
		unused := spec.GetMemoryMb() - min(node.GetUsedMemoryMb(), spec.GetMemoryMb())
		write(spec.GetName(), state, ratio(free, uint64(spec.GetCpus())), ratio(unused, spec.GetMemoryMb()), spec.GetOs())
		freeCPUs, cpus, freeMB, memoryMB = freeCPUs+free, cpus+uint64(spec.GetCpus()), freeMB+unused, memoryMB+spec.GetMemoryMb()
		states[state]++
	}
	write("-----", "---", ratio(freeCPUs, cpus), ratio(freeMB, memoryMB), "-----")
	fmt.Fprintf(out, "\nTotal Nodes: %d  (Active: %d  Idle: %d  Down: %d)\n", len(response.GetNodes()),
		states["Running"]+states["Busy"]+states["Draining"], states["Idle"], states["Down"]+states["Drained"])
	return out.Flush()
}

func availability(node *pb.NodeInfo, site *policy.Policy) (state string, freeCPUs uint64) {
	cpus, taken := node.GetSpec().GetCpus(), node.GetUsedCpus()
	if site.Scheduler.NodeAvailability == policy.Combined {
		taken = max(taken, uint32(math.Round(node.GetLoad())))
	}
	freeCPUs = uint64(cpus - min(taken, cpus))
	switch drained := node.GetMode() == pb.NodeMode_NODE_MODE_DRAINED; {
	case !node.GetConnected() || node.GetMode() == pb.NodeMode_NODE_MODE_DOWN:
		return "Down", 0
	case drained && node.GetSteps() > 0:
		return "Draining", 0
	case drained:
		return "Drained", 0
	case freeCPUs == 0:
		return "Busy", 0
	case node.GetSteps() > 0:
		return "Running", freeCPUs
	}
	return "Idle", freeCPUs
}
