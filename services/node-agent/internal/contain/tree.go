package contain

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc.
const tick = 10 * time.Millisecond

// tree follows processes without cgroups. A process whose parent ends becomes a child of this
// process's main thread. It is known by an earlier sighting or by its tag. One with neither is
// killed once every job that could have started it is over.
type tree struct {
	orphanList string

	mu    sync.Mutex
	boxes map[*treeBox]struct{}
}

func newTree() (Keeper, error) {
	k := &tree{orphanList: fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()), boxes: map[*treeBox]struct{}{}}
	if _, err := os.Stat(k.orphanList); err != nil {
		return nil, fmt.Errorf("jobs need either cgroups or a kernel with CONFIG_PROC_CHILDREN: %w", err)
	}
	return k, nil
}

func (*tree) String() string    { return "process tree" }
func (*tree) Cgroups() []string { return nil }

func (k *tree) New(tag string, limits Limits) (Box, error) {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		return nil, err
	}
	box := &treeBox{keeper: k, tag: tag, limits: limits, began: uint64(now.Nano() / int64(tick)), roots: map[int]bool{}}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.boxes[box] = struct{}{}
	return box, nil
}

// unclaimed lists the orphans that are older than every box, with their descendants.
func (k *tree) unclaimed() []int {
	orphans := statAll(readPids(k.orphanList))
	if len(orphans) == 0 {
		return nil
	}
	k.mu.Lock()
	for box := range k.boxes {
		orphans = slices.DeleteFunc(orphans, func(orphan procfs.ProcStat) bool { return box.began <= orphan.Starttime })
	}
	k.mu.Unlock()
	return living(withDescendants(orphans))
}

type treeBox struct {
	keeper *tree
	tag    string
	limits Limits
	began  uint64
	memory sampler
	usage  Usage

	mu    sync.Mutex
	roots map[int]bool
	// seen holds the start times of the processes last listed, which tell them from later ones with their ids.
	seen   map[int]uint64
	exited Usage
}

func (b *treeBox) Start(fork Fork) (int, error) {
	pid, err := onCPUs(b.limits.CPUs, fork, &syscall.SysProcAttr{})
	if err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.roots[pid] = true
	}
	return pid, err
}

func (b *treeBox) Exited(pid int, usage *unix.Rusage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.roots, pid)
	b.exited.User += time.Duration(usage.Utime.Nano())
	b.exited.System += time.Duration(usage.Stime.Nano())
	// A child's figure starts at its parent's, so it says something only when it is higher.
	if own := (unix.Rusage{}); unix.Getrusage(unix.RUSAGE_SELF, &own) == nil && usage.Maxrss > own.Maxrss {
		b.exited.PeakBytes = max(b.exited.PeakBytes, uint64(usage.Maxrss)<<10)
	}
}

func (b *treeBox) list() (processes []procfs.ProcStat, exited Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	processes = withDescendants(statAll(slices.Collect(maps.Keys(b.roots))))
	// Orphans are read second and until none is new, so that a process whose parent ends meanwhile is not missed.
	for checked, again := map[int]bool{}, true; again; {
		again = false
		fresh := slices.DeleteFunc(readPids(b.keeper.orphanList), func(pid int) bool { return checked[pid] })
		for _, pid := range fresh {
			checked[pid], again = true, len(processes) == 0
			if orphan := statAll([]int{pid}); len(orphan) == 1 && b.owns(orphan[0]) {
				processes = append(processes, withDescendants(orphan)...)
			}
		}
	}
	b.seen = make(map[int]uint64, len(processes))
	for _, process := range processes {
		b.seen[process.PID] = process.Starttime
	}
	return processes, b.exited
}

func (b *treeBox) owns(orphan procfs.ProcStat) bool {
	if started, seen := b.seen[orphan.PID]; seen && started == orphan.Starttime {
		return true
	}
	process, err := procfs.NewProc(orphan.PID)
	return err == nil && tagOf(process) == b.tag
}

func (b *treeBox) Pids() ([]int, error) {
	processes, _ := b.list()
	return living(processes), nil
}

func (b *treeBox) Usage() Usage {
	processes, total := b.list()
	for _, process := range processes {
		total.User += time.Duration(int(process.UTime)+process.CUTime) * tick
		total.System += time.Duration(int(process.STime)+process.CSTime) * tick
	}
	b.usage.User, b.usage.System = max(b.usage.User, total.User), max(b.usage.System, total.System)
	b.usage.PeakBytes = max(b.usage.PeakBytes, total.PeakBytes)
	b.memory.sample(living(processes), b.limits.MemoryBytes, &b.usage)
	return b.usage
}

func (b *treeBox) Release() error {
	b.keeper.mu.Lock()
	delete(b.keeper.boxes, b)
	b.keeper.mu.Unlock()
	return killAll(b.keeper.unclaimed)
}

func tagOf(process procfs.Proc) string {
	environment, _ := process.Environ() // ended, or another user's
	for _, variable := range environment {
		if tag, found := strings.CutPrefix(variable, TagVariable+"="); found {
			return tag
		}
	}
	return ""
}

func readPids(path string) (pids []int) {
	text, _ := os.ReadFile(path) // its process has ended
	for field := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// statAll leaves out the processes that are gone.
func statAll(pids []int) (processes []procfs.ProcStat) {
	for _, pid := range pids {
		if process, err := procfs.NewProc(pid); err == nil {
			if stat, err := process.Stat(); err == nil {
				processes = append(processes, stat)
			}
		}
	}
	return processes
}

func withDescendants(processes []procfs.ProcStat) []procfs.ProcStat {
	for i := 0; i < len(processes); i++ {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", processes[i].PID)) // the pattern is valid
		for _, list := range lists {
			processes = append(processes, statAll(readPids(list))...)
		}
	}
	return processes
}

func living(processes []procfs.ProcStat) (pids []int) {
	for _, process := range processes {
		if process.State != "Z" || process.NumThreads > 1 {
			pids = append(pids, process.PID)
		}
	}
	return pids
}
