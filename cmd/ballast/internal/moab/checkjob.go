package moab

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func checkjobCommand() *cli.Command {
	return &cli.Command{
		Use: "checkjob JOB...", Short: "Show a job in full, and why it waits", Example: "  checkjob 41",
		Options: getopt.Options{getopt.Ignored("-v, --blocking"), getopt.Refused("--xml", "use `showq --xml` or `ballast jobs --json`")},
		Run:     checkjob,
	}
}

func checkjob(ctx context.Context, ids, _ []string) error {
	refs, err := namedJobs(ids)
	if err != nil {
		return err
	}
	c, selection := client.Default(), &pb.Selection{Jobs: refs}
	var steps []client.Step
	for step, err := range cli.EveryStep(ctx, c, &pb.JobsRequest{Selection: selection, IncludeEnded: true, Details: true, Reasons: true}) {
		if err != nil {
			return err
		}
		steps = append(steps, step)
	}
	var estimates client.Estimates
	if slices.ContainsFunc(steps, func(step client.Step) bool { return step.GetState() == pb.StepState_STEP_STATE_QUEUED }) {
		// Tools take a job that is not listed for dead, so the listing goes on without estimates.
		if estimates, err = c.Estimates(ctx, &pb.EstimatesRequest{Selection: selection, Advice: true}); err != nil {
			cli.Notef("checkjob", "no estimate: %v", err)
		}
	}
	out := cli.Stdout()
	for _, step := range steps {
		describe(out, step, estimates.Of(step))
	}
	return cmp.Or(out.Flush(), cli.Missing(refs, steps))
}

func describe(out *bufio.Writer, step client.Step, estimate *pb.Estimate) {
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(out, "%-16s%s\n", label+":", cli.Text(value))
		}
	}
	where, state := place(step)
	request, launch := step.Request, step.GetDetails().GetLaunch()
	fmt.Fprintf(out, "job %s\n\nAName: %s\nState: %s\n", jobID(step), cli.Text(step.Job.GetName()), state)
	if result := step.GetResult(); where == completed && result.ExitCode != nil {
		fmt.Fprintf(out, "Completion Code: %d  Time: %s\n", result.GetExitCode(), date(step.GetEndedMs()))
	}
	credentials := "Creds:"
	for _, c := range [][2]string{
		{"user", step.Job.GetUser()}, {"group", request.GetGroup()}, {"account", request.GetAccount()}, {"class", request.GetClass()}, {"qos", request.GetQos()},
	} {
		if c[1] != "" {
			credentials += "  " + c[0] + ":" + cli.Text(c[1])
		}
	}
	fmt.Fprintf(out, "%s\nWallTime:   %s of %s\nSubmitTime: %s\n", credentials, cli.MoabSpan(elapsed(step)), limitText(step, 0), date(step.Job.GetSubmittedMs()))
	var shares strings.Builder
	if step.GetStartedMs() > 0 && (where == active || where == completed) {
		fmt.Fprintf(out, "StartTime: %s\n", date(step.GetStartedMs()))
		for _, share := range step.GetShares() {
			fmt.Fprintf(&shares, "[%s:%d]", share.GetNode(), share.GetTasks())
		}
	}
	fmt.Fprintf(out, "\nTotal Requested Tasks: %d\n", cli.Tasks(step))
	if shares.Len() > 0 {
		fmt.Fprintf(out, "\nAllocated Nodes:\n%s\n", cli.Text(shares.String()))
	}
	fmt.Fprintln(out)
	line("Requirements", request.GetRequirements())
	line("Depend", step.GetDependencyText())
	line("IWD", launch.GetDirectory())
	line("Executable", cmp.Or(launch.GetExecutable(), step.Job.GetScriptPath()))
	line("OutputFile", launch.GetOutput())
	line("ErrorFile", launch.GetError())
	line("StartCount", fmt.Sprint(step.GetAttempt()))
	line("NOTE", cli.Why(step))
	if estimate != nil {
		for _, sentence := range cli.Outlook(estimate, time.Now()) {
			line("NOTE", sentence)
		}
	}
	// Cylc counts a job as alive only while some line starts with its id.
	if where != completed {
		fmt.Fprintf(out, "\n%s is %s\n", jobID(step), where)
	}
	fmt.Fprintln(out)
}
