// Package accounts is the commands for history, usage, shares and accounts.
package accounts

import (
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
)

// Family lists the commands.
var Family = cli.Family{
	Programs: map[string]cli.Program{"sshare": slurm.Program(sshareCommand), "sprio": slurm.Program(sprioCommand)},
	Subcommands: func() []*cobra.Command {
		return []*cobra.Command{accountCommand(), usageCommand(), exemptCommand(), favorCommand(), swfCommand()}
	},
}

// Manuals describes the programs for their man pages.
func Manuals() []*cobra.Command {
	return []*cobra.Command{sshareCommand().Manual(), sprioCommand().Manual()}
}

// group is a command that only holds others. Unlike cobra's own, it fails on one that it does not know.
func group(command *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	command.Args, command.RunE = cobra.NoArgs, func(command *cobra.Command, _ []string) error { return command.Help() }
	command.AddCommand(subcommands...)
	return command
}
