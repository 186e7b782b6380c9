package e2e

import (
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
)

// In this log, job 3 fits beside job 1 and ends before job 2 can start. Job 4 never ran.
const smallLog = `; MaxProcs: 4
1 0 -1 100 3 -1 -1 3 100 -1 1 1 -1 -1 1 -1 -1 -1
2 1 -1 100 4 -1 -1 4 100 -1 1 1 -1 -1 2 -1 -1 -1
3 2 -1 50 1 -1 -1 1 50 -1 1 1 -1 -1 1 -1 -1 -1
4 3 -1 0 1 -1 -1 1 50 -1 1 1 -1 -1 1 -1 -1 -1
`

func TestSimulateComparesPolicies(t *testing.T) {
	t.Parallel()
	s := site{clustertest.New(t), t}
	s.Write("log.swf", smallLog)
	s.Write("narrow.toml", "default_class = \"any\"\n[classes.any]\n[classes.small]\nmax_cpus = 2\n")
	s.says("gzip <log.swf | ballastd simulate - --scheduler easy --json",
		`{"scheduler":"easy","jobs":3,"mean_wait_s":33,`, `"max_wait_s":99,`, `"mean_bounded_slowdown":1.33`, `"utilization":0.9375`)
	s.says("ballastd simulate log.swf --scheduler fcfs,easy --policy narrow.toml --classes 2=small --jobs-out waits --report page.html 2>&1",
		"narrow.toml", "Mean wait", "class small allows 2")
	if got := s.Read("waits"); got != "1\t0\t0\t0\n2\t99\t99\t-1\n3\t198\t0\t0\n" || !strings.Contains(s.Read("page.html"), "<svg") {
		t.Errorf("waits:\n%s", got)
	}
	for want, args := range map[string]string{
		"no scheduler":  "log.swf --scheduler best",
		"overwritten":   "log.swf --jobs-out log.swf",
		"cannot write":  "log.swf --report no/such.html",
		"line 1":        "narrow.toml",
		"no such file":  "nothing.swf",
		"give --cpus":   "log.swf --nodes 3",
		"--domains":     "log.swf --domains 2",
		"holds no jobs": "-",
	} {
		s.Refused(want, "ballastd", append([]string{"simulate"}, strings.Fields(args)...)...)
	}
}

func TestAMadeUpWorkloadRunsWholeOnItsMachine(t *testing.T) {
	t.Parallel()
	site{clustertest.New(t), t}.says(
		"ballastd workload --jobs 3000 | ballastd simulate - --nodes 320 --cpus 8 --memory 28000MB --domains 2 --json", `"jobs":3000,`, `"dropped":0`)
}
