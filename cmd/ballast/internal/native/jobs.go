package native

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func jobsCommand() *cobra.Command {
	var filter filters
	var all, asJSON bool
	command := &cobra.Command{
		Use:   "jobs [ID...]",
		Short: "List job steps, with the reason why each waits",
		Long:  "Lists the steps that are queued or running, in order. An id is a job (41), a step (41.0) or a task of an array (41_7).",
		Example: `  ballast jobs --mine
  ballast jobs --all 41
  ballast jobs --state failed,timeout --json`,
		RunE: func(command *cobra.Command, ids []string) error {
			selection, err := filter.selection(ids)
			if err != nil {
				return err
			}
			all = all || slices.Contains(selection.GetStates(), pb.StepState_STEP_STATE_ENDED)
			request := &pb.JobsRequest{Selection: selection, Reasons: true}
			steps := client.Default().Steps(command.Context(), request)
			if all {
				steps = cli.EveryStep(command.Context(), client.Default(), request)
			}
			steps = inStates(filter.states, steps)
			if asJSON {
				return printStepsJSON(steps)
			}
			count, err := printSteps(steps)
			if err == nil && count == 0 && !all {
				cli.Notef("ballast", "nothing is queued or running that matches; --all adds what has ended")
			}
			return err
		},
	}
	command.Flags().BoolVarP(&all, "all", "a", false, "add the steps that have ended")
	addJSONFlag(command, &asJSON)
	filter.addTo(command, "", slices.Concat(cli.LiveStates, cli.Outcomes))
	return command
}

func addJSONFlag(command *cobra.Command, value *bool) {
	command.Flags().BoolVar(value, "json", false, "print JSON")
}

func inStates(states []string, steps iter.Seq2[client.Step, error]) iter.Seq2[client.Step, error] {
	return func(yield func(client.Step, error) bool) {
		for step, err := range steps {
			if (err != nil || len(states) == 0 || slices.Contains(states, cli.State(step))) && !yield(step, err) {
				return
			}
		}
	}
}

// stepJSON is a step as programs see it. Outside scripts depend on its names.
type stepJSON struct {
	ID         string     `json:"id"`
	Job        uint64     `json:"job"`
	Step       uint32     `json:"step"`
	ArrayIndex *uint32    `json:"array_index"`
	Name       string     `json:"name"`
	StepName   string     `json:"step_name"`
	User       string     `json:"user"`
	State      string     `json:"state"`
	ExitCode   *int32     `json:"exit_code"`
	Nodes      []string   `json:"nodes"`
	Reason     *string    `json:"reason"`
	Class      *string    `json:"class"`
	Account    *string    `json:"account"`
	Priority   uint32     `json:"priority"`
	CPUs       uint64     `json:"cpus"`
	WallLimitS *int64     `json:"wall_limit_s"`
	Attempt    uint32     `json:"attempt"`
	Submitted  *time.Time `json:"submitted"`
	Started    *time.Time `json:"started"`
	Ended      *time.Time `json:"ended"`
}

func exitCode(step client.Step) *int32 {
	if step.GetState() != pb.StepState_STEP_STATE_ENDED || step.GetResult() == nil {
		return nil
	}
	return step.GetResult().ExitCode
}

func printStepsJSON(steps iter.Seq2[client.Step, error]) error {
	array := cli.NewJSONArray()
	for step, err := range steps {
		if err != nil {
			return err
		}
		row := stepJSON{
			ID: cli.StepID(step), Job: step.Job.GetId(), Step: step.GetStep(), Name: step.Job.GetName(),
			StepName: cmp.Or(step.GetName(), strconv.Itoa(int(step.GetStep()))), User: step.Job.GetUser(),
			State: cli.State(step), ExitCode: exitCode(step), Nodes: cli.NodeNames(step), Reason: cli.OrNull(cli.Why(step)),
			Class: cli.OrNull(step.Request.GetClass()), Account: cli.OrNull(step.Request.GetAccount()), Priority: step.GetUserPriority(),
			CPUs: cli.CPUs(step), WallLimitS: cli.OrNull(max(step.Request.GetWallLimitS(), 0)), Attempt: step.GetAttempt(),
			Submitted: cli.Instant(step.Job.GetSubmittedMs()), Started: cli.Instant(step.GetStartedMs()), Ended: cli.Instant(step.GetEndedMs()),
		}
		if step.Job.GetArray() != nil {
			row.ArrayIndex = new(step.GetArrayIndex())
		}
		if err := array.Add(row); err != nil {
			return err
		}
	}
	return array.Close()
}

// stepTable has fixed columns, so that a long listing is streamed.
type stepTable struct {
	out  *bufio.Writer
	line []byte
}

func (t *stepTable) row(cells [9]string) {
	line := t.line[:0]
	for i, width := range [len(cells)]int{10, 16, 10, 10, 9, -4, -4, -9, 0} {
		line = append(cli.AppendCell(line, cells[i], width), ' ', ' ')
	}
	t.line = append(bytes.TrimRight(line, " "), '\n')
	_, _ = t.out.Write(t.line) // Flush reports it
}

func printSteps(steps iter.Seq2[client.Step, error]) (count int, err error) {
	table := stepTable{out: cli.Stdout()}
	now := time.Now().UnixMilli()
	for step, err := range steps {
		if err != nil {
			return count, err
		}
		if count++; count == 1 {
			table.row([...]string{"ID", "NAME", "USER", "CLASS", "STATE", "EXIT", "CPUS", "TIME", "NODES, REASON"})
		}
		name, exit, ran := step.Job.GetName(), "-", "-"
		if step.GetName() != "" && step.GetName() != strconv.Itoa(int(step.GetStep())) {
			name += "/" + step.GetName()
		}
		if code := exitCode(step); code != nil {
			exit = strconv.Itoa(int(*code))
		}
		if started := step.GetStartedMs(); started != 0 {
			ran = cli.Span(time.Duration(cmp.Or(step.GetEndedMs(), now)-started) * time.Millisecond)
		}
		table.row([...]string{
			cli.StepID(step), cmp.Or(name, "-"), step.Job.GetUser(), cmp.Or(step.Request.GetClass(), "-"), cli.State(step), exit,
			strconv.FormatUint(cli.CPUs(step), 10), ran, whereOrWhy(step),
		})
	}
	return count, table.out.Flush()
}

func whereOrWhy(step client.Step) string {
	where, why := "", cli.Why(step)
	if shares := step.GetShares(); len(shares) > 1 {
		where = fmt.Sprintf("%s and %d more", shares[0].GetNode(), len(shares)-1)
	} else if len(shares) == 1 {
		where = shares[0].GetNode()
	}
	if where != "" && why != "" {
		return where + ": " + why
	}
	return where + why
}
