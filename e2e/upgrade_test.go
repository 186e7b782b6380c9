package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/version"
)

// buildOlder returns a directory of binaries with another version: this checkout's, or the one that `make upgrade` names.
func buildOlder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", dir, "-ldflags", "-s -X github.com/ballast-sched/ballast/pkg/version.Version=0.0.0", "./cmd/ballastd", "./cmd/ballast")
	build.Dir, build.Env = cmp.Or(os.Getenv("BALLAST_TEST_UPGRADE_FROM"), clustertest.Root), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return dir
}

// A job learns its starter's version from LOADL_ACTIVE.
func TestARollingUpgradeKeepsJobsRunningAndReplacesTheStarter(t *testing.T) {
	t.Parallel()
	site, c := startReplicated(t, buildOlder(t))
	submitted := map[string]uint64{}
	submitTo := func(node, name, body string) uint64 {
		t.Helper()
		directives := fmt.Sprintf("#@ requirements = (Machine == %q)", node)
		submitted[name] = submitScript(t, c, directives, "echo $LOADL_ACTIVE >>"+name+"; "+body)
		return submitted[name]
	}
	starterOf := func(node string) string {
		t.Helper()
		name := rand.Text()
		c.Run("ballast", "wait", fmt.Sprint(submitTo(node, name, "true")))
		return strings.TrimSpace(c.Read(name))
	}
	nodes := []string{"node00", "node01"}
	for _, node := range nodes {
		c.Await(submitTo(node, "long-"+node, untilReleased+"; exit 7"), pb.StepState_STEP_STATE_RUNNING)
	}

	for i, p := range site.Processes("") {
		if strings.HasPrefix(p.Name, "bus") {
			c.Eventually("the log has three copies", func() bool { _, err := site.LogLeader(t.Context()); return err == nil })
		}
		submitTo(nodes[i%2], "during-"+p.Name, "sleep 0.1")
		p.End(syscall.SIGTERM)
		p.Command = []string{filepath.Join(clustertest.Bin, "ballastd")}
		noError(t, p.Start(t.Context()))
	}
	for _, node := range nodes {
		if got := starterOf(node); got == version.Version {
			t.Errorf("the starter of %s is %s while its job runs", node, got)
		}
	}

	c.Write("release", "")
	c.Try("ballast", "wait", "--all") // the outcomes are checked below
	for _, node := range nodes {
		c.Eventually("the new starter takes over on "+node, func() bool { return starterOf(node) == version.Version })
	}
	var history []uint64
	for step, err := range c.Client.History(t.Context(), &pb.HistoryRequest{}) {
		noError(t, err)
		history = append(history, step.Job.GetId())
	}
	for name, job := range submitted {
		step, exit := c.Steps(job)[0], int32(0)
		if strings.HasPrefix(name, "long-") {
			exit = 7
		}
		if runs := strings.Fields(c.Read(name)); len(runs) != 1 || step.GetResult().ExitCode == nil || step.GetResult().GetExitCode() != exit || !slices.Contains(history, job) {
			t.Errorf("job %d (%s) ran under %q and ended with %v; history has %v", job, name, runs, step.GetResult(), history)
		}
	}
}
