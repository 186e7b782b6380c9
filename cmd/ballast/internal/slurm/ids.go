package slurm

import (
	"context"
	"fmt"
	"os/user"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// jobRefs reads lists of ids, which besides cli.JobRef's forms may be 41_*, 41_[1-5,9] or 41.batch.
// A range stands for those of its tasks that exist, so one that has none yields a task that does not.
func jobRefs(ctx context.Context, c *client.Client, lists []string) (refs []*pb.JobRef, err error) {
	inside := false
	for _, id := range strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return !inside && (r == ',' || r == ' ')
	}) {
		id, indexes, ranged := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(id, ".batch"), "_*"), "_[")
		ref, err := cli.JobRef(id)
		if err != nil {
			return nil, fmt.Errorf("Invalid job id: %w", err) //nolint:staticcheck // tools look for Slurm's words
		}
		more := []*pb.JobRef{ref}
		if ranged {
			if more, err = tasksAmong(ctx, c, ref, strings.TrimSuffix(indexes, "]")); err != nil {
				return nil, err
			}
		}
		refs = append(refs, more...)
	}
	return refs, nil
}

func tasksAmong(ctx context.Context, c *client.Client, job *pb.JobRef, indexes string) (refs []*pb.JobRef, err error) {
	wanted, err := jobfile.Array(indexes)
	if err != nil {
		return nil, err
	}
	for step, err := range cli.EveryStep(ctx, c, &pb.JobsRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{job}}, IncludeEnded: true}) {
		if err != nil {
			return nil, err
		}
		if _, among := wanted.Step(step.GetArrayIndex()); among && step.Job.GetArray() != nil {
			refs = append(refs, refTo(step))
		}
	}
	if refs == nil {
		refs = []*pb.JobRef{{Job: job.GetJob(), ArrayIndex: new(wanted.Index(0))}}
	}
	return refs, nil
}

func refTo(step client.Step) *pb.JobRef {
	if step.Job.GetArray() != nil {
		return &pb.JobRef{Job: step.Job.GetId(), ArrayIndex: new(step.GetArrayIndex())}
	}
	return &pb.JobRef{Job: step.Job.GetId(), Step: new(step.GetStep())}
}

func refText(ref *pb.JobRef) string {
	if ref.ArrayIndex != nil {
		return number(ref.GetJob()) + "_" + number(ref.GetArrayIndex())
	}
	return number(ref.GetJob())
}

// usersOption gathers users, by name or by number.
func usersOption(usage string, target *[]string) getopt.Option {
	return getopt.Func(usage, "only these users' jobs", func(list string) error {
		names := getopt.Split(list)
		if len(names) == 0 {
			return fmt.Errorf("%s names no user", jobfile.Quote(list))
		}
		for _, name := range names {
			if _, err := strconv.ParseUint(name, 10, 32); err == nil {
				if found, err := user.LookupId(name); err == nil {
					name = found.Username
				}
			}
			*target = append(*target, name)
		}
		return nil
	})
}
