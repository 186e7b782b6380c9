package e2e

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestMoabJobSeesItsAllocation(t *testing.T) {
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "2")
	c.Write("job.sh", "#!/bin/sh\r\n#PBS -N first -l nodes=1\r\n#MSUB -v PASSED\r\n"+
		"echo $PBS_JOBID $PBS_JOBNAME $PBS_NP $PASSED \"<$KEPT>\" $(sort $PBS_NODEFILE)\r\n[ $PBS_O_WORKDIR = $PWD ] && echo $PBS_O_LANG >&2\r\n")
	shellSays(t, c, `PASSED=yes KEPT=no LANG=C msub job.sh -l nodes=2:ppn=2; ballast wait 1; cat first.o1 first.e1`,
		"1\n1 first 4 yes <> node00 node00 node01 node01\nC\n")
	shellSays(t, c, `echo 'echo $PBS_ARRAYID' | msub --xml -t 3-4 -j oe -l depend=afterok:1; ballast wait 2; cat STDIN.o2-3 STDIN.o2-4`,
		"<Data><job JobID=\"2\"/></Data>\n3\n4\n")
	shellSays(t, c, `ballast submit job.sh >&2; ballast wait 3; cut -d' ' -f1-3 first.o3`, "3 first 1\n")
}

func TestMoabQueue(t *testing.T) {
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "4", "--memory", "4000MB")
	shellSays(t, c, `echo sleep 300 | msub -l nodes=2:ppn=2,walltime=200`, "1\n")
	c.Await(1, pb.StepState_STEP_STATE_RUNNING)
	shellSays(t, c, `mdiag -n | tr -s ' '`, "compute node summary\nName State Procs Memory Opsys\n\nnode00 Running 2:4 2000:4000 linux\n"+
		"node01 Running 2:4 2000:4000 linux\n----- --- 4:8 4000:8000 -----\n\nTotal Nodes: 2 (Active: 2 Idle: 0 Down: 0)\n")
	shellSays(t, c, `echo true | msub -l nodes=2:ppn=4; echo true | msub -h -N '<&>'; showq '-s -u' $(id -un)`,
		"2\n3\nactive jobs: 1  eligible jobs: 1  blocked jobs: 1  \n\nTotal jobs:  3\n")

	var listing struct {
		Queues []struct {
			Option string `xml:"option,attr"`
			Jobs   []struct {
				JobID, JobName, State string `xml:",attr"`
			} `xml:"job"`
		} `xml:"queue"`
	}
	err := xml.Unmarshal([]byte(c.Run("showq", "--xml")), &listing)
	if got, want := fmt.Sprint(listing.Queues), "[{active [{1 STDIN Running}]} {eligible [{2 STDIN Idle}]} {blocked [{3 <&> UserHold}]}]"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for command, want := range map[string]string{
		"showq":      `(?s)active jobs-+\nJOBID.*\n1 +\S+ +Running +4 .*4 of 8 processors.*\n2 +\S+ +Idle +8 .*\n3 +\S+ +UserHold .*Total jobs:  3\n$`,
		"checkjob 2": `(?s)^job 2\n.*State: Idle\n.*NOTE: .*\n2 is eligible\n`,
	} {
		if got := c.Run("sh", "-c", command); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s printed\n%s", command, got)
		}
	}

	shellSays(t, c, `mjobctl -h 2; mjobctl -m wclimit=1:00 3; mjobctl -u all 3; ballast wait 3; canceljob 1 99 || mjobctl -c 2; ballast wait 1 || showq -s`,
		"job '2' held\njob '3' modified\njob '3' released\njob '1' cancelled\njob '2' cancelled\nactive jobs: 0  eligible jobs: 0  blocked jobs: 0  \n\nTotal jobs:  0\n")
	// Cylc takes a line that starts with the id for a sign of life.
	shellSays(t, c, `checkjob 1 3 | grep -E '^([0-9]|State)'`, "State: Removed\nState: Completed\n")
	c.Refused("99", "checkjob", "99")
}
