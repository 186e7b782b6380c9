package nodeagent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
	"github.com/ballast-sched/ballast/services/node-agent/internal/wire"
)

// Config describes one node. Only Dir is required: what is left out is detected.
type Config struct {
	// Dir holds the journal. It must be on a local disk, and belong to this node alone.
	Dir    string `envconfig:"BALLAST_NODE_DIR"`
	Name   string `envconfig:"BALLAST_NODE_NAME"`
	Domain string `envconfig:"BALLAST_NODE_DOMAIN"`
	// Socket is where jobs reach a gateway.
	Socket string `envconfig:"BALLAST_SOCKET"`

	CPUs      uint32            `envconfig:"BALLAST_NODE_CPUS"`
	MemoryMB  uint64            `envconfig:"BALLAST_NODE_MEMORY_MB"`
	Features  []string          `envconfig:"BALLAST_NODE_FEATURES"`
	Resources map[string]uint64 `envconfig:"BALLAST_NODE_RESOURCES"`
	// GPUs lists a device file for each, or is "none".
	GPUs []string `envconfig:"BALLAST_NODE_GPUS"`
	// Heartbeat must be a small part of the dispatcher's node timeout.
	Heartbeat time.Duration `envconfig:"BALLAST_NODE_HEARTBEAT"`
	// Expire removes the node from the cluster once it has been silent this long.
	Expire time.Duration `envconfig:"BALLAST_NODE_EXPIRE"`
	// DrainFor is how long jobs may run on once Leave is closed. Run returns when the node is empty.
	DrainFor time.Duration   `envconfig:"BALLAST_NODE_DRAIN_FOR"`
	Leave    <-chan struct{} `ignored:"true"`

	// EnforceDefaultMemory limits the memory of jobs that asked for no amount, too.
	EnforceDefaultMemory bool `envconfig:"BALLAST_NODE_ENFORCE_DEFAULT_MEMORY" default:"true"`
	// SharesMachine says that other agents offer the same hardware, so this one binds no processors and looks for no GPUs.
	SharesMachine bool `envconfig:"BALLAST_NODE_SHARES_MACHINE"`
	// Cgroup is "auto", "off" or a cgroup v2 directory to keep jobs under.
	Cgroup string `envconfig:"BALLAST_NODE_CGROUP"`
	// TmpDir is where each job's TMPDIR and script go.
	TmpDir string `envconfig:"BALLAST_NODE_TMP_DIR"`
	// ClientTimeout is how long an interactive job is kept for a client that is not heard from.
	ClientTimeout time.Duration `envconfig:"BALLAST_NODE_CLIENT_TIMEOUT"`

	// These are shell commands. One that fails, or takes longer than HookTimeout, drains the node.
	Prolog         string        `envconfig:"BALLAST_NODE_PROLOG"`
	Epilog         string        `envconfig:"BALLAST_NODE_EPILOG"`
	HealthCheck    string        `envconfig:"BALLAST_NODE_HEALTH_CHECK"`
	HealthInterval time.Duration `envconfig:"BALLAST_NODE_HEALTH_INTERVAL"`
	HookTimeout    time.Duration `envconfig:"BALLAST_NODE_HOOK_TIMEOUT"`

	// Started, if set, is called once the agent has Dir to itself, and before it takes a job.
	Started func() `ignored:"true"`
}

// NodeName is Name, or else the short name of the host.
func (c *Config) NodeName() (string, error) {
	host, err := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return cmp.Or(c.Name, host), err
}

// resolve fills in the defaults, and works out what to tell the cluster and the starter.
func (c *Config) resolve() (*pb.NodeSpec, *wire.Settings, error) {
	if c.Dir == "" {
		return nil, nil, errors.New("the node agent needs a directory for its journal: set BALLAST_NODE_DIR")
	}
	var err error
	if c.Name, err = c.NodeName(); err != nil {
		return nil, nil, err
	}
	c.TmpDir = cmp.Or(c.TmpDir, "/tmp")
	for setting, usual := range map[*time.Duration]time.Duration{
		&c.Heartbeat: 5 * time.Second, &c.ClientTimeout: 2 * time.Minute, &c.HealthInterval: 5 * time.Minute, &c.HookTimeout: 5 * time.Minute,
	} {
		if *setting = cmp.Or(*setting, usual); *setting < 10*time.Millisecond {
			return nil, nil, fmt.Errorf("a BALLAST_NODE_ setting gives the time %v: it must be 10ms or more", *setting)
		}
	}
	// The starter and the jobs have other working directories.
	for _, path := range []*string{&c.Dir, &c.TmpDir, &c.Socket} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return nil, nil, err
			}
		}
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	settings := &wire.Settings{
		Node: c.Name, Socket: c.Socket, Commands: filepath.Dir(executable), EnforceDefaultMemory: c.EnforceDefaultMemory,
		Prolog: c.Prolog, Epilog: c.Epilog, HookTimeoutMs: c.HookTimeout.Milliseconds(), Cgroup: cmp.Or(c.Cgroup, contain.Auto), TmpDir: c.TmpDir,
		ClientTimeoutMs: c.ClientTimeout.Milliseconds(),
	}
	spec := &pb.NodeSpec{
		Name: c.Name, Domain: c.Domain, Features: c.Features, Arch: runtime.GOARCH, Os: runtime.GOOS, ExpireS: int64(c.Expire.Seconds()),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Resources)) {
		spec.Resources = append(spec.Resources, &pb.Amount{Name: name, Count: c.Resources[name]})
	}
	return spec, settings, c.detect(spec, settings)
}

func (c *Config) detect(spec *pb.NodeSpec, settings *wire.Settings) (err error) {
	cpus, err := processors()
	if err != nil {
		return err
	}
	allowed := containerAllowance(os.DirFS("/sys/fs/cgroup"))
	spec.Cpus = cmp.Or(c.CPUs, min(uint32(len(cpus)), allowed.cpus))
	// Containers with a quota share the host's processors, and would all bind their jobs to the first ones.
	rationed := c.CPUs == 0 && int(spec.GetCpus()) < len(cpus)
	if !c.SharesMachine && !rationed && int(spec.GetCpus()) <= len(cpus) {
		settings.Cpus = cpus
	}
	if spec.MemoryMb = c.MemoryMB; c.MemoryMB == 0 {
		if spec.MemoryMb, err = usableMemoryMB(allowed); err != nil {
			return err
		}
	}
	var disk unix.Statfs_t
	if unix.Statfs(c.TmpDir, &disk) == nil {
		spec.DiskKb = disk.Blocks * uint64(disk.Bsize) >> 10
	}
	settings.GpuDevices, err = c.gpuDevices()
	spec.Gpus = uint32(len(settings.GetGpuDevices()))
	return err
}

// processors lists those that the agent may use, with the threads of a core side by side.
func processors() ([]uint32, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	status, err := self.NewStatus()
	if err != nil {
		return nil, err
	}
	var cpus []uint32
	firstOfCore := map[uint32]uint32{}
	for _, cpu := range status.CpusAllowedList {
		first := uint32(cpu)
		if siblings, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)); err == nil {
			_, _ = fmt.Sscanf(string(siblings), "%d", &first) // else it is a core of its own
		}
		cpus, firstOfCore[uint32(cpu)] = append(cpus, uint32(cpu)), first
	}
	slices.SortStableFunc(cpus, func(a, b uint32) int { return cmp.Compare(firstOfCore[a], firstOfCore[b]) })
	return cpus, nil
}

// usableMemoryMB leaves the system a twentieth, up to 4 GB.
func usableMemoryMB(allowed allowance) (uint64, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	total := min(info.Totalram*uint64(info.Unit), allowed.memoryBytes) >> 20
	return total - min(total/20, 4<<10), err
}

func (c *Config) gpuDevices() ([]string, error) {
	switch {
	case slices.Equal(c.GPUs, []string{"none"}), len(c.GPUs) == 0 && c.SharesMachine:
		return nil, nil
	case len(c.GPUs) == 0:
		return discoverGPUs("/dev"), nil
	}
	for i, device := range c.GPUs {
		if info, err := os.Stat(device); err != nil || info.Mode()&os.ModeCharDevice == 0 || !filepath.IsAbs(device) || slices.Index(c.GPUs, device) != i {
			return nil, fmt.Errorf("BALLAST_NODE_GPUS: %q is not the full path of a device, or is there twice: list one for each GPU, such as /dev/nvidia0,/dev/nvidia1", device)
		}
	}
	return c.GPUs, nil
}

// discoverGPUs lists NVIDIA's devices in order of number.
func discoverGPUs(dev string) []string {
	devices, _ := filepath.Glob(filepath.Join(dev, "nvidia[0-9]*")) // the pattern is valid
	slices.SortStableFunc(devices, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return devices
}
