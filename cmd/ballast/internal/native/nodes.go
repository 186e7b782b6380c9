package native

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func nodesCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "nodes [NAME...]", Short: "List nodes, and how much of each is in use",
		Long:              "Lists nodes. A node is idle, mixed, full, draining, drained, down, or lost if its agent is silent.",
		Example:           "  ballast nodes\n  ballast nodes node03 --json",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, names []string) error {
			response, err := cli.NamedNodes(command.Context(), client.Default(), names)
			if err != nil {
				return err
			}
			if asJSON {
				return printNodesJSON(response.GetNodes())
			}
			return printNodes(response.GetNodes())
		},
	}
	addJSONFlag(command, &asJSON)
	return command
}

func printNodes(nodes []*pb.NodeInfo) error {
	table := cli.NewTable("NAME", "STATE", "CPUS", "MEMORY MB", "GPUS", "STEPS", "LOAD", "DOMAIN", "FEATURES", "REASON")
	for _, node := range nodes {
		spec := node.GetSpec()
		table.Row(spec.GetName(), node.State(), fmt.Sprintf("%d/%d", node.GetUsedCpus(), spec.GetCpus()),
			fmt.Sprintf("%d/%d", node.GetUsedMemoryMb(), spec.GetMemoryMb()), fmt.Sprintf("%d/%d", node.GetUsedGpus(), spec.GetGpus()),
			strconv.Itoa(int(node.GetSteps())), fmt.Sprintf("%.2f", node.GetLoad()), cmp.Or(spec.GetDomain(), "-"),
			cmp.Or(strings.Join(spec.GetFeatures(), ","), "-"), cmp.Or(node.GetReason(), "-"))
	}
	return table.Flush()
}

type nodeJSON struct {
	Name         string   `json:"name"`
	State        string   `json:"state"`
	Reason       *string  `json:"reason"`
	Domain       string   `json:"domain"`
	Arch         string   `json:"arch"`
	CPUs         uint32   `json:"cpus"`
	UsedCPUs     uint32   `json:"used_cpus"`
	MemoryMB     uint64   `json:"memory_mb"`
	UsedMemoryMB uint64   `json:"used_memory_mb"`
	GPUs         uint32   `json:"gpus"`
	UsedGPUs     uint32   `json:"used_gpus"`
	Steps        uint32   `json:"steps"`
	Load         float64  `json:"load"`
	Features     []string `json:"features"`
	Classes      []string `json:"classes"`
}

func printNodesJSON(nodes []*pb.NodeInfo) error {
	array := cli.NewJSONArray()
	for _, node := range nodes {
		spec := node.GetSpec()
		err := array.Add(nodeJSON{
			Name: spec.GetName(), State: node.State(), Reason: cli.OrNull(node.GetReason()), Domain: spec.GetDomain(), Arch: spec.GetArch(),
			CPUs: spec.GetCpus(), UsedCPUs: node.GetUsedCpus(), MemoryMB: spec.GetMemoryMb(), UsedMemoryMB: node.GetUsedMemoryMb(),
			GPUs: spec.GetGpus(), UsedGPUs: node.GetUsedGpus(), Steps: node.GetSteps(), Load: node.GetLoad(),
			Features: append([]string{}, spec.GetFeatures()...), Classes: append([]string{}, node.GetClasses()...),
		})
		if err != nil {
			return err
		}
	}
	return array.Close()
}
