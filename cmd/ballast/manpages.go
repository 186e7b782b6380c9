//go:build manpages

package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/accounts"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/loadleveler"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/moab"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
	"github.com/ballast-sched/ballast/pkg/version"
)

// The generator is behind a build tag because its libraries would slow the start of every command.
func init() {
	families = append(families, &cli.Family{Subcommands: func() []*cobra.Command {
		return []*cobra.Command{{Use: "manpages DIRECTORY", Hidden: true, Args: cobra.ExactArgs(1), RunE: writeManPages}}
	}})
}

func writeManPages(command *cobra.Command, args []string) error {
	for _, root := range slices.Concat([]*cobra.Command{command.Root()}, loadleveler.Manuals(), accounts.Manuals(), slurm.Manuals(), moab.Manuals()) {
		prepare(root)
		header := &doc.GenManHeader{Section: "1", Source: "Ballast " + version.Version, Manual: "Ballast Manual"}
		if err := doc.GenManTree(root, header, args[0]); err != nil {
			return err
		}
	}
	return nil
}

// prepare keeps the Markdown that the pages pass through from reading meaning into a command's text.
func prepare(command *cobra.Command) {
	escape := strings.NewReplacer("<", `\<`, "*", `\*`, "_", `\_`)
	lines := strings.Split(command.Long, "\n")
	for i, line := range lines {
		if !strings.HasPrefix(line, "    ") && !strings.Contains(line, "`") {
			lines[i] = escape.Replace(line)
		}
	}
	command.Long, command.DisableAutoGenTag = strings.Join(lines, "\n"), true
	for _, sub := range command.Commands() {
		prepare(sub)
	}
}
