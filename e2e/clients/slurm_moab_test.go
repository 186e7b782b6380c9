//go:build clients

package clients

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// expectStates waits for every job to end, and checks how they did.
func expectStates(c *clustertest.Cluster, t *testing.T, want string) {
	t.Helper()
	c.Try("ballast", "wait", "--all")
	if got := strings.Join(strings.Fields(c.Run("sacct", "-nPX", "-o", "State")), " "); got != want {
		t.Errorf("the jobs ended as %s, want %s", got, want)
	}
}

const snakefile = `
rule total:
    input: expand("part{n}.txt", n=[1, 2])
    output: "total.txt"
    resources: runtime=5, mem_mb=1000
    shell: "cat {input} >{output}"
rule part:
    output: "part{n}.txt"
    resources: runtime=5, mem_mb=1000
    shell: "echo part {wildcards.n} in $SLURM_JOB_PARTITION >{output}"
rule endless:
    output: "never.txt"
    resources: runtime=5, mem_mb=1000
    shell: "sleep 300"
`

func TestSnakemake(t *testing.T) {
	c := clustertest.Start(t, "--cpus", "4", "--memory", "8000MB")
	c.Env = append(c.Env, "USER="+strings.TrimSpace(c.Run("id", "-un")), "HOME="+c.Work)
	c.Write("Snakefile", snakefile)
	// It looks at its jobs only every 33 seconds, so it needs longer than other commands get.
	limited := c.Command("snakemake", "--slurm", "--jobs", "2", "total.txt")
	workflow := exec.CommandContext(t.Context(), limited.Path, limited.Args[1:]...)
	workflow.Dir, workflow.Env = limited.Dir, limited.Env
	if said, err := workflow.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	if got, want := c.Read("total.txt"), "part 1 in No_Class\npart 2 in No_Class\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	endless := c.Command("snakemake", "--slurm", "--jobs", "1", "never.txt")
	if err := endless.Start(); err != nil {
		t.Fatal(err)
	}
	defer endless.Process.Kill() //nolint:errcheck // it has usually ended
	c.Eventually("the job is submitted", func() bool { return len(c.Steps(4)) > 0 })
	c.Await(4, pb.StepState_STEP_STATE_RUNNING)
	// Snakemake cancels only the jobs that it is not asking about at that moment, so it is interrupted once it has looked.
	c.Eventually("Snakemake runs in the job", func() bool {
		return strings.Contains(c.Read(".snakemake/slurm_logs/rule_endless/4.log"), "rule endless")
	})
	if err := endless.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	_ = endless.Wait() // an interrupted workflow has failed
	expectStates(c, t, "COMPLETED COMPLETED COMPLETED CANCELLED")
}

// The workers are left running when the cluster closes, so that it has to cancel them.
const dask = `
import os, sys
import dask_jobqueue
from distributed import Client

if __name__ == "__main__":
    kind = getattr(dask_jobqueue, sys.argv[1])
    with kind(cores=1, memory="1GB", walltime="00:10:00", log_directory="logs",
              worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "; sleep 300"],
              scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=80)
        print(sum(client.gather(client.map(abs, range(-10, 0)))), sorted(client.run(os.getenv, sys.argv[2]).values()))
`

func TestDaskJobqueue(t *testing.T) {
	for kind, variable := range map[string]string{"SLURMCluster": "SLURM_JOB_ID", "MoabCluster": "PBS_JOBID"} {
		t.Run(kind, func(t *testing.T) {
			c := clustertest.Start(t, "--cpus", "2", "--memory", "4000MB")
			if got, want := c.Run("python", c.Write("flow.py", dask), kind, variable), "55 ['1', '2']\n"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			expectStates(c, t, "CANCELLED CANCELLED")
		})
	}
}

const submitit = `
import os, pathlib, time
import submitit

def rank():
    job = submitit.JobEnvironment()
    return job.global_rank, job.num_tasks, job.num_nodes

def until(path):
    while not pathlib.Path(path).exists():
        time.sleep(0.1)

class Resumes(submitit.helpers.Checkpointable):
    def __call__(self):
        if os.path.exists("began"):
            return "resumed"
        pathlib.Path("began").touch()
        time.sleep(300)

def executor(**parameters):
    made = submitit.AutoExecutor("logs", cluster="slurm")
    made.update_parameters(timeout_min=10, mem_gb=1, **parameters)
    return made

print([job.result() for job in executor(slurm_array_parallelism=2).map_array(pow, [2, 3, 4], [2, 2, 2])])
print(executor(nodes=2, tasks_per_node=2).submit(rank).results())
resumes = executor().submit(Resumes())
until("began")
resumes._interrupt()
print(resumes.result())
endless = executor().submit(time.sleep, 300)
endless.cancel()
while not endless.done(force_check=True):
    time.sleep(0.1)
print(endless.state)
`

func TestSubmitit(t *testing.T) {
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "2", "--memory", "4000MB")
	want := "[4, 9, 16]\n[(0, 4, 2), (1, 4, 2), (2, 4, 2), (3, 4, 2)]\nresumed\nCANCELLED\n"
	if got := c.Run("python", c.Write("flow.py", submitit)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	expectStates(c, t, "COMPLETED COMPLETED COMPLETED COMPLETED COMPLETED CANCELLED")
}

// The adapter has no call to cancel with: FireWorks leaves that to the scheduler's command.
const fireWorks = `
import pathlib, subprocess, sys
from fireworks.user_objects.queue_adapters.common_adapter import CommonAdapter

def submit(command):
    adapter = CommonAdapter(sys.argv[1], queue="short", job_name="fw", account="proj", nodes=2, ntasks_per_node=2,
                            ppn=2, walltime="00:05:00", rocket_launch=command)
    pathlib.Path("FW_submit.script").write_text(adapter.get_script_str("."))
    return adapter, str(adapter.submit_to_queue("FW_submit.script"))

adapter, endless = submit("sleep 300")
_, short = submit("echo $SLURM_NTASKS tasks >rocket.out")
print(adapter.get_njobs_in_queue())
subprocess.run([sys.argv[2], endless], check=True, capture_output=True)
subprocess.run(["ballast", "wait", short], check=True)
print(adapter.get_njobs_in_queue())
`

func TestFireWorks(t *testing.T) {
	for adapter, cancel := range map[string]string{"SLURM": "scancel", "MOAB": "canceljob"} {
		t.Run(adapter, func(t *testing.T) {
			c := clustertest.Start(t, "--nodes", "2", "--cpus", "2")
			if counts := c.Run("python", "-c", fireWorks, adapter, cancel); counts != "2\n0\n" || c.Read("rocket.out") != "4 tasks\n" {
				t.Errorf("it counted %q jobs, and the rocket wrote %q", counts, c.Read("rocket.out"))
			}
			expectStates(c, t, "CANCELLED COMPLETED")
		})
	}
}
