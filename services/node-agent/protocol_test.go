package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
	"github.com/ballast-sched/ballast/services/node-agent/internal/journal"
)

// untilGo makes a script wait for the test.
const untilGo = "echo running; until [ -e go ]; do sleep 0.02; done; "

func (r *rig) awaitRegistration(after uint64) {
	r.Helper()
	r.eventually("a new registration", func() bool { return r.registration > after })
}

func TestRepeatedOrderRunsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.locked(func() { r.deaf = true })
	o := r.start(r.shell("echo run >> runs; " + untilGo))
	r.start(o)
	r.awaitOutput(o, "running")
	r.write("go", "", 0o644)
	r.start(o)
	r.awaitOutput(r.start(r.shell("echo later")), "later")
	r.locked(func() { r.deaf = false })
	r.expect(o, completed)
	equal(t, r.read("runs"), "run")
}

func TestMissedOrdersLeadToANewRegistration(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.locked(func() { r.sequence++ })
	afterGap := r.start(r.shell("echo ran"))
	r.awaitRegistration(1)

	r.locked(func() { r.sequence++ }) // only the heartbeat shows this one
	r.awaitRegistration(2)

	check(t, r.conn.Send(bus.DispatcherStarted, &pb.DispatcherStarted{}))
	r.awaitRegistration(3)
	late := r.shell("echo ran")
	orders := startOrders(late)
	orders.Registration, orders.Sequence = 3, 1
	check(t, r.conn.Send(bus.Node("n1", bus.Orders), orders))

	r.succeed(r.shell("true"))
	equal(t, r.output(afterGap)+r.output(late), "")
}

func TestJobsOutliveTheAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	endsMeanwhile := r.start(r.shell("echo $$ > pid; until [ -e first ]; do sleep 0.02; done; exit 3"))
	goesOn := r.start(r.shell(untilGo + "exit 4"))
	pid, name := r.awaitPid("pid"), r.registered.GetJournal()
	r.awaitOutput(goesOn, "running")
	r.stopAgent()
	r.write("first", "", 0o644)
	r.eventually("the first job's end", func() bool { return !alive(pid) })

	r.locked(func() { r.deaf = true })
	r.startAgent()
	r.locked(func() {
		equal(t, len(r.registered.GetHeld()), 2)
		equal(t, r.registered.GetJournal(), name)
		r.deaf = false
	})
	equal(t, r.result(endsMeanwhile).GetExitCode(), 3)
	r.write("go", "", 0o644)
	equal(t, r.result(goesOn).GetExitCode(), 4)
}

func TestStarterExitsWithItsLastJobAndLeavesNothing(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.start(r.shell("echo $PPID > starter; " + untilGo + "exit 5"))
		starter := r.awaitPid("starter")
		data, err := os.ReadFile(filepath.Join(r.cfg.Dir, "journal"))
		check(t, err)
		r.write("journal", string(data), 0o600)
		copied, err := journal.Open(filepath.Join(r.work, "journal"))
		check(t, err)
		defer copied.Close()

		r.stopAgent()
		r.write("go", "", 0o644)
		r.eventually("the starter's exit", func() bool { return !alive(starter) })
		for _, path := range append(copied.Premises().GetCgroups(), copied.Premises().GetScratch()) {
			if _, err := os.Stat(path); err == nil {
				t.Errorf("%s is still there", path)
			}
		}
		r.startAgent()
		equal(t, r.result(o).GetExitCode(), 5)
	})
}

func TestJobsOfADeadStarterAreKilledAndLost(t *testing.T) {
	t.Parallel()
	eachContainment(t, Config{}, func(t *testing.T, r *rig) {
		o := r.start(r.shell("echo $PPID > starter; setsid sleep 100 & echo $! > child; wait"))
		child := r.awaitPid("child")
		contain.Signal([]int{r.awaitPid("starter")}, unix.SIGKILL)
		if result := r.expect(o, pb.Outcome_OUTCOME_LOST); result.ExitCode != nil {
			t.Errorf("%v guesses at an exit code", result)
		}
		equal(t, alive(child), false)
		r.awaitRegistration(1)
		r.succeed(r.shell("true"))
	})
}

func TestStraysAreKilledBeforeTheNodeRegisters(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	o := r.start(r.shell("trap '' TERM; echo $$ > pid; sleep 100"))
	pid := r.awaitPid("pid")
	r.locked(func() { r.strays = []*pb.Attempt{o.id.Proto()} })
	check(t, r.conn.Send(bus.DispatcherStarted, &pb.DispatcherStarted{}))
	r.awaitRegistration(1)
	equal(t, alive(pid), false)
	r.locked(func() { equal(t, len(r.registered.GetHeld()), 0) })
}

func TestOtherNodesHoldTheirShareUntilStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	o := r.shell("echo ran")
	o.Shares = append([]*pb.Share{{Node: "n0", Tasks: 1, Cpus: 1}}, o.Shares...)
	r.start(o)
	r.succeed(r.shell("true"))
	r.locked(func() { equal(t, r.results[o.id], nil) })
	r.cancel(o)
	r.expect(o, cancelled)
	equal(t, r.output(o), "")
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	damaged := t.TempDir()
	check(t, os.WriteFile(filepath.Join(damaged, "journal"), []byte("nonsense"), 0o600))
	for want, cfg := range map[string]Config{
		"another agent":        r.cfg,
		"BALLAST_NODE_DIR":     {},
		"is damaged":           {Dir: damaged},
		"BALLAST_NODE_GPUS":    {Dir: t.TempDir(), GPUs: []string{"2"}},
		"BALLAST_NODE_TMP_DIR": {Dir: t.TempDir(), TmpDir: "/no/such/dir"},
		"cgroup v2 directory":  {Dir: t.TempDir(), Cgroup: t.TempDir()},
	} {
		if err := Run(t.Context(), r.conn, cfg, func() {}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
