package feed

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// bridge emits what a snapshot shows to have happened since the cursor, when the log between them is gone: submits,
// each step's last start, ends and standings. It cannot show holds, suspensions, earlier attempts or jobs that have
// been forgotten, so every user is first told of the gap.
func (t *translator) bridge() {
	t.inGap = true
	defer func() { t.inGap = false }()
	if t.cursor.GetPosition() > 0 {
		for _, user := range t.state.Users {
			t.add(&pb.FeedEntry{Type: string(api.FeedGap), TimeMs: int64(t.state.Now), Data: &pb.EventData{User: text(user.Name), GapFromMs: t.cursor.GetTimeMs()}})
		}
	}
	for job := range t.state.Jobs(0) {
		t.bridgeJob(job)
	}
	for _, account := range t.state.Accounts.All() {
		t.standing(account.Name, account.Standing, nil)
	}
	for name := range t.cursor.GetTroubled() {
		if t.state.Accounts.Account(name) == nil {
			t.standings[name] = pb.Standing_STANDING_UNSPECIFIED
		}
	}
}

func (t *translator) bridgeJob(job *state.Job) {
	if uint64(job.ID) > t.cursor.GetLastJob() {
		t.add(jobEvent(api.JobSubmitted, job.Submitted, job))
	}
	endIsNews := false
	for i := range job.Steps {
		step := &job.Steps[i]
		recorded := step.Ended
		if step.Run != nil {
			recorded = step.Run.Concluded
			if t.startIsNews(step) {
				t.step(api.StepStarted, step.Run.Started, step, step.Run)
			}
		}
		if step.Phase == state.Ended && t.isNews(recorded, step, true) {
			t.step(api.StepEnded, recorded, step, step.Run)
			endIsNews = true
		}
	}
	if endIsNews && job.Live == 0 {
		t.jobEnded(job)
	}
}

func (t *translator) startIsNews(step *state.Step) bool {
	return t.inGap && t.isNews(step.Run.Started, step, false)
}

// isNews says whether a step's start or end came after the cursor.
func (t *translator) isNews(at state.Time, step *state.Step, ended bool) bool {
	cursor := t.cursor
	if int64(at) != cursor.GetTimeMs() || uint64(step.Job.ID) > cursor.GetLastJob() {
		return int64(at) >= cursor.GetTimeMs()
	}
	return !cursor.GetCrowded() && !slices.ContainsFunc(cursor.GetMoments(), func(told *pb.StepMoment) bool {
		return state.StepIDOf(told) == step.ID() && told.GetEnded() == ended
	})
}
