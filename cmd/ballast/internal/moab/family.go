// Package moab is Moab's commands.
package moab

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
