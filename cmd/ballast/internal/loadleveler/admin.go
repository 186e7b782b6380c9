package loadleveler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var llfavoruser = command{
	name: "llfavoruser", operands: "USER...", summary: "Put users' jobs ahead of all others",
	about:    "Puts the present and future steps of users at the head of the queue. For admins.",
	options:  []option{quiet, {"-u", "", none, "return them to their usual place"}},
	examples: "    llfavoruser ann\n    llfavoruser -u ann",
	run: func(ctx context.Context, in *invocation) error {
		if len(in.operands) == 0 {
			return errors.New("name the users")
		}
		for _, user := range in.operands {
			favor := &pb.UserFavored{User: user, Favored: !in.has("-u")}
			if err := in.admin(ctx, &pb.AdminRequest{Action: &pb.AdminRequest_FavorUser{FavorUser: favor}}); err != nil {
				return err
			}
		}
		return in.say("Favor command has been sent to the central manager.")
	},
}

var llctl = command{
	name: "llctl", operands: "drain|resume [startd [CLASS...]] | reconfig [FILE]", summary: "Drain and resume nodes, or load a policy",
	about: "drain lets a node finish its steps and gives it no more; resume puts it back in service. They act on this\n" +
		"host unless -h or -g says otherwise. With -g and classes, they stop and restart those classes on every node.\n" +
		"reconfig puts a policy file in force: the one named, else the one that BALLAST_POLICY names. For admins.",
	options:  []option{quiet, {"-g", "", none, "every node"}, {"-h", "HOST", one, "this node"}},
	examples: "    llctl -h node03 drain\n    llctl -g resume\n    llctl -g drain startd long\n    llctl reconfig /etc/ballast/policy.toml",
	run: func(ctx context.Context, in *invocation) error {
		if len(in.operands) == 0 {
			return errors.New("give one of drain, resume and reconfig")
		}
		var err error
		switch action, rest := in.operands[0], in.operands[1:]; action {
		case "drain", "resume":
			err = drain(ctx, in, action == "drain", rest)
		case "reconfig":
			err = reconfigure(ctx, in, rest)
		default:
			err = fmt.Errorf("%s is not one of drain, resume and reconfig, and ballastd is started and stopped like any service%s",
				jobfile.Quote(action), jobfile.DidYouMean(action, []string{"drain", "resume", "reconfig"}))
		}
		if err != nil {
			return err
		}
		return in.say("Sent %s command to the central manager.", in.operands[0])
	},
}

func (in *invocation) admin(ctx context.Context, request *pb.AdminRequest) error {
	_, err := client.Call(ctx, in.Client, api.Admin, request)
	return err
}

func drain(ctx context.Context, in *invocation, drained bool, words []string) error {
	if len(words) > 0 && words[0] != "startd" {
		return fmt.Errorf("%s cannot be drained or resumed: only startd, which is the nodes, can", jobfile.Quote(words[0]))
	}
	if in.has("-g") && in.has("-h") {
		return errors.New("-g is every node and -h is one: give one of them")
	}
	if len(words) > 1 && !slices.Contains(words, "allclasses") {
		return pauseClasses(ctx, in, drained, words[1:])
	}
	names, err := controlledNodes(ctx, in)
	if err != nil || len(names) == 0 {
		return err
	}
	change := &pb.SetNodes{Names: names}
	if drained {
		change.Mode, change.Reason = pb.NodeMode_NODE_MODE_DRAINED, "llctl drain"
	}
	return in.admin(ctx, &pb.AdminRequest{Action: &pb.AdminRequest_SetNodes{SetNodes: change}})
}

func pauseClasses(ctx context.Context, in *invocation, paused bool, classes []string) error {
	if !in.has("-g") {
		return errors.New("a class is drained on every node or on none: add -g, or leave the classes out")
	}
	for _, class := range classes {
		if err := in.admin(ctx, &pb.AdminRequest{Action: &pb.AdminRequest_Pause{Pause: &pb.SchedulingPaused{Class: class, Paused: paused}}}); err != nil {
			return err
		}
	}
	return nil
}

func controlledNodes(ctx context.Context, in *invocation) ([]string, error) {
	if in.has("-h") {
		return in.list("-h"), nil
	}
	nodes, err := in.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // an empty name matches no node
	var names []string
	for _, node := range nodes.GetNodes() {
		name := node.GetSpec().GetName()
		// A node that is down stays so until it is named.
		if in.has("-g") && node.GetMode() != pb.NodeMode_NODE_MODE_DOWN || !in.has("-g") && strings.EqualFold(shortHost(name), shortHost(host)) {
			names = append(names, name)
		}
	}
	if len(names) == 0 && !in.has("-g") {
		return nil, fmt.Errorf("this host, %s, is not a node: name one with -h, or all with -g", host)
	}
	return names, nil
}

func reconfigure(ctx context.Context, in *invocation, words []string) error {
	if path := os.Getenv("BALLAST_POLICY"); len(words) == 0 && path != "" {
		words = []string{path}
	}
	if len(words) != 1 {
		return errors.New("the cluster keeps its policy, not a file's name: write `llctl reconfig FILE`, or set BALLAST_POLICY")
	}
	file, err := cli.ReadJobFile(words[0])
	if err != nil {
		return err
	}
	return in.admin(ctx, &pb.AdminRequest{Action: &pb.AdminRequest_ApplyPolicy{ApplyPolicy: &pb.PolicyApplied{Toml: file.Text}}})
}
