package loadleveler

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var llcancel = command{
	name: "llcancel", operands: "[JOB...]", summary: "Cancel job steps",
	about:    "Cancels queued and running steps. A running step gets TERM, and KILL 30 seconds later.",
	options:  []option{quiet, byUser, byHost, onCluster},
	examples: "    llcancel 41 42.1\n    llcancel -u ann",
	run: func(ctx context.Context, in *invocation) error {
		return in.control(ctx, "Cancel", in.operands, &pb.ControlRequest{Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}})
	},
}

var llhold = command{
	name: "llhold", operands: "[JOB...]", summary: "Hold or release job steps",
	about: "Keeps steps from starting. A running step goes on, and is held only if it returns to the queue.\n" +
		"User and system holds are placed and released separately.",
	options: []option{
		quiet, {"-r", "", none, "release the hold"}, {"-s", "", none, "the system hold, which only admins may change"}, byUser, byHost, onCluster,
	},
	examples: "    llhold 41\n    llhold -r 41\n    llhold -r -s 41",
	run: func(ctx context.Context, in *invocation) error {
		hold := &pb.Hold{Release: in.has("-r"), System: in.has("-s")}
		return in.control(ctx, "Hold", in.operands, &pb.ControlRequest{Action: &pb.ControlRequest_Hold{Hold: hold}})
	},
}

var llprio = command{
	name: "llprio", operands: "[+N | -N] JOB...", summary: "Change the user priority of job steps", signed: true,
	about:    "Raises, lowers or sets a priority from 0 to 100, which orders the waiting steps of one user.",
	options:  []option{quiet, {"-p", "N", one, "set the priority"}, onCluster},
	examples: "    llprio +10 41\n    llprio -p 75 41.2",
	run:      changePriority,
}

var llfavorjob = command{
	name: "llfavorjob", operands: "JOB...", summary: "Put job steps ahead of all others",
	about:    "Puts steps at the head of the queue. For admins.",
	options:  []option{quiet, {"-u", "", none, "return them to their usual place"}},
	examples: "    llfavorjob 41\n    llfavorjob -u 41",
	run: func(ctx context.Context, in *invocation) error {
		favor := &pb.Favor{Favored: !in.has("-u")}
		return in.control(ctx, "Favor", in.operands, &pb.ControlRequest{Action: &pb.ControlRequest_Favor{Favor: favor}})
	},
}

func changePriority(ctx context.Context, in *invocation) error {
	amounts := in.flags["-p"]
	var ids []string
	for _, word := range in.operands {
		if strings.HasPrefix(word, "+") || strings.HasPrefix(word, "-") {
			amounts = append(amounts, word)
		} else {
			ids = append(ids, word)
		}
	}
	if len(amounts) != 1 {
		return errors.New("give one of +N, -N and -p N, then the jobs")
	}
	value, err := strconv.Atoi(amounts[0])
	if err != nil || max(value, -value) > loadleveler.MaxPriority {
		return fmt.Errorf("%s is not a whole number from 0 to %d", jobfile.Quote(amounts[0]), loadleveler.MaxPriority)
	}
	change := &pb.Prioritize{Value: int32(value), Relative: !in.has("-p")}
	return in.control(ctx, "Priority", ids, &pb.ControlRequest{Action: &pb.ControlRequest_Prioritize{Prioritize: change}})
}

func (in *invocation) control(ctx context.Context, what string, ids []string, request *pb.ControlRequest) error {
	selection, err := in.selection(ids)
	if err != nil {
		return err
	}
	if len(selection.Jobs)+len(selection.Users) == 0 {
		if len(selection.SubmitHosts) == 0 {
			return fmt.Errorf("name the jobs, such as 41 or 41.0; %s -H shows more ways", in.name)
		}
		cluster, err := in.cluster(ctx)
		if err != nil {
			return err
		}
		selection.Mine = !cluster.GetCallerIsAdmin()
	}
	request.Selection = selection
	if _, err := in.Control(ctx, request); err != nil {
		return err
	}
	return in.say("%s command has been sent to the central manager.", what)
}
