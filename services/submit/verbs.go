package submit

import (
	"context"
	"errors"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/users"
)

func (s *service) serveVerbs(ctx context.Context) error {
	control := func(method api.Method[*pb.Selection, *pb.ControlResponse], template *pb.ControlRequest) error {
		return bus.Serve(ctx, s.conn, method, func(ctx context.Context, user string, selection *pb.Selection) (*pb.ControlResponse, error) {
			return s.control(ctx, user, &pb.ControlRequest{Selection: selection, Action: template.GetAction()})
		})
	}
	return errors.Join(
		control(api.Cancel, &pb.ControlRequest{Action: &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}}),
		control(api.Hold, &pb.ControlRequest{Action: &pb.ControlRequest_Hold{Hold: &pb.Hold{}}}),
		control(api.Release, &pb.ControlRequest{Action: &pb.ControlRequest_Hold{Hold: &pb.Hold{Release: true}}}),
		bus.Serve(ctx, s.conn, api.Query, func(ctx context.Context, user string, selection *pb.Selection) (*pb.JobsResponse, error) {
			return s.jobs(ctx, user, &pb.JobsRequest{Selection: selection, IncludeEnded: true, Reasons: true})
		}),
	)
}

// fillIn supplies what a command always sends, and a program on another system has no way to know.
func (s *service) fillIn(name string, job *pb.JobSpec) error {
	if len(job.GetSteps()) == 0 && job.GetScript() != "" {
		job.Steps = []*pb.StepSpec{{}}
	}
	if len(job.GetSteps()) == 0 || job.GetSubmitDir() != "" {
		return nil
	}
	user, err := s.users.ByName(name)
	if errors.Is(err, users.ErrUnknown) {
		return pb.Invalid.Errorf("the home directory of %s is not known where jobs are admitted: give submit_dir", name)
	}
	if err != nil {
		return pb.Unavailable.Errorf("%s cannot be looked up (%v): try again", name, err)
	}
	job.SubmitDir = user.Home
	return nil
}
