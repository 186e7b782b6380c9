package accounting

import (
	"context"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// priorities weighs the waiting steps as the schedulers do, on the standings that they have.
func (s *session) priorities(_ context.Context, user string, request *pb.PrioritiesRequest) (*pb.PrioritiesResponse, error) {
	response := &pb.PrioritiesResponse{}
	s.view(func(b *books) {
		weights := &b.state.Policy.Priority
		response.Levels, response.Weights = weights.Levels, termsMessage(fairshare.Terms{
			Age: weights.Age, Size: weights.Size, Length: weights.Length, Predicted: weights.Predicted,
			QOS: weights.QOS, Class: weights.Class, Fairshare: weights.Fairshare,
		})
		ranker, now := fairshare.RankerOf(b.state), b.now()
		for step := range b.state.Select(state.Query{Selection: request.GetSelection(), Caller: user, From: state.StepIDOf(request.GetFrom())}) {
			if len(response.Steps) == pageRows {
				response.Next = step.ID().Ref()
				break
			}
			if step.Phase == state.Waiting {
				response.Steps = append(response.Steps, b.priorityOf(step, ranker, s.published, now))
			}
		}
	})
	return response, nil
}

func (b *books) priorityOf(step *state.Step, ranker *fairshare.Ranker, standings *fairshare.Standings, now state.Time) *pb.StepPriority {
	user, request := step.Job.User, step.Shape.Request
	size := limits.Least(request)
	job := fairshare.Job{
		Request: request, Nodes: size.Nodes, CPUs: size.CPUs, LastRuns: user.LastRuns, Standing: standings.Of(user.Name, request.GetAccount()),
	}
	if step.Ready() && b.limits.Parked(step) == nil {
		job.Age = now.Sub(b.limits.Eligible(step))
	}
	id := &pb.JobRef{Job: uint64(step.Job.ID)}
	if step.Job.Spec().GetArray() != nil {
		id.ArrayIndex = new(step.ArrayIndex())
	} else if len(step.Job.Steps) > 1 {
		id.Step = new(step.Index)
	}
	terms := ranker.Terms(job)
	return &pb.StepPriority{
		Id: state.RefText(id), User: user.Name, Account: request.GetAccount(), Class: request.GetClass(), Qos: request.GetQos(),
		Terms: termsMessage(terms), Priority: terms.Sum(), PredictedCpuS: job.PredictedArea(),
		Level: b.state.Accounts.Level(b.state.Policy, user.Name), Favored: user.Favored || step.Controls.GetFavored(), UserPriority: step.Controls.GetUserPriority(),
	}
}

func termsMessage(t fairshare.Terms) *pb.PriorityTerms {
	return &pb.PriorityTerms{Age: t.Age, Size: t.Size, Length: t.Length, Predicted: t.Predicted, Qos: t.QOS, Class: t.Class, Fairshare: t.Fairshare}
}
