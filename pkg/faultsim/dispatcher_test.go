package faultsim

import (
	"fmt"

	"github.com/ballast-sched/ballast/pkg/admission"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/rules"
	"github.com/ballast-sched/ballast/pkg/state"
)

var settings = rules.Settings{NodeTimeout: 10 * state.Second, MaxLiveSteps: 1000, KeepEnded: 1000 * state.Hour, KeepEndedSteps: 1000}

// dispatcher goes on deciding after another has taken over, until an append tells it so.
type dispatcher struct {
	*world
	rules    *rules.Rules // nil while it stands by
	position int
	clockOff state.Duration
	answers  []func()
	confirm  bool
}

func (w *world) replay(to int) *state.State {
	s := state.New(state.Options{KeepBlobs: true})
	for _, batch := range w.log[:to] {
		w.apply(s, batch)
	}
	return s
}

func (w *world) apply(to *state.State, batch []*pb.Event) {
	for _, event := range batch {
		w.must(to.Apply(event))
	}
}

func (w *world) restore(head *pb.SnapshotHead, jobs []*pb.SnapshotJob) *state.State {
	restored, err := state.Restore(state.Options{KeepBlobs: true}, head, func() (job *pb.SnapshotJob, _ error) {
		job, jobs = jobs[0], jobs[1:]
		return job, nil
	})
	w.must(err)
	return restored
}

// load returns the state at the log's end, by way of a snapshot from anywhere in it.
func (w *world) load() *state.State {
	at := w.IntN(len(w.log) + 1)
	s := w.restore(w.replay(at).Snapshot())
	for _, batch := range w.log[at:] {
		w.apply(s, batch)
	}
	return s
}

func (d *dispatcher) clock() state.Time { return d.now.Add(d.clockOff) }

func (d *dispatcher) takeOver() {
	d.position, d.clockOff, d.answers = len(d.log), d.skew(), nil
	d.rules = rules.TakeOver(d.load(), settings, d.clock(), &pb.DispatcherStarted{Cluster: "c"})
	d.commit()
}

func (d *dispatcher) step() {
	leads := func(d *dispatcher) bool { return d.rules != nil }
	switch {
	case !leads(d):
		if !leads(d.dispatchers[0]) && !leads(d.dispatchers[1]) || d.fault(60) {
			d.takeOver()
		}
	case d.fault(100):
		d.rules = nil
	default:
		d.rules.Tick(d.clock())
		d.commit()
	}
}

func (d *dispatcher) commit() {
	effects, answers, appends := d.rules.Take(), d.answers, d.confirm
	d.answers, d.confirm = nil, false
	if appends || len(effects.Events) > 0 {
		if d.position != len(d.log) {
			d.reached["fenced"]++
			d.rules = nil
			return
		}
		if d.fault(100) { // it dies with some or all of the commit in the log, and nobody told
			d.log, d.rules = append(d.log, effects.Events[:d.IntN(len(effects.Events)+1)]), nil
			return
		}
		d.log = append(d.log, effects.Events)
		d.position++
	}
	for _, sent := range effects.Orders {
		for _, to := range d.agents {
			if to.name == sent.Node {
				d.send(func() { to.take(sent.Orders) })
			}
		}
	}
	for _, answer := range answers {
		d.send(answer)
	}
}

// ask sends a request to any dispatcher that thinks it leads. Its answer follows the next commit.
func (w *world) ask(confirm bool, decide func(*dispatcher) (answer func())) {
	w.send(func() {
		first := w.IntN(2)
		for _, d := range []*dispatcher{w.dispatchers[first], w.dispatchers[1-first]} {
			if d.rules != nil {
				d.answers, d.confirm = append(d.answers, decide(d)), d.confirm || confirm
				return
			}
		}
	})
}

func (w *world) userActs() {
	if w.IntN(3) > 0 {
		w.submit(fmt.Sprint(w.IntN(12))) // keys repeat, as a client's retries do
		return
	}
	request := &pb.ControlRequest{Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: 1 + w.Uint64N(8)}}}, Action: &pb.ControlRequest_Requeue{Requeue: &pb.Requeue{}}}
	if w.IntN(4) == 0 {
		request.Action = &pb.ControlRequest_Cancel{Cancel: &pb.Cancel{}}
	}
	w.ask(true, func(d *dispatcher) func() {
		_, _ = d.rules.Command(d.clock(), &pb.Command{User: "ann", Request: &pb.Command_Control{Control: request}}) // the job may not exist
		return func() {}
	})
}

const stepsPerJob = 3

func (w *world) submit(key string) {
	nodes, wall := 1+w.Uint32N(2), 20+w.Int64N(100)
	w.ask(true, func(d *dispatcher) func() {
		afterFirst := &pb.StepCode{Comparison: pb.Comparison_COMPARISON_EQUAL}
		job := &pb.JobSpec{SubmitDir: "/", Script: "true", Steps: []*pb.StepSpec{
			{Count: stepsPerJob - 1, Request: &pb.Request{WallLimitS: wall}},
			{Request: &pb.Request{WallLimitS: wall, MinNodes: nodes}, Dependency: &pb.Condition{Test: &pb.Condition_StepCode{StepCode: afterFirst}}},
		}}
		w.must(admission.Check(job))
		result, err := d.rules.Command(d.clock(), &pb.Command{User: "ann", Request: &pb.Command_Submit{Submit: &pb.SubmitRequest{Job: job, IdempotencyKey: key}}})
		w.must(err)
		return func() {
			if earlier := w.acknowledged[key]; earlier != 0 && earlier != result.GetJob() {
				w.fail("one key was answered with jobs %d and %d", earlier, result.GetJob())
			}
			w.acknowledged[key] = result.GetJob()
		}
	})
}
