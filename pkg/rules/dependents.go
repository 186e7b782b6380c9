package rules

import (
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Dependents is the rules for dependencies alone, for a simulation that starts and ends steps by itself.
type Dependents struct{ rules Rules }

// NewDependents returns the rules for a state.
func NewDependents(s *state.State) *Dependents {
	return &Dependents{Rules{state: s, watchers: watchers{}}}
}

// Follow settles what can be settled for a step that awaits its dependency, or for the steps that
// await one that has just started or ended. It returns the events that it has applied.
func (d *Dependents) Follow(now state.Time, step *state.Step) []*pb.Event {
	d.rules.begin(now, "")
	if step.Phase == state.Waiting {
		d.rules.checkDependency(step)
	} else {
		d.rules.wakeWatchers(step)
	}
	return d.rules.Take().Events
}
