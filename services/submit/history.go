package submit

import (
	"context"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// forgotten returns those of the references whose job has left the state. One that names no job is an error.
func (s *service) forgotten(ctx context.Context, refs []*pb.JobRef) (gone []*pb.JobRef, err error) {
	if _, err := s.replica.CatchUp(ctx); err != nil {
		return nil, err
	}
	s.replica.View(func(cluster *state.State) {
		for _, ref := range refs {
			switch id := state.JobID(ref.GetJob()); {
			case cluster.Resolve(ref) != nil:
			case cluster.Job(id) == nil && id <= cluster.LastJob:
				gone = append(gone, ref)
			default:
				err = noSuchJob(ref)
			}
		}
	})
	return gone, err
}

func noSuchJob(ref *pb.JobRef) error {
	return pb.NotFound.Errorf("there is no job %s: `ballast jobs --all` lists recent ones", state.RefText(ref))
}

// addPastFailures counts, from history, the steps of a forgotten job that did not succeed.
func (s *service) addPastFailures(ctx context.Context, user string, ref *pb.JobRef, tally *pb.WaitResponse) error {
	request := &pb.HistoryRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{ref}}}
	for found := false; ; {
		page, err := bus.CallAs(ctx, s.conn, user, api.History, request)
		if err != nil {
			return err
		}
		for _, job := range page.GetJobs() {
			for _, step := range job.GetSteps() {
				found = true
				countFailure(tally, state.StepID{Job: state.JobID(job.GetId()), Step: step.GetStep()}, step.GetResult())
			}
		}
		if request.From = page.GetNext(); request.From == nil {
			if !found {
				return noSuchJob(ref)
			}
			return nil
		}
	}
}

// settleParents answers from history each dependency on a job that has left the state.
func (s *service) settleParents(ctx context.Context, user string, job *pb.JobSpec) error {
	var refs []*pb.JobRef
	parents := map[*pb.JobRef]*pb.AfterJob{}
	for _, step := range job.GetSteps() {
		for parent := range step.GetDependency().Parents() {
			ref := parent.Ref()
			refs, parents[ref] = append(refs, ref), parent
		}
	}
	if len(refs) == 0 {
		return nil
	}
	gone, err := s.forgotten(ctx, refs)
	if err != nil {
		return pb.AsError(err).GetCode().Errorf("dependency: %v", err)
	}
	for _, ref := range gone {
		tally := &pb.WaitResponse{}
		if err := s.addPastFailures(ctx, user, ref, tally); err != nil {
			return pb.AsError(err).GetCode().Errorf("dependency: %v", err)
		}
		parents[ref].Settled = new(parents[ref].HoldsFor(tally.GetUnsuccessful() == 0))
	}
	return nil
}
