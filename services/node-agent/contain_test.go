package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// escape leaves a process behind that has no parent, session or variable of the job's.
const escape = `(setsid env -i /bin/sh -c 'trap "" TERM; echo $$ > escaped; exec sleep 100' &); until [ -s escaped ]; do sleep 0.01; done; `

func TestNoProcessOutlivesItsJob(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		r.succeed(r.shell(escape))
		equal(t, alive(r.awaitPid("escaped")), false)

		r.write("escaped", "", 0o644)
		o := r.start(r.shell(escape + "trap '' TERM; echo running; while :; do sleep 100 & kill -9 $!; done"))
		r.awaitOutput(o, "running")
		r.stop(o, &pb.Stop{Outcome: cancelled, GraceS: 1})
		equal(t, r.expect(o, cancelled).GetExitCode(), 137)
		equal(t, alive(r.awaitPid("escaped")), false)
		r.noFault()
	})
}

func TestOneJobsEndSparesAnothersDaemon(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.start(r.shell(escape + untilGo))
		r.awaitOutput(o, "running")
		r.succeed(r.shell("true"))
		equal(t, alive(r.awaitPid("escaped")), true)
		r.cancel(o)
		r.stop(o, &pb.Stop{})
		unix.Kill(r.awaitPid("escaped"), unix.SIGKILL) //nolint:errcheck // only saves the grace
		r.expect(o, cancelled)
	})
}

func TestChildrenGetTheGraceEvenIfTheScriptDies(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.start(r.shell(`sh -c 'trap "sleep 0.2; echo saved; exit" TERM; ` + untilGo + `'; true`))
		r.awaitOutput(o, "running")
		r.cancel(o)
		equal(t, r.expect(o, cancelled).GetSignal(), 15)
		equal(t, strings.HasSuffix(r.output(o), "saved"), true)
	})
}

func TestMemoryLimit(t *testing.T) {
	t.Parallel()
	hog := func(mb int) string {
		return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 | { head -c1 >/dev/null; %s }", mb, untilGo)
	}
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.shell(hog(200))
		o.request.MemoryPerTaskMb = 64
		r.expect(r.start(o), pb.Outcome_OUTCOME_OUT_OF_MEMORY, "the limit is 64 MB and the peak was")

		// The same share, but not asked for. The pause lets a sample be taken.
		r.write("go", "", 0o644)
		unlimited := r.start(r.shell(strings.Replace(hog(100), "echo running", "sleep 1.5", 1)))
		if peak := r.expect(unlimited, completed).GetUsage().GetPeakMemoryKb() >> 10; peak < 100 || peak > 130 {
			t.Errorf("a peak of %d MB, for 100", peak)
		}
		if peak := r.expect(r.start(r.shell("true")), completed).GetUsage().GetPeakMemoryKb() >> 10; peak > 20 {
			t.Errorf("the next job has a peak of %d MB", peak)
		}
	})
}

func TestProcessorTimeOfAllProcesses(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.shell("(sh -c 'while :; do :; done' &); sleep 100")
		o.launch.Limits = []*pb.ProcessLimit{{Kind: pb.LimitKind_LIMIT_KIND_JOB_CPU, Hard: proto.Int64(1)}}
		usage := r.expect(r.start(o), pb.Outcome_OUTCOME_TIMEOUT, "processor time").GetUsage()
		if usage.GetUserCpuUs() == 0 || usage.GetUserCpuUs()+usage.GetSystemCpuUs() < 999_000 {
			t.Errorf("usage is %v", usage)
		}
		if usage := r.expect(r.start(r.shell("true")), completed).GetUsage(); usage.GetUserCpuUs() > 500_000 {
			t.Errorf("the next job's usage is %v", usage)
		}
	})
}

func TestJobsAreBoundToDifferentProcessors(t *testing.T) {
	t.Parallel()
	if runtime.NumCPU() < 2 {
		t.Skip("needs two processors")
	}
	eachContainment(t, Config{CPUs: 2}, func(t *testing.T, r *rig) {
		const show = "grep Cpus_allowed_list /proc/self/status; nproc; "
		first := r.start(r.shell(show + untilGo))
		r.awaitOutput(first, "running")
		second := r.succeed(r.shell(show))
		if !strings.HasSuffix(second, "\n1") || strings.HasPrefix(r.output(first), second) {
			t.Errorf("%q beside %q", second, r.output(first))
		}
		r.cancel(first)
		r.result(first)
	})
}

func TestGPUs(t *testing.T) {
	t.Parallel()
	needRoot(t)
	// Stand-ins: /dev/full and /dev/random under other names.
	dev := t.TempDir()
	devices := []string{filepath.Join(dev, "nvidia2"), filepath.Join(dev, "nvidia10")}
	for i, device := range append(devices, filepath.Join(dev, "nvidiactl")) {
		if err := unix.Mknod(device, unix.S_IFCHR|0o666, int(unix.Mkdev(1, uint32(7+i)))); err != nil || unix.Access(device, unix.R_OK) != nil {
			t.Skip("cannot make device files:", err)
		}
	}
	equal(t, fmt.Sprint(discoverGPUs(dev)), fmt.Sprint(devices))
	eachContainment(t, Config{GPUs: devices}, func(t *testing.T, r *rig) {
		equal(t, r.registered.GetNode().GetGpus(), 2)
		probe := func(gpus uint32, then string) *order {
			o := r.shell(fmt.Sprintf(`echo "[$CUDA_VISIBLE_DEVICES]" $(for d in %s; do head -c1 $d >/dev/null 2>&1; echo $?; done); %s`, strings.Join(devices, " "), then))
			o.Shares[0].Gpus = gpus
			return o
		}
		want := func(text string) string {
			if r.cfg.Cgroup == "off" {
				return strings.ReplaceAll(text, " 1", " 0")
			}
			return text
		}
		first := r.start(probe(1, untilGo))
		r.awaitOutput(first, "running")
		equal(t, r.output(first), want("[0] 0 1\nrunning"))
		equal(t, r.succeed(probe(1, "")), want("[1] 1 0"))
		equal(t, r.succeed(probe(0, "")), want("[] 1 1"))
		r.cancel(first)
		r.result(first)
		equal(t, r.succeed(probe(2, "")), "[0,1] 0 0")
	})
}

func TestWallLimitAndItsWarnings(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	o := r.shell("trap 'echo warned' USR1; trap 'echo soft' XCPU; while :; do sleep 0.05; done 2>/dev/null")
	o.request.WallLimitS, o.launch.SoftWallLimitS = 4, 3
	o.launch.Warning = &pb.Warning{Signal: uint32(unix.SIGUSR1), BeforeS: 2, ScriptOnly: true}
	r.start(o)
	r.awaitOutput(o, "warned")
	r.stopAgent() // the starter needs no agent for the rest
	r.awaitOutput(o, "soft")
	r.startAgent()
	equal(t, r.expect(o, pb.Outcome_OUTCOME_TIMEOUT, "wall limit of 4s").GetExitCode(), 143)
	equal(t, r.output(o), "warned\nsoft")
}

func TestPreemptionWarnsFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	o := r.shell("trap 'echo checkpoint $BALLAST_RESTART_COUNT; exit 9' USR2; " + untilGo)
	o.id.Attempt, o.launch.Warning = 3, &pb.Warning{Signal: uint32(unix.SIGUSR2), BeforeS: 60, ScriptOnly: true}
	r.awaitOutput(r.start(o), "running")
	r.stop(o, &pb.Stop{Outcome: pb.Outcome_OUTCOME_PREEMPTED, Requeue: true})
	equal(t, r.expect(o, pb.Outcome_OUTCOME_PREEMPTED).GetExitCode(), 9)
	equal(t, r.output(o), "running\ncheckpoint 2")
}

func TestSteering(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.start(r.shell("sleep 100 & echo $! > pid; wait"))
		pid := r.awaitPid("pid")
		steer := func(steer *pb.Steer) { r.tell(o, &pb.Order{Action: &pb.Order_Steer{Steer: steer}}) }
		steer(&pb.Steer{Suspended: true})
		r.eventually("the stop", func() bool { return stateOf(pid) == "T" })
		steer(&pb.Steer{})
		r.eventually("the resumption", func() bool { return stateOf(pid) == "S" })
		steer(&pb.Steer{WallLimitS: 1})
		r.expect(o, pb.Outcome_OUTCOME_TIMEOUT)
	})
}

func TestHooks(t *testing.T) {
	t.Parallel()
	r := newIdleRig(t, Config{HealthInterval: time.Second / 10})
	in := "cd " + r.work + "; "
	r.cfg.Prolog = in + `echo before $BALLAST_JOB_ID $MINE >> hooks; [ $BALLAST_JOB_ID != 2 ] || { echo no scratch; exit 3; }`
	r.cfg.Epilog = in + `echo after $BALLAST_OUTCOME $BALLAST_EXIT_CODE >> hooks; [ $BALLAST_JOB_ID != 3 ]`
	r.cfg.HealthCheck = in + "! cat sick"
	r.startAgent()
	fault := func(text string) {
		t.Helper()
		r.eventually(text, func() bool { return strings.Contains(r.fault, text) })
	}
	o := r.shell("echo job >> hooks; exit 1")
	o.launch.EnvironmentHash = o.blob("MINE=1\x00")
	r.expect(r.start(o), failed)
	equal(t, r.read("hooks"), "before 1\njob\nafter failed 1")
	r.noFault()

	o = r.start(r.shell("echo ran"))
	r.expect(o, pb.Outcome_OUTCOME_NODE_FAILED, "prolog exited with 3: no scratch")
	equal(t, r.output(o), "")
	fault("prolog")
	r.succeed(r.shell("true"))
	fault("epilog exited with 1")
	r.write("sick", "fan stopped", 0o644)
	fault("fan stopped")
}

func TestLostScratchIsTheNodesFault(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	check(t, os.Remove(r.succeed(r.shell("dirname $TMPDIR"))))
	r.expect(r.start(r.shell("true")), pb.Outcome_OUTCOME_NODE_FAILED, "no such file")
	r.eventually("the drain", func() bool { return r.fault != "" })
}
