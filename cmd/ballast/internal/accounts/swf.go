package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/llhistory"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/swf"
)

func swfCommand() *cobra.Command {
	return group(&cobra.Command{
		Use: "swf", Short: "Write workload logs for the simulator",
		Long: "Writes logs in the Standard Workload Format, which `ballastd simulate` replays under any policy.",
	}, exportCommand(), convertCommand())
}

func exportCommand() *cobra.Command {
	var span dates
	e := &exporter{}
	command := &cobra.Command{
		Use: "export", Short: "Print this cluster's history as a workload log", Args: cobra.NoArgs,
		Long: "Prints the ended steps that were submitted between the dates. Users, accounts (as groups), job names and\n" +
			"classes (as queues) become numbers. The header gives the classes' names, and the size of the cluster today.",
		Example: "  ballast swf export --from 2027-01 > past.swf\n  ballastd simulate past.swf --scheduler default --policy proposed.toml",
		RunE: func(command *cobra.Command, _ []string) error {
			return e.export(command.Context(), client.Default(), span)
		},
	}
	span.addTo(command.Flags())
	command.Flags().BoolVar(&e.named, "names", false, "name the users and accounts in the header, for ballastd simulate --accounts")
	return command
}

func (e *exporter) export(ctx context.Context, c *client.Client, span dates) error {
	first, last, err := span.days()
	if err != nil {
		return err
	}
	request, zone, err := cli.HistoryBetween(ctx, c, first, last)
	if err != nil {
		return err
	}
	if err := e.describeCluster(ctx, c, zone); err != nil {
		return err
	}
	live := 0
	for step, err := range c.History(ctx, request) {
		switch {
		case err != nil:
			return err
		case step.Job.GetSubmittedMs() < request.GetSinceMs():
		case step.GetState() != pb.StepState_STEP_STATE_ENDED:
			live++
		default:
			e.write(step)
		}
	}
	if e.out == nil {
		return errors.New("no step that was submitted in that time has ended")
	}
	if live > 0 {
		cli.Notef("ballast", "left out %s that have not ended", plural(live, "step"))
	}
	return e.out.Flush()
}

type exporter struct {
	named                         bool
	header                        []swf.Field
	users, groups, names, classes swf.Numbers
	out                           *swf.Writer // from the first step, at which time starts
	startMs, written              int64
}

func (e *exporter) describeCluster(ctx context.Context, c *client.Client, zone *time.Location) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	var cpus uint64
	for _, node := range nodes.GetNodes() {
		cpus += uint64(node.GetSpec().GetCpus())
	}
	// The header comes first, so the names are numbered before any step is read.
	usage, err := c.Usage(ctx, &pb.UsageRequest{By: []pb.UsageKey{pb.UsageKey_USAGE_KEY_CLASS, pb.UsageKey_USAGE_KEY_USER, pb.UsageKey_USAGE_KEY_ACCOUNT}})
	for _, row := range usage.GetRows() {
		e.classes.Of(row.GetClass())
		if e.named {
			e.users.Of(row.GetUser())
			e.groups.Of(row.GetAccount())
		}
	}
	e.header = slices.Concat([]swf.Field{
		{Name: "Version", Value: "2.2"}, {Name: "Computer", Value: nodes.GetCluster()}, {Name: "TimeZoneString", Value: zone.String()},
		{Name: "MaxNodes", Value: strconv.Itoa(len(nodes.GetNodes()))}, {Name: "MaxProcs", Value: strconv.FormatUint(cpus, 10)},
	}, e.classes.Fields("Queue"), e.users.Fields("User"), e.groups.Fields("Group"))
	return err
}

func (e *exporter) write(step client.Step) {
	submitted := step.Job.GetSubmittedMs()
	if e.out == nil {
		e.startMs = submitted / 1000 * 1000
		e.out = swf.NewWriter(os.Stdout, append(e.header, swf.Field{Name: "UnixStartTime", Value: strconv.FormatInt(e.startMs/1000, 10)})...)
	}
	e.written++
	r, cpus := swf.Blank(), int64(max(cli.CPUs(step), 1))
	r.Number, r.Submit, r.RequestedProcs, r.RequestedTime = e.written, (submitted-e.startMs)/1000, cpus, step.Request.GetWallLimitS()
	r.User, r.Group = e.users.Of(step.Job.GetUser()), e.groups.Of(cmp.Or(step.Request.GetAccount(), step.Request.GetGroup()))
	r.Executable, r.Queue = e.names.Of(cmp.Or(step.Job.GetScriptPath(), step.Job.GetName())), e.classes.Of(step.Request.GetClass())
	switch step.GetResult().GetOutcome() {
	case pb.Outcome_OUTCOME_COMPLETED:
		r.Status = swf.Completed
	case pb.Outcome_OUTCOME_CANCELLED, pb.Outcome_OUTCOME_NOT_RUN:
		r.Status = swf.Cancelled
	default:
		r.Status = swf.Failed
	}
	if started := step.GetStartedMs(); started != 0 {
		// Rounded up, since a replay drops a job that took no time.
		r.Wait, r.Run, r.Procs = (started-submitted)/1000, max((step.GetEndedMs()-started+999)/1000, 1), cpus
	}
	if used := step.GetResult().GetUsage(); used != nil {
		r.CPUTime, r.MemoryKB = (used.GetUserCpuUs()+used.GetSystemCpuUs())/1e6/cpus, int64(used.GetPeakMemoryKb())/cpus
	}
	if mb := max(step.Request.GetMemoryPerTaskMb()*cli.Tasks(step), step.Request.GetMemoryPerNodeMb()*uint64(len(step.GetShares()))); mb > 0 {
		r.RequestedMemoryKB = int64(mb<<10) / cpus
	}
	e.out.Write(r)
}

func convertCommand() *cobra.Command {
	var converter llhistory.Converter
	command := &cobra.Command{
		Use: "convert FILE...", Short: "Convert LoadLeveler's `llsummary -l` output to a workload log", Args: operands(1, 0),
		Long: "Reads the stanzas that `llsummary -l` printed (- for standard input), repairs their anomalies, and prints one log\n" +
			"for all the files. Standard error gets the count of each repair. It needs no cluster.",
		Example: "  ballast swf convert --procs 2560 2010-*.txt > past.swf",
		RunE: func(_ *cobra.Command, paths []string) error {
			if converter.MachineProcs <= 0 {
				return errors.New("give the number of processors that the machine had, as in --procs 2560")
			}
			for _, path := range paths {
				input, name, err := open(path)
				if err != nil {
					return err
				}
				if err = errors.Join(converter.Read(name, input), input.Close()); err != nil {
					return err
				}
			}
			if err := converter.Write(os.Stdout); err != nil {
				return err
			}
			for kind, n := range converter.Counts {
				fmt.Fprintf(os.Stderr, "%9d  %v\n", n, llhistory.Count(kind))
			}
			return nil
		},
	}
	command.Flags().Int64Var(&converter.MachineProcs, "procs", 0, "the `number` of processors that the machine had")
	command.Flags().Func("zone", "the log's time `zone`, like Asia/Shanghai, if its dates name none or one that is not known or means another", func(name string) (err error) {
		converter.Zone, err = time.LoadLocation(name)
		return err
	})
	return command
}
