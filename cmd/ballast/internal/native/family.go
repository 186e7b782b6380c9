// Package native is Ballast's own commands for jobs and nodes.
package native

import (
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// Family lists the commands.
var Family = cli.Family{Subcommands: func() []*cobra.Command {
	return []*cobra.Command{
		submitCommand(), jobsCommand(), logsCommand(), waitCommand(), cancelCommand(), holdCommand(false), holdCommand(true), editCommand(), nodesCommand(),
		doctorCommand(),
	}
}}
