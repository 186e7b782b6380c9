package feed

import (
	"maps"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// maxMoments bounds the starts and ends of one millisecond that a cursor lists.
const maxMoments = 256

// translator turns changes of the state into events. It does no I/O, and from the same cursor and
// the same changes it always makes the same events.
type translator struct {
	state *state.State
	// mail says whether to work out who is to be mailed.
	mail bool
	emit func(*pb.FeedEntry)
	// cursor moves on only once all the events of a message of the log, or of a gap, have been emitted.
	cursor *pb.FeedCursor

	// moments are the starts and ends, since the cursor, of the millisecond momentsAt.
	moments   []*pb.StepMoment
	momentsAt state.Time
	// standings are the changes since the cursor.
	standings map[string]pb.Standing
	// open is the last event, while the next steps of its job may still join it.
	open     *pb.FeedEntry
	openStep *state.Step
	// begun holds the arrays whose start has been considered for mail.
	begun map[state.JobID]bool
	// inGap is set while events are worked out from a snapshot.
	inGap bool
}

func newTranslator(loaded *state.State, cursor *pb.FeedCursor, mail bool, emit func(*pb.FeedEntry)) *translator {
	return &translator{state: loaded, cursor: cursor, mail: mail, emit: emit, standings: map[string]pb.Standing{}, begun: map[state.JobID]bool{}}
}

// applied looks at an event for what the state does not tell its observers.
func (t *translator) applied(event *pb.Event) {
	for _, change := range event.GetAccountChanged().GetChanges() {
		if standing := change.GetStanding(); standing != nil {
			t.standing(change.GetAccount(), standing.GetStanding(), standing.GetBalance())
		} else if change.GetRemove() != nil {
			t.standings[change.GetAccount()] = pb.Standing_STANDING_UNSPECIFIED
		}
	}
}

// reach emits what is still open, and moves the cursor to the state, which is that at a position.
func (t *translator) reach(position uint64) {
	t.close()
	cursor := t.cursor
	if now := int64(t.state.Now); now != cursor.GetTimeMs() {
		cursor.TimeMs, cursor.Moments, cursor.Crowded = now, nil, false
	}
	if t.momentsAt == t.state.Now {
		cursor.Moments = append(cursor.Moments, t.moments...)
	}
	if cursor.GetCrowded() || len(cursor.GetMoments()) > maxMoments {
		cursor.Moments, cursor.Crowded = nil, true
	}
	for account, standing := range t.standings {
		if cursor.Troubled == nil {
			cursor.Troubled = map[string]pb.Standing{}
		}
		if cursor.Troubled[account] = standing; standing == pb.Standing_STANDING_UNSPECIFIED {
			delete(cursor.Troubled, account)
		}
	}
	clear(t.standings)
	t.moments = t.moments[:0]
	cursor.Position, cursor.LastJob, cursor.PartialPosition, cursor.PartialEvents = position, uint64(t.state.LastJob), 0, 0
}

func (t *translator) NodeChanged(*state.Node) {}
func (t *translator) RulesChanged()           {}

func (t *translator) StepChanged(step, was *state.Step) {
	now := t.state.Now
	switch {
	case was.Phase == state.Absent:
		if step.Index == 0 {
			t.add(jobEvent(api.JobSubmitted, now, step.Job))
		}
	case step.Phase == state.Ended:
		t.step(api.StepEnded, now, step, step.Run)
		if step.Job.Live == 0 {
			t.jobEnded(step.Job)
		}
	case was.Phase == state.Waiting && step.Phase == state.Running:
		t.step(api.StepStarted, now, step, step.Run)
	case was.Phase.Active() && step.Phase == state.Waiting:
		t.step(api.StepRequeued, now, step, was.Run)
	case was.Phase == state.Running && step.Phase == state.Suspended:
		t.step(api.StepSuspended, now, step, step.Run)
	case was.Phase == state.Suspended && step.Phase == state.Running:
		t.step(api.StepResumed, now, step, step.Run)
	case step.Held() && !was.Held():
		t.step(api.StepHeld, now, step, nil)
	case was.Held() && !step.Held():
		t.step(api.StepReleased, now, step, nil)
	}
}

func (t *translator) step(kind api.EventType, at state.Time, step *state.Step, run *state.Run) {
	if kind == api.StepStarted || kind == api.StepEnded {
		t.noteMoment(at, step, kind == api.StepEnded)
	}
	if run == nil && t.joins(kind, at, step) {
		t.open.Data.Steps, t.openStep = max(t.open.GetData().GetSteps(), 1)+1, step
		return
	}
	entry := stepEvent(kind, at, step, run)
	entry.Notice = t.stepNotice(entry, step)
	if t.close(); run == nil {
		t.open, t.openStep = entry, step
	} else {
		t.emit(entry)
	}
}

// joins says whether the open event can stand for one more step. So a million tasks cancelled at once are one event.
func (t *translator) joins(kind api.EventType, at state.Time, step *state.Step) bool {
	last := t.openStep
	return t.open != nil && t.open.GetType() == string(kind) && t.open.GetTimeMs() == int64(at) &&
		last.Job == step.Job && last.Index+1 == step.Index && last.Spec == step.Spec &&
		(kind != api.StepEnded || last.Result.GetOutcome() == step.Result.GetOutcome() && last.Result.GetMessage() == step.Result.GetMessage())
}

func (t *translator) noteMoment(at state.Time, step *state.Step, ended bool) {
	if at != t.state.Now {
		return
	}
	if at != t.momentsAt {
		t.moments, t.momentsAt = t.moments[:0], at
	}
	if len(t.moments) <= maxMoments {
		t.moments = append(t.moments, &pb.StepMoment{Job: uint64(step.Job.ID), Step: step.Index, Ended: ended})
	}
}

func (t *translator) close() {
	if t.open != nil {
		t.emit(t.open)
		t.open, t.openStep = nil, nil
	}
}

func (t *translator) add(entry *pb.FeedEntry) {
	t.close()
	t.emit(entry)
}

func (t *translator) jobEnded(job *state.Job) {
	entry := jobEnded(job)
	entry.Notice = t.jobNotice(entry, job)
	t.add(entry)
}

// standing tells each member of an account, and of those below it, if its standing has changed.
func (t *translator) standing(name string, standing pb.Standing, balance *pb.Balance) {
	before, changed := t.standings[name]
	if !changed {
		before = t.cursor.GetTroubled()[name]
	}
	if before == standing {
		return
	}
	t.standings[name] = standing
	members := map[string]bool{}
	for _, account := range t.state.Accounts.All() {
		if slices.ContainsFunc(slices.Collect(account.Upward()), func(above *accounts.Account) bool { return above.Name == name }) {
			for user := range account.Members {
				members[user] = true
			}
		}
	}
	for _, user := range slices.Sorted(maps.Keys(members)) {
		entry := &pb.FeedEntry{Type: string(api.AccountStanding), TimeMs: int64(t.state.Now), Data: &pb.EventData{
			User: text(user), Account: text(name), Standing: &standing, Balance: balance,
		}}
		if t.mail {
			entry.Notice = &pb.Notice{To: []string{t.addressOf(user, name)}, TimeZone: t.state.Policy.TimeZone}
		}
		t.add(entry)
	}
}
