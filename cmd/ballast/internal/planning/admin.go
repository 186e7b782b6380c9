package planning

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

func admin(ctx context.Context, c *client.Client, request *pb.AdminRequest) error {
	_, err := client.Call(ctx, c, api.Admin, request)
	return err
}

func nodeCommand() *cobra.Command {
	return group("node", "Take nodes out of service and put them back",
		modeCommand("drain", "Let nodes finish their jobs and take no more", pb.NodeMode_NODE_MODE_DRAINED, "drained"),
		modeCommand("resume", "Put drained or down nodes back in service", pb.NodeMode_NODE_MODE_UNSPECIFIED, "in service"),
		modeCommand("down", "Declare nodes dead: their jobs are requeued", pb.NodeMode_NODE_MODE_DOWN, "down"),
		removeCommand())
}

type nodeResult struct {
	Name string `json:"name"`
	Mode string `json:"mode"`
	// Steps counts those still on the node.
	Steps uint32 `json:"steps"`
}

func modeCommand(verb, short string, mode pb.NodeMode, word string) *cobra.Command {
	var reason string
	command := &cobra.Command{Use: verb + " NODE...", Short: short, Args: needs("a node, such as node03 or node[00-07]")}
	if mode != pb.NodeMode_NODE_MODE_UNSPECIFIED {
		command.Flags().StringVar(&reason, "reason", "", "why, for those who list the nodes")
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, c := command.Context(), client.Default()
		names, err := nodeNames(ctx, c, args)
		if err != nil {
			return err
		}
		set := &pb.SetNodes{Names: names, Mode: mode, Reason: reason}
		if err := admin(ctx, c, &pb.AdminRequest{Action: &pb.AdminRequest_SetNodes{SetNodes: set}}); err != nil {
			return err
		}
		nodes, err := c.Nodes(ctx, names...)
		if err != nil {
			return err
		}
		var results []nodeResult
		for _, node := range nodes.GetNodes() {
			results = append(results, nodeResult{node.GetSpec().GetName(), word, node.GetSteps()})
		}
		return printNodes(results, *asJSON)
	}
	return command
}

func removeCommand() *cobra.Command {
	command := &cobra.Command{Use: "remove NODE...", Short: "Forget nodes that are gone for good", Args: needs("a node")}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, c := command.Context(), client.Default()
		names, err := nodeNames(ctx, c, args)
		if err != nil {
			return err
		}
		remove := &pb.AdminRequest_RemoveNodes{RemoveNodes: &pb.RemoveNodes{Names: names}}
		if err := admin(ctx, c, &pb.AdminRequest{Action: remove}); err != nil {
			return err
		}
		var results []nodeResult
		for _, name := range names {
			results = append(results, nodeResult{Name: name, Mode: "removed"})
		}
		return printNodes(results, *asJSON)
	}
	return command
}

// nodeNames finds the nodes that names and patterns stand for. Each must match some, so that a slip changes nothing.
func nodeNames(ctx context.Context, c *client.Client, args []string) ([]string, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, arg := range args {
		words := []string{arg}
		if !strings.Contains(arg, "[") {
			words = strings.Split(arg, ",")
		}
		for _, word := range words {
			var set policy.NodeNames
			if err := set.UnmarshalText([]byte(word)); err != nil {
				return nil, err
			}
			before := len(names)
			for _, node := range nodes.GetNodes() {
				if name := node.GetSpec().GetName(); set.Match(name) {
					names = append(names, name)
				}
			}
			if len(names) == before {
				return nil, fmt.Errorf("no node is called %s: `ballast nodes` lists them", word)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func printNodes(results []nodeResult, asJSON bool) error {
	if asJSON {
		return cli.JSON(results)
	}
	out := cli.Stdout()
	for _, node := range results {
		fmt.Fprintf(out, "%s: %s", cli.Text(node.Name), node.Mode)
		if node.Steps > 0 {
			fmt.Fprintf(out, ", running %s", count(int(node.Steps), "step"))
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}

func pauseCommand(pause bool) *cobra.Command {
	command := &cobra.Command{Use: "resume [CLASS]", Short: "End the pause of a class, or of all scheduling"}
	if pause {
		command = &cobra.Command{Use: "pause [CLASS]", Short: "Start no more jobs of a class, or none at all; running jobs go on"}
	}
	command.Args = cobra.MaximumNArgs(1)
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if slices.Contains(args, "") { // an unset shell variable must not pause the whole cluster
			return errors.New("the class's name is empty: give one, or leave it out to mean all scheduling")
		}
		ctx, c := command.Context(), client.Default()
		change := &pb.SchedulingPaused{Class: strings.Join(args, ""), Paused: pause}
		if err := admin(ctx, c, &pb.AdminRequest{Action: &pb.AdminRequest_Pause{Pause: change}}); err != nil {
			return err
		}
		cluster, err := client.Call(ctx, c, api.Cluster, &pb.ClusterRequest{})
		if err != nil {
			return err
		}
		return printPauses(cluster.GetPausedClasses(), *asJSON)
	}
	return command
}

func printPauses(paused []string, asJSON bool) error {
	all := slices.Contains(paused, "")
	classes := slices.DeleteFunc(append([]string{}, paused...), func(class string) bool { return class == "" })
	if asJSON {
		return cli.JSON(struct {
			All     bool     `json:"all_paused"`
			Classes []string `json:"paused_classes"`
		}{all, classes})
	}
	if all {
		fmt.Println("All scheduling is paused, until `ballast resume`.")
	}
	for _, class := range classes {
		fmt.Printf("Class %[1]s is paused, until `ballast resume %[1]s`.\n", cli.Text(class))
	}
	if len(paused) == 0 {
		fmt.Println("Nothing is paused.")
	}
	return nil
}
