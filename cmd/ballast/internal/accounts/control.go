package accounts

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

func control(command *cobra.Command, ids []string, request *pb.ControlRequest, done string) error {
	jobs, err := cli.JobRefs(ids)
	if err != nil {
		return err
	}
	request.Selection = &pb.Selection{Jobs: jobs}
	steps, err := client.Default().Control(command.Context(), request)
	if err == nil {
		_, err = fmt.Println(done, plural(steps, "step"))
	}
	return err
}

func exemptCommand() *cobra.Command {
	return &cobra.Command{
		Use: "exempt LIMIT ID...", Short: "Let jobs start past a limit", Args: operands(2, 0),
		Long: "Lifts one limit for these jobs alone; they still count towards it for others. For admins. The limit is all,\n" +
			"overdrawn, suspended, or one of:\n\n  " + strings.Join(policy.LimitNames[:policy.NodeRunMinutes], " ") +
			"\n  " + strings.Join(policy.LimitNames[policy.NodeRunMinutes:policy.Wall], " ") +
			"\n\nTo give a job more time, even as it runs, use `ballast edit ID --time`.",
		Example: "  ballast exempt cpu_run_minutes 41",
		RunE: func(command *cobra.Command, args []string) error {
			action := &pb.ControlRequest_Exempt{Exempt: &pb.Exempt{Limit: strings.ToLower(args[0])}}
			return control(command, args[1:], &pb.ControlRequest{Action: action}, "exempted")
		},
	}
}

func favorCommand() *cobra.Command {
	var user string
	var undo bool
	command := &cobra.Command{
		Use: "favor [ID...]", Aliases: []string{"favour"}, Short: "Put jobs, or a user's jobs, ahead of all others",
		Long:    "Puts jobs at the head of the queue, or with --user all of a user's, present and future. Limits still hold. For admins.",
		Example: "  ballast favor 41\n  ballast favor --user ann --undo",
		RunE: func(command *cobra.Command, ids []string) error {
			done := "favored"
			if undo {
				done = "no longer favoring"
			}
			if (user == "") == (len(ids) == 0) {
				return errors.New("give either job ids or --user")
			}
			if user == "" {
				return control(command, ids, &pb.ControlRequest{Action: &pb.ControlRequest_Favor{Favor: &pb.Favor{Favored: !undo}}}, done)
			}
			action := &pb.AdminRequest_FavorUser{FavorUser: &pb.UserFavored{User: user, Favored: !undo}}
			_, err := client.Call(command.Context(), client.Default(), api.Admin, &pb.AdminRequest{Action: action})
			if err == nil {
				_, err = fmt.Println(done, cli.Text(user))
			}
			return err
		},
	}
	command.Flags().StringVarP(&user, "user", "u", "", "the `user` whose jobs to favor")
	command.Flags().BoolVar(&undo, "undo", false, "return them to their usual place")
	return command
}
