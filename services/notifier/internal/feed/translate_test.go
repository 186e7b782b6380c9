package feed

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/notifier/internal/facts"
)

// history draws messages of a log. Many events share a millisecond, and ends are reported late.
func history(t *rapid.T) (messages [][]*pb.Event) {
	now, model := int64(1000), state.New(state.Options{})
	for range rapid.IntRange(2, 25).Draw(t, "messages") {
		var events []*pb.Event
		for range rapid.IntRange(1, 4).Draw(t, "events") {
			now += int64(rapid.IntRange(0, 1).Draw(t, "delay"))
			event := nextFact(t, model, now)
			event.TimeMs = now
			if err := model.Apply(proto.CloneOf(event)); err != nil {
				t.Fatal(err)
			}
			events = append(events, event)
		}
		messages = append(messages, events)
	}
	return messages
}

func nextFact(t *rapid.T, model *state.State, now int64) *pb.Event {
	live := slices.Collect(model.Live())
	switch {
	case len(model.Nodes) == 0:
		return facts.Node()
	case len(live) == 0 || rapid.IntRange(0, 4).Draw(t, "submit") == 0:
		return facts.Submit(uint64(model.LastJob)+1, rapid.Uint32Range(0, 4).Draw(t, "tasks"), &pb.Mail{OnStart: true, OnSuccess: true, OnFailure: true})
	}
	step := live[rapid.IntRange(0, len(live)-1).Draw(t, "step")]
	job := uint64(step.Job.ID)
	if step.Phase == state.Running {
		end := facts.End(job, step.Index, pb.Outcome_OUTCOME_COMPLETED)
		end.GetStepEnded().Result.EndedMs = max(now-3, int64(step.Run.Started))
		return end
	}
	if rapid.Bool().Draw(t, "cancel") {
		return facts.End(job, step.Index, pb.Outcome_OUTCOME_CANCELLED)
	}
	return facts.Start(job, step.Index)
}

// listener keeps a line for each step of each event, and for each mail about an array.
type listener struct{ lines []string }

func (l *listener) emit(entry *pb.FeedEntry) {
	data, steps := entry.GetData(), uint32(1)
	if entry.GetType() == string(api.FeedGap) {
		return
	}
	if data.Step != nil {
		steps = max(data.GetSteps(), 1)
	}
	for i := range steps {
		l.lines = append(l.lines, fmt.Sprint(entry.GetType(), data.GetJob(), data.GetStep()+i, entry.GetTimeMs(), data.GetStartedMs(), data.GetEndedMs(), data.GetResult().GetOutcome()))
	}
	if entry.GetNotice() != nil {
		l.lines = append(l.lines, fmt.Sprint("mail ", entry.GetType(), data.GetJob()))
	}
}

func (l *listener) follow(t *rapid.T, from *state.State, cursor *pb.FeedCursor, bridge bool, messages [][]*pb.Event) {
	translator := newTranslator(from, cursor, true, l.emit)
	if bridge {
		translator.bridge()
		translator.reach(cursor.GetPosition() + 1)
	}
	from.Observe(translator)
	for _, events := range messages {
		if err := applyAll(from, events, translator.applied); err != nil {
			t.Fatal(err)
		}
		translator.reach(cursor.GetPosition() + 1)
	}
	slices.Sort(l.lines)
}

func throughSnapshot(t *rapid.T, messages [][]*pb.Event) *state.State {
	built := state.New(state.Options{})
	if err := applyAll(built, slices.Concat(messages...), func(*pb.Event) {}); err != nil {
		t.Fatal(err)
	}
	head, jobs := built.Snapshot()
	restored, err := state.Restore(state.Options{}, head, func() (next *pb.SnapshotJob, _ error) {
		next, jobs = jobs[0], jobs[1:]
		return next, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return restored
}

func TestAGapLosesAndDoublesNoSubmitStartEndOrMail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := history(t)
		from := rapid.IntRange(0, len(messages)-1).Draw(t, "from")
		to := rapid.IntRange(from+1, len(messages)).Draw(t, "to")
		whole, broken, cursor := &listener{}, &listener{}, &pb.FeedCursor{}
		whole.follow(t, state.New(state.Options{}), &pb.FeedCursor{}, false, messages)
		broken.follow(t, state.New(state.Options{}), cursor, false, messages[:from])
		broken.follow(t, throughSnapshot(t, messages[:to]), proto.CloneOf(cursor), true, messages[to:])
		if !slices.Equal(whole.lines, broken.lines) {
			t.Fatalf("with no gap: %q\nwith one: %q", whole.lines, broken.lines)
		}
	})
}

func translated(t testing.TB, emit func(*pb.FeedEntry), events ...*pb.Event) {
	t.Helper()
	cluster := state.New(state.Options{})
	translator := newTranslator(cluster, &pb.FeedCursor{}, true, emit)
	cluster.Observe(translator)
	if err := applyAll(cluster, events, translator.applied); err != nil {
		t.Fatal(err)
	}
	translator.reach(1)
}

func TestALargeArrayCancelledAtOnceIsThreeEventsAndOneMail(t *testing.T) {
	const tasks = 100_000
	events := []*pb.Event{facts.Submit(1, tasks, &pb.Mail{OnFailure: true})}
	for step := range uint32(tasks) {
		events = append(events, facts.End(1, step, pb.Outcome_OUTCOME_CANCELLED))
	}
	var got []string
	translated(t, func(entry *pb.FeedEntry) {
		got = append(got, fmt.Sprint(entry.GetType(), " ", entry.GetData().GetSteps(), entry.GetNotice().GetTo()))
	}, events...)
	if want := []string{"job.submitted 100000 []", "step.ended 100000 []", "job.ended 100000 [ann]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRequeuesAndSuspensionsAreToldAndAnyBytesBecomeJSON(t *testing.T) {
	var got []string
	translated(t, func(entry *pb.FeedEntry) {
		got = append(got, fmt.Sprint(entry.GetType(), entry.GetData().GetNodes(), entry.GetData().GetResult().GetMessage(), entry.GetNotice().GetTo()))
		if _, err := (Event{FeedEntry: entry}).AppendJSON(nil); err != nil {
			t.Error(err)
		}
	}, facts.Node(), facts.Submit(1, 0, &pb.Mail{OnRequeue: true, To: []string{"bob", "BOB"}}), facts.Start(1, 0),
		&pb.Event{Fact: &pb.Event_StepSuspended{StepSuspended: &pb.StepSuspended{Job: 1}}},
		&pb.Event{Fact: &pb.Event_StepResumed{StepResumed: &pb.StepResumed{Job: 1}}},
		&pb.Event{Fact: &pb.Event_StepRequeued{StepRequeued: &pb.StepRequeued{Job: 1, Result: &pb.Result{Message: "caf\xe9"}}}},
	)
	want := []string{"job.submitted[][]", "step.started[n1][]", "step.suspended[n1][]", "step.resumed[n1][]", "step.requeued[n1]caf\uFFFD[bob]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
