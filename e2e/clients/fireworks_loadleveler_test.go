//go:build clients

package clients

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

// The adapter has no call to cancel with: FireWorks leaves that to llcancel.
const fireWorksLoadLeveler = `
import pathlib, subprocess
from fireworks.user_objects.queue_adapters.common_adapter import CommonAdapter

def submit(command):
    adapter = CommonAdapter("LoadLeveler", queue="short", job_name="fw", job_type="parallel", nnodes=2, ppnode=2,
                            resources="ConsumableCpus(1)", walltime="00:05:00", rocket_launch=command)
    pathlib.Path("FW_submit.script").write_text(adapter.get_script_str("."))
    return adapter, adapter.submit_to_queue("FW_submit.script")

adapter, endless = submit("sleep 300")
_, short = submit("echo $LOADL_TOTAL_TASKS tasks >rocket.out")
print(adapter.get_njobs_in_queue())
subprocess.run(["llcancel", "-q", endless], check=True)
subprocess.run(["ballast", "wait", short], check=True)
print(adapter.get_njobs_in_queue())
`

func TestFireWorksDrivesLoadLeveler(t *testing.T) {
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "2")
	if counts := c.Run("python", "-c", fireWorksLoadLeveler); counts != "2\n0\n" || c.Read("rocket.out") != "4 tasks\n" {
		t.Errorf("it counted %q jobs, and the rocket wrote %q", counts, c.Read("rocket.out"))
	}
}
