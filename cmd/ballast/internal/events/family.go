// Package events is the commands for the event feed, and for mail and webhook calls that wait or were set aside.
package events

import (
	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
)

// Family lists the commands.
var Family = cli.Family{Subcommands: func() []*cobra.Command { return []*cobra.Command{watchCommand(), outboxCommand()} }}
