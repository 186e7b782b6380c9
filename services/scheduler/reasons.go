package scheduler

import (
	"context"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// questionSteps is how many steps are looked up between two chances to plan, so that
// a listing of any length delays a decision by microseconds at most.
const questionSteps = 512

var errStopping = pb.Unavailable.Errorf("the scheduler is stopping")

type question struct {
	lookUp   func(*matcher.Matcher, *state.State)
	answered chan struct{}
}

type reasonKey struct {
	code              pb.ReasonCode
	resource, scope   string
	need, free, until int64
	behind            state.StepID
}

// reasons runs beside the scheduling goroutine, and leaves it only the look-ups.
func (s *shard) reasons(ctx context.Context, request *pb.ReasonsRequest) (*pb.ReasonsResponse, error) {
	if err := s.replica.Reach(ctx, joblog.Position(request.GetPosition())); err != nil {
		return nil, err
	}
	response, listed := &pb.ReasonsResponse{}, map[reasonKey]int32{}
	count := min(len(request.GetJobs()), len(request.GetSteps()))
	for first := 0; first < count; first += questionSteps {
		reasons := make([]*pb.Reason, min(questionSteps, count-first))
		if err := s.ask(ctx, func(m *matcher.Matcher, cluster *state.State) {
			for i := range reasons {
				id := state.StepID{Job: state.JobID(request.GetJobs()[first+i]), Step: request.GetSteps()[first+i]}
				if step := cluster.Step(id); step != nil && step.Ready() {
					reasons[i] = m.Reason(step)
				}
			}
		}); err != nil {
			return nil, err
		}
		for _, reason := range reasons {
			response.Indexes = append(response.Indexes, indexOf(reason, response, listed))
		}
	}
	return response, nil
}

// ask has the scheduling goroutine do a look-up between two plans.
func (s *shard) ask(ctx context.Context, lookUp func(*matcher.Matcher, *state.State)) error {
	asked := question{lookUp, make(chan struct{})}
	select {
	case s.questions <- asked:
	case <-ctx.Done():
		return errStopping
	}
	select {
	case <-asked.answered:
		return nil
	case <-ctx.Done():
		return errStopping
	}
}

func indexOf(reason *pb.Reason, response *pb.ReasonsResponse, listed map[reasonKey]int32) int32 {
	if reason == nil {
		return -1
	}
	key := reasonKey{
		reason.GetCode(), reason.GetResource(), reason.GetScope(),
		reason.GetNeed(), reason.GetFree(), reason.GetUntilMs(), state.StepIDOf(reason.GetBehind()),
	}
	index, known := listed[key]
	if !known {
		index = int32(len(response.GetReasons()))
		listed[key], response.Reasons = index, append(response.Reasons, reason)
	}
	return index
}

func (asked question) answer(m *matcher.Matcher, cluster *state.State) {
	asked.lookUp(m, cluster)
	close(asked.answered)
}

// answerIfPlanned answers unless the state has moved on: a reason comes from a plan that saw the step.
func (s *shard) answerIfPlanned(asked question, changedSincePlan <-chan struct{}) (answered bool) {
	s.withMatcher(func(m *matcher.Matcher, cluster *state.State) {
		select {
		case <-changedSincePlan:
			s.postponed = &asked
		default:
			asked.answer(m, cluster)
		}
	})
	return s.postponed == nil
}

// answerPending follows each plan, so that questions keep moving on a shard that never rests.
func (s *shard) answerPending(m *matcher.Matcher, cluster *state.State) {
	if s.postponed != nil {
		s.postponed.answer(m, cluster)
		s.postponed = nil
	}
	select {
	case asked := <-s.questions:
		asked.answer(m, cluster)
	default:
	}
}
