// Package loadleveler is LoadLeveler's commands.
package loadleveler

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
