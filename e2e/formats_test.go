package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

var newFixture = flag.String("new-fixture", "", "write testdata/stored/NAME.tar.gz from this build")

// TestWriteAFixture makes the data of a small cluster, with a snapshot, a log after it, a database,
// a backup, and a result that only the node's journal has. A release's fixture is never rewritten.
func TestWriteAFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("run with -new-fixture NAME when a stored format changes")
	}
	c := clustertest.New(t)
	c.Env = []string{"BALLAST_SNAPSHOT_BYTES=400", "BALLAST_CLUSTER_NAME=head"}
	c.Up("--nodes", "1", "--cpus", "4", "--policy", c.Write("policy.toml", "allow_root = true\n[classes.short]\n"))
	const quiet = "#@ class = short\n#@ output = /dev/null\n"
	c.Try("ballast", "wait", fmt.Sprint(submitScript(t, c, quiet+"#@ job_name = past", "exit 7")))
	submitScript(t, c, quiet+"#@ hold = user\n#@ initialdir = /\n#@ environment = CODE=9", "exit $CODE")
	c.Await(submitScript(t, c, quiet+"#@ wall_clock_limit = unlimited", untilReleased+"; touch ended; exit 5"), pb.StepState_STEP_STATE_RUNNING)
	c.Run("ballast", "usage")
	c.Run("ballastd", "backup", "--dir", c.Dir, filepath.Join(c.Dir, "backup"))
	c.Server.End(syscall.SIGTERM)
	c.Write("release", "")
	c.Run("sh", "-c", "until [ -e ended ]; do sleep 0.1; done; sleep 2")
	c.Run("tar", "-czSf", filepath.Join(clustertest.Root, "e2e/testdata/stored", *newFixture+".tar.gz"), "-C", c.Dir, "--owner=0", "--group=0", "--exclude=bus.creds", "--exclude=bus.url", ".")
}

func TestTheDataOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob(filepath.Join(clustertest.Root, "e2e/testdata/stored/*.tar.gz"))
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			c := clustertest.New(t)
			c.Run("tar", "-xzf", fixture, "--no-same-owner", "-C", c.Dir)
			c.Up("--nodes", "1", "--cpus", "4")
			c.Try("ballast", "wait", "3")
			// Ended jobs may have left the state by now, so these come from the database.
			if past := c.Run("sacct", "-X", "-n", "-P", "-j", "1,3", "-o", "JobID,ExitCode"); past != "1|7:0\n3|5:0\n" {
				t.Errorf("the ended jobs:\n%s", past)
			}
			if held := c.Steps(2)[0]; !held.GetUserHold() || held.Request.GetClass() != "short" || held.Cluster != "head" {
				t.Errorf("the held job: %+v", held)
			}
			if os.Geteuid() == 0 { // it is root's job
				c.Run("llhold", "-r", "2")
				if result := c.Await(2, pb.StepState_STEP_STATE_ENDED).GetResult(); result.GetExitCode() != 9 {
					t.Errorf("its script and environment gave %v", result)
				}
			}
			if said := c.Run("ballastd", "restore", "--dir", c.Dir+"2", filepath.Join(c.Dir, "backup")); !strings.Contains(said, "2 steps were live") {
				t.Errorf("the backup: %s", said)
			}
		})
	}
}
