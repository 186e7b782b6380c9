package planning

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func whyCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "why [ID...]", Short: "Say why jobs wait, when they should start and what would start them now",
		Long: "Say why jobs wait, when they should start and what would start them now.\nWith no ids, all of your waiting jobs.",
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		steps, err := lookUp(command.Context(), args, true)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(steps)
		}
		out, now := cli.Stdout(), time.Now()
		if len(steps) == 0 {
			fmt.Fprintln(out, "None of your jobs is waiting.")
		}
		for len(steps) > 0 {
			alike := 1
			for alike < len(steps) && steps[0].resembles(steps[alike]) {
				alike++
			}
			explain(out, steps[:alike], now)
			steps = steps[alike:]
		}
		return out.Flush()
	}
	return command
}

// outlook is a step with its estimate, which is nil unless it waits.
type outlook struct {
	client.Step
	estimate *pb.Estimate
}

// lookUp returns the steps named or, with none, the caller's waiting ones.
func lookUp(ctx context.Context, ids []string, advice bool) ([]outlook, error) {
	refs, err := cli.JobRefs(ids)
	if err != nil {
		return nil, err
	}
	selection := &pb.Selection{Jobs: refs}
	if len(refs) == 0 {
		selection.Mine, selection.States = true, []pb.StepState{pb.StepState_STEP_STATE_QUEUED, pb.StepState_STEP_STATE_HELD}
	}
	// Estimates take longer, so they come first: a step that starts meanwhile is then shown as running.
	c := client.Default()
	estimates, err := c.Estimates(ctx, &pb.EstimatesRequest{Selection: selection, Advice: advice})
	if err != nil {
		return nil, err
	}
	request := &pb.JobsRequest{Selection: selection, Reasons: true}
	listed := c.Steps(ctx, request)
	if len(refs) > 0 {
		listed = cli.EveryStep(ctx, c, request)
	}
	var steps []client.Step
	var outlooks []outlook
	for step, err := range listed {
		if err != nil {
			return nil, err
		}
		found := outlook{Step: step}
		if found.waits() {
			found.estimate = estimates.Of(step)
		}
		steps, outlooks = append(steps, step), append(outlooks, found)
	}
	return outlooks, cli.Missing(refs, steps)
}

func (o outlook) waits() bool {
	return o.GetState() == pb.StepState_STEP_STATE_QUEUED || o.GetState() == pb.StepState_STEP_STATE_HELD
}

// resembles says whether one explanation serves both steps, so that an array takes a few lines.
func (o outlook) resembles(other outlook) bool {
	return o.Job.GetId() == other.Job.GetId() && cli.State(o.Step) == cli.State(other.Step) &&
		proto.Equal(o.Reason, other.Reason) && proto.Equal(o.Request, other.Request) && o.GetResult().GetMessage() == other.GetResult().GetMessage()
}

// headline says what the step is doing, and why.
func (o outlook) headline() string {
	text := "is " + cli.State(o.Step)
	switch {
	case o.waits():
		text = "has not started"
	case o.GetState() == pb.StepState_STEP_STATE_ENDED:
		text = "has ended as " + cli.State(o.Step)
	}
	if why := cli.Why(o.Step); why != "" {
		text += ": " + why
	}
	return cli.Text("Job " + cli.StepID(o.Step) + " " + text + ".")
}

func explain(out io.Writer, alike []outlook, now time.Time) {
	first, last := alike[0], alike[len(alike)-1]
	lines := append([]string{first.headline()}, cli.Outlook(first.estimate, now)...)
	if remedy := first.remedy(); remedy != "" {
		lines = append(lines, remedy)
	}
	if len(alike) > 1 {
		lines = append(lines, fmt.Sprintf("The same goes for %s, up to %s.", count(len(alike)-1, "more step"), cli.StepID(last.Step)))
		if last.estimate.GetStartMs() != first.estimate.GetStartMs() {
			lines = append(lines, "For the last: "+strings.Join(cli.Outlook(last.estimate, now), " "))
		}
	}
	fmt.Fprintln(out, strings.Join(lines, "\n  "))
}

// remedy is the command that ends a wait which no change of the request would.
func (o outlook) remedy() string {
	switch id := cli.StepID(o.Step); o.Reason.GetCode() {
	case pb.ReasonCode_REASON_CODE_USER_HOLD:
		return "To let it run: ballast release " + id
	case pb.ReasonCode_REASON_CODE_SYSTEM_HOLD:
		return "An admin can let it run: ballast release --system " + id
	case pb.ReasonCode_REASON_CODE_PAUSED:
		return strings.TrimSpace("An admin can end the pause: ballast resume " + cli.Text(o.Reason.GetScope()))
	case pb.ReasonCode_REASON_CODE_NODES_UNAVAILABLE:
		return "To see which nodes are out of service, and why: ballast nodes"
	}
	return ""
}
