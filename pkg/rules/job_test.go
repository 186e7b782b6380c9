package rules

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func oneStep() *pb.JobSpec { return &pb.JobSpec{Steps: []*pb.StepSpec{{}}} }

func TestARepeatedSubmitGetsTheFirstNumberAcrossAFailover(t *testing.T) {
	b := newBench(t)
	first, _ := b.trySubmit("ann", "key", oneStep())
	b.commit()
	b.failOver(true)
	again, _ := b.trySubmit("ann", "key", oneStep())
	others, _ := b.trySubmit("bob", "key", oneStep())
	if first != 1 || again != 1 || others != 2 {
		t.Errorf("numbers %d, %d and %d, want 1, 1 and 2", first, again, others)
	}
}

func TestNumbersAreNotReusedOnceJobsAreForgotten(t *testing.T) {
	b := newBench(t)
	b.must(b.tryControl("ann", b.submit(&pb.StepSpec{}), cancel()))
	b.pass(settings.KeepEnded)
	b.commit()
	if b.failOver(true); b.state.Job(1) != nil || b.submit(&pb.StepSpec{}) != 2 {
		t.Error("job 1 was kept, or its number given again")
	}
}

func TestSecretsAreAppendedOnceAndKeptOnlyByTheDispatcher(t *testing.T) {
	b := newBench(t, "n1")
	for range 2 {
		b.submit(&pb.StepSpec{Launch: &pb.Launch{Environment: []string{"TOKEN=secret"}}})
	}
	b.commit()
	log, _ := proto.Marshal(&pb.Batch{Events: b.log})
	if count := bytes.Count(log, []byte("secret")); count != 2 {
		t.Errorf("the script and the variable are in the log %d times in all, want once each", count)
	}
	replica := state.New(state.Options{})
	for _, event := range b.log {
		b.must(replica.Apply(event))
	}
	_, jobs := replica.Snapshot()
	if kept, _ := proto.Marshal(jobs[0]); bytes.Contains(kept, []byte("secret")) {
		t.Error("a replica keeps a secret")
	}
	b.must(b.tryControl("ann", 1, cancel()))
	b.run(2, 0, "n1")
	if blobs := b.commit().Orders[0].Orders.GetBlobs(); len(blobs) != 2 {
		t.Errorf("the second job's order brings %v", blobs)
	}
}

func TestAFullQueueRefusesWholeJobs(t *testing.T) {
	b := newBench(t)
	b.submit(&pb.StepSpec{Count: 999})
	b.commit()
	_, err := b.trySubmit("ann", "", &pb.JobSpec{Steps: []*pb.StepSpec{{Count: 2}}})
	if expectCode(t, "two more", err, pb.OverLimit); b.Pending() != 0 {
		t.Error("the refusal left facts")
	}
}

func TestProposalsThatNoLongerHoldAreRefused(t *testing.T) {
	b := newBench(t, "n1", "n2")
	job := b.submit(&pb.StepSpec{Count: 4}, &pb.StepSpec{UserHold: true})
	b.run(job, 0, "n1")
	b.run(job, 1, "n1")
	stale := *b.step(job, 3)
	b.must(b.tryControl("ann", job, &pb.ControlRequest{Action: &pb.ControlRequest_Prioritize{Prioritize: &pb.Prioritize{Value: 60}}}))
	for name, accepted := range map[string]bool{
		"a full node": b.tryStart(b.step(job, 2), "n2", "n1"), "a running step": b.tryStart(b.step(job, 0), "n2"),
		"a held step": b.tryStart(b.step(job, 4), "n2"), "a changed step": b.tryStart(&stale, "n2"),
		"one node twice": b.tryStart(b.step(job, 2), "n2", "n2"), "no node": b.tryStart(b.step(job, 2)),
	} {
		if accepted {
			t.Errorf("%s was accepted", name)
		}
	}
	if b.setNode("n2", pb.NodeMode_NODE_MODE_DRAINED); b.tryStart(b.step(job, 2), "n2") {
		t.Error("a drained node was given work")
	}
}

func TestUsersActOnTheirOwnJobsAndAdminsOnAny(t *testing.T) {
	b := newBench(t)
	job := b.submit(&pb.StepSpec{})
	systemHold := func(release bool) *pb.ControlRequest {
		return &pb.ControlRequest{Action: &pb.ControlRequest_Hold{Hold: &pb.Hold{System: true, Release: release}}}
	}
	expectCode(t, "another's job", b.tryControl("bob", job, cancel()), pb.Denied)
	expectCode(t, "no such job", b.tryControl("ann", 9, cancel()), pb.NotFound)
	b.must(b.tryControl("boss", job, systemHold(false)))
	expectCode(t, "releasing a system hold", b.tryControl("ann", job, systemHold(true)), pb.Denied)
	byName := cancel()
	byName.Selection = &pb.Selection{Names: []string{"j"}}
	_, err := b.Command(b.now, &pb.Command{User: "bob", Request: &pb.Command_Control{Control: byName}})
	b.must(err)
	b.expect(job, "held")
	b.must(b.tryControl("root", job, cancel()))
	b.expect(job, "cancelled")
}

func TestARepeatedControlChangesNothingMore(t *testing.T) {
	b := newBench(t)
	job := b.submit(&pb.StepSpec{})
	for _, test := range []struct {
		key  string
		want uint32
	}{{"a", 80}, {"a", 80}, {"b", 100}} {
		b.must(b.tryControl("ann", job, &pb.ControlRequest{IdempotencyKey: test.key, Action: &pb.ControlRequest_Prioritize{Prioritize: &pb.Prioritize{Value: 30, Relative: true}}}))
		if got := b.step(job, 0).Controls.GetUserPriority(); got != test.want {
			t.Errorf("priority %d, want %d", got, test.want)
		}
	}
}

func TestOnlyAnAdminExtendsARunningStep(t *testing.T) {
	b := newBench(t, "n1")
	job := b.submit(&pb.StepSpec{Count: 2})
	b.run(job, 0, "n1")
	b.commit()
	longer := func() *pb.ControlRequest {
		return &pb.ControlRequest{Action: &pb.ControlRequest_Edit{Edit: &pb.Edit{Spec: &pb.StepSpec{Request: &pb.Request{WallLimitS: 500}}}}}
	}
	if expectCode(t, "the owner", b.tryControl("ann", job, longer()), pb.Denied); b.Pending() != 0 {
		t.Error("half of the edit was made")
	}
	b.must(b.tryControl("boss", job, longer()))
	if steer := b.commit().Orders[0].Orders.GetOrders()[0].GetSteer(); steer.GetWallLimitS() != 500 || b.step(job, 1).WallLimit() != 500*state.Second {
		t.Errorf("the node is told %v", steer)
	}
}

func code(step uint32, comparison pb.Comparison, value int32) *pb.Condition {
	return &pb.Condition{Test: &pb.Condition_StepCode{StepCode: &pb.StepCode{Step: step, Comparison: comparison, Value: value}}}
}

func after(job uint64, what pb.After) *pb.Condition {
	return &pb.Condition{Test: &pb.Condition_AfterJob{AfterJob: &pb.AfterJob{Job: job, After: what}}}
}

func allOf(parts ...*pb.Condition) *pb.Condition {
	return &pb.Condition{Test: &pb.Condition_All{All: &pb.Conditions{Of: parts}}}
}

func anyOf(parts ...*pb.Condition) *pb.Condition {
	return &pb.Condition{Test: &pb.Condition_Any{Any: &pb.Conditions{Of: parts}}}
}

const equal = pb.Comparison_COMPARISON_EQUAL

func TestStepDependencies(t *testing.T) {
	b := newBench(t, "n1")
	job := b.submit(&pb.StepSpec{}, &pb.StepSpec{Dependency: code(0, equal, 0)},
		&pb.StepSpec{Dependency: anyOf(code(1, equal, pb.CodeNotRun), code(0, equal, pb.CodeRemoved))},
		&pb.StepSpec{Dependency: allOf(code(0, pb.Comparison_COMPARISON_GREATER, 2), code(2, equal, 0))})
	b.run(job, 0, "n1")
	b.expect(job, "running dependent dependent dependent")
	b.report(job, 0, "n1", exited(3))
	b.expect(job, "failed not_run queued dependent")
	b.must(b.tryControl("ann", job, cancel()))
	b.expect(job, "failed not_run cancelled cancelled")
}

func TestAFailoverFinishesWhatFollowsFromAnEnd(t *testing.T) {
	b := newBench(t, "n1")
	job := b.submit(&pb.StepSpec{}, &pb.StepSpec{Dependency: code(0, equal, 0)})
	b.run(job, 0, "n1")
	b.report(job, 0, "n1", exited(0))
	b.commit()
	b.log = b.log[:len(b.log)-1]
	b.failOver(false)
	b.expect(job, "completed queued")
}

func TestJobDependencies(t *testing.T) {
	b := newBench(t, "n1")
	good, bad := b.submit(&pb.StepSpec{}), b.submit(&pb.StepSpec{})
	child := b.submit(
		&pb.StepSpec{Dependency: after(bad, pb.After_AFTER_START)},
		&pb.StepSpec{Dependency: allOf(after(good, pb.After_AFTER_SUCCESS), after(bad, pb.After_AFTER_FAILURE))},
		&pb.StepSpec{Dependency: anyOf(after(good, pb.After_AFTER_FAILURE), after(bad, pb.After_AFTER_SUCCESS))},
		&pb.StepSpec{Dependency: &pb.Condition{Test: &pb.Condition_Singleton{Singleton: true}}},
	)
	b.run(good, 0, "n1")
	b.report(good, 0, "n1", exited(0))
	b.pass(settings.KeepEnded, "n1") // the first parent leaves the state before the second ends
	b.run(bad, 0, "n1")
	b.expect(child, "queued dependent dependent dependent")
	b.report(bad, 0, "n1", exited(1))
	b.expect(child, "queued queued not_run queued")
	if message := b.step(child, 2).Result.GetMessage(); !strings.Contains(message, "job 2 did not succeed") {
		t.Errorf("the parent is not named: %s", message)
	}
	_, err := b.trySubmit("ann", "", &pb.JobSpec{Steps: []*pb.StepSpec{{Dependency: after(99, pb.After_AFTER_END)}}})
	expectCode(t, "an unknown parent", err, pb.NotFound)
}
