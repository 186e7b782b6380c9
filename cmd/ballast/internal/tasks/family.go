// Package tasks is the commands that start tasks inside a job.
package tasks

import (
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// Family lists the commands.
var Family = cli.Family{
	Programs:    map[string]cli.Program{"srun": srun, "salloc": salloc, "poe": poe, "llspawn": llspawn},
	Subcommands: func() []*cobra.Command { return []*cobra.Command{statCommand()} },
}
