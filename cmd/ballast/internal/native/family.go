// Package native is Ballast's own commands for jobs and nodes.
package native

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
