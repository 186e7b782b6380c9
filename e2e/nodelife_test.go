package e2e

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// nodesApart keeps a job off the node that `up` has.
const nodesApart = `requirements = Feature == "apart"`

// nodesAgent starts an agent in a process of its own, with a gateway of its own.
func nodesAgent(t *testing.T, c *clustertest.Cluster, name string, settings ...string) *clustertest.Server {
	t.Helper()
	host := *c
	host.Env = slices.Concat(c.Env, []string{
		"BALLAST_SOCKET=", "BALLAST_NODE_NAME=" + name, "BALLAST_NODE_CPUS=2", "BALLAST_NODE_SHARES_MACHINE=true", "BALLAST_NODE_FEATURES=apart",
	}, settings)
	agent := host.Serve("node-agent")
	t.Cleanup(c.CancelAll)
	return agent
}

func nodesInfo(t *testing.T, c *clustertest.Cluster, name string) *pb.NodeInfo {
	t.Helper()
	response, err := c.Client.Nodes(t.Context(), name)
	if err != nil || len(response.GetNodes()) != 1 {
		t.Fatal(response, err)
	}
	return response.GetNodes()[0]
}

func TestAgentRestartLosesNothing(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	agents := []*clustertest.Server{nodesAgent(t, c, "a"), nodesAgent(t, c, "b")}
	job := tasksSubmit(t, c, 2, "srun sh -c 'echo up; until [ -e go ]; do sleep 0.02; done; exit $SLURM_PROCID'", nodesApart)
	tasksAwaitOutput(c, job, "up", 4)
	for _, agent := range agents {
		agent.End(syscall.SIGKILL)
	}
	c.Write("go", "")
	nodesAgent(t, c, "a")
	nodesAgent(t, c, "b")
	if step := tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_FAILED); step.GetResult().GetExitCode() != 3 || step.GetAttempt() != 1 {
		t.Error(step.StepInfo)
	}
}

func TestKillingOneNodeEndsTheJobOnTheOthers(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_NODE_TIMEOUT=3s", "BALLAST_NODE_HEARTBEAT=300ms"}
	c.Up()
	nodesAgent(t, c, "a")
	doomed := nodesAgent(t, c, "b")
	job := tasksSubmit(t, c, 2, "srun --ntasks-per-node=1 sh -c 'echo $$ > $BALLAST_NODE.task; echo $PPID > $BALLAST_NODE.starter; echo up; exec sleep 100'", nodesApart)
	tasksAwaitOutput(c, job, "up", 2)
	doomed.End(syscall.SIGKILL)
	c.Run("sh", "-c", "kill -9 $(cat b.starter)")
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_LOST)
	if !tasksGone(strings.TrimSpace(c.Read("a.task"))) || nodesInfo(t, c, "a").GetUsedCpus() != 0 {
		t.Error("the job still has the living node")
	}
	nodesAgent(t, c, "b")
	if !tasksGone(strings.TrimSpace(c.Read("b.task"))) {
		t.Error("the node came back with the task still running")
	}
}

func TestJobStartsOnAllItsNodesOrNone(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	nodesAgent(t, c, "a")
	nodesAgent(t, c, "b", "BALLAST_NODE_PROLOG=sleep 0.3; echo scratch is gone; false")
	job := tasksSubmit(t, c, 2, "echo restart $BALLAST_RESTART_COUNT on $SLURM_JOB_NODELIST >> runs", nodesApart)
	c.Eventually("the node is drained", func() bool { return strings.Contains(nodesInfo(t, c, "b").GetReason(), "scratch is gone") })
	nodesAgent(t, c, "c")
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_COMPLETED)
	tasksExpectLines(t, c.Read("runs"), "restart 1 on a,c")

	nodesAgent(t, c, "d", "BALLAST_NODE_PROLOG=false")
	tasksExpectEnd(t, c, tasksSubmit(t, c, 1, "true", `requirements = Machine == "d"`, "restart = no"), pb.Outcome_OUTCOME_NODE_FAILED)
}

func TestComputeNodeSpeaksOnlyForItsJobsUsers(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	owner, other := c.As("nobody"), c.As("daemon")
	nodesAgent(t, c, "a")
	c.Write("child", "#@ output = child.out\n#@ queue\necho child of $LOADL_STEP_OWNER\n")
	job := tasksSubmit(t, owner, 1, "echo $BALLAST_SOCKET > socket; llq > /dev/null && llsubmit child && ballast wait $((BALLAST_JOB_ID + 1)); echo over; sleep 100", nodesApart)
	tasksAwaitOutput(c, job, "over", 1)
	tasksExpectLines(t, c.Read("child.out"), "child of nobody")

	onNode := "BALLAST_SOCKET=" + strings.TrimSpace(c.Read("socket"))
	other.Refused("have a job on it", "env", onNode, "llsubmit", "child")
	c.Refused("have a job on it", "env", onNode, "llcancel", fmt.Sprint(job))
	owner.Run("env", onNode, "llcancel", fmt.Sprint(job))
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_CANCELLED)
	owner.Refused("have a job on it", "env", onNode, "llsubmit", "child")
}

func TestHomeThatRootCannotRead(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	owner := c.As("nobody")
	// What this thread starts is root as an NFS server sees it. The thread ends with the test.
	runtime.LockOSThread()
	for _, capability := range []uintptr{unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			t.Skip(err)
		}
	}
	nodesAgent(t, c, "a")
	owner.Run("sh", "-c", `umask 077; mkdir home; cd home; echo secret > in; printf '#!/bin/sh\ncat; srun -o task.%%t pwd' > program; chmod u+x program`)
	c.Refused("denied", "ls", "home")
	owner.Run("sh", "-c", "cd home; printf '#@ %s\n' 'executable = program' 'input = in' 'output = out' '"+nodesApart+"' queue | llsubmit - && ballast wait --all")
	tasksExpectLines(t, owner.Run("cat", "home/out", "home/task.0"), "secret", c.Work+"/home")
}

func TestEveryLimitKeyword(t *testing.T) {
	c := tasksCluster(t)
	var keywords, want []string
	for i, resource := range strings.Fields("cpu data stack core file rss as nofile nproc memlock locks") {
		soft := map[string]int{"cpu": 100, "nofile": 200, "nproc": 4000, "locks": 50, "memlock": 16 << 10, "stack": 4 << 20}[resource]
		soft = cmp.Or(soft, 1<<30) + i
		keywords = append(keywords, fmt.Sprintf("%s_limit = %d,%d", resource, 2*soft, soft))
		want = append(want, fmt.Sprintf("%s %d %d", strings.ToUpper(strings.Replace(resource, "file", "fsize", 1)), soft, 2*soft))
	}
	output := tasksBatch(t, c, 1, "show='prlimit --raw -o RESOURCE,SOFT,HARD'; $show; srun -n1 $show", keywords...)
	for _, line := range want {
		if line = strings.Replace(line, "NOFSIZE", "NOFILE", 1); strings.Count(output, "\n"+line+"\n") != 2 {
			t.Errorf("the script or its task lacks %q:\n%s", line, output)
		}
	}
}
