package submit

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/ballast-sched/ballast/pkg/admission"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/submitfilter"
	"github.com/ballast-sched/ballast/pkg/telemetry"
)

const maxKeyBytes = 256

// submit opens the span that the rest of the job's trace hangs from, and stores it with the job.
func (s *service) submit(ctx context.Context, user string, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	own := telemetry.Under(ctx, request.GetJob().GetTraceparent())
	// The job's own context wins, unless the call continues the same trace.
	if trace.SpanContextFromContext(own).TraceID() != trace.SpanContextFromContext(ctx).TraceID() {
		ctx = own
	}
	ctx, span := telemetry.Submit.Start(ctx, "admit")
	defer span.End()
	if request.GetJob() != nil {
		request.Job.Traceparent = telemetry.Traceparent(ctx)
	}
	response, err := s.queue(ctx, user, request)
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
		slog.DebugContext(ctx, "refused a job", "user", user, "cause", err)
		return nil, err
	}
	span.SetAttributes(telemetry.JobID(state.JobID(response.GetJob())), attribute.String("user.name", user), attribute.Int("ballast.steps", int(response.GetSteps())))
	slog.DebugContext(ctx, "admitted a job", "job", response.GetJob(), "user", user)
	return response, nil
}

func (s *service) queue(ctx context.Context, user string, request *pb.SubmitRequest) (*pb.SubmitResponse, error) {
	if len(request.GetIdempotencyKey()) > maxKeyBytes {
		return nil, pb.OverLimit.Errorf("an idempotency key can have %d bytes at most", maxKeyBytes)
	}
	response := &pb.SubmitResponse{}
	// A retry gets its job's number even if the job would no longer be admitted.
	s.replica.View(func(cluster *state.State) {
		response.Cluster = cluster.Cluster
		if job := cluster.JobByKey(user, request.GetIdempotencyKey()); job != nil {
			response.Job, response.Steps = uint64(job.ID), uint32(len(job.Steps))
		}
	})
	if response.GetJob() != 0 {
		return response, nil
	}
	notes, err := s.admit(ctx, user, request)
	if err != nil {
		return nil, err
	}
	response.Notes, response.Steps = notes, uint32(request.GetJob().StepCount())
	if request.GetTestOnly() {
		return response, nil
	}
	result, err := s.courier.deliver(ctx, &pb.Command{User: user, Request: &pb.Command_Submit{Submit: request}})
	response.Job, response.Steps = result.GetJob(), result.GetSteps()
	return response, err
}

// admit checks the request's job and completes it with the site's defaults.
func (s *service) admit(ctx context.Context, user string, request *pb.SubmitRequest) (notes []string, err error) {
	if err := s.fillIn(user, request.GetJob()); err != nil {
		return nil, err
	}
	var filter []string
	s.replica.View(func(cluster *state.State) { filter = cluster.Policy.Admission.Filter })
	if request.Job, notes, err = submitfilter.Run(ctx, filter, user, request.GetJob()); err != nil {
		return nil, err
	}
	if err := admission.Check(request.GetJob()); err != nil {
		return nil, err
	}
	if err := s.settleParents(ctx, user, request.GetJob()); err != nil {
		return nil, err
	}
	owner, err := s.ownerNamed(user)
	if err != nil {
		return nil, err
	}
	var decided []string
	s.replica.View(func(cluster *state.State) { decided, err = admission.Admit(cluster, owner, request.GetJob()) })
	return append(notes, decided...), err
}

// ownerNamed looks a user's Unix groups up, where a policy could name them. If that fails the user
// is in no group, unless the policy shuts some group out: then not knowing must not let them in.
func (s *service) ownerNamed(name string) (admission.Owner, error) {
	var rules *policy.Policy
	owner := admission.Owner{Name: name}
	if s.replica.View(func(cluster *state.State) { rules = cluster.Policy }); rules.Text == "" {
		return owner, nil
	}
	if user, err := s.users.ByName(name); err == nil {
		owner.Groups = user.GroupNames()
	}
	if len(owner.Groups) == 0 && rules.ExcludesGroups() {
		return owner, pb.Denied.Errorf("the policy excludes some groups, and those of %s cannot be looked up where submit runs: tell an admin", name)
	}
	return owner, nil
}

func (s *service) control(ctx context.Context, user string, request *pb.ControlRequest) (*pb.ControlResponse, error) {
	command := &pb.Command{User: user, Request: &pb.Command_Control{Control: request}}
	if request.GetEdit() != nil {
		owner, err := s.ownerNamed(user)
		if err != nil {
			return nil, err
		}
		command.Groups = owner.Groups
	}
	result, err := bus.Call[*pb.CommandResult](ctx, s.conn, bus.Commands, command)
	return &pb.ControlResponse{Steps: result.GetSteps()}, err
}

func (s *service) admin(ctx context.Context, user string, request *pb.AdminRequest) (*pb.AdminResponse, error) {
	result, err := bus.Call[*pb.CommandResult](ctx, s.conn, bus.Commands, &pb.Command{User: user, Request: &pb.Command_Admin{Admin: request}})
	if err == nil {
		// The next submit is then admitted under the new rules.
		err = s.replica.Reach(ctx, joblog.Position(result.GetPosition()))
	}
	return &pb.AdminResponse{}, err
}
