package contain

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

type v2 struct {
	dir string
	// The controllers that the parent passes down. Sampling and affinity stand in for the others.
	memory, cpuset bool
}

// newV2BesideOwn uses the parent of the process's cgroup: one with processes in it passes no controller down.
func newV2BesideOwn(name string) (Keeper, error) {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	return newV2(filepath.Join(fs2.UnifiedMountpoint, filepath.Dir(own[""])), name)
}

func newV2(parent, name string) (Keeper, error) {
	if err := unix.Access(filepath.Join(parent, "cgroup.subtree_control"), unix.W_OK); err != nil {
		return nil, fmt.Errorf("%s: %w", parent, err)
	}
	k := &v2{dir: filepath.Join(parent, name)}
	if err := os.Mkdir(k.dir, 0o755); err != nil {
		return nil, err
	}
	enable := func(controller string) bool {
		return !slices.ContainsFunc([]string{parent, k.dir}, func(dir string) bool {
			return cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+controller) != nil
		})
	}
	k.memory, k.cpuset = enable("memory"), enable("cpuset")
	return k, nil
}

func (k *v2) String() string {
	if k.memory {
		return "cgroup v2"
	}
	return "cgroup v2, with memory sampled"
}

func (k *v2) Cgroups() []string { return []string{k.dir} }

func (k *v2) New(tag string, limits Limits) (Box, error) {
	number, _, _ := strings.Cut(tag, "@")
	box := &v2Box{keeper: k, dir: filepath.Join(k.dir, number), limits: limits}
	if err := os.Mkdir(box.dir, 0o755); err != nil {
		return nil, err
	}
	if err := box.limit(); err != nil {
		return nil, errors.Join(err, box.Release())
	}
	return box, nil
}

type v2Box struct {
	keeper *v2
	dir    string
	limits Limits
	memory sampler
	usage  Usage
}

func (b *v2Box) limit() error {
	limits := b.limits
	if !b.keeper.memory {
		limits.MemoryBytes = 0
	}
	if !b.keeper.cpuset {
		limits.CPUs = nil
	}
	if os.Geteuid() != 0 {
		limits.Denied = nil // device rules are eBPF programs, which only root may load
	}
	if limits.equal(Limits{}) {
		return nil
	}
	resources, err := limits.resources()
	if err != nil {
		return err
	}
	resources.MemorySwap = resources.Memory // no swap
	manager, err := fs2.NewManager(&cgroups.Cgroup{}, b.dir)
	if err != nil {
		return err
	}
	return manager.Set(resources)
}

func (b *v2Box) Start(fork Fork) (int, error) {
	dir, err := unix.Open(b.dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("%w: %s: %w", ErrEnter, b.dir, err)
	}
	defer unix.Close(dir)
	attr := &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: dir}
	if b.keeper.cpuset {
		return fork(attr)
	}
	return onCPUs(b.limits.CPUs, fork, attr)
}

func (*v2Box) Exited(int, *unix.Rusage) {}

// Pids includes cgroups below the box, which the job of an unprivileged agent can make.
func (b *v2Box) Pids() ([]int, error) {
	if populated, err := fscommon.GetValueByKey(b.dir, "cgroup.events", "populated"); err != nil || populated == 0 {
		return nil, err
	}
	pids, err := cgroups.GetAllPids(b.dir)
	return withoutSelf(pids), err
}

func (b *v2Box) Usage() Usage {
	// A figure that cannot be read keeps its last value.
	if user, err := fscommon.GetValueByKey(b.dir, "cpu.stat", "user_usec"); err == nil {
		b.usage.User = time.Duration(user) * time.Microsecond
	}
	if system, err := fscommon.GetValueByKey(b.dir, "cpu.stat", "system_usec"); err == nil {
		b.usage.System = time.Duration(system) * time.Microsecond
	}
	if !b.keeper.memory {
		pids, _ := b.Pids()
		b.memory.sample(pids, b.limits.MemoryBytes, &b.usage)
		return b.usage
	}
	peak, err := fscommon.GetCgroupParamUint(b.dir, "memory.peak")
	if err != nil { // before Linux 5.19
		peak, _ = fscommon.GetCgroupParamUint(b.dir, "memory.current")
	}
	b.usage.PeakBytes = max(b.usage.PeakBytes, peak)
	if b.limits.MemoryBytes > 0 {
		kills, _ := fscommon.GetValueByKey(b.dir, "memory.events", "oom_kill")
		b.usage.OutOfMemory = kills > 0
	}
	return b.usage
}

func (b *v2Box) Release() error { return cgroups.RemovePath(b.dir) }
