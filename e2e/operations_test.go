package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/databasetest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestARestoreReusesNoIdRerunsNothingAndSkipsNoCharge(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_SNAPSHOT_BYTES=5000"}
	c.Up("--nodes", "1", "--cpus", "32")
	const steps = 1100 // enough for a checkpoint, behind which the log is trimmed
	c.Run("ballast", "wait", fmt.Sprint(submitScript(t, c, "#@ output = /dev/null\n"+strings.Repeat("#@ queue\n", steps-1), "true")))
	c.Run("ballast", "usage")
	c.Run("ballast", "wait", fmt.Sprint(submitScript(t, c, "", "sleep 0.1")))
	running := submitScript(t, c, "", "echo running >>ran; "+untilReleased)
	waiting := submitScript(t, c, "#@ hold = user", "echo waiting >>ran")
	c.Await(running, pb.StepState_STEP_STATE_RUNNING)
	file := filepath.Join(c.Work, "backup")
	c.Run("ballastd", "backup", "--dir", c.Dir, file)
	history := c.Run("ballast", "jobs", "--json", "--all", "1", "2")

	c.Write("release", "")
	c.Run("llhold", "-r", fmt.Sprint(waiting))
	later := submitScript(t, c, "", "true")
	c.Run("ballast", "wait", "--all")
	c.Server.End(syscall.SIGTERM)
	c.Refused("already holds a job log", "ballastd", "restore", "--dir", c.Dir, file)
	whole, _ := os.ReadFile(file)
	c.Refused("not a whole Ballast backup", "ballastd", "restore", "--dir", c.Dir+"2", c.Write("cut", string(whole[:len(whole)-5])))

	// The node keeps its journal, in which the job that was running is by now forgotten.
	for _, lost := range []string{"bus", "accounting"} {
		if err := os.RemoveAll(filepath.Join(c.Dir, lost)); err != nil {
			t.Fatal(err)
		}
	}
	c.Env = append(c.Env, "BALLAST_DATABASE_URL="+databasetest.Open(t).NewDatabase(t))
	c.Run("ballastd", "restore", "--dir", c.Dir, file)
	c.Up("--nodes", "1", "--cpus", "32")
	fresh := submitScript(t, c, "", "true")
	c.Run("ballast", "wait", fmt.Sprint(fresh))
	for _, job := range []uint64{running, waiting} {
		if step := c.Await(job, pb.StepState_STEP_STATE_HELD); !step.GetSystemHold() {
			t.Errorf("job %d is %v", job, step.StepInfo)
		}
	}
	if ran := c.Read("ran"); fresh <= later || ran != "running\nwaiting\n" {
		t.Errorf("job %d follows job %d; ran: %q", fresh, later, ran)
	}
	if restored := c.Run("ballast", "jobs", "--json", "--all", "1", "2"); restored != history {
		t.Error("the ended jobs have changed")
	}
	if usage := c.Run("ballast", "usage", "--csv"); !strings.Contains(usage, fmt.Sprintf(",%d,", steps+2)) {
		t.Errorf("want %d steps charged:\n%s", steps+2, usage)
	}
}

func TestTheDoctorSaysWhatIsWrongAndWhatToDo(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	c.Serve("bus")
	servers := map[string]*clustertest.Server{}
	for _, service := range []string{"dispatcher", "node-agent", "scheduler", "submit", "gateway", "accounting", "notifier"} {
		servers[service] = c.Serve(service)
	}
	c.Eventually("all is well", func() bool { return strings.Count(c.Try("ballast", "doctor").Stdout, "ok  ") == 7 })
	c.Run("ballast", "node", "drain", strings.Fields(c.Run("llstatus", "-r", "%n"))[0], "--reason", "fan")
	servers["scheduler"].End(syscall.SIGKILL)
	servers["accounting"].End(syscall.SIGKILL)
	result := c.Try("ballast", "doctor")
	for _, want := range []string{"no scheduler of domain default", "Start `ballastd accounting`", "usage cannot be read", "(fan)"} {
		if result.Exit != 1 || !strings.Contains(result.Stdout, want) {
			t.Errorf("want %q, got %+v", want, result)
		}
	}
}
