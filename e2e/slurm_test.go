package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// shellSays runs a line of shell, which must succeed, and compares all that it prints.
func shellSays(t *testing.T, c *clustertest.Cluster, line, want string) {
	t.Helper()
	if got := c.Run("sh", "-ec", line); got != want {
		t.Errorf("%s\n got %q\nwant %q", line, got, want)
	}
}

func TestSlurmJobsFromSubmitToHistory(t *testing.T) {
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "2", "--memory", "4000MB")
	c.Write("job.sh", "\ufeff#!/bin/sh\r\n#SBATCH -J 'a|b' -N2 -t 5 --mem=1G\r\necho $SLURM_JOB_NODELIST $1\r\nexit 3\r\n")
	shellSays(t, c, `sbatch -W job.sh 100% || echo $?; cat slurm-1.out`, "Submitted batch job 1\n3\nnode[00-01] 100%\n")
	shellSays(t, c, `squeue -h; squeue -h -j 1; squeue -h -t all -o '%i %t %r'`, "1 F NonZeroExitCode\n")
	shellSays(t, c, `sacct -P -j 1 -o JobID,JobName,State,ExitCode,ReqMem,NodeList,Timelimit`,
		"JobID|JobName|State|ExitCode|ReqMem|NodeList|Timelimit\n1|a?b|FAILED|3:0|2G|node[00-01]|00:05:00\n1.batch|batch|FAILED|3:0||node[00-01]|\n")
	shellSays(t, c, `sacct -X -S now-1hour -E now -s f --format=jobid%3,state%4,exitcode%-9`, "Job Stat ExitCode  \n--- ---- --------- \n  1 FAI+ 3:0       \n")

	shellSays(t, c, `sbatch --parsable -d afterok:1 --wrap true; sacct -nP -j 2 -o State,Reason`, "2\nCANCELLED|DependencyNeverSatisfied\n")
	if shown := c.Run("scontrol", "show", "job", "2"); !strings.Contains(shown, "SystemComment=") || !strings.Contains(shown, "job 1") {
		t.Errorf("the parent is not named in\n%s", shown)
	}
	c.Refused("sbatch: error: Batch job submission failed", "sbatch", "-d", "afterok:99", "--wrap", "true")
	c.Refused("Invalid job id specified", "squeue", "-j", "99")
	c.Refused("using 1 processors", "sh", "-c", "sbatch --test-only --wrap true; squeue -j 3")
}

func TestSlurmArrays(t *testing.T) {
	c := clustertest.Start(t, "--cpus", "4")
	c.Run("sbatch", "-a", "0-9%1", "--wrap", "sleep 300")
	c.Await(1, pb.StepState_STEP_STATE_RUNNING)
	shellSays(t, c, `scancel 1_3 '1_[8-20]'; scontrol uhold 1_5; squeue -h -o '%i %t %r'`,
		"1_[1-2,4,6-7%1] PD JobArrayTaskLimit\n1_5 PD JobHeldUser\n1_0 R None\n")
	shellSays(t, c, `scancel -t PD 1; sacct -nPX -j 1 -s R -o JobID; scancel 1`, "1_0\n")
	// Slurm gives each task a number of its own, so %j must keep their files apart.
	shellSays(t, c, `sbatch -Q -W -a 4,6 -o out.%j --wrap 'echo $SLURM_ARRAY_TASK_ID'; cat out.2_4 out.2_6`, "4\n6\n")
	shellSays(t, c, `sbatch -Q -W -a 1-2 -o again.%a --wrap 'echo run; [ $SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT != 1 ] || { scontrol requeue $SLURM_JOB_ID; sleep 300; }'
		grep -c run again.1 again.2`, "again.1:2\nagain.2:1\n")
	shellSays(t, c, `sbatch -Q -H -a 1-7:3,8-9,20-50000 --wrap true; scancel 4_21; squeue -h -j 4 -o %K; squeue -hr -j 4 | wc -l`, "1,4,7-9,20,22-50000\n49985\n")
}

func TestScancelNeverTakesMoreThanItWasAsked(t *testing.T) {
	c := clustertest.Start(t)
	shellSays(t, c, `for qos in a b c; do sbatch -Q -H -q $qos --wrap true; done`, "")
	c.Refused("No job identification", "scancel")
	c.Refused("empty", "scancel", "--me", "--name=")
	c.Refused("Invalid job id", "scancel", "--me", "")
	c.Refused("cannot be cancelled alone", "scancel", "1.0")
	shellSays(t, c, `scancel -q none; scancel -t CONFIGURING; scancel --me '9_[1-2]'; scancel -q a; scancel 98 2 99; squeue -h -o %i`, "3\n")
	c.As("nobody").Refused("belongs to", "scancel", "3")
}

func TestSlurmListingsOutlastARestart(t *testing.T) {
	c := clustertest.Start(t)
	c.Run("sbatch", "-H", "--wrap", "true")
	c.Server.End(syscall.SIGKILL)
	listing := make(chan clustertest.Result)
	go func() { listing <- c.Try("squeue", "-h", "-o", "%i") }()
	c.Up()
	// On a slow machine the command may give up first, but it must never list nothing and succeed.
	if got := <-listing; got.Stdout != "1\n" && got.Exit == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestSlurmViewsOfTheSite(t *testing.T) {
	c := clustertest.New(t)
	policy := c.Write("policy.toml", `allow_root = true
default_class = "short"
[classes.short]
max_wall_limit = "1h"
[classes.gpu]
nodes = "node01"
[qos.high]
priority = 5
[limits.qos.high.job]
wall = "2h"
`)
	c.Up("--nodes", "2", "--cpus", "2", "--policy", policy)
	shellSays(t, c, `sinfo`, `PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
gpu          up   infinite      1   idle node01
short*       up    1:00:00      2   idle node[00-01]
`)
	shellSays(t, c, `scontrol update NodeName=node01 State=drain Reason=fan; sinfo -h -o '%C %F'; sinfo -hR -o '%E %T %N'`, "0/2/2/4 0/1/1/2\nfan drained node01\n")
	shellSays(t, c, `sbatch -Q -H -t 5 --wrap true; scontrol update jobid=1 part=gpu timelimit+=1-0 nice=400; squeue -h -o '%P %l %y'`, "gpu 1-00:05:00 400\n")
	c.Refused("is none of", "scontrol", "update", "JobId=1", "Dependency=afterok:1")
	shellSays(t, c, `sacctmgr -nP show qos format=name,priority,maxwall`, "high|5|02:00:00\n")
	shellSays(t, c, `ballast account set physics >&2; ballast account set-member physics nobody >&2
		sacctmgr -n -s list user nobody format=account%9; sacctmgr -nP show assoc format=account,user,qos`, "  physics \nphysics||high\nphysics|nobody|high\n")
}
