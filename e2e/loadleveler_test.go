package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// llMatch fails the test unless the whole of a command's output matches a pattern.
func llMatch(t *testing.T, output, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`\A(?:` + pattern + `)\z`).MatchString(output) {
		t.Errorf("got\n%s\nwant\n%s", output, pattern)
	}
}

func llExample(name string) string {
	return filepath.Join(clustertest.Root, "pkg", "jobfile", "loadleveler", "testdata", name)
}

const llNothing = "llq: There is currently no job status to report.\n"

func TestLoadLevelerFilesRun(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "3", "--cpus", "4")
	llMatch(t, c.Run("llsubmit", llExample("14-recovery.cmd")), `llsubmit: The job "[^.]+\.1" with 4 job steps has been submitted\.\n`)
	llMatch(t, c.Run("llsubmit", llExample("05-continuation.cmd")), `llsubmit: The job "[^.]+\.2" has been submitted\.\n`)
	for _, name := range []string{"15-repeat-queue.cmd", "10-geometry.cmd", "06-own-macros.cmd"} {
		llMatch(t, c.Run("llsubmit", "-q", llExample(name)), "")
	}
	c.Run("llsubmit", c.Write("windows.cmd", "\ufeff#!/bin/sh\r\n#@ output = windows.out\r\n#@ queue\r\necho saved on Windows\r\n"))
	c.Refused("step 1.0 ended as failed", "ballast", "wait", "--all")

	cluster := c.Steps(1)[0].Cluster
	for name, want := range map[string]string{
		"ballast-1.2.out": "mop ran\n", "ballast-2.0.out": "coarse depth=4 yes\n", "slice.3.2": "slice 2\n",
		"lantern." + cluster + ".5.out": "lantern has 6 ranks\n", "windows.out": "saved on Windows\n",
	} {
		if got := c.Read(name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if hosts := strings.Fields(c.Read("ballast-4.0.out")); len(hosts) != 6 || hosts[1] != hosts[4] || hosts[3] != hosts[5] || hosts[0] == hosts[1] {
		t.Errorf("the geometry gave %v", hosts)
	}
	llMatch(t, c.Run("llq", "-r", "%sn", "%st", "%cc", "1"), "brew!C!3\nserve!NR!1002\nmop!C!0\nsweep!C!0\n")
	llMatch(t, c.Run("llq", "1", cluster+".2.0", "999"), llNothing)
}

func TestLoadLevelerShellsReadTheirOwnLoginFiles(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("tcsh"); err != nil {
		t.Skip(err)
	}
	c := clustertest.Start(t)
	c.Write(".cshrc", "setenv TIDE high\n")
	c.Write(".bash_profile", "export TIDE=ebb\n")
	header := "#@ environment = TIDE=low; HOME=" + c.Work + "\n#@ queue\n"
	c.Run("llsubmit", c.Write("csh.cmd", "#!/usr/bin/env tcsh\n"+header+"foreach n (1 2)\n echo $n $TIDE\nend\n"))
	c.Run("llsubmit", c.Write("login.cmd", "#@ shell = /bin/bash -l\n"+header+"echo $TIDE\n"))
	c.Run("llsubmit", c.Write("plain.cmd", "#!/bin/bash\n"+header+"echo $TIDE\n"))
	c.Run("ballast", "wait", "--all")
	llMatch(t, c.Read("ballast-1.0.out")+c.Read("ballast-2.0.out")+c.Read("ballast-3.0.out"), "1 high\n2 high\nebb\nlow\n")
}

func TestALoadLevelerJobResubmitsItself(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	submitScript(t, c, "", "if [ -e first ]; then echo again >second; else touch first; llsubmit $0; fi")
	c.Eventually("the second job has run", func() bool { return c.Read("second") == "again\n" })
}

func TestLlqListsWhatClientsParse(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "1", "--cpus", "1")
	llMatch(t, c.Run("llq"), llNothing)
	c.Await(submitScript(t, c, "#@ class = short\n#@ wall_clock_limit = 7:59:00,60", untilReleased), pb.StepState_STEP_STATE_RUNNING)
	submitScript(t, c, "#@ job_name = a!b\n#@ step_name = a\n#@ queue\n#@ dependency = a == 0", "true")
	submitScript(t, c, "#@ startdate = 12/31/2099 23:00\n#@ job_type = bluegene", "true")
	submitScript(t, c, "#@ hold = user\n#@ user_priority = 7", "true")

	row := func(id, rest string) string { return `[^. ]+\.` + id + ` +\S+ +\d+/\d+ +\d\d:\d\d ` + rest + `\n` }
	llMatch(t, c.Run("llq"), "Id                       Owner      Submitted   ST PRI Class        Running On \n"+
		"------------------------ ---------- ----------- -- --- ------------ -----------\n"+
		row("1.0", "R  50  short        node00")+row("2.0", "I  50  No_Class")+row("2.1", "NQ 50  No_Class")+
		row("3.0", "D  50  No_Class")+row("4.0", "H  7   No_Class")+
		`\n5 job step\(s\) in queue, 3 waiting, 0 pending, 1 running, 1 held, 0 preempted\n`)
	user := c.Steps(1)[0].Job.GetUser()
	for line, want := range map[string]string{
		"-j 1 -r %st %dd %cc %jt %c %Xs": `R!\d\d/\d\d/\d{4} \d\d:\d\d!!Serial!short!\S+\n`,
		"-r %jn 2.0":                     `a\?b\n`,
		"-f %st 4":                       `ST\n--\nH\n\n1 job step.*\n`,
		"-u nobody " + user + " 4":       `(?s).*\n1 job step\(s\) in query, 0 waiting, 0 pending, 0 running, 1 held, 0 preempted\n`,
		"-c short other -r %st":          "R\n",
		"-b -X all -r %st":               "D\n",
		"-u nobody":                      llNothing,
		"-R none":                        llNothing,
		"-lx 1":                          `(?s)===== Job Step \S+\.1\.0 =====\n.*\n {13}Status: Running\n.*\n {5}Allocated Host: node00\n.*\nWall Clk Hard Limit: 07:59:00 \(28740 seconds\)\n.*`,
		"-s 2.0":                         `(?s).*Step state: Idle\nReason: [^\n]*1 CPU.*`,
	} {
		llMatch(t, c.Run("llq", strings.Fields(line)...), want)
	}
	c.Refused(`"%zz" is not a field`, "llq", "-f", "%zz")
	c.Refused("this is the cluster", "llq", "-X", "elsewhere")
}

func TestLoadLevelerCommandsChangeSteps(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "2")
	llMatch(t, c.Run("llctl", "-g", "drain"), "llctl: Sent drain command to the central manager.\n")
	submitScript(t, c, "#@ queue", untilReleased)
	for _, step := range []struct{ line, want string }{
		{"llhold 1", "H!50\nH!50\n"}, {"llhold -s 1.1", "H!50\nHS!50\n"}, {"llhold -r 1", "I!50\nS!50\n"}, {"llhold -r -s 1", "I!50\nI!50\n"},
		{"llprio +10 1", "I!60\nI!60\n"}, {"llprio -70 host.example.org.1.0", "I!0\nI!60\n"}, {"llprio -p 75 1.1", "I!0\nI!75\n"},
		{"llcancel -q 1.0", "I!75\n"},
	} {
		words := strings.Fields(step.line)
		c.Run(words[0], words[1:]...)
		llMatch(t, step.line+"\n"+c.Run("llq", "-r", "%st", "%p"), regexp.QuoteMeta(step.line)+"\n"+step.want)
	}
	c.Run("llctl", "-h", "node01", "resume")
	c.Await(submitScript(t, c, "", untilReleased), pb.StepState_STEP_STATE_RUNNING)
	c.Eventually("both steps run", func() bool { return c.Run("llq", "-r", "%h") == "node01\nnode01\n" })
	llMatch(t, c.Run("llstatus"), "Name                      Schedd InQ  Act Startd Run LdAvg Idle Arch      OpSys\n"+
		`node00                    Avail    0    0 Drain    0 .*\nnode01                    Avail    2    2 Busy     2 .*\n\n.*\n`+
		`Total Machines              2 machines      2  jobs      2  running tasks\n(?s:.*)All machines on the machine_list are present.\n`)
	llMatch(t, c.Run("llstatus", "-r", "%n", "%cpu", "%sta", "node01"), "node01!2!1\n")
	llMatch(t, c.Run("llstatus", "-R"), `(?s).*node00 +ConsumableCpus\(2,2\).*node01 +ConsumableCpus\(0,2\).*`)
	llMatch(t, c.Run("llstatus", "-l", "node00"), `(?s)=+\nName += node00\n.*\nState += Drain\n.*`)
	c.Refused("node99", "llstatus", "node99")
	c.Refused("name the jobs", "llcancel")
	c.Refused("99", "llcancel", "99")
	llMatch(t, c.Run("llcancel", "-u", c.Steps(1)[0].Job.GetUser()), "llcancel: Cancel command has been sent to the central manager.\n")
	c.Eventually("the queue is empty", func() bool { return c.Run("llq") == llNothing })
}

func TestAFavouredJobGoesFirst(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "1", "--cpus", "1")
	c.Run("llctl", "-g", "drain", "startd", "No_Class")
	for job := 1; job <= 3; job++ {
		submitScript(t, c, "", fmt.Sprintf("echo %d >>order", job))
	}
	c.Run("llfavorjob", "2", "3")
	c.Run("llfavorjob", "-u", "2")
	llMatch(t, c.Run("llfavoruser", "nobody"), "llfavoruser: Favor command has been sent to the central manager.\n")
	c.Run("llctl", "-g", "resume", "startd", "No_Class")
	c.Run("ballast", "wait", "--all")
	llMatch(t, c.Read("order"), "3\n1\n2\n")
}

func TestLlsubmitRefusals(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "1", "--cpus", "2")
	if err := os.Chmod(c.Write("data", "true\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for directives, want := range map[string]string{
		"#@ executable = absent":                       "input:1: the executable .*/absent: no such file",
		"#@ executable = data":                         "input:1: .*chmod",
		"#@ output = absent/$(jobid).out":              "input:1: the directory of the output file, .*/absent: no such file",
		"#@ initialdir = data":                         "input:1: .*not a directory",
		"#@ queue\n#@ resources = ConsumableCpus(640)": "input:3: .*640",
		"#@ node = two":                                "input:1: node:",
	} {
		result := c.Pipe(directives+"\n#@ queue\n", "llsubmit", "-")
		llMatch(t, fmt.Sprint(result.Exit, result.Stdout, result.Stderr), "1llsubmit: standard "+want+".*\nllsubmit: 2512-051 This job has not been submitted\n")
	}
	if steps := c.Steps(); len(steps) > 0 {
		t.Errorf("%d steps were queued", len(steps))
	}
}

func TestAnImportedPolicyIsListedByLlclass(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, "--nodes", "2", "--cpus", "4")
	site := filepath.Join(clustertest.Root, "pkg", "policy", "llimport", "testdata")
	result := c.Try("ballast", "policy", "import", site+"/LoadL_admin", site+"/LoadL_config")
	llMatch(t, result.Stderr, `(?s).*not carried over: \S+LoadL_admin:21: data_limit: .*`)
	c.Run("llctl", "reconfig", c.Write("policy.toml", result.Stdout))
	llMatch(t, c.Run("llclass"), `Name .*\n-{15} .*\nlong +undefined +undefined +8 +8 +2\+00:00:00\nshort .* 00:30:00 Tests, size = small\n-{80}\n.*\n`)
	llMatch(t, c.Run("llclass", "-l", "long"), `(?s)=+ Class long =+\n +Name: long\n.*Maxjobs: 20\n.*Wall_clock_limit: 2\+00:00:00, 2\+00:00:00 \(172800 seconds, .*Maximum_slots: 8\n.*`)
	c.Refused("the classes are long, short", "llclass", "medium")
}

func TestDryRunNeedsNoCluster(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	llMatch(t, c.Run("llsubmit", "--dry-run", "--json", llExample("09-blocking.cmd")), regexp.QuoteMeta(`[{"step_name":"0","class":"short","min_nodes":null,`+
		`"max_nodes":null,"min_tasks":7,"max_tasks":7,"cpus_per_task":1,"mem_mb_per_task":2048,"wall_hard_s":3600,"dependency":null}`+"\n]\n"))
	c.Refused("21-refuse-later-step.cmd:3: ", "llsubmit", "--dry-run", "--json", llExample("21-refuse-later-step.cmd"))
	llMatch(t, c.Run("llq", "-v"), `llq \S+ Ballast\n`)
	llMatch(t, c.Run("llprio", "-?"), `(?s)Usage: llprio .*Examples:.*`)
	c.Refused("-u must be followed by USER", "llcancel", "-u", "", "1")
}
