// Package planning is the commands for the policy and for why and when a job starts.
package planning

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
