package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Prepare writes a job of `count` runs of a shell script, their output discarded, in the form that is
// fastest for the system. It returns the function that submits it with the system's own command.
func (c *Cluster) Prepare(name, body string, count int) (submit func(context.Context) error, err error) {
	script := "#!/bin/sh\n" + body + "\n"
	var command []string
	switch c.System {
	case Ballast:
		script = "#!/bin/sh\n" + Directives(count) + body + "\n"
		command = []string{"llsubmit", name}
	case Slurm:
		command = []string{"sbatch", "-Q", "-o", "/dev/null", "-e", "/dev/null", name}
		if count > 1 {
			command = slices.Insert(command, 1, fmt.Sprintf("--array=1-%d", count))
		}
	case HTCondor:
		// keep_claim_idle lets the next job skip matchmaking.
		_, err = c.Write(name+".sub", "executable = "+name+"\ntransfer_executable = false\nshould_transfer_files = NO\n"+
			"output = /dev/null\nerror = /dev/null\nnotification = never\nkeep_claim_idle = 60\n")
		command = []string{"condor_submit", "-terse", name + ".sub", "-queue", strconv.Itoa(count)}
	}
	if err == nil {
		_, err = c.Write(name, script)
	}
	program := c.find(command[0])
	return func(ctx context.Context) error {
		_, err := c.Run(ctx, program, command[1:]...)
		return err
	}, err
}

// Directives are the lines of a LoadLeveler job file that queue the file itself `count` times.
func Directives(count int) string {
	return "# @ output = /dev/null\n# @ error = /dev/null\n" + strings.Repeat("# @ queue\n", count)
}

// Drain returns once the system lists no job. With Ballast it also fails if any job did.
func (c *Cluster) Drain(ctx context.Context) error {
	list := []string{"squeue", "-h", "-o", "%A"}
	switch c.System {
	case Ballast:
		_, err := c.Run(ctx, "ballast", "wait", "--all")
		return err
	case HTCondor:
		list = []string{"condor_q", "-limit", "1", "-af", "ClusterId"}
	}
	for {
		if left, err := c.Run(ctx, list[0], list[1:]...); err != nil || left == "" {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
