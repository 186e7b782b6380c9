package submit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/admission"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/forecast"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/standings"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// pageSteps bounds a page of estimates, and trialSteps those of a job that has not been queued.
	pageSteps, trialSteps = 20_000, 1000
	// advisedSteps is how many different requests one call gets advice for.
	advisedSteps = 5
)

func (s *service) serveForecasts(ctx context.Context) error {
	f := &forecaster{service: s, turn: make(chan struct{}, 1)}
	return errors.Join(
		standings.Watch(ctx, s.conn, f.standings.Store),
		bus.Serve(ctx, s.conn, api.Estimates, f.estimates),
		bus.Serve(ctx, s.conn, api.Windows, f.windows),
	)
}

// question is a page of waiting steps, as they were at a position in the log.
type question struct {
	position  joblog.Position
	steps     []state.StepID
	revisions []uint32
	// advised are the first steps with each request.
	advised []state.StepID
	next    *pb.StepRef
}

func (f *forecaster) estimates(ctx context.Context, user string, request *pb.EstimatesRequest) (*pb.EstimatesResponse, error) {
	position, err := f.replica.CatchUp(ctx)
	if err != nil {
		return nil, err
	}
	if request.GetTrial() != nil {
		return f.trial(ctx, user, request.GetTrial())
	}
	asked := question{position: position}
	f.scan(len(request.GetSelection().GetJobs()) == 0, func(cluster *state.State) { asked.fill(cluster, user, request) })
	response := &pb.EstimatesResponse{Next: asked.next}
	if len(asked.steps) == 0 {
		return response, nil
	}
	outlook, err := f.outlookFor(ctx, &asked)
	if err != nil && pb.AsError(err).GetCode() == pb.OverLimit {
		// A listing is worth having without its estimates.
		for _, id := range asked.steps {
			response.Estimates = append(response.Estimates, &pb.Estimate{Job: uint64(id.Job), Step: id.Step, NotBeforeMs: time.Now().UnixMilli()})
		}
		return response, nil
	} else if err != nil {
		return nil, err
	}
	size := 0
	for _, id := range asked.steps {
		if size > api.PageBytes {
			response.Next = id.Ref()
			break
		}
		if estimate := outlook.forecast.Estimate(id); estimate != nil {
			if slices.Contains(asked.advised, id) {
				estimate.Advice = outlook.adviceFor(id)
			}
			response.Estimates, size = append(response.Estimates, estimate), size+proto.Size(estimate)
		}
	}
	return response, nil
}

func (q *question) fill(cluster *state.State, user string, request *pb.EstimatesRequest) {
	var last *state.Step
	for step := range cluster.Select(state.Query{Selection: request.GetSelection(), Caller: user, From: state.StepIDOf(request.GetFrom())}) {
		if step.Phase != state.Waiting {
			continue
		}
		if len(q.steps) == pageSteps {
			q.next = step.ID().Ref()
			return
		}
		q.steps, q.revisions = append(q.steps, step.ID()), append(q.revisions, step.Revision)
		if request.GetAdvice() && step.Ready() && len(q.advised) < advisedSteps && (last == nil || last.Job != step.Job || last.Shape != step.Shape) {
			q.advised, last = append(q.advised, step.ID()), step
		}
	}
}

func (f *forecaster) trial(ctx context.Context, user string, job *pb.JobSpec) (*pb.EstimatesResponse, error) {
	if _, err := f.admit(ctx, user, &pb.SubmitRequest{Job: job, TestOnly: true}); err != nil {
		return nil, err
	}
	response := &pb.EstimatesResponse{}
	return response, f.imagine(ctx, int(job.StepCount()), func(scene *forecast.Scene) (err error) {
		response.Estimates, err = scene.Try(newBudget(), user, job, trialSteps)
		return err
	})
}

func (f *forecaster) windows(ctx context.Context, caller string, request *pb.WindowsRequest) (*pb.WindowsResponse, error) {
	if _, err := f.replica.CatchUp(ctx); err != nil {
		return nil, err
	}
	user, asked := cmp.Or(request.GetUser(), caller), request.GetRequest()
	// The shortest limit, so that no calendar refuses the question.
	task := &pb.StepSpec{Request: &pb.Request{
		Class: asked.GetClass(), Account: asked.GetAccount(), Group: asked.GetGroup(), Qos: asked.GetQos(),
		Requirements: asked.GetRequirements(), Arch: asked.GetArch(), Reservation: asked.GetReservation(), Sharing: asked.GetSharing(),
		TotalTasks: 1, CpusPerTask: asked.GetCpusPerTask(), MemoryPerTaskMb: asked.GetMemoryPerTaskMb(), GpusPerTask: asked.GetGpusPerTask(),
		WallLimitS: 1,
	}}
	owner, err := f.ownerNamed(user)
	if err != nil {
		return nil, err
	}
	if f.replica.View(func(cluster *state.State) { err = admission.Edited(cluster, owner, task, false) }); err != nil {
		return nil, err
	}
	response := &pb.WindowsResponse{Class: task.GetRequest().GetClass()}
	return response, f.imagine(ctx, 1, func(scene *forecast.Scene) (err error) {
		response.Windows, err = scene.Windows(newBudget(), user, task.GetRequest())
		return err
	})
}
