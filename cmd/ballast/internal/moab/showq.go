package moab

import (
	"bufio"
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type showq struct {
	selection           pb.Selection
	shown               []queue
	xml, summary, names bool
	steps               [completed + 1][]client.Step
}

func showqCommand() *cli.Command {
	s := &showq{}
	only := func(usage string, q queue) getopt.Option {
		return getopt.Func(usage, "only "+q.String()+" jobs", func(string) error { s.shown = append(s.shown, q); return nil })
	}
	return &cli.Command{
		Use: "showq [OPTIONS]", Short: "List running, eligible and blocked jobs", Example: "  showq -w user=$USER\n  showq -b",
		Options: getopt.Options{
			only("-r", active), only("-i", eligible), only("-b", blocked), only("-c", completed),
			getopt.List("-u USER", "only this user's jobs", &s.selection.Users),
			whereOption(&s.selection),
			getopt.Flag("-n", "show names in place of numbers", &s.names),
			getopt.Flag("-s", "only the counts", &s.summary),
			getopt.Flag("--xml", "print XML", &s.xml),
			getopt.Ignored("-v, --blocking, --noblock"),
		},
		Run: s.run,
	}
}

func whereOption(selection *pb.Selection) getopt.Option {
	return getopt.Func("-w NAME=VALUE", "only jobs of this user, class, acct or jobname", func(condition string) error {
		name, value, _ := strings.Cut(condition, "=")
		list := map[string]*[]string{
			"user": &selection.Users, "class": &selection.Classes, "acct": &selection.Accounts, "account": &selection.Accounts, "jobname": &selection.Names,
		}[strings.ToLower(strings.TrimSpace(name))]
		if list == nil || value == "" {
			return fmt.Errorf("%s is not user=, class=, acct= or jobname= with a value", jobfile.Quote(condition))
		}
		*list = append(*list, value)
		return nil
	})
}

func (s *showq) run(ctx context.Context, operands, _ []string) error {
	if len(operands) > 0 {
		return fmt.Errorf("%s is not an option: checkjob shows one job", jobfile.Quote(operands[0]))
	}
	if s.shown == nil {
		s.shown = []queue{active, eligible, blocked}
	}
	c := client.Default()
	for step, err := range c.Steps(ctx, &pb.JobsRequest{Selection: &s.selection, Reasons: true, IncludeEnded: slices.Contains(s.shown, completed)}) {
		if err != nil {
			return err
		}
		where, _ := place(step)
		s.steps[where] = append(s.steps[where], step)
	}
	deadline := func(step client.Step) int64 { return step.GetStartedMs() + wallLimit(step).Milliseconds() }
	slices.SortStableFunc(s.steps[active], func(a, b client.Step) int { return cmp.Compare(deadline(a), deadline(b)) })
	out := cli.Stdout()
	if s.xml {
		return cmp.Or(s.writeXML(out), out.Flush())
	}
	total := 0
	for _, q := range s.shown {
		if total += len(s.steps[q]); s.summary {
			fmt.Fprintf(out, "%s jobs: %d  ", q, len(s.steps[q]))
		} else if err := s.writeQueue(ctx, c, out, q); err != nil {
			return err
		}
	}
	if s.summary {
		fmt.Fprint(out, "\n\n")
	}
	fmt.Fprintf(out, "Total job%s:  %d\n", plural(total), total)
	return out.Flush()
}

func plural(n int) string {
	if n == 1 {
		return ""
	}
	return "s"
}

func (s *showq) writeQueue(ctx context.Context, c *client.Client, out *bufio.Writer, q queue) error {
	var line []byte
	write := func(cells ...string) {
		line = line[:0]
		for i, width := range []int{18, -8, -10, -5, -11, -20} {
			line = append(cli.AppendCell(line, cells[i], width), ' ')
		}
		line[len(line)-1] = '\n'
		_, _ = out.Write(line) // Flush reports it
	}
	title := q.String() + " jobs"
	fmt.Fprintf(out, "\n%s%s\n", title, strings.Repeat("-", 35-len(title)))
	write("JOBID", "USERNAME", "STATE", "PROCS", [...]string{"REMAINING", "WCLIMIT", "WCLIMIT", "WALLTIME"}[q],
		[...]string{"STARTTIME", "QUEUETIME", "QUEUETIME", "COMPLETIONTIME"}[q])
	fmt.Fprintln(out)
	for _, step := range s.steps[q] {
		_, state := place(step)
		id, length, at := jobID(step), limitText(step, elapsed(step)), step.Job.GetSubmittedMs()
		switch q {
		case active:
			at = step.GetStartedMs()
		case completed:
			length, at = cli.MoabSpan(elapsed(step)), step.GetEndedMs()
		}
		if s.names {
			id = step.Job.GetName()
		}
		write(id, step.Job.GetUser(), state, strconv.FormatUint(cli.CPUs(step), 10), length, date(at))
	}
	count := fmt.Sprintf("%d %s job%s", len(s.steps[q]), q, plural(len(s.steps[q])))
	if q != active {
		fmt.Fprintf(out, "\n%s\n\n", count)
		return nil
	}
	response, err := c.Nodes(ctx)
	var used, cpus, busy, up uint32
	for _, node := range response.GetNodes() {
		if node.GetConnected() && node.GetMode() != pb.NodeMode_NODE_MODE_DOWN {
			used, cpus, busy, up = used+node.GetUsedCpus(), cpus+node.GetSpec().GetCpus(), busy+min(node.GetSteps(), 1), up+1
		}
	}
	percent := func(part, whole uint32) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
	fmt.Fprintf(out, "\n%-22s %5d of %d processors in use by local jobs (%.2f%%)\n%22s %5d of %d nodes active      (%.2f%%)\n",
		count, used, cpus, percent(used, cpus), "", busy, up, percent(busy, up))
	return err
}

type xmlJob struct {
	JobID          string `xml:",attr"`
	JobName        string `xml:",attr"`
	User           string `xml:",attr"`
	State          string `xml:",attr"`
	Class          string `xml:",attr"`
	Account        string `xml:",attr,omitempty"`
	ReqProcs       uint64 `xml:",attr"`
	ReqAWDuration  int64  `xml:",attr"`
	AWDuration     int64  `xml:",attr"`
	SubmissionTime int64  `xml:",attr"`
	StartTime      int64  `xml:",attr"`
	CompletionTime int64  `xml:",attr,omitempty"`
	CompletionCode *int32 `xml:",attr,omitempty"`
}

func (s *showq) writeXML(out *bufio.Writer) error {
	type xmlQueue struct {
		Count  int      `xml:"count,attr"`
		Option string   `xml:"option,attr"`
		Jobs   []xmlJob `xml:"job"`
	}
	data := struct {
		XMLName xml.Name `xml:"Data"`
		Object  string
		Queues  []xmlQueue `xml:"queue"`
	}{Object: "queue"}
	for _, q := range s.shown {
		listed := xmlQueue{Count: len(s.steps[q]), Option: q.String()}
		for _, step := range s.steps[q] {
			_, state := place(step)
			job := xmlJob{
				JobID: jobID(step), JobName: cli.Text(step.Job.GetName()), User: step.Job.GetUser(), State: state, Class: step.Request.GetClass(),
				Account: step.Request.GetAccount(), ReqProcs: cli.CPUs(step), ReqAWDuration: step.Request.GetWallLimitS(),
				AWDuration: int64(elapsed(step).Seconds()), SubmissionTime: step.Job.GetSubmittedMs() / 1000,
				StartTime: step.GetStartedMs() / 1000, CompletionTime: step.GetEndedMs() / 1000,
			}
			if result := step.GetResult(); result != nil {
				job.CompletionCode = result.ExitCode
			}
			listed.Jobs = append(listed.Jobs, job)
		}
		data.Queues = append(data.Queues, listed)
	}
	defer fmt.Fprintln(out)
	return xml.NewEncoder(out).Encode(data)
}
