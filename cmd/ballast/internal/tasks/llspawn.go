package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const llspawnUsage = "llspawn [-n] [-l USER] HOST COMMAND [ARGUMENTS]"

// llspawn is rsh for the nodes of a job: a shell on the host runs the words as one command.
func llspawn(ctx context.Context, args []string) error {
	var noInput, help bool
	var user string
	options := getopt.Options{
		getopt.Flag("-n", "give the command no input", &noInput),
		getopt.String("-l USER", "must be the job's owner", &user),
		getopt.Ignored("-x"), // launchers add this for ssh
		getopt.Flag("-H, -?, --help", "", &help),
	}
	args, err := options.ParseLeading(args)
	var host string
	if err == nil && len(args) > 0 {
		host = args[0]
		args, err = options.ParseLeading(args[1:])
	}
	switch {
	case err != nil:
		return err
	case help:
		fmt.Printf("Usage: %s\n\nRuns a command on one of the job's nodes.\n\n%s", llspawnUsage, options.Help())
		return nil
	case len(args) == 0:
		return errors.New("name a host and a command: " + llspawnUsage)
	}
	a, err := current(ctx, "llspawn", "")
	switch {
	case err != nil:
		return err
	case a == nil:
		return errors.New("this is not inside a job: call it from a job's script, or from salloc")
	case user != "" && user != a.names.User:
		return fmt.Errorf("a job's commands run as its owner, %s: leave -l out", a.names.User)
	}
	l, err := newLaunch(a, []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", strings.Join(args, " ")})
	if err != nil {
		return err
	}
	if l.quiet, l.start.Linger = true, true; noInput {
		l.input = nil
	}
	if err := l.place(ctx, &pb.TaskPlace{Tasks: 1, CpusPerTask: 1, Nodes: []string{nodeCalled(host)}, Overlap: true}); err != nil {
		return err
	}
	return l.run(ctx)
}

// nodeCalled finds a host among the job's nodes, with or without its domain.
func nodeCalled(host string) string {
	short := func(name string) string {
		name, _, _ = strings.Cut(name, ".")
		return name
	}
	if host == "localhost" {
		return cmp.Or(os.Getenv("BALLAST_NODE"), host)
	}
	nodes, _ := hostlist.Expand(os.Getenv("SLURM_JOB_NODELIST")) // without it, the name must be exact
	if i := slices.IndexFunc(nodes, func(node string) bool { return node == short(host) || short(node) == host }); i >= 0 && !slices.Contains(nodes, host) {
		return nodes[i]
	}
	return host
}
