package matcher

import (
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/state"
)

// The age guard lets steps that have waited long go first, oldest first. Left at that, a user
// could have the whole cluster by queueing enough. So it is rationed for everyone while the cluster
// is contended, and at any time for a user who hoards: one step at a time, with a pause after each.
const (
	// hoardLimit is how long the whole domain may work through one user's queue under the guard.
	hoardLimit = 10 * 24 * state.Hour
	// rationPause is the pause, as a multiple of the time that the whole domain would need for the step.
	rationPause = 20
)

// guardRecord is what the guard has done for a user.
type guardRecord struct {
	// spent is the CPU time, in milliseconds, that it has given them since their queue was last empty.
	spent float64
	// pausedUntil is when it next begins to count for them, while rationed.
	pausedUntil state.Time
}

func (m *Matcher) ageGuard() state.Duration { return durationOf(m.policy.Priority.AgeGuard) }

func (l *line) rationed() bool { return l.standing.Contended || l.user.hoards }

// guardedFrom is when the guard began to count for a step.
func (m *Matcher) guardedFrom(l *line, since state.Time) state.Time {
	switch {
	case m.policy.Priority.AgeGuard == 0:
		return never
	case l.rationed():
		return max(since, l.user.pausedUntil)
	}
	return since
}

// rationGuard follows the start of a step.
func (m *Matcher) rationGuard(e *entry) {
	if u := e.line.user; e.line.rationed() && m.now.Sub(m.guardedFrom(e.line, e.since)) >= m.ageGuard() {
		u.pausedUntil = m.now.Add(state.Duration(rationPause * float64(e.shape.wall) * float64(e.shape.cpus()) / float64(m.own.cpus)))
		m.outdate(u)
	}
}

// chargeGuard follows the end of an attempt.
func (m *Matcher) chargeGuard(step *state.Step) {
	if u, run := m.userOf(step.Job.User), step.Run; run != nil && len(u.lines) > 0 && run.Started.Sub(step.Eligible) >= m.ageGuard() {
		for _, share := range run.Start.GetShares() {
			u.spent += float64(share.GetCpus()) * float64(m.state.Now.Sub(run.Started)) / float64(max(len(m.domains), 1))
		}
	}
}

// hoards says whether what the guard has given a user, and what they have waiting, is over the limit.
func (m *Matcher) hoards(u *user) bool {
	work, limit := u.spent, float64(hoardLimit)*float64(m.own.cpus)
	if work+u.requested <= limit {
		return false
	}
	for _, l := range u.lines {
		if !l.family.guest {
			work += float64(l.steps) * fairshare.PredictedArea(l.cpus, l.wall, u.LastRuns) * float64(state.Second)
		}
	}
	return work > limit
}
