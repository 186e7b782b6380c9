// Package forecast answers questions about the future by running the real matcher on copies of the state,
// as if every step ran to its wall limit and succeeded: see docs/waiting.md. It does no I/O and has no clock.
package forecast

import (
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	// atOnce is how soon a step must start to count as starting now. It covers the head start of a step's home domain.
	atOnce = state.Second
	// patience is how long an empty cluster is watched for a start. The calendar would keep it waking for ever.
	patience = 400 * 24 * state.Hour
)

// Budget says whether the time for an answer is spent, which cuts the answer short.
// It is first asked after the copying and the first pass, which every answer needs.
type Budget func() (spent bool)

// Unlimited is never spent.
func Unlimited() bool { return false }

// Scene is a cluster at one moment. Once its fields are set it never changes, and may be asked many things at once.
type Scene struct {
	// Standings, Beats by node and Bookings by domain are what the schedulers know besides the state. Any may be nil.
	Standings *fairshare.Standings
	Beats     map[string]*pb.HeartbeatRequest
	Bookings  map[string][]*pb.Booking

	now  state.Time
	head *pb.SnapshotHead
	jobs []*pb.SnapshotJob
}

// Capture takes a scene. It is the only work done while the state is held still.
func Capture(s *state.State, now state.Time) *Scene {
	scene := &Scene{now: max(now, s.Now)}
	scene.head, scene.jobs = s.Snapshot()
	return scene
}

// world is a copy of a scene in which time can pass.
type world struct {
	*simulator.Engine
	scene *Scene
}

// fork makes a world in which some events have just happened, and no pass has been made yet.
func (s *Scene) fork(events ...*pb.Event) (*world, error) {
	jobs := s.jobs
	copied, err := state.Restore(state.Options{}, s.head, func() (job *pb.SnapshotJob, _ error) {
		job, jobs = jobs[0], jobs[1:]
		return job, nil
	})
	for i := 0; i < len(events) && err == nil; i++ {
		events[i].TimeMs = int64(s.now)
		err = copied.Apply(events[i])
	}
	if err != nil {
		return nil, err
	}
	w := &world{scene: s}
	if w.Engine, err = simulator.NewEngine(copied); err != nil {
		return nil, err
	}
	w.SetStandings(s.Standings)
	for _, beat := range s.Beats {
		w.sense(beat)
	}
	if copied.Policy.Scheduler.NodeAvailability == policy.Combined {
		w.OnEnd = w.loadFollowsSteps()
	}
	w.Begin(s.now)
	w.Matchers(func(domain string, m *matcher.Matcher, _ *state.State) { m.Adopt(s.now, s.Bookings[domain]) })
	return w, nil
}

func (w *world) sense(beat *pb.HeartbeatRequest) {
	w.Matchers(func(_ string, m *matcher.Matcher, _ *state.State) { m.Sense(beat) })
}

// loadFollowsSteps stands in for heartbeats: a step's load ends with it, and the load that no step explains stays.
func (w *world) loadFollowsSteps() func(*state.Step) {
	foreign := make([]float64, len(w.State.Nodes))
	for i, node := range w.State.Nodes {
		foreign[i] = max(w.scene.Beats[node.Name].GetLoad()-float64(node.Used.CPUs), 0)
	}
	return func(ended *state.Step) {
		for _, part := range ended.Run.Parts {
			node := part.Node
			w.sense(&pb.HeartbeatRequest{
				Node: node.Name, Load: foreign[node.Index] + float64(node.Used.CPUs), KeyboardIdleS: w.scene.Beats[node.Name].GetKeyboardIdleS(),
			})
		}
	}
}

// run lets time pass until enough says so, or nothing more will happen. It says whether the budget cut that short.
func (w *world) run(spent Budget, enough func() bool) (cutShort bool) {
	for w.Settle(); !enough() && w.Next() != simulator.Never; w.Settle() {
		if w.Now().Sub(max(w.State.Now, w.scene.now)) > patience {
			return false
		}
		if spent() {
			return true
		}
		w.Advance(w.Next())
	}
	return false
}

// started returns the run with which a step starts at once, or nil.
func (w *world) started(id state.StepID) *state.Run {
	step := w.State.Step(id)
	w.run(Unlimited, func() bool { return step.Run != nil || w.Next().Sub(w.scene.now) > atOnce })
	return step.Run
}

// submission is the event of a job that is only imagined.
func (s *Scene) submission(user string, spec *pb.JobSpec) (state.JobID, *pb.Event) {
	record := &pb.JobRecord{Id: s.head.GetLastJob() + 1, User: user, Spec: spec}
	return state.JobID(record.GetId()), &pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: record}}}
}
