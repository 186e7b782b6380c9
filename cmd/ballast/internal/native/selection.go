package native

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// filters are the flags that pick steps.
type filters struct {
	users, classes, accounts, names, nodes, states []string
	mine                                           bool
}

// addTo gives a command the flags. A prefix keeps them apart from flags that set the same things.
func (f *filters) addTo(command *cobra.Command, prefix string, states []string) {
	flags := command.Flags()
	flags.BoolVar(&f.mine, "mine", false, "only your own jobs")
	flags.StringSliceVarP(&f.users, "user", "u", nil, "only the jobs of these `users`")
	flags.StringSliceVar(&f.classes, prefix+"class", nil, "only steps in these `classes`")
	flags.StringSliceVar(&f.accounts, prefix+"account", nil, "only steps charged to these `accounts`")
	flags.StringArrayVar(&f.names, "name", nil, "only jobs with this `name`")
	flags.StringSliceVar(&f.nodes, "node", nil, "only steps on these `nodes`")
	flags.StringSliceVar(&f.states, "state", nil, "only steps in these `states`: "+strings.Join(states, ", "))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp)))
	command.ValidArgsFunction = completeJobs
}

// selection picks every ended step if an outcome is among the states: the caller narrows that down.
func (f *filters) selection(ids []string) (*pb.Selection, error) {
	jobs, err := cli.JobRefs(ids)
	if err != nil {
		return nil, err
	}
	selection := &pb.Selection{Jobs: jobs, Users: f.users, Classes: f.classes, Accounts: f.accounts, Names: f.names, Nodes: f.nodes, Mine: f.mine}
	for i, word := range f.states {
		f.states[i] = strings.ToLower(word)
		state := pb.StepState(slices.Index(cli.LiveStates, f.states[i]) + 1)
		if slices.Contains(cli.Outcomes, f.states[i]) {
			state = pb.StepState_STEP_STATE_ENDED
		}
		if known := slices.Concat(cli.LiveStates, cli.Outcomes); state == pb.StepState_STEP_STATE_UNSPECIFIED {
			return nil, fmt.Errorf("%s is not one of the states %s%s", jobfile.Quote(word), strings.Join(known, ", "), jobfile.DidYouMean(word, known))
		}
		selection.States = append(selection.States, state)
	}
	return selection, nil
}

// errNothingPicked keeps a command with no arguments from changing every job.
var errNothingPicked = errors.New("say which jobs: give their ids, --mine for all of yours, or a filter such as --name")

// completeJobs offers the numbers of the caller's live jobs.
func completeJobs(command *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	const most = 200
	var offers []cobra.Completion
	var last uint64
	for step, err := range client.Default().Steps(command.Context(), &pb.JobsRequest{Selection: &pb.Selection{Mine: true}}) {
		if err != nil || len(offers) == most {
			break
		}
		if id := step.Job.GetId(); id != last && strings.HasPrefix(fmt.Sprint(id), prefix) {
			offers, last = append(offers, cobra.CompletionWithDesc(fmt.Sprint(id), cli.Text(step.Job.GetName()))), id
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
