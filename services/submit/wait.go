package submit

import (
	"context"
	"slices"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// longPoll is how long a wait is held before its client has to ask again. It bounds
// what a client that has gone costs, and how long the loss of this service goes unnoticed.
const longPoll = 8 * time.Second

func (s *service) wait(ctx context.Context, user string, request *pb.WaitRequest) (*pb.WaitResponse, error) {
	response := &pb.WaitResponse{}
	gone, err := s.forgotten(ctx, request.GetJobs())
	if err != nil {
		return nil, err
	}
	for _, ref := range gone {
		if err := s.addPastFailures(ctx, user, ref, response); err != nil {
			return nil, err
		}
	}
	pending, timeout := request.GetJobs(), time.After(longPoll)
	for expired := false; ; {
		changed := s.replica.View(func(cluster *state.State) {
			if len(request.GetJobs()) == 0 {
				response.Done = cluster.User(user) == nil || cluster.User(user).LiveSteps == 0
			} else {
				// Only the first pending job is looked at, so a wake-up costs the same however many are named.
				for len(pending) > 0 && reached(cluster, pending[0], request.GetUntilStarted()) {
					pending = pending[1:]
				}
				response.Done = len(pending) == 0
			}
			if response.GetDone() || expired {
				conclude(cluster, user, request, response)
			}
		})
		if response.GetDone() || expired {
			return response, nil
		}
		select {
		case <-changed:
		case <-timeout:
			expired = true
		case <-ctx.Done():
			return nil, pb.Unavailable.Errorf("the service is stopping: try again")
		}
	}
}

func reached(cluster *state.State, ref *pb.JobRef, untilStarted bool) bool {
	switch steps := cluster.Resolve(ref); len(steps) {
	case 0:
		return true
	case 1:
		return steps[0].Phase == state.Ended || untilStarted && steps[0].Phase != state.Waiting
	default:
		job := steps[0].Job
		return job.Live == 0 || untilStarted && job.Live == job.Active
	}
}

func conclude(cluster *state.State, user string, request *pb.WaitRequest, response *pb.WaitResponse) {
	selection := &pb.Selection{Jobs: request.GetJobs(), Mine: len(request.GetJobs()) == 0, States: []pb.StepState{pb.StepState_STEP_STATE_ENDED}}
	for step := range cluster.Select(state.Query{Selection: selection, Caller: user, IncludeEnded: true}) {
		countFailure(response, step.ID(), step.Result)
	}
	if !response.GetDone() {
		response.Pending = slices.DeleteFunc(request.GetJobs(), func(ref *pb.JobRef) bool { return reached(cluster, ref, request.GetUntilStarted()) })
	}
}

func countFailure(tally *pb.WaitResponse, id state.StepID, result *pb.Result) {
	if result.GetOutcome() == pb.Outcome_OUTCOME_COMPLETED {
		return
	}
	if tally.Unsuccessful++; tally.GetFirst() == nil {
		tally.First, tally.FirstResult = id.Ref(), result
	}
}
