// Package moab is Moab's commands.
package moab

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/version"
)

// Family lists the commands.
var Family = cli.Family{Programs: map[string]cli.Program{
	"msub": program(msubCommand), "showq": program(showqCommand), "checkjob": program(checkjobCommand),
	"canceljob": program(canceljobCommand), "mjobctl": program(mjobctlCommand), "mdiag": program(mdiagCommand),
}}

func program(build func() *cli.Command) cli.Program {
	return func(ctx context.Context, args []string) error {
		command := build()
		command.Version = "ballast " + version.Version
		return command.Main(ctx, args)
	}
}

// Manuals describes the programs for their man pages.
func Manuals() (manuals []*cobra.Command) {
	for _, command := range []*cli.Command{msubCommand(), showqCommand(), checkjobCommand(), canceljobCommand(), mjobctlCommand(), mdiagCommand()} {
		manuals = append(manuals, command.Manual())
	}
	return manuals
}
