// Package accounts is the commands for history, usage, shares and accounts.
package accounts

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
