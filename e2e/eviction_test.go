package e2e

import (
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestAnEvictedAgentFinishesItsJobsAndTakesNoMore(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	pod := nodesAgent(t, c, "pod", "BALLAST_NODE_DRAIN_FOR=1h", "BALLAST_NODE_HEARTBEAT=300ms")
	job := tasksSubmit(t, c, 1, "echo up; until [ -e go ]; do sleep 0.02; done; srun true", nodesApart)
	next := tasksSubmit(t, c, 1, "true", nodesApart)
	tasksAwaitOutput(c, job, "up", 1)
	if err := pod.Process.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	c.Eventually("the node is drained", func() bool { return nodesInfo(t, c, "pod").GetMode() == pb.NodeMode_NODE_MODE_DRAINED })
	c.Write("go", "")
	if status := pod.End(0); status != 0 {
		t.Errorf("the agent ended with %d", status)
	}
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_COMPLETED)
	if step := c.Steps(next)[0]; step.GetAttempt() != 0 {
		t.Errorf("a job started on a node that was leaving: %v", step.StepInfo)
	}
}

func TestJobsThatOutlastAnEvictionRunAgainElsewhere(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	pod := nodesAgent(t, c, "pod", "BALLAST_NODE_DRAIN_FOR=100ms", "BALLAST_NODE_HEARTBEAT=300ms")
	job := tasksSubmit(t, c, 1, `echo on $BALLAST_NODE; [ $BALLAST_NODE = other ] || sleep 600`, nodesApart)
	tasksAwaitOutput(c, job, "on pod", 1)
	if status := pod.End(syscall.SIGTERM); status != 0 {
		t.Errorf("the agent ended with %d", status)
	}
	nodesAgent(t, c, "other")
	if step := tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_COMPLETED); step.GetAttempt() != 2 {
		t.Error(step.StepInfo)
	}
}
