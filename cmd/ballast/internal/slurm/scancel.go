package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type scancel struct {
	filter
	signal             uint32
	batch, full, quiet bool
}

func scancelCommand() *cli.Command {
	s := &scancel{}
	return &cli.Command{
		Use: "scancel [OPTIONS] [JOB...]", Short: "Cancel jobs, or send them a signal",
		Example: "  scancel 41 42_[10-20]\n  scancel --me -t pending\n  scancel -b -s USR1 41",
		Options: append(s.options(),
			getopt.Func("-s, --signal=SIGNAL", "send a signal, and do not cancel", func(name string) (err error) {
				s.signal, err = jobfile.Signal(name)
				return err
			}),
			getopt.Flag("-b, --batch", "signal the script alone", &s.batch),
			getopt.Flag("-f, --full", "signal the script and all that it started", &s.full),
			getopt.Flag("-Q, --quiet", "say nothing of jobs that have gone", &s.quiet),
			getopt.Ignored("-H, --hurry, --ctld"),
			getopt.Refused("-i, --interactive", "check the same options with squeue first"),
		),
		Run: s.run,
	}
}

func (s *scancel) run(ctx context.Context, ids, _ []string) error {
	c := client.Default()
	if err := s.prepare(ctx, c, ids); err != nil {
		return err
	}
	if proto.Size(&s.selection)+len(s.qos)+len(s.reservations) == 0 {
		return errors.New("No job identification provided: give job ids, or an option such as --me") //nolint:staticcheck // Slurm's words
	}
	if picked, err := s.narrow(ctx, c); err != nil || !picked {
		return err
	}
	request := &pb.ControlRequest{Selection: &s.selection, Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}
	signalling := s.signal != 0 && (s.signal != uint32(syscall.SIGKILL) || s.batch)
	if signalling {
		request.Action = &pb.ControlRequest_Signal{Signal: &pb.Signal{Number: s.signal, ScriptOnly: s.batch && !s.full}}
	}
	var failures []error
	_, err := cli.ControlEach(ctx, c, request, func(ref *pb.JobRef, refusal *pb.Error) {
		switch {
		case refusal.GetCode() != pb.NotFound:
			failures = append(failures, fmt.Errorf("Kill job error on job id %s: %w", refText(ref), refusal)) //nolint:staticcheck // Slurm's words
		case signalling && !s.quiet: // to cancel a job that has gone is no failure
			failures = append(failures, fmt.Errorf("Kill job error on job id %s: %w", refText(ref), errInvalidJob)) //nolint:staticcheck // Slurm's words
		}
	})
	return errors.Join(append(failures, err)...)
}

// narrow names the steps one by one where the cluster's own selection would take too many.
func (s *scancel) narrow(ctx context.Context, c *client.Client) (picked bool, err error) {
	namesStep := func(ref *pb.JobRef) bool { return ref.Step != nil }
	refs := s.selection.GetJobs()
	if len(s.qos)+len(s.reservations) == 0 && !slices.ContainsFunc(refs, namesStep) && !slices.ContainsFunc(s.states, func(state jobState) bool { return state > completing }) {
		return true, nil
	}
	site, err := loadSite(ctx, c)
	if err != nil {
		return false, err
	}
	s.selection.Mine = s.selection.GetMine() || len(refs) == 0 && !site.GetCallerIsAdmin()
	var steps []*pb.JobRef
	for step, err := range c.Steps(ctx, &pb.JobsRequest{Selection: &s.selection}) {
		if err != nil {
			return false, err
		}
		// To Slurm's users 41.0 is what srun started, and they do not mean the whole job.
		if step.Job.GetDialect() != pb.Dialect_DIALECT_LOADLEVELER &&
			slices.ContainsFunc(refs, func(ref *pb.JobRef) bool { return namesStep(ref) && ref.GetJob() == step.Job.GetId() }) {
			return false, fmt.Errorf("one srun of job %d cannot be cancelled alone: signal that srun, or cancel the job by its number", step.Job.GetId())
		}
		if s.keeps(step) {
			steps = append(steps, refTo(step))
		}
	}
	s.selection.Jobs = steps
	return len(steps) > 0, nil
}
