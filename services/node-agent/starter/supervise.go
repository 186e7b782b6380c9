package starter

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
)

const (
	defaultGrace = 30 * time.Second
	// unkillableAfter is how long processes may outlast SIGKILL before the node is drained.
	unkillableAfter = 2 * time.Minute
	// A job's usage is read soon after its start, then less often.
	firstSample, slowestSample = 100 * time.Millisecond, time.Second
)

// clock measures a job's wall time, which stands still while it is suspended.
type clock struct {
	since  time.Time
	before time.Duration
	paused bool
}

func (c *clock) elapsed() time.Duration {
	if c.paused {
		return c.before
	}
	return c.before + time.Since(c.since)
}

func (c *clock) pause(paused bool) {
	c.before, c.since, c.paused = c.elapsed(), time.Now(), paused
}

// alarms records which of a job's one-time signals have gone out.
type alarms struct{ warning, softWall, softCPU bool }

// supervise returns when the script has ended, or the job is to be stopped.
func (j *job) supervise() {
	var exited <-chan struct{}
	if j.script != nil {
		exited = j.script.Done
	}
	j.clock = clock{since: time.Now()}
	timer := time.NewTimer(firstSample)
	defer timer.Stop()
	for j.stop == nil {
		select {
		case <-exited:
			return
		case <-j.mail:
			if j.readMail(); j.released() != nil {
				return
			}
		case <-timer.C:
			j.checkUsage()
			j.checkClient()
			timer.Reset(min(max(j.clock.elapsed(), firstSample), slowestSample, j.checkClock()))
		}
	}
}

// end stops the job, unless it is stopping already.
func (j *job) end(outcome pb.Outcome, format string, args ...any) {
	j.stop = cmp.Or(j.stop, &pb.Stop{Outcome: outcome, Message: fmt.Sprintf(format, args...)})
}

func (j *job) readMail() (killed bool) {
	j.mu.Lock()
	orders, killed := j.inbox, j.killed
	j.inbox = nil
	j.mu.Unlock()
	for _, order := range orders {
		switch {
		case order.GetStop() != nil:
			j.stop = cmp.Or(j.stop, order.GetStop())
		case j.box == nil:
		case order.GetSignal() != nil:
			j.signal(syscall.Signal(order.GetSignal().GetNumber()), order.GetSignal().GetScriptOnly())
		case order.GetSteer() != nil && j.stop == nil:
			j.steer(order.GetSteer())
		}
	}
	return killed
}

func (j *job) steer(steer *pb.Steer) {
	if limit := seconds(steer.GetWallLimitS()); limit > 0 && limit != j.wallLimit {
		j.alarms.warning = j.alarms.warning && limit < j.wallLimit
		j.wallLimit = limit
	}
	j.suspend(steer.GetSuspended())
}

func (j *job) suspend(suspended bool) {
	if suspended == j.clock.paused {
		return
	}
	j.clock.pause(suspended)
	if !suspended {
		j.node.cpus.add(j.limits.CPUs, 1)
		j.signalAll(unix.SIGCONT)
		return
	}
	j.node.cpus.add(j.limits.CPUs, -1)
	// A process may fork between being listed and being stopped.
	const maxRounds = 100
	var stopped []int
	for range maxRounds {
		pids := slices.Sorted(slices.Values(j.pids()))
		if slices.Equal(pids, stopped) {
			return
		}
		contain.Signal(pids, unix.SIGSTOP)
		stopped = pids
	}
}

// checkClock acts on the times that have come, and returns how long it is until the next.
func (j *job) checkClock() time.Duration {
	now, next := j.clock.elapsed(), slowestSample
	due := func(at time.Duration, done *bool) bool {
		if *done || j.clock.paused {
			return false
		}
		if *done = at <= now; !*done {
			next = min(next, at-now)
		}
		return *done
	}
	if soft := seconds(j.Launch().GetSoftWallLimitS()); soft > 0 && due(soft, &j.alarms.softWall) {
		j.signalAll(unix.SIGXCPU)
	}
	if j.wallLimit == 0 {
		return next
	}
	if warning := j.Launch().GetWarning(); warning != nil && due(j.wallLimit-seconds(warning.GetBeforeS()), &j.alarms.warning) {
		j.signal(syscall.Signal(warning.GetSignal()), warning.GetScriptOnly())
	}
	if due(j.wallLimit, new(bool)) {
		j.end(pb.Outcome_OUTCOME_TIMEOUT, "it reached its wall limit of %v", j.wallLimit)
	}
	return next
}

// checkClient covers an interactive job's client dying together with its gateway, which would have told us.
func (j *job) checkClient() {
	timeout := time.Duration(j.settings.GetClientTimeoutMs()) * time.Millisecond
	if j.Launch().GetInteractive() && j.NodeIndex == 0 && j.clientSilence() > timeout {
		j.end(pb.Outcome_OUTCOME_CANCELLED, "its client has not been heard from for %v", timeout)
	}
}

func (j *job) checkUsage() {
	usage := j.box.Usage()
	j.mu.Lock()
	j.door.usage = usage
	j.mu.Unlock()
	if usage.OutOfMemory {
		j.end(pb.Outcome_OUTCOME_OUT_OF_MEMORY, "out of memory")
	}
	for _, limit := range j.Launch().GetLimits() {
		if limit.GetKind() != pb.LimitKind_LIMIT_KIND_JOB_CPU {
			continue
		}
		used := usage.User + usage.System
		if hard := seconds(limit.GetHard()); hard > 0 && used >= hard {
			j.end(pb.Outcome_OUTCOME_TIMEOUT, "it reached its limit of %v of processor time", hard)
		}
		if soft := seconds(limit.GetSoft()); soft > 0 && used >= soft && !j.alarms.softCPU {
			j.alarms.softCPU = true
			j.signalAll(unix.SIGXCPU)
		}
	}
}

func (j *job) pids() []int {
	pids, err := j.box.Pids()
	if err != nil {
		slog.Error("cannot list a job's processes", "attempt", j.ID, "error", err)
	}
	return pids
}

func (j *job) signalAll(signal syscall.Signal) { contain.Signal(j.pids(), signal) }

// signal spares the script while it has tasks running: it would die of a signal that is meant for them.
func (j *job) signal(signal syscall.Signal, scriptOnly bool) {
	switch {
	case scriptOnly && j.script != nil:
		j.script.Signal(signal)
	case scriptOnly:
	case signal == unix.SIGKILL || !j.signalTasks(uint32(signal)):
		j.signalAll(signal)
	}
}

// empty returns once the job has no process left. A job that is stopped gets TERM and time to
// act on it. What a script that ended by itself has left behind gets neither.
func (j *job) empty() {
	j.suspend(false)
	// A stop with no outcome says that the script has ended on another node.
	if outcome := j.stop.GetOutcome(); outcome != pb.Outcome_OUTCOME_UNSPECIFIED && outcome != pb.Outcome_OUTCOME_OUT_OF_MEMORY {
		grace := cmp.Or(seconds(j.stop.GetGraceS()), defaultGrace)
		if warning := j.Launch().GetWarning(); warning != nil && j.stop.GetOutcome() == pb.Outcome_OUTCOME_PREEMPTED {
			j.signal(syscall.Signal(warning.GetSignal()), warning.GetScriptOnly())
			j.awaitEmpty(min(seconds(warning.GetBeforeS()), grace), false)
		}
		pids := j.pids()
		contain.Signal(pids, unix.SIGTERM)
		contain.Signal(pids, unix.SIGCONT)
		j.awaitEmpty(grace, false)
	}
	for !j.awaitEmpty(unkillableAfter, true) {
		j.node.complain(fmt.Sprintf("processes of job %d do not die: %v", j.ID.Job, j.pids()))
	}
}

// awaitEmpty tells whether the job's processes ended in time. Unless it is killing them itself, an order to kill cuts it short.
func (j *job) awaitEmpty(patience time.Duration, kill bool) bool {
	deadline := time.Now().Add(patience)
	var exited <-chan struct{}
	if j.script != nil {
		exited = j.script.Done
	}
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/10) {
		select {
		case <-exited:
			exited = nil
		default:
		}
		pids := j.pids()
		if len(pids) == 0 && exited == nil {
			return true
		}
		if killed := j.readMail(); killed && !kill || time.Now().After(deadline) {
			return false
		}
		if kill {
			contain.Signal(pids, unix.SIGKILL)
			j.signal(unix.SIGKILL, true) // in case it has left its box
		}
		select {
		case <-exited:
		case <-time.After(pause):
		}
	}
}
