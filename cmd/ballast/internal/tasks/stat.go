package tasks

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// nodeUsage is what one step uses on one node.
type nodeUsage struct {
	Job           uint64  `json:"job"`
	Step          uint32  `json:"step"`
	Node          string  `json:"node"`
	CPUs          uint32  `json:"cpus"`
	Processes     uint32  `json:"processes"`
	CPUSeconds    float64 `json:"cpu_s"`
	MemoryMB      uint64  `json:"memory_mb"`
	PeakMemoryMB  uint64  `json:"peak_memory_mb"`
	GivenMemoryMB uint64  `json:"given_memory_mb"`
	// Error says why the node gave no figures.
	Error string `json:"error,omitempty"`
}

func statCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "stat ID...", Short: "Show what running jobs are using, node by node", Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, ids []string) error {
			rows, err := gatherUsage(command.Context(), ids)
			if err != nil {
				return err
			}
			if asJSON {
				return cli.JSON(rows)
			}
			return printUsage(rows)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return command
}

func gatherUsage(ctx context.Context, ids []string) (rows []*nodeUsage, err error) {
	refs, err := cli.JobRefs(ids)
	if err != nil {
		return nil, err
	}
	const atOnce, timeout = 64, 5 * time.Second
	c := client.Default()
	c.KeepConnections(atOnce)
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	ask := func(row *nodeUsage, attempt *pb.Attempt) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		now, err := client.Call(ctx, c, api.Tasks(row.Node), &pb.TasksRequest{Attempt: attempt, Call: &pb.TasksRequest_Usage{Usage: &pb.TaskUsage{}}})
		if ctx.Err() != nil {
			row.Error = "no answer"
		} else if err != nil {
			row.Error = err.Error()
		}
		row.Processes, row.MemoryMB, row.PeakMemoryMB = now.GetProcesses(), now.GetMemoryKb()>>10, max(now.GetUsage().GetPeakMemoryKb(), now.GetMemoryKb())>>10
		row.CPUSeconds = float64(now.GetUsage().GetUserCpuUs()+now.GetUsage().GetSystemCpuUs()) / 1e6
		return nil
	}
	for _, ref := range refs {
		steps, err := runningSteps(ctx, c, ref)
		if err != nil {
			return nil, err
		}
		for _, step := range steps {
			for _, share := range step.GetShares() {
				row := &nodeUsage{Job: step.Job.GetId(), Step: step.GetStep(), Node: share.GetNode(), CPUs: share.GetCpus(), GivenMemoryMB: share.GetMemoryMb()}
				rows = append(rows, row)
				calls.Go(func() error { return ask(row, attemptOf(step)) })
			}
		}
	}
	return rows, calls.Wait()
}

func printUsage(rows []*nodeUsage) error {
	table := cli.NewTable("ID", "NODE", "CPUS", "PROCESSES", "CPU TIME", "MEMORY", "PEAK", "GIVEN")
	for _, row := range rows {
		cells := []string{fmt.Sprintf("%d.%d", row.Job, row.Step), row.Node, strconv.Itoa(int(row.CPUs))}
		if row.Error != "" {
			table.Row(append(cells, row.Error)...)
			continue
		}
		table.Row(append(cells, strconv.Itoa(int(row.Processes)), fmt.Sprintf("%.1fs", row.CPUSeconds),
			fmt.Sprintf("%d MB", row.MemoryMB), fmt.Sprintf("%d MB", row.PeakMemoryMB), fmt.Sprintf("%d MB", row.GivenMemoryMB))...)
	}
	return table.Flush()
}
