package rules

import (
	"maps"
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/state"
)

// wholeJob stands in a watched StepID for all of a job's steps.
const wholeJob = math.MaxUint32

// watchers lists, for a step or a whole job, the steps to check again when it starts or ends.
type watchers map[state.StepID]map[*state.Step]struct{}

func (w watchers) add(step *state.Step, awaited []state.StepID) {
	for _, id := range awaited {
		if w[id] == nil {
			w[id] = map[*state.Step]struct{}{}
		}
		w[id][step] = struct{}{}
	}
}

// take appends to queue the steps that watch one that has just started or ended, and forgets them.
func (w watchers) take(changed *state.Step, queue []*state.Step) []*state.Step {
	first := len(queue)
	takeFrom := func(id state.StepID) {
		queue = slices.AppendSeq(queue, maps.Keys(w[id]))
		delete(w, id)
	}
	takeFrom(changed.ID())
	// Nothing about a whole job is settled while one of its steps still waits.
	if job := changed.Job; job.Live == job.Active {
		takeFrom(state.StepID{Job: job.ID, Step: wholeJob})
	}
	slices.SortFunc(queue[first:], func(a, b *state.Step) int { return a.ID().Compare(b.ID()) })
	return queue
}
