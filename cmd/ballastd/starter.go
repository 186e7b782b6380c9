package main

import (
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/services/node-agent/starter"
)

// starterCommand is how a node agent runs its starter.
func starterCommand() *cobra.Command {
	return &cobra.Command{
		Use: starter.Command + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return starter.Main(args[0]) },
	}
}
