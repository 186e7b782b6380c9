package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// RefText writes a reference as users do.
func RefText(ref *pb.JobRef) string {
	switch {
	case ref.ArrayIndex != nil:
		return fmt.Sprintf("%d_%d", ref.GetJob(), ref.GetArrayIndex())
	case ref.Step != nil:
		return fmt.Sprintf("%d.%d", ref.GetJob(), ref.GetStep())
	}
	return fmt.Sprint(ref.GetJob())
}

// Resolve returns the steps that a reference names; none if they are not in the state.
func (s *State) Resolve(ref *pb.JobRef) []Step {
	job := s.Job(JobID(ref.GetJob()))
	if job == nil {
		return nil
	}
	index, found := ref.GetStep(), true
	if ref.ArrayIndex != nil {
		index, found = job.Spec().GetArray().Step(ref.GetArrayIndex())
	} else if ref.Step == nil {
		return job.Steps
	}
	if !found || int(index) >= len(job.Steps) {
		return nil
	}
	return job.Steps[index : index+1]
}

// State is the step's phase as users see it.
func (s *Step) State() pb.StepState {
	switch s.Phase {
	case Running:
		return pb.StepState_STEP_STATE_RUNNING
	case Suspended:
		return pb.StepState_STEP_STATE_SUSPENDED
	case Stopping:
		return pb.StepState_STEP_STATE_STOPPING
	case Ended:
		return pb.StepState_STEP_STATE_ENDED
	}
	if s.Held() {
		return pb.StepState_STEP_STATE_HELD
	}
	return pb.StepState_STEP_STATE_QUEUED
}

// Query is a selection of steps, as one user asks for it.
type Query struct {
	Selection *pb.Selection
	// Caller is whose jobs Selection.Mine means.
	Caller       string
	IncludeEnded bool
	// From is the first step to consider.
	From StepID
}

// Select yields the steps that a query picks, in order and once each.
func (s *State) Select(query Query) iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		next := query.From
		for steps := range s.candidates(query) {
			job := steps[0].Job
			if job.ID < next.Job || !query.picksJob(job) {
				continue
			}
			if first := steps[0].Index; job.ID == next.Job && next.Step > first {
				steps = steps[min(int(next.Step-first), len(steps)):]
			}
			for i := range steps {
				if query.picksStep(&steps[i]) && !yield(&steps[i]) {
					return
				}
				next = StepID{job.ID, steps[i].Index + 1}
			}
		}
	}
}

// candidates yields runs of steps in order of their first step. They may overlap.
func (s *State) candidates(query Query) iter.Seq[[]Step] {
	if refs := query.Selection.GetJobs(); len(refs) > 0 {
		named := make([][]Step, 0, len(refs))
		for _, ref := range refs {
			if steps := s.Resolve(ref); steps != nil {
				named = append(named, steps)
			}
		}
		slices.SortFunc(named, func(a, b []Step) int { return cmp.Or(a[0].ID().Compare(b[0].ID()), len(b)-len(a)) })
		return slices.Values(named)
	}
	return func(yield func([]Step) bool) {
		for job := range s.Jobs(query.From.Job) {
			if !yield(job.Steps) {
				return
			}
		}
	}
}

func among[T comparable](wanted []T, value T) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

// Picks says whether a step passes every test of the query but Selection.Jobs and From.
func (q Query) Picks(step *Step) bool { return q.picksJob(step.Job) && q.picksStep(step) }

func (q Query) picksJob(job *Job) bool {
	selection := q.Selection
	return (q.IncludeEnded || job.Live > 0) &&
		(!selection.GetMine() || job.User.Name == q.Caller) &&
		among(selection.GetUsers(), job.User.Name) &&
		among(selection.GetSubmitHosts(), job.Spec().GetSubmitHost()) &&
		(len(selection.GetNames()) == 0 || slices.Contains(selection.GetNames(), job.Name()))
}

func (q Query) picksStep(step *Step) bool {
	selection, request := q.Selection, step.Shape.Request
	onNode := func(share *pb.Share) bool { return slices.Contains(selection.GetNodes(), share.GetNode()) }
	return (q.IncludeEnded || step.Phase != Ended) &&
		among(selection.GetClasses(), request.GetClass()) &&
		among(selection.GetAccounts(), request.GetAccount()) &&
		among(selection.GetStates(), step.State()) &&
		(len(selection.GetNodes()) == 0 || step.Run != nil && slices.ContainsFunc(step.Run.Start.GetShares(), onNode))
}

// NodesNamed returns the nodes with these names, in order and once each, or an error for the first that is unknown.
func (s *State) NodesNamed(names []string) ([]*Node, error) {
	var nodes []*Node
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		node := s.Node(name)
		if node == nil {
			return nil, pb.NotFound.Errorf("there is no node %q: `ballast nodes` lists them", name)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}
