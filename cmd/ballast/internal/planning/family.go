// Package planning is the commands for the policy and for why and when a job starts.
package planning

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// Family lists the commands.
var Family = cli.Family{
	Programs: map[string]cli.Program{"showbf": program(showbfCommand), "showstart": program(showstartCommand)},
	Subcommands: func() []*cobra.Command {
		return []*cobra.Command{whyCommand(), policyCommand(), nodeCommand(), pauseCommand(true), pauseCommand(false)}
	},
}

// program runs a command under a name of its own.
func program(build func() *cobra.Command) cli.Program {
	return func(ctx context.Context, args []string) error {
		command := build()
		command.SilenceErrors, command.SilenceUsage = true, true
		command.SetArgs(args)
		return command.ExecuteContext(ctx)
	}
}

// group is a command that only holds others. Unlike cobra's default, it fails on a word that is none of them.
func group(name, short string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(members...)
	return command
}

func needs(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("give %s: %s", what, command.UseLine())
		}
		return nil
	}
}

func jsonFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON, for programs")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
