package loadleveler

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var llsummary = command{
	name: "llsummary", operands: "[JOB...]", summary: "Sum up the jobs that have ended",
	about: "Prints the jobs, steps and CPU time of each user, class, group and account. There is no starter process for\n" +
		"each job, so Starter Cpu is zero. With -l it prints a stanza for each ended step, of the jobs named or of all.",
	options: []option{
		{"-l", "", none, "a stanza for each step"}, {"-x", "", none, "the same as -l"}, byUser,
		{"-c", "CLASS...", names, "the steps in these classes"}, {"-g", "GROUP...", names, "the steps of these groups"},
		{"-a", "ACCOUNT...", names, "the steps charged to these accounts"}, {"-j", "JOB...", words, "these jobs; needs -l"},
		{"-e", "DATE [to DATE]", words, "the steps that ended on these days, as 04/30/2027 or 2027-04-30"},
	},
	examples: "    llsummary -u ann\n    llsummary -e 04/01/2027 to 04/30/2027\n    llsummary -l 41",
	run: func(ctx context.Context, in *invocation) error {
		first, last, err := summaryDays(in.flags["-e"])
		if err != nil {
			return err
		}
		selection, err := in.selection(append(in.operands, in.list("-j")...))
		switch {
		case err != nil:
			return fmt.Errorf("%w; history is in the cluster's database, not in a file", err)
		case in.has("-l") || in.has("-x"):
			return summarizeLong(ctx, in, selection, first, last)
		case len(selection.GetJobs()) > 0:
			return errors.New("add -l to see single jobs")
		}
		return summarize(ctx, in, first, last)
	},
}

func summaryDays(words []string) (first, last accounts.Day, err error) {
	var days []accounts.Day
	for _, word := range words {
		day, err := time.Parse(choose(strings.Contains(word, "/"), "1/2/2006", "2006-1-2"), word)
		if err == nil {
			days = append(days, accounts.DayOf(day))
		} else if !strings.EqualFold(word, "to") {
			return 0, 0, fmt.Errorf("-e: %s is not a date: write it as month/day/year, like 04/30/2027, or as 2027-04-30", jobfile.Quote(word))
		}
	}
	if len(words) == 0 {
		return 0, 0, nil
	}
	if len(days) == 0 || len(days) > 2 || !slices.IsSorted(days) {
		return 0, 0, errors.New("-e takes one day, or the first and the last, as in -e 04/01/2027 to 04/30/2027")
	}
	return days[0], days[len(days)-1], nil
}

// groupsAsked adds the steps that name no group, if the name that stands for them is asked for.
func groupsAsked(in *invocation) []string {
	groups := in.list("-g")
	if slices.Contains(groups, loadleveler.DefaultGroup) {
		groups = append(groups, "")
	}
	return groups
}

func summarize(ctx context.Context, in *invocation, first, last accounts.Day) error {
	usage, err := in.Usage(ctx, &pb.UsageRequest{
		FirstDay: uint32(first), LastDay: uint32(last), Users: in.list("-u"), Classes: in.list("-c"), Groups: groupsAsked(in), Accounts: in.list("-a"),
		By: []pb.UsageKey{pb.UsageKey_USAGE_KEY_USER, pb.UsageKey_USAGE_KEY_CLASS, pb.UsageKey_USAGE_KEY_GROUP, pb.UsageKey_USAGE_KEY_ACCOUNT},
	})
	if err != nil {
		return err
	}
	out := cli.Stdout()
	rows := usage.GetRows()
	writeSummary(out, "Name", rows, (*pb.UsageRow).GetUser)
	writeSummary(out, "Class", rows, func(r *pb.UsageRow) string { return cmp.Or(r.GetClass(), loadleveler.DefaultClass) })
	writeSummary(out, "Group", rows, func(r *pb.UsageRow) string { return cmp.Or(r.GetGroup(), loadleveler.DefaultGroup) })
	writeSummary(out, "Account", rows, func(r *pb.UsageRow) string { return cmp.Or(r.GetAccount(), "NONE") })
	return out.Flush()
}

func writeSummary(out *bufio.Writer, title string, rows []*pb.UsageRow, nameOf func(*pb.UsageRow) string) {
	type total struct{ jobs, steps, cpuMs int64 }
	plus := func(t total, r *pb.UsageRow) total {
		return total{t.jobs + r.GetJobs(), t.steps + r.GetSteps(), t.cpuMs + r.GetUsedCpuMs()}
	}
	byName, all := map[string]total{}, total{}
	for _, row := range rows {
		if row.GetSteps() > 0 || row.GetUsedCpuMs() > 0 {
			byName[nameOf(row)], all = plus(byName[nameOf(row)], row), plus(all, row)
		}
	}
	const layout = "%16s %7v %7v %14s %14s %11s\n"
	write := func(name string, t total) {
		cpu := clock(t.cpuMs / 1000)
		fmt.Fprintf(out, layout, cli.Text(name), t.jobs, t.steps, choose(strings.Contains(cpu, "+"), cpu, "0+"+cpu), "0+00:00:00", "(undefined)")
	}
	fmt.Fprintf(out, layout, title, "Jobs", "Steps", "Job Cpu", "Starter Cpu", "Leverage")
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		write(name, byName[name])
	}
	write("TOTAL", all)
	fmt.Fprintln(out)
}

func summarizeLong(ctx context.Context, in *invocation, selection *pb.Selection, first, last accounts.Day) error {
	request, _, err := cli.HistoryBetween(ctx, in.Client, first, last)
	if err != nil {
		return err
	}
	selection.Classes, selection.Accounts, selection.States = in.list("-c"), in.list("-a"), []pb.StepState{pb.StepState_STEP_STATE_ENDED}
	request.Selection, request.Details = selection, true
	out, groups := cli.Stdout(), in.list("-g")
	var job uint64
	for step, err := range in.History(ctx, request) {
		if err != nil {
			return err
		}
		if last != 0 && step.GetEndedMs() >= request.GetUntilMs() || len(groups) > 0 && !slices.Contains(groups, groupName(step)) {
			continue
		}
		if step.Job.GetId() != job {
			job = step.Job.GetId()
			fmt.Fprintf(out, "================== Job %s.%d ==================\n", step.Cluster, job)
		}
		writeEndedStep(out, step)
	}
	if job == 0 && len(selection.GetJobs()) > 0 {
		return errors.New("no step of those jobs has ended: llq lists the ones that wait or run")
	}
	return out.Flush()
}

// writeEndedStep adds to llq's stanza the fields that only accounting prints.
func writeEndedStep(out *bufio.Writer, step client.Step) {
	fmt.Fprintf(out, "------------------ Step %s ------------------\n", stepID(step))
	writeStanza(out, step)
	s, cpus := stanza{out, 19}, strconv.FormatUint(cli.CPUs(step), 10)
	s.put("Start Time", longDate(step.GetStartedMs()))
	s.put("Min Processors", cpus)
	s.put("Max Processors", cpus)
	s.put("Alloc. Host Count", strconv.Itoa(len(step.GetShares())))
	s.put("Step Real Memory", fmt.Sprintf("%.3f mb", float64(step.GetResult().GetUsage().GetPeakMemoryKb())/1024))
}
