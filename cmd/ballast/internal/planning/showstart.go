package planning

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func showstartCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "showstart ID...", Short: "Show when jobs are expected to start and end", Args: needs("a job's id"),
	}
	command.Flags().StringP("estimate", "e", "", "Moab's kind of estimate; there is only one here")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		steps, err := lookUp(command.Context(), args, false)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(steps)
		}
		out, now := cli.Stdout(), time.Now()
		for _, step := range steps {
			printStart(out, step, now)
		}
		return out.Flush()
	}
	return command
}

// printStart keeps to Moab's lines, which scripts search.
func printStart(out io.Writer, step outlook, now time.Time) {
	limit := time.Duration(step.Request.GetWallLimitS()) * time.Second
	start, cpus := step.estimate.GetStartMs(), cmp.Or(uint64(step.estimate.GetCpus()), cli.CPUs(step.Step))
	if !step.waits() {
		start = step.GetStartedMs()
	}
	fmt.Fprintf(out, "job %s requires %s for %s\n\n", cli.StepID(step.Step), count(int(cpus), "proc"), cli.MoabSpan(limit))
	if start == 0 || step.GetState() == pb.StepState_STEP_STATE_ENDED {
		for _, line := range append([]string{step.headline()}, cli.Outlook(step.estimate, now)...) {
			fmt.Fprintln(out, line)
		}
		fmt.Fprintln(out)
		return
	}
	for _, event := range []struct {
		name string
		at   time.Time
	}{{"start", time.UnixMilli(start)}, {"completion", time.UnixMilli(start).Add(limit)}} {
		fmt.Fprintf(out, "%-34s %13s on %s\n", "Estimated Rsv based "+event.name+" in",
			cli.MoabSpan(event.at.Sub(now)), event.at.Format("Mon Jan _2 15:04:05"))
	}
	if !step.waits() {
		fmt.Fprint(out, "\nNOTE:  job is running\n\n")
	} else {
		fmt.Fprintf(out, "\nBest Partition: %s\n\n", partition(step.estimate.GetDomain()))
	}
}

// partition is Moab's word for a network domain.
func partition(domain string) string { return cli.Text(cmp.Or(domain, "ALL")) }
