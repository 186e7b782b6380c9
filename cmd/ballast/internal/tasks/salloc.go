package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	slurmcli "github.com/ballast-sched/ballast/cmd/ballast/internal/slurm"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
)

// slurmOptions are what srun and salloc have in common.
type slurmOptions struct {
	*slurm.Options
	immediate time.Duration
}

func newSlurmOptions() *slurmOptions { return &slurmOptions{Options: slurmcli.NewOptions()} }

// parse returns the command after the options. It is done if it has printed the help or the version.
func (o *slurmOptions) parse(program, usage string, own getopt.Options, args []string) (command []string, done bool, err error) {
	var help, version bool
	table := slices.Concat(own, getopt.Options{
		getopt.Func("-I, --immediate[=SECONDS]", "give up if the job has not started by then", func(text string) error {
			seconds, err := jobfile.Count(cmp.Or(text, "1"), 1)
			o.immediate = time.Duration(seconds) * time.Second
			return err
		}),
		getopt.Flag("-h, --help, --usage", "", &help),
		getopt.Flag("-V, --version", "", &version),
	}, o.Common())
	if err := o.ReadVariables(strings.ToUpper(program)+"_", table); err != nil {
		return nil, false, err
	}
	command, err = table.ParseLeading(args)
	switch {
	case err != nil:
	case help:
		fmt.Printf("Usage: %s [OPTIONS] %s\n\n%s", program, usage, table.Help())
	case version:
		fmt.Println(slurmcli.Version)
	}
	return command, help || version, err
}

func (o *slurmOptions) allocate(ctx context.Context, program, name string) (*allocation, error) {
	job, err := o.Job(name)
	if err != nil {
		return nil, err
	}
	return allocate(ctx, program, job, patience{limit: o.immediate, quiet: o.Quiet})
}

func salloc(ctx context.Context, args []string) error {
	o := newSlurmOptions()
	own := getopt.Options{
		getopt.Refused("--no-shell", "an allocation lasts as long as its command: run salloc sleep infinity in the background"),
		getopt.Ignored("--bell"), getopt.Ignored("--no-bell"),
	}
	words, done, err := o.parse("salloc", "[COMMAND]\n\nAsks for a job and, while it lasts, runs a command or a shell on this host.", own, args)
	if done || err != nil {
		return err
	}
	name, isShell := "interactive", len(words) == 0
	if isShell {
		words = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	} else {
		name = filepath.Base(words[0])
	}
	command := exec.Command(words[0], words[1:]...)
	if command.Err != nil {
		return command.Err
	}
	a, err := o.allocate(ctx, "salloc", name)
	if err != nil {
		return err
	}
	note := func(format string) {
		if !o.Quiet {
			cli.Notef("salloc", format, a.attempt.GetJob())
		}
	}
	note("Granted job allocation %d")
	// These would say that the shell is one of a job's own processes.
	command.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "BALLAST_NODE" || name == "BALLAST_RANK" || name == "BALLAST_ARRAY_INDEX"
	}), a.variables...)
	command.Dir = a.names.Expand(o.Step.GetLaunch().GetDirectory())
	err = a.runHere(ctx, command, isShell)
	note("Relinquishing job allocation %d")
	return a.release(ctx, err)
}

// runHere returns a command's exit status. If the job ends first, the command is ended too, unless it is someone's shell.
func (a *allocation) runHere(ctx context.Context, command *exec.Cmd, isShell bool) error {
	// The terminal sends Ctrl-C to the command by itself.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGHUP)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for received := range signals {
			_ = command.Process.Signal(received) // it may have ended
		}
	}()
	go func() {
		if a.awaitDoom(ctx); ctx.Err() == nil {
			cli.Notef(a.program, "Job allocation %d has been revoked.", a.attempt.GetJob())
			if !isShell {
				signals <- syscall.SIGTERM
			}
		}
	}()
	err := command.Wait()
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		if status, _ := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return cli.Exit(128 + status.Signal())
		}
		return cli.Exit(exit.ExitCode())
	}
	return err
}
