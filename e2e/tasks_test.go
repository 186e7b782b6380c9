package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// tasksCluster has three nodes of two CPUs.
func tasksCluster(t *testing.T) *clustertest.Cluster {
	t.Helper()
	t.Parallel()
	return clustertest.Start(t, "--nodes", "3", "--cpus", "2")
}

// tasksSubmit queues a script that writes to out.NUMBER, with two tasks on each of some nodes.
func tasksSubmit(t *testing.T, c *clustertest.Cluster, nodes int, script string, keywords ...string) uint64 {
	t.Helper()
	header := fmt.Sprintf("#!/bin/sh\n#@ job_type = parallel\n#@ node = %d\n#@ tasks_per_node = 2\n#@ output = out.$(jobid)\n#@ error = $(output)\n", nodes)
	for _, keyword := range keywords {
		header += "#@ " + keyword + "\n"
	}
	result := c.Pipe(header+"#@ queue\n"+script+"\n", "llsubmit", "-")
	_, id, _ := strings.Cut(result.Stdout, ".")
	id, _, _ = strings.Cut(id, `"`)
	job, err := strconv.ParseUint(id, 10, 64)
	if err != nil {
		t.Fatalf("llsubmit: %+v", result)
	}
	return job
}

func tasksOutput(c *clustertest.Cluster, job uint64) string { return c.Read(fmt.Sprint("out.", job)) }

func tasksAwaitOutput(c *clustertest.Cluster, job uint64, text string, times int) {
	c.Eventually(fmt.Sprintf("job %d has said %q", job, text), func() bool { return strings.Count(tasksOutput(c, job), text) >= times })
}

func tasksExpectEnd(t *testing.T, c *clustertest.Cluster, job uint64, outcome pb.Outcome) client.Step {
	t.Helper()
	step := c.Await(job, pb.StepState_STEP_STATE_ENDED)
	if step.GetResult().GetOutcome() != outcome {
		t.Fatalf("job %d: %v, want %v\n%s", job, step.GetResult(), outcome, tasksOutput(c, job))
	}
	return step
}

// tasksBatch runs a script that must succeed, and returns its output.
func tasksBatch(t *testing.T, c *clustertest.Cluster, nodes int, script string, keywords ...string) string {
	t.Helper()
	job := tasksSubmit(t, c, nodes, script, keywords...)
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_COMPLETED)
	return tasksOutput(c, job)
}

// tasksExpectLines compares lines in any order.
func tasksExpectLines(t *testing.T, got string, want ...string) {
	t.Helper()
	lines := strings.Split(strings.TrimSuffix(got, "\n"), "\n")
	slices.Sort(lines)
	slices.Sort(want)
	if !slices.Equal(lines, want) {
		t.Errorf("got  %q\nwant %q", lines, want)
	}
}

// tasksBackground starts a command, and returns it once it has printed some lines.
func tasksBackground(t *testing.T, command *exec.Cmd, lines int) (first []string, rest io.Reader) {
	t.Helper()
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	reader := bufio.NewReader(stdout)
	for len(first) < lines && err == nil {
		var line string
		line, err = reader.ReadString('\n')
		first = append(first, strings.TrimSpace(line))
	}
	if err != nil {
		t.Fatal(err)
	}
	return first, reader
}

func tasksGone(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err != nil || bytes.Contains(stat, []byte(") Z "))
}

func TestTasksGetTheirRanks(t *testing.T) {
	c := tasksCluster(t)
	const show = "echo $SLURMD_NODENAME $SLURM_NODEID $SLURM_LOCALID $SLURM_PROCID/$SLURM_NTASKS; test -w $TMPDIR"
	tasksExpectLines(t, c.Run("srun", "-N2", "-n3", "-l", "sh", "-c", show), "0: node00 0 0 0/3", "1: node00 0 1 1/3", "2: node01 1 0 2/3")
	c.Write("show", "#!/bin/sh\n"+show+"\n")
	tasksExpectLines(t, tasksBatch(t, c, 3, "srun -n4 -N2 -w node02,node01 -m cyclic show"), "node02 0 0 0/4", "node01 1 0 1/4", "node02 0 1 2/4", "node01 1 1 3/4")
	tasksExpectLines(t, tasksBatch(t, c, 2, `poe sh -c 'echo $MP_CHILD of $MP_PROCS on $BALLAST_NODE' -euilib us; xargs < $LOADL_HOSTFILE`, "environment = MP_LABELIO=yes"),
		"   0:0 of 4 on node00", "   1:1 of 4 on node00", "   2:2 of 4 on node01", "   3:3 of 4 on node01", "node00 node00 node01 node01")
	c.Write("programs", "\ufeff# two models\r\necho ocean\r\n\r\necho 'the air'\r\n")
	tasksExpectLines(t, c.Run("poe", "-procs", "2", "-pgmmodel", "mpmd", "-cmdfile", "programs", "-labelio", "yes"), "   0:ocean", "   1:the air")
	c.Refused("2 commands for 3 tasks", "poe", "-procs", "3", "-cmdfile", "programs")
}

func TestTasksExitCodesAndMistakes(t *testing.T) {
	c := tasksCluster(t)
	for _, test := range []struct {
		args   []string
		exit   int
		stderr string
	}{
		{[]string{"-n3", "sh", "-c", "exit $SLURM_PROCID"}, 2, "task 2: Exited with exit code 2"},
		{[]string{"sh", "-c", "kill -SEGV $$"}, 139, "segmentation fault"},
		{[]string{"-n4", "-K", "sh", "-c", "[ $SLURM_PROCID = 3 ] && exit 5; sleep 100"}, 5, "task 3"},
		{[]string{"-n2", "no-such-program"}, 127, "cannot run no-such-program"},
		{[]string{"-D", "gone", "true"}, 126, "cannot enter the directory"},
		{[]string{"-o", "/dev/full", "echo"}, 1, "no space left"},
		{[]string{"-N4", "true"}, 1, "node"},
		{[]string{"--jobid=999", "true"}, 1, "job 999 is not running"},
		{[]string{"--no-such-option", "true"}, 1, "unrecognized option"},
		{nil, 1, "name the program"},
	} {
		if result := c.Try("srun", test.args...); result.Exit != test.exit || !strings.Contains(result.Stderr, test.stderr) {
			t.Errorf("srun %q: %+v", test.args, result)
		}
	}
	if code := tasksExpectEnd(t, c, 1, pb.Outcome_OUTCOME_FAILED).GetResult().GetExitCode(); code != 2 {
		t.Errorf("the first job's exit code is %d", code)
	}
	c.Refused("room for 2", "salloc", "-n2", "srun", "-n3", "true")
	c.Refused(`"node02" is not one of the job's nodes`, "salloc", "llspawn", "node02", "true")
	c.Refused("not inside a job", "llspawn", "node00", "true")
	tasksExpectLines(t, c.Run("salloc", "srun", "-O", "-n3", "echo", "x"), "x", "x", "x")
}

func TestTasksFiles(t *testing.T) {
	c := tasksCluster(t)
	c.Write("in.0", "first\n")
	c.Write("in.1", "second\n")
	c.Write("all.err", "stale\n")
	c.Run("srun", "-N2", "-i", "in.%t", "-o", "%j.%2t.%N", "-e", "all.err", "sh", "-c", "cat; echo e > /dev/stderr")
	tasksExpectLines(t, c.Read("1.00.node00")+"-\n"+c.Read("1.01.node01")+c.Read("all.err"), "first", "-", "second", "e", "e")
	tasksExpectLines(t, c.Pipe("to all\n", "srun", "-n3", "cat").Stdout, "to all", "to all", "to all")
	tasksExpectLines(t, c.Pipe("to one\n", "srun", "-n3", "-l", "-i", "2", "cat").Stdout, "2: to one")
	c.Env = []string{"MINE=1", "OTHER=2"}
	tasksExpectLines(t, c.Run("srun", "--export=MINE,NEW=3", "sh", "-c", "echo $MINE-$OTHER-$NEW"), "1--3")
}

func TestHeavyStreamsLoseNothing(t *testing.T) {
	c := tasksCluster(t)
	data := make([]byte, 24<<20) // more than a node holds for a task that does not read
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	if echoed := c.Pipe(string(data), "salloc", "-N2", "llspawn", "node01", "cat").Stdout; echoed != string(data) {
		t.Errorf("%d bytes came back, of %d", len(echoed), len(data))
	}
	tasksExpectLines(t, c.Pipe(string(data), "srun", "-n3", "sh", "-c", "[ $SLURM_PROCID = 1 ] || sha256sum").Stdout,
		slices.Repeat([]string{fmt.Sprintf("%x  -", sha256.Sum256(data))}, 2)...)

	const lines = 200_000
	var next [4]int
	for line := range strings.Lines(c.Run("srun", "-n4", "-l", "seq", "0", strconv.Itoa(lines-1))) {
		rank := line[0] - '0'
		if rank > 3 || line[1:] != ": "+strconv.Itoa(next[rank])+"\n" {
			t.Fatalf("got %q after %v", line, next)
		}
		next[rank]++
	}
	if next != [4]int{lines, lines, lines, lines} {
		t.Errorf("lines by rank: %v", next)
	}
}

func TestUnreadOutputHoldsBackOnlyItsTask(t *testing.T) {
	c := tasksCluster(t)
	srun := c.Command("srun", "sh", "-c", "echo; head -c 64M /dev/zero; touch written")
	_, rest := tasksBackground(t, srun, 1)
	c.Run("srun", "true")
	if _, err := os.Stat(c.Work + "/written"); err == nil {
		t.Error("the task wrote it all with nobody reading")
	}
	if n, err := io.Copy(io.Discard, rest); n != 64<<20 || err != nil || srun.Wait() != nil {
		t.Errorf("%d bytes, %v, %v", n, err, srun.ProcessState)
	}
}

func TestLaunchesShareTheirJobsCPUs(t *testing.T) {
	c := tasksCluster(t)
	// Four run at once, and prove it by waiting for each other. The others wait their turn.
	c.Write("work", `#!/bin/sh
mkdir $BALLAST_NODE.a 2>/dev/null && slot=a || { mkdir $BALLAST_NODE.b && slot=b; } || exit 1
echo >> began; until [ $(wc -l < began) -ge 4 ]; do sleep 0.02; done
rmdir $BALLAST_NODE.$slot; echo $SLURM_STEP_ID`)
	tasksExpectLines(t, tasksBatch(t, c, 2, "for i in 1 2 3 4 5 6 7 8; do srun -n1 --exclusive work & done; wait"), strings.Fields("0 1 2 3 4 5 6 7")...)
	tasksExpectLines(t, c.Run("srun", "srun", "echo", "nested"), "nested")
}

func TestSignalsReachTasks(t *testing.T) {
	c := tasksCluster(t)
	const catch = "trap 'echo caught; exit 3' USR1; echo up; while :; do sleep 0.05; done 2>/dev/null"
	srun := c.Command("srun", "-N2", "sh", "-c", catch)
	_, rest := tasksBackground(t, srun, 2)
	_ = srun.Process.Signal(syscall.SIGUSR1) // the output shows whether it arrived
	if text, _ := io.ReadAll(rest); string(text) != "caught\ncaught\n" || srun.Wait() == nil || srun.ProcessState.ExitCode() != 3 {
		t.Errorf("%q, %v", text, srun.ProcessState)
	}

	job := tasksSubmit(t, c, 2, fmt.Sprintf("srun sh -c %q; echo script lives", catch))
	tasksAwaitOutput(c, job, "up", 4)
	_, err := c.Client.Control(t.Context(), &pb.ControlRequest{
		Selection: &pb.Selection{Jobs: []*pb.JobRef{{Job: job}}}, Action: &pb.ControlRequest_Signal{Signal: &pb.Signal{Number: uint32(syscall.SIGUSR1)}},
	})
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_COMPLETED)
	if output := tasksOutput(c, job); err != nil || strings.Count(output, "caught") != 4 || !strings.Contains(output, "script lives") {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestTasksOutliveTheCluster(t *testing.T) {
	c := tasksCluster(t)
	job := tasksSubmit(t, c, 2, `srun -l sh -c 'echo before; until [ -e go ]; do sleep 0.02; done; echo during; touch done.$SLURM_PROCID; exit 4' 2>/dev/null; echo status $?`)
	tasksAwaitOutput(c, job, "before", 4)
	c.Server.End(syscall.SIGKILL)
	c.Write("go", "")
	c.Run("sh", "-c", "until [ $(ls done.* | wc -l) = 4 ]; do sleep 0.02; done")
	c.Restart(syscall.SIGKILL)
	tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_COMPLETED)
	tasksExpectLines(t, tasksOutput(c, job), "0: before", "1: before", "2: before", "3: before", "0: during", "1: during", "2: during", "3: during", "status 4")
}

func TestOnlyTheOwnerStartsTasks(t *testing.T) {
	c := tasksCluster(t)
	owner, other := c.As("nobody"), c.As("daemon")
	job := tasksSubmit(t, owner, 1, "echo up; sleep 100")
	tasksAwaitOutput(c, job, "up", 1)
	id := fmt.Sprint("--jobid=", job)
	tasksExpectLines(t, owner.Run("srun", id, "-n1", "sh", "-c", "id -un > /dev/stdout"), "nobody")
	other.Refused("only its owner", "srun", id, "true")
	c.Refused("only its owner", "srun", id, "true")
	c.Write("roots", "root's")
	owner.Refused("permission denied", "sh", "-c", "mkdir own; ln -s ../roots own/0; srun -n1 -o own/%t "+id+" echo")

	login := func(user, node string) int {
		return c.Try("env", "PAM_USER="+user, "ballastd", "pam-access", "--node-dir", c.Dir+"/nodes/"+node).Exit
	}
	if got := []int{login("nobody", "node00"), login("root", "node01"), login("nobody", "node01"), login("daemon", "node00")}; !slices.Equal(got, []int{0, 0, 1, 1}) {
		t.Errorf("pam-access: %v", got)
	}
}

func TestLiveUsage(t *testing.T) {
	c := tasksCluster(t)
	job := tasksSubmit(t, c, 2, "llspawn node01 'dd if=/dev/zero bs=50M count=1 | sleep 100'")
	c.Await(job, pb.StepState_STEP_STATE_RUNNING)
	c.Eventually("the second node shows the memory", func() bool {
		var rows []struct {
			Node      string
			Processes int
			Memory    int     `json:"memory_mb"`
			CPU       float64 `json:"cpu_s"`
		}
		err := json.Unmarshal([]byte(c.Run("ballast", "stat", "--json", fmt.Sprint(job))), &rows)
		return err == nil && rows[1].Node == "node01" && rows[1].Memory >= 50 && rows[1].Processes >= 2 && rows[1].CPU > 0 && rows[0].Memory < 50
	})
	c.Refused("not running", "ballast", "stat", "99")
}
