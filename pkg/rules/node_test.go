package rules

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// silent returns a bench whose job 1 runs on a node that has gone silent.
func silent(t *testing.T) *bench {
	b := newBench(t, "n1", "n2")
	b.run(b.submit(&pb.StepSpec{}), 0, "n1")
	b.pass(2*state.Second, "n1", "n2")
	b.pass(2*settings.NodeTimeout, "n2")
	if lost := b.commit().Lost; len(lost) != 1 || lost[0].Name != "n1" {
		t.Fatalf("lost: %v", lost)
	}
	b.expect(1, "running")
	return b
}

func TestWhatBecomesOfAStepOnASilentNode(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*bench)
		want string
	}{
		"the node returns with it":    {func(b *bench) { b.join("n1", "first", attemptOf(b.step(1, 0))) }, "running"},
		"the node returns without it": {func(b *bench) { b.join("n1", "wiped") }, "queued"},
		"the node returns rebooted": {func(b *bench) {
			b.join("n1", "first", attemptOf(b.step(1, 0)))
			b.report(1, 0, "n1", &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST})
		}, "queued"},
		"the node is marked down": {func(b *bench) { b.setNode("n1", pb.NodeMode_NODE_MODE_DOWN) }, "queued"},
		"the node is fenced":      {func(b *bench) { b.Fenced(b.now, LostNode{"n1", 1}) }, "queued"},
		"it is cancelled":         {func(b *bench) { b.must(b.tryControl("ann", 1, cancel())) }, "cancelled"},
		"its limit passes":        {func(b *bench) { b.pass(110*state.Second, "n2") }, "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			b := silent(t)
			lastContact := b.state.Node("n1").LastContact
			test.then(b)
			b.expect(1, test.want)
			if step := b.step(1, 0); step.Phase == state.Ended && step.Ended != lastContact {
				t.Errorf("charged until %d, not the last contact at %d", step.Ended, lastContact)
			}
		})
	}
}

func TestANodeMustDropWhatWasWrittenOffBeforeItGetsWork(t *testing.T) {
	b := silent(t)
	old := attemptOf(b.step(1, 0))
	b.must(b.tryControl("ann", 1, cancel()))
	if response := b.join("n1", "first", old); len(response.GetStrays()) != 1 || b.state.Node("n1").Open() {
		t.Errorf("got %v", response)
	}
}

func TestAPausedDispatcherBlamesNoNode(t *testing.T) {
	b := newBench(t, "n1")
	b.now = b.now.Add(state.Hour)
	if b.pass(2 * state.Second); !b.state.Node("n1").Open() {
		t.Error("the node was lost")
	}
}

func TestASecondAgentCannotTakeALiveNodesName(t *testing.T) {
	b := newBench(t, "n1")
	_, err := b.Register(b.now, &pb.RegisterRequest{Node: nodeSpec("n1"), Journal: "other"})
	expectCode(t, "registering", err, pb.Unavailable)
}

func TestAParallelStepHoldsItsNodesUntilAllAreEmpty(t *testing.T) {
	b := newBench(t, "n1", "n2")
	job := b.submit(&pb.StepSpec{})
	b.run(job, 0, "n1", "n2")
	b.commit()
	result := exited(4)
	result.Usage = &pb.Usage{UserCpuUs: 1}
	b.report(job, 0, "n1", result)
	b.expect(job, "stopping")
	if orders := b.commit().Orders; len(orders) != 1 || orders[0].Node != "n2" || orders[0].Orders.GetOrders()[0].GetStop() == nil {
		t.Fatalf("orders: %v", orders)
	}
	b.report(job, 0, "n2", &pb.Result{Usage: &pb.Usage{UserCpuUs: 2}})
	b.expect(job, "failed")
	if result := b.step(job, 0).Result; result.GetExitCode() != 4 || result.GetUsage().GetUserCpuUs() != 3 || b.state.Node("n2").Used.CPUs != 0 {
		t.Errorf("result: %v", result)
	}
}

func TestLosingOneNodeEndsAParallelStepOnTheOthers(t *testing.T) {
	b := newBench(t, "n1", "n2")
	job := b.submit(&pb.StepSpec{})
	b.run(job, 0, "n1", "n2")
	b.pass(2*settings.NodeTimeout, "n1")
	b.expect(job, "stopping")
	b.report(job, 0, "n1", exited(143))
	b.expect(job, "lost")
}

func TestNodeFaultsRequeueUpToTheCap(t *testing.T) {
	b := newBench(t, "n1")
	job := b.submit(&pb.StepSpec{}, &pb.StepSpec{NoRequeue: true})
	for _, step := range []uint32{0, 0, 0, 0, 0, 1} {
		b.run(job, step, "n1")
		b.report(job, step, "n1", &pb.Result{Outcome: pb.Outcome_OUTCOME_NODE_FAILED})
	}
	b.expect(job, "queued node_failed")
	b.run(job, 0, "n1")
	b.report(job, 0, "n1", &pb.Result{Outcome: pb.Outcome_OUTCOME_NODE_FAILED})
	b.expect(job, "node_failed node_failed")
}

func TestARegistrationThatWasHeldUpChangesNothing(t *testing.T) {
	b := newBench(t, "n1")
	heldUp := &pb.RegisterRequest{Node: nodeSpec("n1"), Journal: "first", Replaces: b.state.Node("n1").Registration}
	b.join("n1", "first")
	job := b.submit(&pb.StepSpec{})
	b.run(job, 0, "n1")
	b.must(b.tryControl("ann", job, &pb.ControlRequest{Action: &pb.ControlRequest_Requeue{Requeue: &pb.Requeue{}}}))
	// Its empty list would pass for "the step never started here", and so let it run elsewhere as well.
	if response, _ := b.Register(b.now, heldUp); response.GetRegistration() != 0 || response.GetCurrent() != 2 {
		t.Errorf("got %v", response)
	}
	b.expect(job, "stopping")
}

func TestAFailoverStopsAParallelStepWhosePartHasEnded(t *testing.T) {
	for ended, want := range map[string]string{"n1": "completed", "n2": "lost"} {
		b := newBench(t, "n1", "n2")
		job := b.submit(&pb.StepSpec{})
		b.run(job, 0, "n1", "n2")
		b.report(job, 0, ended, exited(0))
		b.commit()
		b.log = b.log[:len(b.log)-1] // the stop was not appended
		b.failOver(false)
		b.expect(job, "stopping")
		b.report(job, 0, map[string]string{"n1": "n2", "n2": "n1"}[ended], exited(143))
		b.expect(job, want)
	}
}
