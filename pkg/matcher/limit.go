package matcher

import (
	"github.com/ballast-sched/ballast/pkg/pb"
)

// withinLimits says whether a step may start as far as limits go, and parks its line if not.
func (m *Matcher) withinLimits(e *entry) bool {
	job := e.step.Job
	if most := job.Spec().GetArray().GetMaxRunning(); most > 0 {
		if active := job.Active + m.arrayStarts[job]; int64(active) >= int64(most) {
			m.park(e.line, parking{array: job.ID}, never, &pb.Reason{Code: pb.ReasonCode_REASON_CODE_ARRAY_LIMIT, Need: int64(most)})
			return false
		}
	}
	return true
}

// reserveLimits counts a start against the limits, or parks its line if it is over one.
func (m *Matcher) reserveLimits(e *entry, _ *pb.StepStarted) bool {
	if job := e.step.Job; job.Spec().GetArray().GetMaxRunning() > 0 {
		put(&m.arrayStarts, job, m.arrayStarts[job]+1)
	}
	return true
}

// allowedOn says whether the limits let a step have some spots, and parks its line if not.
func (m *Matcher) allowedOn(e *entry, _ []spot) bool { return m.withinLimits(e) }
