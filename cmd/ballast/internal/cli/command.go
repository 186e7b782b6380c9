package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Command is a program that reads its options as Slurm's and Moab's do.
type Command struct {
	// Use is the name, then the arguments.
	Use, Short, Example string
	Options             getopt.Options
	// OptionsFirst leaves all that follows the first operand alone, as a script's arguments must be.
	OptionsFirst bool
	// Version answers --version.
	Version string
	// UsageStatus is the exit status for a bad option, if not 1.
	UsageStatus Exit
	// Run gets the operands, and all the arguments.
	Run func(ctx context.Context, operands, args []string) error
}

// Main reads the command line and runs the command. Its errors start as Slurm's do, which tools look for.
func (c *Command) Main(ctx context.Context, args []string) error {
	var help, version bool
	options := append(c.Options, getopt.Flag("-h, --usage, --help", "", &help), getopt.Flag("-V, --version", "", &version))
	parse := options.Parse
	if c.OptionsFirst {
		parse = options.ParseLeading
	}
	operands, err := parse(args)
	switch {
	case err != nil:
		return c.Misused(err)
	case help:
		_, err = fmt.Printf("Usage: %s\n%s.\n\n%s\nExamples:\n%s\n", c.Use, c.Short, c.Options.Help(), c.Example)
	case version:
		_, err = fmt.Println(c.Version)
	default:
		err = c.Run(ctx, operands, args)
	}
	if _, silent := errors.AsType[Exit](err); err == nil || silent {
		return err
	}
	return errors.New("error: " + strings.ReplaceAll(err.Error(), "\n", "\nerror: "))
}

// Misused reports a bad option.
func (c *Command) Misused(err error) error {
	Notef(strings.Fields(c.Use)[0], "error: %v", err)
	return cmp.Or(c.UsageStatus, 1)
}

// Manual describes the command for its man page.
func (c *Command) Manual() *cobra.Command {
	long := c.Short + ".\n"
	if help := c.Options.Help(); help != "" {
		long += "\n```\n" + help + "```\n"
	}
	return &cobra.Command{Use: c.Use, Short: c.Short, Long: long, Example: c.Example, DisableFlagsInUseLine: true}
}

// ControlEach applies a request to those of its jobs that it can apply to, and calls refused for each other one.
// The cluster takes all of a request or none, so a list that it refuses is halved until the causes stand alone.
func ControlEach(ctx context.Context, c *client.Client, request *pb.ControlRequest, refused func(*pb.JobRef, *pb.Error)) (steps int, err error) {
	refs := request.GetSelection().GetJobs()
	steps, err = c.Control(ctx, request)
	refusal, isRefusal := errors.AsType[*pb.Error](err)
	switch {
	case !isRefusal || refusal.GetCode() == pb.Unavailable || len(refs) == 0:
		return steps, err
	case len(refs) == 1:
		refused(refs[0], refusal)
		return 0, nil
	}
	defer func() { request.Selection.Jobs = refs }()
	for half := range slices.Chunk(refs, (len(refs)+1)/2) {
		request.Selection.Jobs = half
		more, err := ControlEach(ctx, c, request, refused)
		if steps += more; err != nil {
			return steps, err
		}
	}
	return steps, nil
}
