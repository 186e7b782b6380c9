// Package slurm is Slurm's commands.
package slurm

import "github.com/ballast-sched/ballast/cmd/ballast/internal/cli"

// Family lists the commands.
var Family = cli.Family{}
