package native

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// controller completes a command that changes the steps which its ids and filters pick.
type controller struct {
	// done is what happened to the steps, as in "cancelled".
	done         string
	filterPrefix string
	request      func() (*pb.ControlRequest, error)
}

func (c controller) complete(command *cobra.Command) *cobra.Command {
	var filter filters
	var asJSON bool
	filter.addTo(command, c.filterPrefix, cli.LiveStates)
	addJSONFlag(command, &asJSON)
	command.Long += "\n\nIt acts on all the steps that match the ids and every filter, or on none if one of them may not be changed.\n" +
		"Filters alone pick only your own jobs; admins reach those of others with --user or by id."
	command.RunE = func(command *cobra.Command, ids []string) error {
		selection, err := filter.selection(ids)
		if err != nil {
			return err
		}
		if proto.Size(selection) == 0 {
			return errNothingPicked
		}
		selection.Mine = selection.GetMine() || len(ids)+len(filter.users) == 0
		request, err := c.request()
		if err != nil {
			return err
		}
		request.Selection = selection
		count, err := client.Default().Control(command.Context(), request)
		switch {
		case err != nil:
			return err
		case count == 0 && request.GetEdit() != nil:
			return errors.New("nothing was changed: no waiting step matches")
		case asJSON:
			return cli.JSON(map[string]int{"steps": count})
		case count == 1:
			_, err = fmt.Println(c.done, "1 step")
		default:
			_, err = fmt.Println(c.done, count, "steps")
		}
		return err
	}
	return command
}

func cancelCommand() *cobra.Command {
	return controller{done: "cancelled", request: func() (*pb.ControlRequest, error) {
		return &pb.ControlRequest{Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}, nil
	}}.complete(&cobra.Command{
		Use: "cancel [ID...]", Short: "Cancel jobs",
		Long:    "Cancels queued and running steps. A running step's processes get TERM, and KILL 30 seconds later.",
		Example: "  ballast cancel 41 42.1\n  ballast cancel --name sweep --state queued",
	})
}

func holdCommand(release bool) *cobra.Command {
	hold := &pb.Hold{Release: release}
	command, done := &cobra.Command{
		Use: "hold [ID...]", Short: "Keep jobs from starting",
		Long:    "Keeps steps from starting until they are released. A running step goes on.",
		Example: "  ballast hold 41\n  ballast hold --mine",
	}, "held"
	if release {
		command, done = &cobra.Command{
			Use: "release [ID...]", Short: "Let held jobs start",
			Long:    "Takes a hold off steps. User and system holds are released separately.",
			Example: "  ballast release 41\n  ballast release --system --user ann",
		}, "released"
	}
	command.Flags().BoolVar(&hold.System, "system", false, "the system hold, which only admins may change")
	return controller{done: done, request: func() (*pb.ControlRequest, error) {
		return &pb.ControlRequest{Action: &pb.ControlRequest_Hold{Hold: hold}}, nil
	}}.complete(command)
}

func editCommand() *cobra.Command {
	var edits changes
	var shape layout
	command := &cobra.Command{
		Use: "edit [ID...]", Short: "Change what queued jobs ask for",
		Long: "Changes waiting steps, which keep their ids and their places in the queue. The new request is checked as a\n" +
			"new job's would be. Of a running step, only an admin may change anything, and only the wall limit.",
		Example: "  ballast edit 41 --time 2h --memory 4GB\n  ballast edit --in-class long --state queued --class short --time 1h",
	}
	edits.addRequestFlags(command.Flags())
	shape.addLayoutFlags(command.Flags())
	return controller{done: "changed", filterPrefix: "in-", request: func() (*pb.ControlRequest, error) {
		if len(edits) == 0 && shape == (layout{}) {
			return nil, errors.New("say what to change, such as --time 2h: see `ballast edit --help`")
		}
		spec := &pb.StepSpec{}
		edits.apply(spec)
		shape.apply(spec.Request)
		if proto.Size(spec.Request) == 0 {
			spec.Request = nil
		}
		if spec.UserPriority != nil {
			if len(edits) > 1 || shape != (layout{}) {
				return nil, errors.New("--priority is changed by itself: run edit once for it and once for the rest")
			}
			return &pb.ControlRequest{Action: &pb.ControlRequest_Prioritize{Prioritize: &pb.Prioritize{Value: int32(spec.GetUserPriority())}}}, nil
		}
		return &pb.ControlRequest{Action: &pb.ControlRequest_Edit{Edit: &pb.Edit{Spec: spec}}}, nil
	}}.complete(command)
}
