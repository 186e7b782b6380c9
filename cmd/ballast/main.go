// Command ballast is every user command, chosen by the name it is called by.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/accounts"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/credentials"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/events"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/loadleveler"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/moab"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/native"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/planning"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/tasks"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/web"
	"github.com/ballast-sched/ballast/pkg/version"
)

var families = []*cli.Family{
	&credentials.Family,
	&events.Family,
	&web.Family,
	&native.Family, &planning.Family, &accounts.Family, &tasks.Family, &loadleveler.Family, &slurm.Family, &moab.Family,
}

func main() {
	os.Exit(run(context.Background(), os.Args))
}

func run(ctx context.Context, args []string) int {
	// `ballast llq` is `llq`, for installs without the links.
	for i, name := range args[:min(len(args), 2)] {
		name = filepath.Base(name)
		for _, family := range families {
			if program := family.Programs[name]; program != nil {
				return cli.Finish(name, program(ctx, args[i+1:]))
			}
		}
	}
	root := rootCommand()
	root.SetArgs(args[1:])
	return cli.Finish("ballast", root.ExecuteContext(ctx))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "ballast", Short: "Submit, watch and manage jobs on a Ballast cluster",
		Version: version.Version, SilenceErrors: true, SilenceUsage: true,
	}
	var programs []string
	for _, family := range families {
		programs = slices.AppendSeq(programs, maps.Keys(family.Programs))
		if family.Subcommands != nil {
			root.AddCommand(family.Subcommands()...)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "programs", Short: "List the names that this binary answers to", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			for _, name := range slices.Sorted(slices.Values(programs)) {
				fmt.Println(name)
			}
		},
	})
	return root
}
