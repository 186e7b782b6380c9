package loadleveler

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var llq = command{
	name: "llq", operands: "[JOB...]", summary: "List job steps",
	about: "Lists the steps that are queued or running. A job is HOST.NUMBER.STEP, HOST.NUMBER, NUMBER.STEP or NUMBER.\n\n" +
		"Fields: %id step id, %o owner, %st state, %c class, %p priority, %jn job name, %sn step name, %jt type,\n" +
		"%dq queued, %dd started, %dc ended, %cc completion code, %h host, %nh hosts, %a account, %gl group,\n" +
		"%R reservation, %Xs cluster.",
	options: []option{
		{"-l", "", none, "list everything about each step"},
		{"-x", "", none, "for the jobs named, list the steps that have ended too"},
		{"-s", "", none, "say why each step waits, and when it should start"},
		{"-W", "", none, "wider columns"},
		{"-b", "", none, "only Blue Gene steps"},
		byUser, byHost,
		{"-c", "CLASS...", names, "the steps in these classes"},
		{"-j", "JOB...", words, "these jobs"},
		{"-R", "RESERVATION...", names, "the steps in these reservations"},
		formatted, raw, onCluster,
	},
	examples: "    llq -u ann bob\n    llq -s 41\n    llq -r %id %st %cc 41",
	run:      listSteps,
}

// stepID is a step's id as LoadLeveler's commands print it.
func stepID(s client.Step) string {
	return s.Cluster + "." + strconv.FormatUint(s.Job.GetId(), 10) + "." + strconv.Itoa(int(s.GetStep()))
}

func jobName(s client.Step) string {
	if name := s.Job.GetName(); name != "" {
		return name
	}
	return s.Cluster + "." + strconv.FormatUint(s.Job.GetId(), 10)
}

func stepName(s client.Step) string  { return cmp.Or(s.GetName(), strconv.Itoa(int(s.GetStep()))) }
func className(s client.Step) string { return cmp.Or(s.Request.GetClass(), loadleveler.DefaultClass) }
func groupName(s client.Step) string { return cmp.Or(s.Request.GetGroup(), loadleveler.DefaultGroup) }

func firstHost(s client.Step) string {
	if len(s.GetShares()) == 0 {
		return ""
	}
	return s.GetShares()[0].GetNode()
}

// completionCode is the value that a dependency sees.
func completionCode(s client.Step) string {
	switch result := s.GetResult(); {
	case s.GetState() != pb.StepState_STEP_STATE_ENDED:
	case result.GetOutcome() == pb.Outcome_OUTCOME_CANCELLED:
		return strconv.Itoa(loadleveler.CodeRemoved)
	case result.GetOutcome() == pb.Outcome_OUTCOME_NOT_RUN:
		return strconv.Itoa(loadleveler.CodeNotRun)
	case result != nil && result.ExitCode != nil:
		return strconv.Itoa(int(result.GetExitCode()))
	}
	return ""
}

// dateColumn remembers its last minute, since neighbouring rows mostly share it.
func dateColumn(code, heading string, isRaw bool, ms func(client.Step) int64) column[client.Step] {
	var lastMinute int64
	var text string
	return column[client.Step]{code, heading, 11, func(s client.Step) string {
		if minute := ms(s) / 60_000; minute != lastMinute {
			switch t := time.UnixMilli(ms(s)); {
			case minute == 0:
				text = ""
			case isRaw:
				text = t.Format("01/02/2006 15:04")
			default:
				text = fmt.Sprintf("%2d/%-2d %02d:%02d", t.Month(), t.Day(), t.Hour(), t.Minute())
			}
			lastMinute = minute
		}
		return text
	}}
}

func stepColumns(isRaw, wide bool) []column[client.Step] {
	extra := 0
	if wide {
		extra = 16
	}
	return []column[client.Step]{
		{"%id", "Id", 24 + extra, stepID},
		{"%o", "Owner", 10 + extra, func(s client.Step) string { return s.Job.GetUser() }},
		{"%st", "ST", 2, func(s client.Step) string { return stateOf(s).code }},
		{"%p", "PRI", 3, func(s client.Step) string { return strconv.Itoa(int(s.GetUserPriority())) }},
		{"%c", "Class", 12 + extra, className},
		{"%h", "Running On", 11 + extra, firstHost},
		{"%nh", "NM", 4, func(s client.Step) string { return strconv.Itoa(len(s.GetShares())) }},
		{"%jn", "Job Name", 20 + extra, jobName},
		{"%sn", "Step Name", 10 + extra, stepName},
		{"%jt", "Type", 8, func(s client.Step) string {
			if s.GetParallel() {
				return "Parallel"
			}
			return "Serial"
		}},
		dateColumn("%dq", "Submitted", isRaw, func(s client.Step) int64 { return s.Job.GetSubmittedMs() }),
		dateColumn("%dd", "Disp. Date", isRaw, func(s client.Step) int64 { return s.GetStartedMs() }),
		dateColumn("%dc", "Completed", isRaw, func(s client.Step) int64 { return s.GetEndedMs() }),
		{"%cc", "Code", 4, completionCode},
		{"%a", "Account", 10 + extra, func(s client.Step) string { return s.Request.GetAccount() }},
		{"%gl", "LL Group", 10 + extra, groupName},
		{"%R", "Reservation", 11 + extra, func(s client.Step) string { return s.Request.GetReservation() }},
		{"%Xs", "Cluster", 10 + extra, func(s client.Step) string { return s.Cluster }},
	}
}

// stepView is one of the ways llq shows a step.
type stepView func(out *bufio.Writer, step client.Step, first bool) error

func listSteps(ctx context.Context, in *invocation) error {
	selection, err := in.selection(append(in.operands, in.flags["-j"]...))
	if err != nil {
		return err
	}
	selection.Classes = in.list("-c")
	table, err := newListing(in, stepColumns(in.has(raw.flag), in.has("-W")), "%id %o %dq %st %p %c %h")
	if err != nil {
		return err
	}
	// Workflow tools take whatever is listed to be alive, so an ended step shows only to those who ask how it ended.
	askedForEnd := in.has("-x") || in.has("-s") || table.has("%cc") || table.has("%dc")
	request := &pb.JobsRequest{
		Selection: selection, IncludeEnded: askedForEnd && len(selection.Jobs) > 0, Details: in.has("-l") || in.has("-b"), Reasons: in.has("-s"),
	}
	view := func(out *bufio.Writer, step client.Step, first bool) error {
		if first && !table.raw {
			fmt.Fprintln(out, table.headings(out))
		}
		table.row(out, step)
		return nil
	}
	if in.has("-l") || in.has("-s") {
		view = longView(ctx, in, selection)
	}
	return writeSteps(ctx, in, request, view)
}

func writeSteps(ctx context.Context, in *invocation, request *pb.JobsRequest, view stepView) error {
	out := cli.Stdout()
	reservations, blueGene := in.list("-R"), in.has("-b")
	total, counts := 0, [tallies]int{}
	for step, err := range in.Steps(ctx, request) {
		if err != nil {
			return err
		}
		if len(reservations) > 0 && !slices.Contains(reservations, step.Request.GetReservation()) || blueGene && !isBlueGene(step) {
			continue
		}
		if err := view(out, step, total == 0); err != nil {
			return err
		}
		total++
		counts[stateOf(step).tally]++
	}
	scope := "queue"
	if len(request.GetSelection().GetJobs()) > 0 || slices.ContainsFunc([]string{"-u", "-h", "-c", "-R", "-b"}, in.has) {
		scope = "query"
	}
	switch {
	case total == 0:
		fmt.Fprintln(out, "llq: There is currently no job status to report.")
	case !in.has(raw.flag):
		// A step is never pending: it is running from the moment it is given its nodes.
		fmt.Fprintf(out, "\n%d job step(s) in %s, %d waiting, 0 pending, %d running, %d held, %d preempted\n",
			total, scope, counts[waiting], counts[running], counts[held], counts[preempted])
	}
	return out.Flush()
}

func isBlueGene(step client.Step) bool {
	return slices.ContainsFunc(step.GetDetails().GetHints(), func(hint *pb.Hint) bool {
		return hint.GetName() == "job_type" && hint.GetValue() == loadleveler.BlueGene
	})
}
