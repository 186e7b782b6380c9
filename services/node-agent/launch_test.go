package nodeagent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	completed = pb.Outcome_OUTCOME_COMPLETED
	failed    = pb.Outcome_OUTCOME_FAILED
	cancelled = pb.Outcome_OUTCOME_CANCELLED
)

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	equal(t, r.succeed(r.shell("echo out; echo err >&2")), "out\nerr")
	equal(t, r.expect(r.start(r.shell("exit 7")), failed).GetExitCode(), 7)
	killed := r.expect(r.start(r.shell("kill -HUP $$")), failed, "signal 1")
	equal(t, killed.GetExitCode(), 129)
	if killed.GetEndedMs() == 0 {
		t.Error("no time of end")
	}
}

func TestChoiceOfProgram(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	equal(t, r.succeed(r.job("#! /usr/bin/env  sh \necho env")), "env")
	equal(t, r.succeed(r.job("\necho login")), "login")
	named := r.job("#!/bin/false\necho $1")
	named.launch.Shell, named.launch.Arguments = []string{"sh", "-e"}, []string{"%u 100%%"}
	equal(t, r.succeed(named), r.user+" 100%")

	r.write("echo", "echo local $1\n", 0o755)
	for program, want := range map[string]string{"echo": "local x", "printf": "x"} {
		o := r.job("")
		o.launch.Executable, o.launch.Arguments = program, []string{"x"}
		equal(t, r.succeed(o), want)
	}
	wrapped := r.shell("echo $INSIDE")
	wrapped.Wrapper = []string{"env", "INSIDE=wrapper"}
	equal(t, r.succeed(wrapped), "wrapper")
}

func TestFailedLaunchNamesItsCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.write("plain", "#!/bin/sh\n", 0o644)
	r.write("dos", "#!/bin/sh\r\n", 0o755)
	r.write("orphan", "#!/no/python\n", 0o755)
	for _, c := range []struct {
		launch *pb.Launch
		want   string
	}{
		{&pb.Launch{Directory: "gone"}, "directory " + r.work + "/gone: no such file"},
		{&pb.Launch{Output: "gone/out"}, "output file " + r.work + "/gone/out: no such file"},
		{&pb.Launch{Error: "."}, "error file " + r.work + ": is a directory"},
		{&pb.Launch{Input: "none"}, "input file " + r.work + "/none: no such file"},
		{&pb.Launch{Executable: "absent"}, "cannot run absent: no such file or directory in " + r.work},
		{&pb.Launch{Executable: "plain"}, "plain: permission denied"},
		{&pb.Launch{Executable: "dos"}, "CR LF"},
		{&pb.Launch{Executable: "orphan"}, "interpreter /no/python"},
		{&pb.Launch{Shell: []string{"/no/ksh"}}, "cannot run /no/ksh"},
	} {
		o := r.shell("true")
		o.Step.Launch = c.launch
		if result := r.expect(r.start(o), failed, c.want); result.ExitCode != nil {
			t.Errorf("%v has an exit code", result)
		}
	}
	stranger := r.shell("true")
	stranger.User = "no-such-user"
	r.expect(r.start(stranger), failed, "no-such-user")
	r.noFault()
}

func TestFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.write("in", "data\n", 0o644)
	r.write("out", "stale\n", 0o644)
	o := r.shell("cat; ls /proc/self/fd >&2")
	o.launch.Input, o.launch.Output, o.launch.Error, o.Job.Umask = "in", "out", "err", proto.Uint32(0o027)
	r.succeed(o)
	o.id.Attempt++
	r.succeed(o)
	equal(t, r.read("out"), "data\ndata")
	equal(t, strings.Join(strings.Fields(r.read("err")), ""), "01230123") // 3 is ls's own
	info, err := os.Stat(filepath.Join(r.work, "err"))
	check(t, err)
	equal(t, info.Mode(), 0o640)
}

func TestEnvironment(t *testing.T) {
	t.Setenv("AGENT_SECRET", "x")
	r := newRig(t, Config{})
	environment := func(o *order, present, absent []string) {
		t.Helper()
		lines := strings.Split(r.succeed(o), "\n")
		for _, line := range present {
			if !slices.Contains(lines, line) {
				t.Errorf("%s is missing from %q", line, lines)
			}
		}
		for _, name := range append(absent, "AGENT_SECRET") {
			if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+"=") }) {
				t.Errorf("%s is set", name)
			}
		}
	}
	inherited := "KEPT=%j\x00DROPPED=1\x00PBS_JOBID=9\x00SLURM_ARRAY_TASK_ID=3\x00CUDA_VISIBLE_DEVICES=2\x00PATH=/bin:/usr/bin\x00"
	o := r.shell("env")
	o.EnvironmentHash, o.launch.EnvironmentHash = o.blob(inherited), o.blob("MINE=job%j\x00")
	o.Shares = []*pb.Share{{Node: "n1", Tasks: 2, Cpus: 2}, {Node: "n2", Tasks: 2, Cpus: 2}, {Node: "n3", Tasks: 1, Cpus: 1}}
	environment(o, []string{
		"USER=" + r.user, "MINE=job1", "LOADL_STEP_ID=test.1.0", "LOADL_PROCESSOR_LIST=n1 n1 n2 n2 n3", "BALLAST_SOCKET=/run/test.sock",
		"SLURM_JOB_NODELIST=n[1-3]", "SLURM_TASKS_PER_NODE=2(x2),1", "SLURM_NTASKS=5",
	}, []string{"KEPT"})

	o = r.shell("env")
	o.EnvironmentHash, o.launch.EnvironmentHash, o.launch.InheritEnvironment = o.blob(inherited), o.blob("DROPPED\x00"), true
	environment(o, []string{"KEPT=%j", "CUDA_VISIBLE_DEVICES="}, []string{"DROPPED", "PBS_JOBID", "SLURM_ARRAY_TASK_ID"})

	o = r.shell("env; cat $PBS_NODEFILE | xargs")
	o.Job.Dialect, o.Job.Array, o.ArrayIndex = pb.Dialect_DIALECT_MOAB, &pb.Array{Ranges: []*pb.IndexRange{{First: 1, Last: 8, Stride: 3}}}, 4
	o.Shares, o.launch.TaskIds = []*pb.Share{{Node: "n1", Tasks: 2}, {Node: "n2", Tasks: 1}}, []uint32{0, 2, 1}
	environment(o, []string{"PBS_ARRAYID=4", "SLURM_ARRAY_JOB_ID=3", "SLURM_ARRAY_TASK_MAX=7", "n1 n2 n1"}, nil)
}

func TestProcessLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	o := r.shell("ulimit -Sn; ulimit -Hn; ulimit -Ss; ulimit -Ht")
	o.launch.Limits = []*pb.ProcessLimit{
		{Kind: pb.LimitKind_LIMIT_KIND_NOFILE, Hard: proto.Int64(200), Soft: proto.Int64(100)},
		{Kind: pb.LimitKind_LIMIT_KIND_STACK, Soft: proto.Int64(4 << 20)},
		{Kind: pb.LimitKind_LIMIT_KIND_CPU, Hard: proto.Int64(60)},
	}
	equal(t, r.succeed(o), "100\n200\n4096\n60")
}

func TestTmpDirIsPrivateAndRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.write("precious", "kept", 0o644)
	words := strings.Fields(r.succeed(r.shell(`echo $TMPDIR $0; stat -c %a $TMPDIR $0; ln -s $PWD $TMPDIR/link; mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a`)))
	equal(t, words[2]+" "+words[3], "700 500")
	for _, path := range words[:2] {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s is still there", path)
		}
	}
	equal(t, r.read("precious"), "kept")
	r.noFault()
}
