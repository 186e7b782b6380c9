package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// submitScript queues a shell script as a LoadLeveler job with one step, and returns its number.
func submitScript(t *testing.T, c *clustertest.Cluster, directives, body string) uint64 {
	t.Helper()
	result := c.Pipe("#!/bin/sh\n"+directives+"\n#@ queue\n"+body+"\n", "llsubmit", "-")
	_, id, _ := strings.Cut(result.Stdout, ".")
	job, err := strconv.ParseUint(id[:max(strings.IndexByte(id, '"'), 0)], 10, 64)
	if err != nil {
		t.Fatalf("llsubmit: %+v", result)
	}
	return job
}

// untilReleased is a job's body that runs until the test writes the file "release".
const untilReleased = "until [ -e release ]; do sleep 0.05; done"

func TestTheReadmesCommandRunsTheExample(t *testing.T) {
	t.Parallel()
	output := clustertest.New(t).Run(filepath.Join(clustertest.Root, "scripts", "run-example"))
	if !strings.Contains(output, "Hello from step") {
		t.Errorf("output:\n%s", output)
	}
}

func TestTheReadmesSessionWorksWithoutRoot(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	if os.Geteuid() == 0 {
		c = c.As("nobody")
	}
	readme, _ := os.ReadFile(filepath.Join(clustertest.Root, "README.md"))
	example, _ := os.ReadFile(filepath.Join(clustertest.Root, "examples", "hello.cmd"))
	c.Write("examples/hello.cmd", string(example))
	_, session, _ := strings.Cut(string(readme), "ballastd up &\n")
	session, _, _ = strings.Cut(session, "```")
	c.Env = []string{"BALLAST_SOCKET=", "XDG_STATE_HOME=" + c.Work}
	// The wait stands for the moment that a person takes to type, which a loaded test machine can outlast.
	output := c.Run("sh", "-ec", `ballastd up >ready & trap "kill $!; wait" EXIT; until [ -s ready ]; do sleep 0.05; done`+"\n"+session)
	if !strings.Contains(c.Read("ballast-1.0.out"), "Hello") || !strings.Contains(output, "Submitted batch job 2") || !strings.Contains(output, "http://127.0.0.1:") {
		t.Errorf("output:\n%s", output)
	}
}

func TestEveryAcknowledgedJobRunsOnceThroughKills(t *testing.T) {
	t.Parallel()
	const steps = 2000
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_SNAPSHOT_BYTES=20000"} // so that recovery meets snapshots and a trimmed log
	c.Up("--nodes", "1", "--cpus", "64")
	long := submitScript(t, c, "", "echo $$ >>long; "+untilReleased+"; exit 42")
	c.Eventually("the long job runs", func() bool { return c.Read("long") != "" })
	burst := submitScript(t, c, "#@ output = /dev/null\n"+strings.Repeat("#@ queue\n", steps-1),
		"echo $LOADL_STEP_NUMBER >>ran; exit $((LOADL_STEP_NUMBER % 5))")
	for _, progress := range []int{steps / 5, steps / 2} {
		c.Eventually("part of the burst has run", func() bool { return strings.Count(c.Read("ran"), "\n") >= progress })
		c.Restart(syscall.SIGKILL)
	}
	c.Server.End(syscall.SIGKILL)
	c.Write("release", "") // the long job ends while no server is there to hear it
	c.Up("--nodes", "1", "--cpus", "64")
	c.Try("ballast", "wait", "--all")

	runs := map[string]int{}
	for _, number := range strings.Fields(c.Read("ran")) {
		runs[number]++
	}
	listed := c.Steps(burst)
	for i, step := range listed {
		if result := step.GetResult(); runs[fmt.Sprint(i)] != 1 || result.ExitCode == nil || int(result.GetExitCode()) != i%5 {
			t.Fatalf("step %d ran %d times, with result %v", i, runs[fmt.Sprint(i)], result)
		}
	}
	if result := c.Steps(long)[0].GetResult(); len(listed) != steps || result.GetExitCode() != 42 || len(strings.Fields(c.Read("long"))) != 1 {
		t.Errorf("%d steps; the long job ran as %q, with result %v", len(listed), c.Read("long"), result)
	}
}

func TestASubmitIsQueuedOnceWhileTheServerRestarts(t *testing.T) {
	t.Parallel()
	const submits = 60
	c := clustertest.Start(t)
	c.Write("job.cmd", "#@ hold = user\n#@ queue\ntrue\n")
	loop := c.Command("sh", "-ec", fmt.Sprintf("for i in $(seq %d); do llsubmit job.cmd >>acknowledged; done", submits))
	if err := loop.Start(); err != nil {
		t.Fatal(err)
	}
	c.Eventually("submits are under way", func() bool { return strings.Count(c.Read("acknowledged"), "\n") > 5 })
	c.Restart(syscall.SIGKILL)
	if err := loop.Wait(); err != nil || len(c.Steps()) != submits {
		t.Errorf("%d jobs from %d submits: %v", len(c.Steps()), submits, err)
	}
}

func TestStoppingLeavesJobsRunning(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	c.Refused("already running", "ballastd", "up", "--dir", c.Dir)
	job := submitScript(t, c, "", "touch started; "+untilReleased+"; echo survived")
	c.Eventually("the job runs", func() bool { _, err := os.Stat(filepath.Join(c.Work, "started")); return err == nil })
	if status := c.Server.End(syscall.SIGTERM); status != 0 || strings.Contains(c.Server.Log(), "ERROR") {
		t.Errorf("exit status %d, log:\n%s", status, c.Server.Log())
	}
	c.Up()
	c.Write("release", "")
	c.Run("ballast", "wait", fmt.Sprint(job))
	if output := c.Read("ballast-1.0.out"); output != "survived\n" {
		t.Errorf("output %q", output)
	}
}

func TestRefusalsNameTheCauseAndQueueNothing(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Write("plain.cmd", "#@ queue\ntrue\n")
	c.Refused("no cluster answers at "+c.Client.Socket, "llsubmit", "plain.cmd")
	c.Up("--nodes", "2", "--cpus", "4", "--memory", "1000MB")
	for want, second := range map[string]string{
		"bad.cmd:2": "#@ wall_clock_limit = soon",
		"/no/such":  "#@ initialdir = /no/such",
		"CPUs":      "#@ resources = ConsumableCpus(5)",
		"never":     "#@ job_type = parallel\n#@ node = 3",
	} {
		c.Write("bad.cmd", "#@ queue\n"+second+"\n#@ queue\ntrue\n")
		c.Refused(want, "llsubmit", "bad.cmd")
	}
	if steps := c.Steps(); len(steps) != 0 {
		t.Errorf("queued: %v", steps)
	}
}

func TestJobsRunAsTheirOwnerAndOnlyOwnersAndAdminsChangeThem(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	owner, other := c.As("nobody"), c.As("daemon")
	job := fmt.Sprint(submitScript(t, owner, "#@ environment = TOKEN=hunter2", "id -un; sleep 600 # hunter2"))
	c.Eventually("the job has said who it is", func() bool { return c.Read("ballast-1.0.out") == "nobody\n" })
	other.Refused("belongs to nobody", "llcancel", job)
	other.Refused("belongs to nobody", "llhold", job)
	if listing := other.Run("llq", "-l", job); strings.Contains(listing, "hunter2") {
		t.Errorf("another user sees the environment:\n%s", listing)
	}
	if found := other.Try("grep", "-rls", "-D", "skip", "hunter2", c.Dir).Stdout; found != "" {
		t.Errorf("another user can read the script or environment in:\n%s", found)
	}
	c.Run("llcancel", job)
	if outcome := c.Await(1, pb.StepState_STEP_STATE_ENDED).GetResult().GetOutcome(); outcome != pb.Outcome_OUTCOME_CANCELLED {
		t.Errorf("outcome %v", outcome)
	}
}

func TestAClusterWithoutRootServesOnlyItsUser(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	owner := c.As("nobody")
	owner.Up()
	owner.Run("ballast", "wait", fmt.Sprint(submitScript(t, owner, "", "id -un")))
	if output := c.Read("ballast-1.0.out"); output != "nobody\n" {
		t.Errorf("output %q", output)
	}
	c.Refused("serves only the user who started it", "llq")
	c.As("daemon").Refused("permission denied", "llq")
}

func TestEachServiceRunsAloneAndAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Serve("bus")
	active := c.Serve("dispatcher")
	for _, service := range []string{"dispatcher", "node-agent", "scheduler", "submit", "gateway"} {
		c.Serve(service)
	}
	running := submitScript(t, c, "", untilReleased)
	c.Await(running, pb.StepState_STEP_STATE_RUNNING)
	active.End(syscall.SIGKILL)
	submitScript(t, c, "", "touch release")
	c.Run("ballast", "wait", "--all")
}

func TestAWaitingJobHasAReasonAndBackfillDoesNotDelayIt(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Up("--nodes", "2", "--cpus", "1", "--policy", c.Write("policy.toml", "allow_root = true\n[scheduler]\norder = \"arrival\"\n"))
	c.Await(submitScript(t, c, "#@ wall_clock_limit = 1000", untilReleased), pb.StepState_STEP_STATE_RUNNING)
	wide := submitScript(t, c, "#@ job_type = parallel\n#@ node = 2", "echo $LOADL_PROCESSOR_LIST")
	long := submitScript(t, c, "#@ wall_clock_limit = 2000", "true")
	c.Run("ballast", "wait", fmt.Sprint(submitScript(t, c, "#@ wall_clock_limit = 10", "true")))
	if reason := c.Steps(wide)[0].Reason; reason.GetCode() != pb.ReasonCode_REASON_CODE_RESOURCES || reason.GetNeed() != 2 || reason.GetFree() != 1 {
		t.Errorf("the wide job waits for %v", reason)
	}
	if reason := c.Steps(long)[0].Reason; reason.GetCode() != pb.ReasonCode_REASON_CODE_PRIORITY || reason.GetBehind().GetJob() != wide {
		t.Errorf("the long job waits for %v", reason)
	}
	c.Write("release", "")
	c.Run("ballast", "wait", "--all")
	if hosts := strings.Fields(c.Read("ballast-2.0.out")); len(hosts) != 2 || hosts[0] == hosts[1] {
		t.Errorf("the wide job ran on %v", hosts)
	}
}

func TestEachTaskOfAnArrayHasAJobIdOfItsOwn(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	c.Try("sbatch", "--wait", "--array=3-4", "--output=task%a", "--wrap", `srun printenv SLURM_JOB_ID; [ $SLURM_ARRAY_TASK_ID = 4 ] || { scancel $SLURM_JOB_ID; sleep 300; }`)
	steps := c.Steps(1)
	if !strings.HasPrefix(c.Read("task3"), "1_3\n") || c.Read("task4") != "1_4\n" ||
		steps[0].GetResult().GetOutcome() != pb.Outcome_OUTCOME_CANCELLED || steps[1].GetResult().GetOutcome() != pb.Outcome_OUTCOME_COMPLETED {
		t.Errorf("the tasks wrote %q and %q, and ended as %v and %v", c.Read("task3"), c.Read("task4"), steps[0].GetResult(), steps[1].GetResult())
	}
}

func TestAUserWhoseGroupsAreUnknownDoesNotSlipPastAnExclusion(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Up("--policy", c.Write("policy.toml", "[classes.staff]\nexclude_groups = [\"students\"]\n"))
	access, err := bus.ReadAccess(c.Dir)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := access.Connect("test")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	job := &pb.JobSpec{SubmitDir: "/", Script: "true", Steps: []*pb.StepSpec{{Request: &pb.Request{Class: "staff"}}}}
	if _, err := bus.CallAs(t.Context(), conn, "no-such-user", api.Submit, &pb.SubmitRequest{Job: job}); err == nil || !strings.Contains(err.Error(), "cannot be looked up") {
		t.Errorf("got %v", err)
	}
}
