// Package contain keeps track of all the processes of a job, limits them and measures them: in a
// cgroup where there are rights to one, else by following the process tree.
package contain

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// TagVariable is in the environment of each process of a job, and holds its box's tag.
const TagVariable = "BALLAST_RUN"

// The values of the cgroup setting, besides a directory.
const (
	Auto = "auto"
	Off  = "off"
)

// Limits are what a box allows. The zero value allows everything.
type Limits struct {
	MemoryBytes uint64
	CPUs        []int
	// Denied are device files.
	Denied []string
}

func (l Limits) equal(other Limits) bool {
	return l.MemoryBytes == other.MemoryBytes && slices.Equal(l.CPUs, other.CPUs) && slices.Equal(l.Denied, other.Denied)
}

// Usage is what a box's processes have used so far.
type Usage struct {
	User, System time.Duration
	PeakBytes    uint64
	OutOfMemory  bool
}

// Fork starts a process from the calling thread.
type Fork func(*syscall.SysProcAttr) (pid int, err error)

// ErrEnter marks a failure to put a process in its box, which is the node's fault.
var ErrEnter = errors.New("cannot put the job in its cgroup")

// Box holds the processes of one job. Usage and Release are for one goroutine; the rest is for any.
type Box interface {
	// Start forks a process that is in the box from its first instruction. The goroutine must be
	// locked to a thread other than the main one.
	Start(Fork) (pid int, err error)
	// Exited tells the box that a process it started has been waited for.
	Exited(pid int, usage *unix.Rusage)
	// Pids lists the living processes.
	Pids() ([]int, error)
	Usage() Usage
	// Release gives up an empty box.
	Release() error
}

// Keeper makes the boxes of one node.
type Keeper interface {
	// New makes a box. The tag is unique to it, across all nodes.
	New(tag string, limits Limits) (Box, error)
	// Cgroups are the directories that the boxes lie under.
	Cgroups() []string
	// String names the kind of box.
	String() string
}

// Open returns the best keeper that the setting and this process's rights allow. Its cgroups are
// called name. The process must be a subreaper.
func Open(setting, name string) (Keeper, error) {
	var keeper Keeper
	var err error
	switch {
	case setting == Off:
		return newTree()
	case setting != Auto:
		if keeper, err = newV2(setting, name); err != nil {
			return nil, fmt.Errorf("cannot make cgroups in %s, which must be a cgroup v2 directory that the agent may write: %w", setting, err)
		}
	case cgroups.IsCgroup2UnifiedMode():
		keeper, err = newV2BesideOwn(name)
	default:
		keeper, err = newV1(name)
	}
	if err != nil {
		slog.Info("following process trees, for want of cgroups", "cause", err)
		return newTree()
	}
	return keeper, nil
}

// Signal sends a signal to processes. Some may have ended since they were listed.
func Signal(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = unix.Kill(pid, signal)
	}
}

// Remove kills what is in a keeper's cgroups, and removes them.
func Remove(dirs []string) error {
	var errs error
	for _, dir := range dirs {
		errs = errors.Join(errs, killAll(func() []int {
			pids, _ := cgroups.GetAllPids(dir) // it is gone after a reboot
			return withoutSelf(pids)
		}), cgroups.RemovePath(dir))
	}
	return errs
}

// KillTagged kills every process on the machine that has one of the tags.
func KillTagged(tags map[string]bool) error {
	return killAll(func() (pids []int) {
		all, _ := procfs.AllProcs()
		for _, process := range all {
			if tags[tagOf(process)] {
				pids = append(pids, process.PID)
			}
		}
		return withoutSelf(pids)
	})
}

// killPatience is how long processes that nobody else waits for have to die.
const killPatience = 10 * time.Second

func killAll(list func() []int) error {
	deadline := time.Now().Add(killPatience)
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/10) {
		pids := list()
		if len(pids) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d does not die", pids[0])
		}
		Signal(pids, unix.SIGKILL)
		time.Sleep(pause)
	}
}

// withoutSelf drops this process, which a v1 cgroup lists while a thread is inside to fork.
func withoutSelf(pids []int) []int {
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == os.Getpid() || pid == 0 })
}

// onCPUs runs fork with the thread bound to some processors, if any, for the child to inherit.
func onCPUs(cpus []int, fork Fork, attr *syscall.SysProcAttr) (int, error) {
	if len(cpus) == 0 {
		return fork(attr)
	}
	var before, bound unix.CPUSet
	for _, cpu := range cpus {
		bound.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &bound)); err != nil {
		return 0, fmt.Errorf("%w: binding to processors %v: %w", ErrEnter, cpus, err)
	}
	defer unix.SchedSetaffinity(0, &before) //nolint:errcheck // it had these a moment ago
	return fork(attr)
}
