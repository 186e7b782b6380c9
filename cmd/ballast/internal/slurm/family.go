// Package slurm is Slurm's commands.
package slurm

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// release is the Slurm whose commands these follow. Tools choose their options by it.
const release = "22.05.8"

// Family lists the commands.
var Family = cli.Family{Programs: map[string]cli.Program{
	"sbatch": program(sbatchCommand), "squeue": program(squeueCommand), "scancel": program(scancelCommand),
	"sinfo": program(sinfoCommand), "scontrol": program(scontrolCommand), "sacct": program(sacctCommand),
	"sacctmgr": program(sacctmgrCommand),
}}

func program(build func() *cli.Command) cli.Program {
	return func(ctx context.Context, args []string) error {
		command := build()
		command.Version = "slurm " + release
		return command.Main(ctx, args)
	}
}

// Manuals describes the programs for their man pages.
func Manuals() (manuals []*cobra.Command) {
	for _, command := range []*cli.Command{
		sbatchCommand(), squeueCommand(), scancelCommand(), sinfoCommand(), scontrolCommand(), sacctCommand(), sacctmgrCommand(),
	} {
		manuals = append(manuals, command.Manual())
	}
	return manuals
}
