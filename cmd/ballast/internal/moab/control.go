package moab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/moab"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// mjobctl is one change, and the word that reports it.
type mjobctl struct {
	request *pb.ControlRequest
	done    string
}

func (m *mjobctl) cancel(string) error {
	m.request.Action, m.done = &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}, "cancelled"
	return nil
}

func canceljobCommand() *cli.Command {
	m := &mjobctl{request: &pb.ControlRequest{Selection: &pb.Selection{}}}
	return &cli.Command{
		Use: "canceljob JOB...|ALL", Short: "Cancel jobs, or all of yours", Example: "  canceljob 41 42",
		Run: func(ctx context.Context, ids, _ []string) error {
			return errors.Join(m.cancel(""), m.run(ctx, ids, nil))
		},
	}
}

func mjobctlCommand() *cli.Command {
	m := &mjobctl{request: &pb.ControlRequest{Selection: &pb.Selection{}}}
	action := func(usage, help string, set func(string) error) getopt.Option {
		return getopt.Func(usage, help, func(value string) error {
			if m.request.Action != nil {
				return errors.New("give one action at a time")
			}
			return set(value)
		})
	}
	hold := func(release bool, done string) func(string) error {
		return func(string) error {
			m.request.Action, m.done = &pb.ControlRequest_Hold{Hold: &pb.Hold{Release: release}}, done
			return nil
		}
	}
	return &cli.Command{
		Use: "mjobctl ACTION [user|system|all] JOB...", Short: "Cancel, hold, release, requeue, signal or change jobs",
		Example: "  mjobctl -c 41,42\n  mjobctl -h user 41\n  mjobctl -m wclimit=4:00:00 41",
		Options: getopt.Options{
			action("-c", "cancel", m.cancel),
			action("-F", "", m.cancel),
			action("-h", "hold", hold(false, "held")),
			action("-u", "release a hold", hold(true, "released")),
			action("-R", "requeue", func(string) error {
				m.request.Action, m.done = &pb.ControlRequest_Requeue{Requeue: &pb.Requeue{}}, "requeued"
				return nil
			}),
			action("-N signal=SIGNAL", "send a signal", func(text string) error {
				signal, err := jobfile.Signal(strings.TrimPrefix(text, "signal="))
				m.request.Action, m.done = &pb.ControlRequest_Signal{Signal: &pb.Signal{Number: signal}}, "signalled"
				return err
			}),
			action("-m NAME=VALUE", "change wclimit, class, account, qos or userprio", m.modify),
			whereOption(m.request.GetSelection()),
			getopt.Refused("-p PRIORITY", "use -m userprio=N, or llfavorjob"),
			getopt.Refused("-s", "only the policy's preemption rules suspend jobs"),
			getopt.Refused("-r", "only the policy's preemption rules suspend jobs"),
			getopt.Refused("-q WHAT", "use checkjob"),
			getopt.Refused("-x", "use llfavorjob to put a job first"),
		},
		Run: m.run,
	}
}

func (m *mjobctl) modify(setting string) (err error) {
	name, value, _ := strings.Cut(setting, "=")
	wanted := &pb.Request{}
	m.request.Action, m.done = &pb.ControlRequest_Edit{Edit: &pb.Edit{Spec: &pb.StepSpec{Request: wanted}}}, "modified"
	if value == "" {
		name = ""
	}
	switch strings.ToLower(name) {
	case "wclimit", "walltime", "reqawduration":
		wanted.WallLimitS, err = moab.Seconds(value)
	case "class", "queue":
		wanted.Class = value
	case "account":
		wanted.Account = value
	case "qos":
		wanted.Qos = value
	case "userprio":
		priority, err := moab.Priority(value)
		if err != nil {
			return err
		}
		m.request.Action = &pb.ControlRequest_Prioritize{Prioritize: &pb.Prioritize{Value: int32(*priority)}}
	default:
		err = fmt.Errorf("%s is not wclimit=, class=, account=, qos= or userprio= with a value", jobfile.Quote(setting))
	}
	return err
}

func (m *mjobctl) run(ctx context.Context, ids, _ []string) (err error) {
	if m.request.Action == nil {
		return errors.New("give an action, such as -c to cancel; --help lists them")
	}
	kinds := []bool{false}
	if hold := m.request.GetHold(); hold != nil && len(ids) > 1 {
		if named := map[string][]bool{"user": {false}, "system": {true}, "batch": {true}, "all": {false, true}}[strings.ToLower(ids[0])]; named != nil {
			kinds, ids = named, ids[1:]
		}
	}
	selection := m.request.GetSelection()
	filtered := len(selection.GetUsers())+len(selection.GetClasses())+len(selection.GetAccounts())+len(selection.GetNames()) > 0
	if slices.Equal(ids, []string{"ALL"}) {
		selection.Mine = !filtered
	} else if len(ids) > 0 || !filtered {
		if selection.Jobs, err = namedJobs(ids); err != nil {
			return err
		}
	}
	return m.apply(ctx, kinds)
}

// apply makes the change, for a hold once for each kind, which is true for the system's.
func (m *mjobctl) apply(ctx context.Context, kinds []bool) error {
	c, steps := client.Default(), 0
	var failures []error
	refused := map[*pb.JobRef]bool{}
	for _, system := range kinds {
		if hold := m.request.GetHold(); hold != nil {
			hold.System = system
		}
		count, err := cli.ControlEach(ctx, c, m.request, func(ref *pb.JobRef, refusal *pb.Error) {
			// To release all holds is, for a user, to release their own.
			if !refused[ref] && (len(kinds) == 1 || !system || refusal.GetCode() != pb.Denied) {
				refused[ref], failures = true, append(failures, refusal)
			}
		})
		if steps = max(steps, count); err != nil {
			return err
		}
	}
	refs := m.request.GetSelection().GetJobs()
	if len(refs) == 0 || steps == 0 && failures == nil {
		fmt.Printf("%d job%s %s\n", steps, plural(steps), m.done)
		return nil
	}
	for _, ref := range refs {
		id := fmt.Sprint(ref.GetJob())
		if ref.ArrayIndex != nil {
			id += fmt.Sprintf("[%d]", ref.GetArrayIndex())
		}
		if !refused[ref] {
			fmt.Printf("job '%s' %s\n", id, m.done)
		}
	}
	return errors.Join(failures...)
}
