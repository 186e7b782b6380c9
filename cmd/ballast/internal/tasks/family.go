// Package tasks is the commands that start tasks inside a job.
package tasks

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
