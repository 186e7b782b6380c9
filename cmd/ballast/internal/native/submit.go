package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/cmd/ballast/internal/loadleveler"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type submission struct {
	changes
	layout
	name, dialect                  string
	wait, dryRun, testOnly, asJSON bool
}

func submitCommand() *cobra.Command {
	var s submission
	command := &cobra.Command{
		Use: "submit [flags] FILE|- [ARG...] | submit [flags] -- COMMAND [ARG...]", DisableFlagsInUseLine: true,
		Short: "Submit a job file in any dialect, or a command",
		Long: "Queues a job and prints its number. A file is read as LoadLeveler (# @), Slurm (#SBATCH) or Moab (#MSUB, #PBS),\n" +
			"by the directives in it. The flags come before it, and override what it says for every step. The job gets your\n" +
			"environment. In a file name, %j is the job's number, %s the step's and %x the job's name.",
		Example: "  ballast submit model.cmd\n  ballast submit --class short --time 30m model.sbatch\n" +
			"  ballast submit --cpus 4 --memory 8GB --wait -- python3 fit.py --epochs 10",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a job file, - for standard input, or a command")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			return s.run(command.Context(), args, command.ArgsLenAtDash() == 0)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	s.addRequestFlags(flags)
	s.addLayoutFlags(flags)
	type step = *pb.StepSpec
	addChange(&s.changes, flags, "output", "o", "the `file` for standard output", readText, func(s step, v string) { s.Launch.Output = v })
	addChange(&s.changes, flags, "error", "e", "the `file` for standard error; by default the same", readText, func(s step, v string) { s.Launch.Error = v })
	addChange(&s.changes, flags, "chdir", "D", "the `directory` to start in", readText, func(s step, v string) { s.Launch.Directory = pattern.Quote(v) })
	addSwitch(&s.changes, flags, "exclusive", "share no node with other jobs", func(s step) { s.Request.Sharing = pb.Sharing_SHARING_EXCLUSIVE })
	addSwitch(&s.changes, flags, "hold", "queue the job held", func(s step) { s.UserHold = true })
	flags.StringVar(&s.name, "name", "", "the job's `name`")
	flags.StringVar(&s.dialect, "dialect", "", "read the file as this `dialect`: "+strings.Join(dialectNames(), ", "))
	flags.BoolVarP(&s.wait, "wait", "w", false, "wait for the job to end, as ballast wait does")
	flags.BoolVar(&s.dryRun, "dry-run", false, "only list the steps, with no cluster")
	flags.BoolVar(&s.testOnly, "test-only", false, "have the cluster check the job, and queue nothing")
	command.MarkFlagsMutuallyExclusive("wait", "dry-run", "test-only")
	addJSONFlag(command, &s.asJSON)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("dialect", cobra.FixedCompletions(dialectNames(), cobra.ShellCompDirectiveNoFileComp)))
	return command
}

func (s *submission) run(ctx context.Context, args []string, isCommand bool) error {
	job, err := s.read(ctx, args, isCommand)
	if err != nil {
		return err
	}
	cli.Warn("ballast", job)
	if s.name != "" {
		job.Spec.Name = pattern.Quote(s.name)
	}
	for _, step := range job.Spec.GetSteps() {
		s.changes.apply(step)
		if s.layout != (layout{}) {
			s.layout.apply(step.Request)
			step.Launch.TaskIds, step.Launch.Parallel = nil, max(s.nodes, s.tasks) > 1
		}
	}
	if s.dryRun {
		return loadleveler.PrintSteps(job.Spec, s.asJSON)
	}
	if err := cli.Fill(job); err != nil {
		return err
	}
	if err := cli.CheckPaths(job); err != nil {
		return err
	}
	return s.send(ctx, job)
}

func (s *submission) send(ctx context.Context, job *jobfile.Job) error {
	send := cli.Submit
	if s.testOnly {
		send = cli.TestSubmit
	}
	response, err := send(ctx, "ballast", job)
	switch {
	case err != nil:
	case s.asJSON:
		err = cli.JSON(cli.Submitted(response))
	case s.testOnly:
		_, err = fmt.Println("the job would be accepted")
	default:
		_, err = fmt.Println(response.GetJob())
	}
	if err != nil || !s.wait {
		return err
	}
	return wait(ctx, []*pb.JobRef{{Job: response.GetJob()}}, false)
}

func (s *submission) read(ctx context.Context, args []string, isCommand bool) (job *jobfile.Job, err error) {
	if isCommand || isProgram(args[0]) {
		job = plainJob(filepath.Base(args[0]))
		job.Spec.Steps[0].Launch.Executable = pattern.Quote(args[0])
	} else {
		file, err := cli.ReadJobFile(args[0])
		if err != nil {
			return nil, err
		}
		if job, err = s.readFile(ctx, file); err != nil {
			return nil, err
		}
	}
	if len(args) > 1 {
		arguments := slices.Clone(args[1:])
		for i, argument := range arguments {
			arguments[i] = pattern.Quote(argument)
		}
		for _, step := range job.Spec.GetSteps() {
			step.Launch.Arguments = arguments
		}
	}
	return job, nil
}

// plainJob is one task with the caller's environment.
func plainJob(name string) *jobfile.Job {
	return &jobfile.Job{Spec: &pb.JobSpec{Name: pattern.Quote(cli.Text(name)), Steps: []*pb.StepSpec{{
		Request: &pb.Request{MinNodes: 1, MaxNodes: 1, TasksPerNode: 1}, Launch: &pb.Launch{InheritEnvironment: true},
	}}}}
}

// isProgram tells a compiled program, or the name of a command on the PATH, from a job file.
func isProgram(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		_, err := exec.LookPath(path)
		return err == nil
	}
	if !info.Mode().IsRegular() {
		return false // a pipe can be read only once
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	const magic = "\x7fELF"
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(magic)))) // reading it as a job file reports any error
	return string(start) == magic
}
