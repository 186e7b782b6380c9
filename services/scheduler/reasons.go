package scheduler

import (
	"context"

	"google.golang.org/protobuf/proto"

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

// reasons runs beside the scheduling goroutine, and leaves it only the look-ups.
func (s *shard) reasons(ctx context.Context, request *pb.ReasonsRequest) (*pb.ReasonsResponse, error) {
	if err := s.replica.Reach(ctx, joblog.Position(request.GetPosition())); err != nil {
		return nil, err
	}
	list := &reasonList{byEncoding: map[string]int32{}}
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
			list.add(reason)
		}
	}
	return &list.ReasonsResponse, nil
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

// reasonList lists equal reasons once.
type reasonList struct {
	pb.ReasonsResponse
	byEncoding map[string]int32
	buffer     []byte
}

func (l *reasonList) add(reason *pb.Reason) {
	index, listed := int32(-1), true
	if reason != nil {
		l.buffer, _ = proto.MarshalOptions{}.MarshalAppend(l.buffer[:0], reason) // no field of it can be invalid
		index, listed = l.byEncoding[string(l.buffer)]
	}
	if !listed {
		index = int32(len(l.Reasons))
		l.byEncoding[string(l.buffer)], l.Reasons = index, append(l.Reasons, reason)
	}
	l.Indexes = append(l.Indexes, index)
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
