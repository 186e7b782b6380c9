//go:build clients

package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Jobs do not report to Cylc here, so all that it knows of them comes from Ballast's commands and its own status files.
const cylcSite = `
[scheduler]
    [[host self-identification]]
        method = hardwired
        host = localhost
[platforms]
    [[localhost]]
        cylc path = %[2]s
    [[ballast]]
        hosts = localhost
        install target = localhost
        job runner = %[1]s
        cylc path = %[2]s
        communication method = poll
        submission polling intervals = PT2S
        execution polling intervals = PT2S
`

// If a poll missed the running task, Cylc would take it for failed and never kill it, and its step would not end as cancelled.
const cylcWorkflow = `
[scheduler]
    [[events]]
        stall timeout = PT0S
        abort on stall timeout = True
        workflow timeout = PT80S
        abort on workflow timeout = True
[scheduling]
    [[graph]]
        R1 = """
            first & endless:start => killer
            endless:fail & killer => last
        """
[runtime]
    [[root]]
        platform = ballast
        execution time limit = PT5M
    [[first]]
        script = echo made >"$CYLC_WORKFLOW_SHARE_DIR/data"
    [[endless]]
        script = sleep 300
    [[killer]]
        platform = localhost
        script = sleep 3; cylc kill "$CYLC_WORKFLOW_ID//1/endless"
    [[last]]
        script = cat "$CYLC_WORKFLOW_SHARE_DIR/data"
`

func TestCylcCompletesAWorkflow(t *testing.T) {
	cylc, err := exec.LookPath("cylc")
	if err != nil {
		t.Fatal(err)
	}
	for _, handler := range []string{"loadleveler", "slurm", "moab"} {
		t.Run(handler, func(t *testing.T) {
			c := clustertest.Start(t, "--nodes", "1", "--cpus", "4")
			// Cylc keeps its runs under HOME, and a job's HOME is the account's.
			home, err := os.UserHomeDir()
			if err != nil {
				t.Fatal(err)
			}
			name := fmt.Sprintf("ballast-test-%s-%d", handler, os.Getpid())
			run := filepath.Join(home, "cylc-run", name)
			t.Cleanup(func() { _ = os.RemoveAll(run) })
			c.Env = []string{"HOME=" + home, "CYLC_CONF_PATH=" + c.Work}
			c.Write("global.cylc", fmt.Sprintf(cylcSite, handler, filepath.Dir(cylc)))
			if err := os.MkdirAll(run, 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(run, "flow.cylc"), []byte(cylcWorkflow), 0o644); err != nil {
				t.Fatal(err)
			}
			c.Run(cylc, "play", "--no-detach", name)
			c.Try("ballast", "wait", "--all")

			if output, _ := os.ReadFile(filepath.Join(run, "log/job/1/last/01/job.out")); !strings.Contains(string(output), "made\n") {
				t.Errorf("the last task printed %q", output)
			}
			steps := c.Steps()
			for _, step := range steps {
				want := pb.Outcome_OUTCOME_COMPLETED
				if strings.Contains(step.Job.GetName(), "endless") {
					want = pb.Outcome_OUTCOME_CANCELLED
				}
				if step.GetResult().GetOutcome() != want || len(steps) != 3 {
					t.Errorf("%s, one of %d steps, ended as %v", step.Job.GetName(), len(steps), step.GetResult())
				}
			}
		})
	}
}
