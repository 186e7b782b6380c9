package fairshare

import "github.com/ballast-sched/ballast/pkg/state"

const (
	// standingAfter is how long a user must have had work waiting, without a break, to have a standing queue.
	standingAfter = state.Hour
	// activeFor is how long a user counts as using the cluster after a step of theirs has run.
	activeFor = 7 * 24 * state.Hour
)

// queues follows, for each user, since when they have had steps waiting.
type queues []userQueue

type userQueue struct {
	steps int
	since state.Time
}

// count adds a step, or with a sign of -1 takes it out, if it is ready to run.
func (q *queues) count(step *state.Step, sign int) {
	if !step.Ready() {
		return
	}
	for len(*q) <= step.Job.User.Index {
		*q = append(*q, userQueue{})
	}
	queue := &(*q)[step.Job.User.Index]
	if sign > 0 && (queue.steps == 0 || step.Eligible < queue.since) {
		queue.since = step.Eligible
	}
	queue.steps += sign
}

// contended says whether at least two users, and half of those who use the cluster, have a standing queue.
// Running small jobs first then makes nobody's wait short, and would only shift the shares.
func (m *Meter) contended(now state.Time) bool {
	standing, active := 0, 0
	for _, queue := range m.queues {
		if queue.steps > 0 && now.Sub(queue.since) >= standingAfter {
			standing++
		}
	}
	for _, t := range m.tallies {
		if t.rate > 0 || now.Sub(t.at) < activeFor {
			active++
		}
	}
	return standing >= 2 && 2*standing >= active
}
