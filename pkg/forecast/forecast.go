package forecast

import (
	"iter"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Forecast is when some waiting steps start.
type Forecast struct {
	steps map[state.StepID]*prospect
	// reached is how far it got, if it was cut short.
	reached state.Time
}

type prospect struct {
	revision uint32
	held     bool
	at       state.Time
	domain   string
	shares   []*pb.Share
}

// Forecast runs the queue until every step that will start has.
func (s *Scene) Forecast(spent Budget) (*Forecast, error) {
	w, err := s.fork()
	if err != nil {
		return nil, err
	}
	return w.forecast(spent, w.State.Live()), nil
}

// Try estimates the first steps, at most `most`, of an admitted job that has not been queued.
func (s *Scene) Try(spent Budget, user string, spec *pb.JobSpec, most int) ([]*pb.Estimate, error) {
	id, event := s.submission(user, spec)
	w, err := s.fork(event)
	if err != nil {
		return nil, err
	}
	var steps []*state.Step
	for i := range min(len(w.State.Job(id).Steps), most) {
		steps = append(steps, &w.State.Job(id).Steps[i])
	}
	f := w.forecast(spent, slices.Values(steps))
	estimates := make([]*pb.Estimate, len(steps))
	for i, step := range steps {
		estimates[i] = f.Estimate(step.ID())
	}
	return estimates, nil
}

func (w *world) forecast(spent Budget, steps iter.Seq[*state.Step]) *Forecast {
	f, left := &Forecast{steps: map[state.StepID]*prospect{}}, 0
	for step := range steps {
		if step.Phase == state.Waiting {
			f.steps[step.ID()] = &prospect{revision: step.Revision, held: step.Held()}
			if !step.Held() {
				left++
			}
		}
	}
	w.OnStart = func(step *state.Step) {
		// A step that is preempted starts again later; the first start is the one asked about.
		if p := f.steps[step.ID()]; p != nil && p.at == 0 {
			p.at, p.domain, p.shares = w.Now(), step.Run.Parts[0].Node.Spec.GetDomain(), step.Run.Start.GetShares()
			left--
		}
	}
	if left > 0 && w.run(spent, func() bool { return left == 0 }) {
		f.reached = w.Now()
	}
	return f
}

// Knows says whether the forecast was made for a step as it is at a revision.
func (f *Forecast) Knows(id state.StepID, revision uint32) bool {
	p := f.steps[id]
	return p != nil && p.revision == revision
}

// Estimate returns a new message about a step, or nil if the step was not waiting.
func (f *Forecast) Estimate(id state.StepID) *pb.Estimate {
	p := f.steps[id]
	if p == nil {
		return nil
	}
	estimate := &pb.Estimate{Job: uint64(id.Job), Step: id.Step, StartMs: int64(p.at), Domain: p.domain}
	if p.at == 0 && !p.held {
		estimate.NotBeforeMs = int64(f.reached)
	}
	for _, share := range p.shares {
		estimate.Nodes, estimate.Cpus = append(estimate.Nodes, share.GetNode()), estimate.Cpus+share.GetCpus()
	}
	return estimate
}
