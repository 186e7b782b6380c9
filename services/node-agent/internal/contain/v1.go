package contain

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

const (
	// A v1 box is several cgroups, which cost more to make than a short job does to run, so small
	// jobs pass theirs on. Cached pages stay behind, and add at most reusablePeak to the next job's peak.
	reusablePeak = 8 << 20
	maxSpare     = 256
)

// v1 keeps its cgroups under the process's own, so that the limits set there hold for jobs too.
type v1 struct {
	name string
	// own is the process's cgroup directory for each controller.
	own map[string]string

	mu    sync.Mutex
	made  int
	spare []*v1Box
}

func newV1(name string) (Keeper, error) {
	k := &v1{name: name, own: map[string]string{}}
	for _, controller := range []string{"memory", "cpuacct", "cpuset", "devices"} {
		dir, err := cgroups.GetOwnCgroupPath(controller)
		if err == nil {
			err = unix.Access(dir, unix.W_OK)
		}
		if err != nil {
			return nil, fmt.Errorf("the %s controller: %w", controller, err)
		}
		k.own[controller] = dir
	}
	return k, nil
}

func (*v1) String() string { return "cgroup v1" }

func (k *v1) Cgroups() (dirs []string) {
	for _, own := range k.own {
		dirs = append(dirs, filepath.Join(own, k.name))
	}
	return dirs
}

func (k *v1) New(_ string, limits Limits) (Box, error) {
	k.mu.Lock()
	for i, box := range slices.Backward(k.spare) {
		if box.limits.equal(limits) {
			k.spare = slices.Delete(k.spare, i, i+1)
			k.mu.Unlock()
			return box, nil
		}
	}
	k.made++
	name := strconv.Itoa(k.made)
	k.mu.Unlock()

	box := &v1Box{keeper: k, limits: limits, dirs: map[string]string{}}
	for controller, own := range k.own {
		if (controller != "cpuset" || len(limits.CPUs) > 0) && (controller != "devices" || len(limits.Denied) > 0) {
			box.dirs[controller] = filepath.Join(own, k.name, name)
		}
	}
	if err := box.create(); err != nil {
		return nil, errors.Join(err, box.destroy())
	}
	return box, nil
}

type v1Box struct {
	keeper *v1
	limits Limits
	dirs   map[string]string
	// earlier is what the jobs before this one used, and latest the last reading.
	earlier, latest cpuReading
	usage           Usage
}

// cpuReading has an exact total, and the clock ticks by which to divide it.
type cpuReading struct{ totalNs, userTicks, systemTicks uint64 }

func (b *v1Box) create() error {
	resources, err := b.limits.resources()
	if err != nil {
		return err
	}
	manager, err := fs.NewManager(&cgroups.Cgroup{Resources: resources}, b.dirs)
	if err != nil {
		return err
	}
	if err := manager.Apply(-1); err != nil {
		return err
	}
	if cgroups.PathExists(filepath.Join(b.dirs["memory"], "memory.memsw.limit_in_bytes")) {
		resources.MemorySwap = resources.Memory
	}
	return manager.Set(resources)
}

func (b *v1Box) destroy() error { return cgroups.RemovePaths(maps.Clone(b.dirs)) }

// Start moves the thread in and out, since a v1 child starts in the cgroups of the thread that forks.
func (b *v1Box) Start(fork Fork) (int, error) {
	for controller, dir := range b.dirs {
		if err := moveThread(dir); err != nil {
			return 0, fmt.Errorf("%w: %w", ErrEnter, err)
		}
		defer moveThread(b.keeper.own[controller]) //nolint:errcheck // if it fails, the next Start moves the thread on
	}
	return fork(&syscall.SysProcAttr{})
}

// moveThread writes 0 rather than the thread's id, which spares the kernel a machine-wide lock.
func moveThread(dir string) error { return cgroups.WriteFile(dir, "tasks", "0") }

func (*v1Box) Exited(int, *unix.Rusage) {}

func (b *v1Box) Pids() ([]int, error) {
	pids, err := cgroups.GetPids(b.dirs["memory"])
	return withoutSelf(pids), err
}

func (b *v1Box) Usage() Usage {
	memory, cpu := b.dirs["memory"], b.dirs["cpuacct"]
	// A figure that cannot be read keeps its last value.
	if peak, err := fscommon.GetCgroupParamUint(memory, "memory.max_usage_in_bytes"); err == nil {
		b.usage.PeakBytes = peak
	}
	if b.limits.MemoryBytes > 0 {
		kills, _ := fscommon.GetValueByKey(memory, "memory.oom_control", "oom_kill")
		b.usage.OutOfMemory = kills > 0
	}
	if total, err := fscommon.GetCgroupParamUint(cpu, "cpuacct.usage"); err == nil {
		b.latest.totalNs = total
	}
	if stat, err := cgroups.ReadFile(cpu, "cpuacct.stat"); err == nil {
		_, _ = fmt.Sscanf(stat, "user %d\nsystem %d", &b.latest.userTicks, &b.latest.systemTicks)
	}
	total := time.Duration(b.latest.totalNs - b.earlier.totalNs)
	user, system := b.latest.userTicks-b.earlier.userTicks, b.latest.systemTicks-b.earlier.systemTicks
	b.usage.System = time.Duration(float64(total) * float64(system) / float64(max(user+system, 1)))
	b.usage.User = total - b.usage.System
	return b.usage
}

// Release relies on a Usage call made since the box emptied.
func (b *v1Box) Release() error {
	if b.usage.OutOfMemory || b.usage.PeakBytes > reusablePeak || cgroups.WriteFile(b.dirs["memory"], "memory.max_usage_in_bytes", "0") != nil {
		return b.destroy()
	}
	b.earlier, b.usage = b.latest, Usage{}
	k := b.keeper
	k.mu.Lock()
	k.spare = append(k.spare, b)
	if len(k.spare) <= maxSpare {
		k.mu.Unlock()
		return nil
	}
	oldest := k.spare[0]
	k.spare = slices.Delete(k.spare, 0, 1)
	k.mu.Unlock()
	return oldest.destroy()
}
