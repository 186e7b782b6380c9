package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// followInterval is how often a followed file is read again. A shared file system gives no notice of another machine's writes.
const followInterval = 200 * time.Millisecond

type logs struct {
	*client.Client
	follow, stderr, asJSON bool
}

func logsCommand() *cobra.Command {
	var l logs
	command := &cobra.Command{
		Use: "logs ID...", Short: "Print a job's output",
		Long: "Prints the output file of each step, which must be on a file system that this machine shares with the nodes.\n" +
			"With --follow it waits for each step to start, and prints what it writes until it ends.",
		Example:           "  ballast logs 41\n  ballast logs -f $(ballast submit model.cmd)\n  ballast logs --stderr 41.2",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeJobs,
		RunE: func(command *cobra.Command, ids []string) error {
			jobs, err := cli.JobRefs(ids)
			if err != nil {
				return err
			}
			l.Client = client.Default()
			return l.run(command.Context(), jobs)
		},
	}
	command.Flags().BoolVarP(&l.follow, "follow", "f", false, "go on printing until the job ends")
	command.Flags().BoolVarP(&l.stderr, "stderr", "e", false, "print the error file")
	command.Flags().BoolVar(&l.asJSON, "json", false, "print the names of the files, as JSON")
	command.MarkFlagsMutuallyExclusive("follow", "json")
	return command
}

func (l *logs) find(ctx context.Context, jobs ...*pb.JobRef) (steps []client.Step, err error) {
	for step, err := range cli.EveryStep(ctx, l.Client, &pb.JobsRequest{Selection: &pb.Selection{Jobs: jobs}, Details: true}) {
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, cli.Missing(jobs, steps)
}

func (l *logs) path(step client.Step) string {
	if l.stderr {
		return step.GetDetails().GetLaunch().GetError()
	}
	return step.GetDetails().GetLaunch().GetOutput()
}

func (l *logs) run(ctx context.Context, jobs []*pb.JobRef) error {
	steps, err := l.find(ctx, jobs...)
	if err != nil {
		return err
	}
	if l.asJSON {
		return printFilesJSON(steps)
	}
	// Steps that share a file show it once, each going on from where the last stopped.
	printed := map[string]int64{}
	var failures []error
	for _, step := range steps {
		if len(steps) > 1 {
			fmt.Fprintf(os.Stderr, "==> %s <==\n", cli.StepID(step))
		}
		if err := l.print(ctx, step, printed); err != nil {
			failures = append(failures, fmt.Errorf("step %s: %w", cli.StepID(step), err))
		}
	}
	return errors.Join(failures...)
}

func printFilesJSON(steps []client.Step) error {
	array := cli.NewJSONArray()
	for _, step := range steps {
		launch := step.GetDetails().GetLaunch()
		if err := array.Add(map[string]string{"id": cli.StepID(step), "output": launch.GetOutput(), "error": launch.GetError()}); err != nil {
			return err
		}
	}
	return array.Close()
}

func (l *logs) print(ctx context.Context, step client.Step, printed map[string]int64) error {
	if l.follow && step.GetState() != pb.StepState_STEP_STATE_ENDED {
		var err error
		if step, err = l.followStep(ctx, step, printed); err != nil {
			return err
		}
	}
	if step.GetStartedMs() == 0 {
		cli.Notef("ballast", "step %s has no output: it is %s", cli.StepID(step), cli.State(step))
		return nil
	}
	err := printNew(l.path(step), printed)
	if why := cli.Why(step); err != nil && why != "" {
		return fmt.Errorf("%w; the step: %s", err, why)
	}
	return err
}

// followStep prints a step's file as it grows, and returns the step once it has ended.
func (l *logs) followStep(ctx context.Context, step client.Step, printed map[string]int64) (client.Step, error) {
	ref := &pb.JobRef{Job: step.Job.GetId(), Step: new(step.GetStep())}
	await := func(untilStarted bool) (client.Step, error) {
		if _, err := l.Wait(ctx, &pb.WaitRequest{Jobs: []*pb.JobRef{ref}, UntilStarted: untilStarted}); err != nil {
			return client.Step{}, err
		}
		steps, err := l.find(ctx, ref)
		if err != nil {
			return client.Step{}, err
		}
		return steps[0], nil
	}
	// Its file may be named after its node.
	started, err := await(true)
	if err != nil || started.GetState() == pb.StepState_STEP_STATE_ENDED {
		return started, err
	}
	ended := make(chan error, 1)
	go func() {
		var err error
		step, err = await(false)
		ended <- err
	}()
	for tick := time.Tick(followInterval); ; {
		select {
		case err := <-ended:
			return step, err
		case <-tick: // not at once, when the file of an earlier job may still be there
			if err := printNew(l.path(started), printed); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return started, err
			}
		}
	}
}

// printNew prints what a file has gained. It opens the file each time, which is when NFS looks for new data.
func printNew(path string, printed map[string]int64) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, cli.Cause(err))
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("its output goes to %s, which keeps nothing", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, cli.Cause(err))
	}
	defer file.Close()
	if info.Size() < printed[path] {
		printed[path] = 0 // it was started afresh
	}
	if _, err := file.Seek(printed[path], io.SeekStart); err != nil {
		return err
	}
	n, err := io.Copy(os.Stdout, file)
	printed[path] += n
	return err
}
