package rules

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

type attemptID struct {
	step    state.StepID
	attempt uint32
}

func (id attemptID) wire() *pb.Attempt {
	return &pb.Attempt{Job: uint64(id.step.Job), Step: id.step.Step, Attempt: id.attempt}
}

// agent follows the protocol of node.proto. A nil result is an attempt still running.
type agent struct {
	name                   string
	registration, sequence uint64
	journal                map[attemptID]*pb.Result
	// inFlight are the orders on their way, which the test loses, repeats and reorders.
	inFlight []*pb.Orders
}

func (a *agent) held() []attemptID {
	return slices.SortedFunc(maps.Keys(a.journal), func(x, y attemptID) int { return x.step.Compare(y.step) })
}

// world runs the rules among agents over a network that does its worst, and checks the promises.
type world struct {
	*bench
	agents       []*agent
	acknowledged []uint64
	started      map[string]map[attemptID]bool
}

func (w *world) commit() {
	for _, sent := range w.bench.commit().Orders {
		to := w.agents[slices.IndexFunc(w.agents, func(a *agent) bool { return a.name == sent.Node })]
		to.inFlight = append(to.inFlight, sent.Orders)
	}
}

func (w *world) register(a *agent, answerArrives bool) {
	a.registration = 0
	var held []*pb.Attempt
	for _, id := range a.held() {
		held = append(held, id.wire())
	}
	response := w.join(a.name, "first", held...)
	if w.commit(); answerArrives {
		a.registration, a.sequence = response.GetRegistration(), 0
		for _, stray := range response.GetStrays() {
			delete(a.journal, attemptID{state.StepIDOf(stray), stray.GetAttempt()})
		}
	}
}

func (w *world) deliver(a *agent, orders *pb.Orders) {
	if orders.GetRegistration() != a.registration || orders.GetSequence() != a.sequence+1 {
		return
	}
	a.sequence++
	for _, order := range orders.GetOrders() {
		id := attemptID{state.StepIDOf(order.GetAttempt()), order.GetAttempt().GetAttempt()}
		result, held := a.journal[id]
		switch {
		case order.GetStart() != nil:
			if w.started[a.name][id] || len(orders.GetBlobs()) == 0 {
				w.t.Fatalf("%v is started twice on %s, or without its script", id, a.name)
			}
			w.started[a.name][id], a.journal[id] = true, nil
		case order.GetStop() != nil && held && result == nil:
			a.journal[id] = exited(143)
		}
	}
}

func (w *world) report(a *agent, answerArrives bool) {
	request := &pb.ReportRequest{Node: a.name}
	for _, id := range a.held() {
		if a.journal[id] != nil {
			request.Reports = append(request.Reports, &pb.Report{Attempt: id.wire(), Result: a.journal[id]})
		}
	}
	w.Report(w.now, request)
	if w.commit(); answerArrives {
		maps.DeleteFunc(a.journal, func(_ attemptID, result *pb.Result) bool { return result != nil })
	}
}

func (w *world) check(*rapid.T) {
	running := map[state.StepID]uint32{}
	for _, a := range w.agents {
		busy := uint32(0)
		for id, result := range a.journal {
			if result != nil {
				continue
			}
			if other, twice := running[id.step]; twice && other != id.attempt {
				w.t.Fatalf("step %v runs twice at once", id.step)
			}
			running[id.step], busy = id.attempt, busy+1
		}
		if busy > nodeSpec(a.name).GetCpus() {
			w.t.Fatalf("%s runs %d steps", a.name, busy)
		}
	}
}

func (w *world) actions() map[string]func(*rapid.T) {
	someAgent := func(t *rapid.T) *agent { return w.agents[rapid.IntRange(0, len(w.agents)-1).Draw(t, "agent")] }
	someStep := func(t *rapid.T) *state.Step {
		live := slices.Collect(w.state.Live())
		if len(live) == 0 {
			t.Skip("no live step")
		}
		return live[rapid.IntRange(0, len(live)-1).Draw(t, "step")]
	}
	return map[string]func(*rapid.T){
		"": w.check,
		"submit": func(*rapid.T) {
			job := w.submit(&pb.StepSpec{Count: 2}, &pb.StepSpec{Dependency: code(0, equal, 0)})
			w.commit()
			w.acknowledged = append(w.acknowledged, job)
		},
		"propose": func(t *rapid.T) {
			w.tryStart(someStep(t), rapid.SliceOfN(rapid.SampledFrom([]string{"n1", "n2", "n3"}), 1, 2).Draw(t, "nodes")...)
		},
		"cancel or requeue": func(t *rapid.T) {
			request := rapid.SampledFrom([]*pb.ControlRequest{cancel(), {Action: &pb.ControlRequest_Requeue{Requeue: &pb.Requeue{}}}}).Draw(t, "action")
			w.must(w.tryControl("ann", uint64(someStep(t).Job.ID), request))
		},
		"commit":   func(*rapid.T) { w.commit() },
		"failover": func(t *rapid.T) { w.failOver(rapid.Bool().Draw(t, "snapshot")) },
		"register": func(t *rapid.T) { w.register(someAgent(t), rapid.IntRange(0, 3).Draw(t, "answered") > 0) },
		"report":   func(t *rapid.T) { w.report(someAgent(t), rapid.Bool().Draw(t, "answered")) },
		"deliver": func(t *rapid.T) {
			a := someAgent(t)
			for _, orders := range rapid.Permutation(a.inFlight).Draw(t, "order") {
				w.deliver(a, orders)
			}
		},
		"exit": func(t *rapid.T) {
			a := someAgent(t)
			if held := a.held(); len(held) > 0 && a.journal[held[0]] == nil {
				a.journal[held[0]] = exited(int32(rapid.IntRange(0, 1).Draw(t, "code")))
			}
		},
		"silence": func(t *rapid.T) { w.pass(settings.NodeTimeout+2*state.Second, someAgent(t).name) },
	}
}

// heal lets the network behave until every step has ended.
func (w *world) heal() {
	for round := 0; w.state.LiveSteps > 0; round++ {
		if round > 200 {
			w.t.Fatalf("%d steps never end", w.state.LiveSteps)
		}
		for _, a := range w.agents {
			w.register(a, true)
			for step := range w.state.Live() {
				w.tryStart(step, a.name)
			}
			w.commit()
			for _, orders := range a.inFlight {
				w.deliver(a, orders)
			}
			w.check(nil)
			for id := range a.journal {
				a.journal[id] = exited(0)
			}
			a.inFlight = nil
			w.report(a, true)
		}
	}
}

func TestThePromisesHoldUnderFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{bench: newBench(t), started: map[string]map[attemptID]bool{}}
		for _, name := range []string{"n1", "n2", "n3"} {
			w.agents, w.started[name] = append(w.agents, &agent{name: name, journal: map[attemptID]*pb.Result{}}), map[attemptID]bool{}
			w.register(w.agents[len(w.agents)-1], true)
		}
		t.Repeat(w.actions())
		w.commit()
		if own, replayed := described(w.state), described(w.restored(w.replay())); own != replayed {
			t.Fatalf("the dispatcher's state:\n%v\nis not the log's:\n%v", own, replayed)
		}
		w.heal()

		ends := map[uint64]int{}
		for _, event := range w.log {
			ends[event.GetStepEnded().GetJob()]++
		}
		for _, job := range w.acknowledged {
			if ends[job] != 3 {
				t.Fatalf("the three steps of job %d ended %d times", job, ends[job])
			}
		}
		for _, node := range w.state.Nodes {
			if node.Used.CPUs != 0 || node.Used.MemoryMB != 0 || len(node.Parts) != 0 {
				t.Fatalf("%s still holds %+v", node.Name, node.Used)
			}
		}
	})
}

func described(s *state.State) string {
	head, jobs := s.Snapshot()
	return fmt.Sprint(head, jobs)
}
