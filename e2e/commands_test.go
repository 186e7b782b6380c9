package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type listedStep struct {
	ID, Name, User, State, Reason, Class string
	ExitCode                             *int `json:"exit_code"`
	Nodes                                []string
	CPUs, Priority                       int
	WallLimitS                           int `json:"wall_limit_s"`
}

func listedSteps(t *testing.T, c *clustertest.Cluster, args ...string) (steps []listedStep) {
	t.Helper()
	if err := json.Unmarshal([]byte(c.Run("ballast", append([]string{"jobs", "--json"}, args...)...)), &steps); err != nil {
		t.Fatal(err)
	}
	return steps
}

func TestSubmitTakesEveryDialectAndCommands(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "1", "--cpus", "4")
	c.Env = []string{"TIDE=high"}
	for name, directives := range map[string]string{
		"loadleveler": "#@ class = a\n#@ wall_clock_limit = 2:00\n#@ queue",
		"slurm":       "#SBATCH -p a -t 2",
		"moab":        "#MSUB -q a\n#PBS -l walltime=120",
	} {
		job := strings.TrimSpace(c.Run("ballast", "submit", "--wait", "--cpus", "2", "-o", name+".out", c.Write(name, "#!/bin/sh\n"+directives+"\necho $TIDE $1\n"), "5%j"))
		if step := listedSteps(t, c, "--all", job)[0]; step.Class != "a" || step.WallLimitS != 120 || step.CPUs != 2 || c.Read(name+".out") != "high 5%j\n" {
			t.Errorf("%s gave %+v and %q", name, step, c.Read(name+".out"))
		}
	}
	llMatch(t, c.Run("ballast", "submit", "--test-only", "true"), "the job would be accepted\n")
	c.Refused("640", "ballast", "submit", "--test-only", "--cpus", "640", "true")
	llMatch(t, c.Run("ballast", "submit", "-w", "echo", "--wait", "a  b"), "4\n")
	llMatch(t, c.Pipe("echo piped\n", "ballast", "submit", "-w", "--json", "-").Stdout, `(?s)\{.*"job": 5,.*`)
	llMatch(t, c.Run("ballast", "logs", "4", "5"), "--wait a  b\npiped\n")
	c.Refused("exit code 3", "ballast", "submit", "-w", "--", "sh", "-c", "exit 3")
	c.Refused("absent.cmd", "ballast", "submit", "absent.cmd")
	c.Refused("add a unit", "ballast", "submit", "--time", "30", "true")
}

func TestJobsAreListedEditedHeldAndCancelled(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "1", "--cpus", "2")
	llMatch(t, c.Run("ballast", "jobs", "--json"), `\[\]\n`)
	c.Run("ballast", "submit", "--cpus", "2", "--", "sh", "-c", untilReleased)
	c.Await(1, pb.StepState_STEP_STATE_RUNNING)
	for range 3 {
		c.Run("ballast", "submit", "--name", "sweep", "--class", "long", "true")
	}
	llMatch(t, c.Run("ballast", "edit", "--in-class", "long", "--class", "short", "--time", "90m"), "changed 3 steps\n")
	c.Run("ballast", "edit", "2", "--priority", "9")
	c.Refused("640", "ballast", "edit", "2", "--cpus", "640")
	llMatch(t, c.Run("ballast", "hold", "--name", "sweep"), "held 3 steps\n")
	llMatch(t, c.Run("ballast", "release", "2"), "released 1 step\n")
	llMatch(t, c.Run("ballast", "cancel", "--json", "4"), `\{\s*"steps": 1\s*\}\n`)
	c.Refused("say which jobs", "ballast", "cancel")

	steps := listedSteps(t, c, "--all")
	if len(steps) != 4 || !slices.Equal(steps[0].Nodes, []string{"node00"}) || steps[0].State != "running" || steps[0].ExitCode != nil ||
		steps[2].State != "held" || steps[3].State != "cancelled" {
		t.Fatalf("got %+v", steps)
	}
	if s := steps[1]; s.ID != "2.0" || s.State != "queued" || s.Class != "short" || s.WallLimitS != 5400 || s.Priority != 9 || !strings.Contains(s.Reason, "CPU") {
		t.Errorf("got %+v", s)
	}
	llMatch(t, c.Run("ballast", "jobs", "--state", "cancelled,held"), `ID .*\n3\.0 +sweep .* held .*\n4\.0 .* cancelled .*\n`)
	llMatch(t, c.Run("ballast", "nodes"), `NAME .*\nnode00 +full +2/2 .*\n`)
	llMatch(t, c.Run("ballast", "nodes", "--json"), `\[\{"name":"node00","state":"full",.*\n\]\n`)
	llMatch(t, c.Run("ballast", "__complete", "cancel", ""), "1\tsh\n2\tsweep\n3\tsweep\n:4\n")

	c.Write("release", "")
	c.Run("ballast", "wait", "1", "2")
	c.Refused("step 4.0 ended as cancelled", "ballast", "wait", "1", "4")
	if live := listedSteps(t, c); len(live) != 1 || *listedSteps(t, c, "--all", "2")[0].ExitCode != 0 {
		t.Errorf("still listed: %+v", live)
	}
}

func TestLogsFollowsAJobFromBeforeItStarts(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	c.Run("ballast", "submit", "--hold", "-o", "%N.out", "-e", "errors", "--", "sh", "-c", "echo one; echo bad >&2; "+untilReleased+"; echo two")
	follow := c.Command("ballast", "logs", "-f", "1")
	pipe, err := follow.StdoutPipe()
	if err != nil || follow.Start() != nil {
		t.Fatal("cannot start ballast logs")
	}
	c.Run("ballast", "release", "1")
	output := bufio.NewReader(pipe)
	first, _ := output.ReadString('\n')
	c.Write("release", "")
	rest, _ := io.ReadAll(output)
	if err := follow.Wait(); err != nil || first != "one\n" || string(rest) != "two\n" {
		t.Errorf("printed %q, then %q: %v", first, rest, err)
	}
	llMatch(t, c.Run("ballast", "logs", "--stderr", "1"), "bad\n")
	c.Refused("there is no job 1.5", "ballast", "logs", "1", "1.5")
}
