package e2e

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestInteractiveShell(t *testing.T) {
	c := tasksCluster(t)
	srun := c.Command("srun", "--pty", "bash", "--norc")
	srun.Env = append(srun.Env, "HISTFILE="+os.DevNull)
	terminal, err := pty.StartWithSize(srun, &pty.Winsize{Rows: 30, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	var screen interactiveScreen
	go terminal.WriteTo(&screen) //nolint:errcheck // it ends with the terminal
	enter := func(keys, want string) {
		t.Helper()
		if _, err := terminal.WriteString(keys); err != nil {
			t.Fatal(err)
		}
		c.Eventually("the screen shows "+want, func() bool { return screen.shows(want) })
	}
	enter("", "bash")
	enter("stty size; echo on $BALLAST_NODE\r", "on node00")
	enter("", "30 100")
	if err := pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
		t.Fatal(err)
	}
	enter("until stty size | grep ^40; do sleep 0.02; done\r", "40 120")
	enter("sh -c 'echo asleep$((1+1)); exec sleep 100'\r", "asleep2")
	enter("\x03", "^C")
	enter("echo status $?; exit 7\r", "status 130")
	if srun.Wait() == nil || srun.ProcessState.ExitCode() != 7 {
		t.Error(srun.ProcessState)
	}
	tasksExpectEnd(t, c, 1, pb.Outcome_OUTCOME_FAILED)
}

type interactiveScreen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *interactiveScreen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *interactiveScreen) shows(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.text.String(), text)
}

func TestSalloc(t *testing.T) {
	c := tasksCluster(t)
	result := c.Try("salloc", "-N2", "sh", "-c", "echo $SLURM_JOB_NODELIST $BALLAST_NODE.; srun printenv BALLAST_NODE; exit 3")
	tasksExpectLines(t, result.Stdout, "node[00-01] .", "node00", "node01")
	if result.Exit != 3 || !strings.Contains(result.Stderr, "Granted job allocation 1") {
		t.Errorf("%+v", result)
	}
	c.Refused("cancelled by", "salloc", "sh", "-c", "llcancel $SLURM_JOB_ID; exec sleep 100")
	c.Refused("cancelled by", "srun", "sh", "-c", "llcancel $SLURM_JOB_ID; exec sleep 100")
	c.Refused("did not start within 1s", "salloc", "-N3", "--exclusive", "env", "-u", "SLURM_JOB_ID", "-u", "BALLAST_JOB_ID", "srun", "-I", "true")
}

func TestDeadClientGivesItsAllocationBack(t *testing.T) {
	c := tasksCluster(t)
	running := c.Command("srun", "-N3", "--exclusive", "sh", "-c", "echo $$; exec sleep 100")
	pids, _ := tasksBackground(t, running, 3)
	waiting := c.Command("salloc", "true")
	stderr, _ := waiting.StderrPipe()
	if err := waiting.Start(); err != nil {
		t.Fatal(err)
	}
	var screen interactiveScreen
	go stderr.(*os.File).WriteTo(&screen) //nolint:errcheck,forcetypeassert // a pipe, which ends with the command
	c.Eventually("salloc says why it waits", func() bool { return screen.shows("job 2 queued and waiting for resources") })
	_ = waiting.Process.Kill()
	tasksExpectEnd(t, c, 2, pb.Outcome_OUTCOME_CANCELLED)
	_ = running.Process.Kill()
	tasksExpectEnd(t, c, 1, pb.Outcome_OUTCOME_CANCELLED)
	for _, pid := range pids {
		if !tasksGone(pid) {
			t.Errorf("task %s lives on", pid)
		}
	}

	// Inside a job, it gives back its tasks' CPUs.
	tasksBatch(t, c, 2, `: > pids; srun sh -c 'echo $$ >> pids; exec sleep 100' & until [ $(wc -l < pids) = 4 ]; do sleep 0.02; done
kill -9 $!; srun true; for pid in $(cat pids); do while kill -0 $pid; do sleep 0.02; done; done`)
}

func TestClientThatDiesWithItsGatewayTimesOut(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_NODE_CLIENT_TIMEOUT=2s"}
	c.Up("--cpus", "2")
	dies, lives := c.Command("srun", "sh", "-c", "echo; exec sleep 100"), c.Command("srun", "sh", "-c", "echo; until [ -e go ]; do sleep 0.05; done")
	tasksBackground(t, dies, 1)
	tasksBackground(t, lives, 1)
	c.Server.End(syscall.SIGKILL)
	_ = dies.Process.Kill()
	c.Restart(syscall.SIGKILL)
	if message := tasksExpectEnd(t, c, 1, pb.Outcome_OUTCOME_CANCELLED).GetResult().GetMessage(); !strings.Contains(message, "client") {
		t.Error(message)
	}
	c.Write("go", "")
	if err := lives.Wait(); err != nil {
		t.Error(err)
	}
	tasksExpectEnd(t, c, 2, pb.Outcome_OUTCOME_COMPLETED)
}
