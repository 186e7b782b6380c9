package planning

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/moab"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type window struct {
	Domain string `json:"domain"`
	Class  string `json:"class"`
	Tasks  uint32 `json:"tasks"`
	Nodes  uint32 `json:"nodes"`
	// Length is null if nothing bounds it.
	Length *int64 `json:"length_s"`
}

// showbfOptions are Moab's flags. The first group describes the job, the second hides windows too small for it.
type showbfOptions struct {
	request               *pb.Request
	user, feature, memory string

	domain, duration string
	tasks, nodes     uint32
}

func showbfCommand() *cobra.Command {
	o := showbfOptions{request: &pb.Request{Arch: runtime.GOARCH}}
	command := &cobra.Command{
		Use: "showbf", Short: "Show how large and how long a job could start now", Args: cobra.NoArgs,
		Long: "Show how large and how long a job could start now, without delaying any reservation.\n" +
			"Each line is one choice: up to that many tasks of one CPU, with a wall limit up to that duration.",
	}
	flags := command.Flags()
	flags.StringVarP(&o.request.Class, "class", "c", "", "for a job of this class")
	flags.StringVarP(&o.request.Account, "account", "a", "", "for a job of this account")
	flags.StringVarP(&o.request.Qos, "qos", "q", "", "for a job with this QOS")
	flags.StringVarP(&o.request.Group, "group", "g", "", "for a job of this group")
	flags.StringVarP(&o.user, "user", "u", "", "for this user's job (default: yours)")
	flags.StringVarP(&o.feature, "feature", "f", "", "only on nodes with this feature")
	flags.StringVarP(&o.memory, "memory", "m", "", "memory for each task, in MB or with a unit")
	flags.StringVarP(&o.domain, "partition", "p", "", "only this network domain")
	flags.StringVarP(&o.duration, "duration", "d", "", "only windows this long or longer, as [[[DD:]HH:]MM:]SS")
	flags.Uint32VarP(&o.tasks, "procs", "r", 0, "only windows of this many tasks or more")
	flags.Uint32VarP(&o.nodes, "nodes", "n", 0, "only windows of this many nodes or more")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		windows, err := o.windows(command.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return cli.JSON(windows)
		}
		return printWindows(windows, time.Now())
	}
	return command
}

func (o *showbfOptions) windows(ctx context.Context) ([]window, error) {
	var shortest int64
	if o.duration != "" {
		var err error
		if shortest, err = moab.Seconds(o.duration); err != nil {
			return nil, fmt.Errorf("-d: %w", err)
		}
	}
	if o.memory != "" {
		bytes, err := jobfile.Size(o.memory, jobfile.MB)
		if err != nil {
			return nil, fmt.Errorf("-m: %w", err)
		}
		o.request.MemoryPerTaskMb = jobfile.Megabytes(bytes)
	}
	if o.feature != "" {
		o.request.Requirements = "Feature == " + strconv.Quote(o.feature)
	}
	response, err := client.Call(ctx, client.Default(), api.Windows, &pb.WindowsRequest{Request: o.request, User: o.user})
	windows := []window{}
	for _, w := range response.GetWindows() {
		shown := window{Domain: w.GetDomain(), Class: response.GetClass(), Tasks: w.GetTasks(), Nodes: w.GetNodes()}
		if w.GetLengthS() != 0 {
			shown.Length = &w.LengthS
		}
		inDomain := o.domain == "" || o.domain == "ALL" || o.domain == shown.Domain
		if inDomain && shown.Tasks >= o.tasks && shown.Nodes >= o.nodes && (shown.Length == nil || *shown.Length >= shortest) {
			windows = append(windows, shown)
		}
	}
	return windows, err
}

func printWindows(windows []window, now time.Time) error {
	const row = "%-12s %6v %6v %13s %13s %15s\n"
	out := cli.Stdout()
	fmt.Fprintf(out, row, "Partition", "Tasks", "Nodes", "Duration", "StartOffset", "StartDate")
	fmt.Fprintf(out, row, "---------", "-----", "-----", "------------", "------------", "--------------")
	for _, w := range windows {
		length := "INFINITY"
		if w.Length != nil {
			length = cli.MoabSpan(time.Duration(*w.Length) * time.Second)
		}
		fmt.Fprintf(out, row, partition(w.Domain), w.Tasks, w.Nodes, length, cli.MoabSpan(0), now.Format("15:04:05_01/02"))
	}
	if len(windows) == 0 {
		fmt.Fprintln(out, "no procs available")
	}
	return out.Flush()
}
