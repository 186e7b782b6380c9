package loadleveler

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// longView shows a step's stanza for -l, and its evaluation for -s.
func longView(ctx context.Context, in *invocation, selection *pb.Selection) stepView {
	estimates := sync.OnceValue(func() client.Estimates {
		estimates, err := in.Estimates(ctx, &pb.EstimatesRequest{Selection: selection, Advice: true})
		if err != nil {
			cli.Notef(in.name, "no start times can be estimated: %v", err)
		}
		return estimates
	})
	return func(out *bufio.Writer, step client.Step, first bool) error {
		if !first {
			fmt.Fprintln(out)
		}
		if in.has("-l") {
			fmt.Fprintf(out, "===== Job Step %s =====\n", stepID(step))
			writeStanza(out, step)
		}
		if !in.has("-s") {
			return nil
		}
		fmt.Fprintf(out, "===== EVALUATIONS FOR JOB STEP %s =====\n\nStep state: %s\n", stepID(step), stateOf(step).name)
		if code := completionCode(step); code != "" {
			fmt.Fprintln(out, "Completion code:", code)
		}
		if why := cli.Why(step); why != "" {
			fmt.Fprintln(out, "Reason:", cli.Text(why))
		}
		if step.Reason != nil {
			for _, line := range cli.Outlook(estimates().Of(step), time.Now()) {
				fmt.Fprintln(out, line)
			}
		}
		return nil
	}
}

// stanza writes `Label: value` lines with their colons lined up.
type stanza struct {
	out   io.Writer
	width int
}

func (s stanza) put(label, value string) {
	fmt.Fprintf(s.out, "%*s: %s\n", s.width, label, cli.Text(value))
}

// writeStanza writes all that is known of a step listed with details, as `llq -l` does.
func writeStanza(out io.Writer, step client.Step) {
	s := stanza{out, 19}
	s.put("Job Step Id", stepID(step))
	s.put("Job Name", jobName(step))
	s.put("Step Name", stepName(step))
	s.put("Owner", step.Job.GetUser())
	s.put("Queue Date", longDate(step.Job.GetSubmittedMs()))
	s.put("Status", stateOf(step).name)
	s.put("Reservation ID", step.Request.GetReservation())
	s.put("Submitting Host", step.Job.GetSubmitHost())
	s.put("Start Date", longDate(step.GetStartAfterMs()))
	s.put("Dispatch Time", longDate(step.GetStartedMs()))
	s.put("Completion Date", longDate(step.GetEndedMs()))
	s.put("Completion Code", completionCode(step))
	s.put("User Priority", strconv.Itoa(int(step.GetUserPriority())))
	s.put("Notifications", notification(step.GetDetails().GetMail()))
	s.put("Notify User", strings.Join(step.GetDetails().GetMail().GetTo(), " "))
	s.put("Restart", choose(step.GetDetails().GetNoRequeue(), "no", "yes"))
	s.launch(step)
	s.request(step)
	s.limits(step)
	s.put("Comment", step.GetComment())
	s.put("Account", step.Request.GetAccount())
	if usage := step.GetResult().GetUsage(); usage != nil {
		s.put("Step User Time", clock(usage.GetUserCpuUs()/1e6))
		s.put("Step System Time", clock(usage.GetSystemCpuUs()/1e6))
		s.put("Step Total Time", clock((usage.GetUserCpuUs()+usage.GetSystemCpuUs())/1e6))
		s.put("Step maxrss", strconv.FormatUint(usage.GetPeakMemoryKb(), 10))
	}
	for _, hint := range step.GetDetails().GetHints() {
		s.put("Hint", hint.GetName()+" = "+hint.GetValue())
	}
}

func (s stanza) launch(step client.Step) {
	launch := step.GetDetails().GetLaunch()
	s.put("Cmd", cmp.Or(launch.GetExecutable(), step.Job.GetScriptPath()))
	s.put("Args", shellquote.Join(launch.GetArguments()...))
	s.put("In", launch.GetInput())
	s.put("Out", launch.GetOutput())
	s.put("Err", launch.GetError())
	s.put("Initial Working Dir", launch.GetDirectory())
	s.put("Shell", shellquote.Join(launch.GetShell()...))
	s.put("Dependency", step.GetDependencyText())
}

func (s stanza) request(step client.Step) {
	request := step.Request
	s.put("Resources", resourceList(request, pb.Per_PER_TASK, max(request.GetCpusPerTask(), 1), request.GetMemoryPerTaskMb(), request.GetGpusPerTask()))
	s.put("Node Resources", resourceList(request, pb.Per_PER_NODE, 0, request.GetMemoryPerNodeMb(), request.GetGpusPerNode()))
	s.put("Step Resources", resourceList(request, pb.Per_PER_UNSPECIFIED, 0, 0, 0))
	s.put("Requirements", request.GetRequirements())
	s.put("Preferences", request.GetPreferences())
	s.put("Step Type", choose(step.GetParallel(), "General Parallel", "Serial"))
	least, most := loadleveler.Nodes(request)
	s.put("Node Minimum", choose(least == 0, "", strconv.Itoa(int(least))))
	s.put("Node Maximum", choose(most == 0, "", strconv.Itoa(int(most))))
	s.put("Total Tasks", strconv.FormatUint(cli.Tasks(step), 10))
	s.put("Allocated Host", strings.Join(cli.NodeNames(step), " "))
	s.put("Node Usage", choose(request.GetSharing() == pb.Sharing_SHARING_EXCLUSIVE, "not_shared", "shared"))
	s.put("LoadLeveler Group", groupName(step))
	s.put("Class", className(step))
	s.put("Step Cpus", strconv.FormatUint(cli.CPUs(step), 10))
}

func resourceList(request *pb.Request, per pb.Per, cpus uint32, memoryMB uint64, gpus uint32) string {
	var list []string
	add := func(name string, count uint64, unit string) {
		if count > 0 {
			list = append(list, fmt.Sprintf("%s(%d%s)", name, count, unit))
		}
	}
	add("ConsumableCpus", uint64(cpus), "")
	add("ConsumableMemory", memoryMB, " mb")
	add("ConsumableGpus", uint64(gpus), "")
	for _, amount := range request.GetResources() {
		if amount.GetPer() == per {
			add(amount.GetName(), amount.GetCount(), "")
		}
	}
	return strings.Join(list, " ")
}

func (s stanza) limits(step client.Step) {
	launch := step.GetDetails().GetLaunch()
	size := func(bytes int64) string { return fmt.Sprintf("%.3f mb (%d bytes)", float64(bytes)/(1<<20), bytes) }
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, row := range []struct {
		label string
		kind  pb.LimitKind
		write func(int64) string
	}{
		{"Cpu", pb.LimitKind_LIMIT_KIND_CPU, longTime}, {"Step Cpu", pb.LimitKind_LIMIT_KIND_JOB_CPU, longTime},
		{"Data", pb.LimitKind_LIMIT_KIND_DATA, size}, {"As", pb.LimitKind_LIMIT_KIND_AS, size},
		{"Stack", pb.LimitKind_LIMIT_KIND_STACK, size}, {"Rss", pb.LimitKind_LIMIT_KIND_RSS, size},
		{"Core", pb.LimitKind_LIMIT_KIND_CORE, size}, {"File", pb.LimitKind_LIMIT_KIND_FILE, size},
		{"Memlock", pb.LimitKind_LIMIT_KIND_MEMLOCK, size}, {"Nproc", pb.LimitKind_LIMIT_KIND_NPROC, count},
		{"Nofile", pb.LimitKind_LIMIT_KIND_NOFILE, count}, {"Locks", pb.LimitKind_LIMIT_KIND_LOCKS, count},
	} {
		limit := &pb.ProcessLimit{}
		if i := slices.IndexFunc(launch.GetLimits(), func(l *pb.ProcessLimit) bool { return l.GetKind() == row.kind }); i >= 0 {
			limit = launch.GetLimits()[i]
		}
		s.put(row.label+" Hard Limit", limitText(limit.Hard, row.write))
		s.put(row.label+" Soft Limit", limitText(limit.Soft, row.write))
	}
	s.put("Wall Clk Hard Limit", limitText(cli.OrNull(step.Request.GetWallLimitS()), longTime))
	s.put("Wall Clk Soft Limit", limitText(cli.OrNull(launch.GetSoftWallLimitS()), longTime))
}

func limitText(limit *int64, write func(int64) string) string {
	switch {
	case limit == nil:
		return "undefined"
	case *limit < 0:
		return "unlimited"
	}
	return write(*limit)
}

func notification(mail *pb.Mail) string {
	switch {
	case mail.GetOnStart():
		return choose(mail.GetOnSuccess() || mail.GetOnFailure(), "Always", "Start")
	case mail.GetOnSuccess():
		return "Complete"
	}
	return choose(mail.GetOnFailure(), "Error", "Never")
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func longDate(ms int64) string { return choose(ms == 0, "", time.UnixMilli(ms).Format(time.ANSIC)) }

func longTime(seconds int64) string { return fmt.Sprintf("%s (%d seconds)", clock(seconds), seconds) }

// clock writes 07:59:00, or 15+00:00:10 with days.
func clock(seconds int64) string {
	text := fmt.Sprintf("%02d:%02d:%02d", seconds/3600%24, seconds/60%60, seconds%60)
	if days := seconds / (24 * 3600); days > 0 {
		return fmt.Sprintf("%d+%s", days, text)
	}
	return text
}
