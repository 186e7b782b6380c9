package native

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func waitCommand() *cobra.Command {
	var all, asJSON bool
	command := &cobra.Command{
		Use:   "wait ID... | --all",
		Short: "Wait for jobs to end",
		Long:  "Returns once every step of the jobs has ended: with status 0 if all of them completed, else with 1.",
		Example: `  ballast wait 41 42.0
  ballast wait --all && echo "all done"`,
		ValidArgsFunction: completeJobs,
		RunE: func(command *cobra.Command, ids []string) error {
			if all == (len(ids) > 0) {
				return errors.New("give either the ids of the jobs to wait for, or --all for all of yours")
			}
			jobs, err := cli.JobRefs(ids)
			if err != nil {
				return err
			}
			return wait(command.Context(), jobs, asJSON)
		},
	}
	command.Flags().BoolVarP(&all, "all", "a", false, "wait for all of your jobs")
	addJSONFlag(command, &asJSON)
	return command
}

func wait(ctx context.Context, jobs []*pb.JobRef, asJSON bool) error {
	response, err := client.Default().Wait(ctx, &pb.WaitRequest{Jobs: jobs})
	if err != nil {
		return err
	}
	failures := response.GetUnsuccessful()
	if asJSON {
		if err := cli.JSON(map[string]any{"succeeded": failures == 0, "unsuccessful": failures}); err != nil {
			return err
		}
	}
	if failures == 0 {
		return nil
	}
	first, result := response.GetFirst(), response.GetFirstResult()
	message := fmt.Sprintf("step %d.%d ended as %s", first.GetJob(), first.GetStep(), cli.Outcome(result.GetOutcome()))
	if result.GetMessage() != "" {
		message += ": " + result.GetMessage()
	} else if result.GetExitCode() != 0 {
		message += fmt.Sprintf(", with exit code %d", result.GetExitCode())
	}
	if failures > 1 {
		message += fmt.Sprintf(", and %d more did not complete", failures-1)
	}
	return errors.New(message)
}
