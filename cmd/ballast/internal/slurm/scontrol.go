package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type scontrol struct {
	client   *client.Client
	oneLine  bool
	clusters []string
}

func scontrolCommand() *cli.Command {
	s := &scontrol{}
	return &cli.Command{
		Use: "scontrol [OPTIONS] COMMAND", Short: "Show or change jobs, nodes and classes",
		Example: `  scontrol show job|node|partition [NAME]
  scontrol show config|hostnames|hostlist
  scontrol hold|uhold|release|requeue|requeuehold 41,42
  scontrol update JobId=41 TimeLimit=2:00:00 Partition=long
  scontrol update NodeName=node[00-03] State=DRAIN Reason="new disks"`,
		Options: getopt.Options{
			getopt.Flag("-o, --oneliner", "one line for each record", &s.oneLine),
			getopt.List("-M, --cluster, --clusters=NAME", "", &s.clusters),
			getopt.Ignored("-a, -d, -Q, -v, --all, --details, --hide, --local, --quiet, --verbose"),
			getopt.Refused("--json, --yaml", "use `ballast jobs --json` or `ballast nodes --json`"),
		},
		Run: s.run,
	}
}

// keyword returns the first of the known words that a word is the start of, in any case.
func keyword(word string, known ...string) (string, error) {
	for _, candidate := range known {
		if word != "" && strings.HasPrefix(strings.ToLower(candidate), strings.ToLower(word)) {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("%s is none of %s%s", jobfile.Quote(word), strings.Join(known, ", "), jobfile.DidYouMean(word, known))
}

func (s *scontrol) run(ctx context.Context, words, _ []string) error {
	if len(words) == 0 {
		return errors.New("give a command, such as `scontrol show job 41`; --help lists them")
	}
	verb, err := keyword(words[0], "show", "update", "hold", "uhold", "release", "requeue", "requeuehold", "ping", "version")
	if err != nil {
		return err
	}
	s.client = client.Default()
	if err := checkClusters(ctx, s.client, s.clusters); err != nil {
		return err
	}
	switch verb {
	case "show":
		return s.show(ctx, words[1:])
	case "update":
		return s.update(ctx, words[1:])
	case "version":
		_, err = fmt.Println("slurm " + release)
		return err
	}
	site, err := loadSite(ctx, s.client)
	if err != nil {
		return err
	}
	if verb == "ping" {
		_, err = fmt.Printf("Slurmctld(primary) at %s is UP\n", site.GetCluster())
		return err
	}
	return s.steer(ctx, verb, words[1:], site.GetCallerIsAdmin())
}

func (s *scontrol) steer(ctx context.Context, verb string, words []string, admin bool) error {
	selection, err := s.jobsNamed(ctx, words)
	if err != nil {
		return err
	}
	hold := func(release, system bool) *pb.ControlRequest {
		return &pb.ControlRequest{Selection: selection, Action: &pb.ControlRequest_Hold{Hold: &pb.Hold{Release: release, System: system}}}
	}
	switch verb {
	case "hold", "uhold":
		_, err = s.control(ctx, hold(false, admin && verb == "hold"))
	case "release":
		if admin {
			_, _ = s.control(ctx, hold(true, true)) // the next call meets the same faults, and reports them
		}
		if _, err = s.control(ctx, hold(true, false)); err == nil {
			err = s.checkReleased(ctx, selection)
		}
	default:
		selection.States = []pb.StepState{pb.StepState_STEP_STATE_RUNNING, pb.StepState_STEP_STATE_SUSPENDED}
		if verb == "requeuehold" {
			if _, err := s.control(ctx, hold(false, false)); err != nil {
				return err
			}
		}
		var steps int
		steps, err = s.control(ctx, &pb.ControlRequest{Selection: selection, Action: &pb.ControlRequest_Requeue{Requeue: &pb.Requeue{}}})
		if err == nil && steps == 0 {
			err = errors.New("only a running job can be requeued: one that waits needs nothing, and one that has ended must be submitted again")
		}
	}
	return err
}

func (s *scontrol) checkReleased(ctx context.Context, selection *pb.Selection) error {
	selection.States = []pb.StepState{pb.StepState_STEP_STATE_HELD}
	for step, err := range s.client.Steps(ctx, &pb.JobsRequest{Selection: selection}) {
		if err != nil {
			return err
		}
		if step.GetSystemHold() {
			return fmt.Errorf("job %s is held by an admin, and only an admin may release it", row{Step: step}.id())
		}
	}
	return nil
}

// jobsNamed reads ids, which may follow JobId=, or Name=NAME.
func (s *scontrol) jobsNamed(ctx context.Context, words []string) (*pb.Selection, error) {
	selection := &pb.Selection{}
	var ids []string
	for _, word := range words {
		switch key, value, keyed := strings.Cut(word, "="); {
		case !keyed:
			ids = append(ids, word)
		case slices.Contains([]string{"name", "jobname"}, strings.ToLower(key)):
			selection.Names = append(selection.Names, value)
		case slices.Contains([]string{"job", "jobid"}, strings.ToLower(key)):
			ids = append(ids, value)
		default:
			return nil, fmt.Errorf("%s is not a job id, JobId=ID or Name=NAME", jobfile.Quote(word))
		}
	}
	var err error
	if selection.Jobs, err = jobRefs(ctx, s.client, ids); err == nil && len(selection.GetJobs())+len(selection.GetNames()) == 0 {
		err = errors.New("no job is named: give its id")
	}
	return selection, err
}

func (s *scontrol) control(ctx context.Context, request *pb.ControlRequest) (steps int, err error) {
	var failures []error
	steps, err = cli.ControlEach(ctx, s.client, request, func(ref *pb.JobRef, refusal *pb.Error) {
		if refusal.GetCode() == pb.NotFound {
			failures = append(failures, fmt.Errorf("%w for job %s", errInvalidJob, refText(ref)))
		} else {
			failures = append(failures, refusal)
		}
	})
	return steps, errors.Join(append(failures, err)...)
}
