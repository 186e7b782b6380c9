package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func sbatchCommand() *cli.Command {
	// The flags are read twice: first to find the script, then over its directives.
	first := slurm.NewOptions(caller(true))
	command := &cli.Command{
		Use: "sbatch [OPTIONS] [SCRIPT [ARGUMENTS]]", Short: "Submit a script, from a file or standard input",
		Example: "  sbatch -N 2 --ntasks-per-node=8 -t 2:00:00 run.sh\n  sbatch --array=0-99%10 --wrap 'solve $SLURM_ARRAY_TASK_ID'",
		Options: first.Batch(), OptionsFirst: true, UsageStatus: 255,
	}
	command.Run = func(ctx context.Context, operands, args []string) (err error) {
		flags := args[:len(args)-len(operands)]
		var file jobfile.File
		path := "-"
		if len(operands) > 0 {
			path, operands = operands[0], operands[1:]
		}
		if path == ":" {
			return slurm.ErrHeterogeneous
		}
		if first.Wrap == nil || path != "-" {
			if file, err = cli.ReadJobFile(path); err != nil {
				return err
			}
		}
		options := slurm.NewOptions(caller(false))
		if err := options.ReadScript(file, flags); err != nil {
			return command.Misused(err)
		}
		if file.Name == cli.StandardInput {
			options.Name = cmp.Or(options.Name, "sbatch")
		}
		job, err := options.BatchJob(operands)
		if err != nil {
			return err
		}
		return sbatch(ctx, options, job)
	}
	return command
}

// caller describes this process. A dry one opens no file, since a pipe can be read only once.
func caller(dry bool) slurm.Caller {
	return slurm.Caller{Environment: os.Environ(), Now: time.Now(), Limit: ownLimit, ReadFile: func(path string) ([]byte, error) {
		if dry {
			return nil, nil
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(file, jobfile.MaxBytes+1))
		if len(data) > jobfile.MaxBytes {
			return nil, fmt.Errorf("%s is larger than %d MiB", path, jobfile.MaxBytes>>20)
		}
		return data, err
	}}
}

func ownLimit(kind pb.LimitKind) (*pb.ProcessLimit, error) {
	resource := map[pb.LimitKind]int{
		pb.LimitKind_LIMIT_KIND_AS: unix.RLIMIT_AS, pb.LimitKind_LIMIT_KIND_CORE: unix.RLIMIT_CORE, pb.LimitKind_LIMIT_KIND_CPU: unix.RLIMIT_CPU,
		pb.LimitKind_LIMIT_KIND_DATA: unix.RLIMIT_DATA, pb.LimitKind_LIMIT_KIND_FILE: unix.RLIMIT_FSIZE, pb.LimitKind_LIMIT_KIND_RSS: unix.RLIMIT_RSS,
		pb.LimitKind_LIMIT_KIND_MEMLOCK: unix.RLIMIT_MEMLOCK, pb.LimitKind_LIMIT_KIND_NOFILE: unix.RLIMIT_NOFILE,
		pb.LimitKind_LIMIT_KIND_NPROC: unix.RLIMIT_NPROC, pb.LimitKind_LIMIT_KIND_STACK: unix.RLIMIT_STACK,
	}[kind]
	var limit unix.Rlimit
	err := unix.Getrlimit(resource, &limit)
	return &pb.ProcessLimit{Kind: kind, Soft: new(int64(limit.Cur))}, err // infinity becomes -1
}

func sbatch(ctx context.Context, options *slurm.Options, job *jobfile.Job) error {
	if !options.Quiet {
		cli.Warn("sbatch", job)
	}
	c := client.Default()
	if err := cmp.Or(cli.Fill(job), checkClusters(ctx, c, options.Clusters)); err != nil {
		return err
	}
	if options.TestOnly {
		return tryOut(ctx, c, job)
	}
	response, err := c.Submit(ctx, job.Spec)
	if err != nil {
		return fmt.Errorf("Batch job submission failed: %w", cli.Locate(job, err)) //nolint:staticcheck // tools look for Slurm's words
	}
	if !options.Quiet {
		for _, note := range response.GetNotes() {
			cli.Notef("sbatch", "%s", note)
		}
	}
	line, onCluster := "Submitted batch job %d", " on cluster "
	if options.Parsable {
		line, onCluster = "%d", ";"
	}
	if line = fmt.Sprintf(line, response.GetJob()); len(options.Clusters) > 0 {
		line += onCluster + response.GetCluster()
	}
	if options.Parsable || !options.Quiet {
		if _, err := fmt.Println(line); err != nil {
			return err
		}
	}
	if options.Wait {
		return await(ctx, c, response.GetJob())
	}
	return nil
}

// await exits with the highest exit code of the job's tasks, or 1 if one ended in another way.
func await(ctx context.Context, c *client.Client, job uint64) error {
	refs := []*pb.JobRef{{Job: job}}
	response, err := c.Wait(ctx, &pb.WaitRequest{Jobs: refs})
	if err != nil || response.GetUnsuccessful() == 0 {
		return err
	}
	code, _ := exitStatus(response.GetFirstResult())
	if response.GetUnsuccessful() > 1 {
		for step, err := range cli.EveryStep(ctx, c, &pb.JobsRequest{Selection: &pb.Selection{Jobs: refs}, IncludeEnded: true}) {
			if err != nil {
				return err
			}
			other, _ := exitStatus(step.GetResult())
			code = max(code, other)
		}
	}
	if message := response.GetFirstResult().GetMessage(); message != "" {
		cli.Notef("sbatch", "job %d: %s", job, message)
	}
	return cli.Exit(max(code, 1))
}

func tryOut(ctx context.Context, c *client.Client, job *jobfile.Job) error {
	estimates, err := c.Estimates(ctx, &pb.EstimatesRequest{Trial: job.Spec})
	if err != nil {
		return cli.Locate(job, err)
	}
	if len(estimates) == 0 {
		return errors.New("the cluster made no estimate: try again")
	}
	first := estimates[0]
	if first.GetStartMs() == 0 {
		cli.Notef("sbatch", "Job %d would be accepted. %s", first.GetJob(), strings.Join(cli.Outlook(first, time.Now()), " "))
		return nil
	}
	class := job.Spec.GetSteps()[0].GetRequest().GetClass()
	if class == "" {
		site, err := loadSite(ctx, c)
		if err != nil {
			return err
		}
		class = site.policy.DefaultClassName()
	}
	cli.Notef("sbatch", "Job %d to start at %s using %d processors on nodes %s in partition %s",
		first.GetJob(), moment(first.GetStartMs(), ""), first.GetCpus(), hostlist.Compress(first.GetNodes()), class)
	return nil
}
