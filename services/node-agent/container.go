package nodeagent

import (
	"fmt"
	"io/fs"
	"math"
)

// allowance is what the container that the agent runs in may use. On a host, it is more than there is.
type allowance struct {
	cpus        uint32
	memoryBytes uint64
}

// containerAllowance reads the top of /sys/fs/cgroup, v2 or v1, which in a container is the container's own cgroup.
func containerAllowance(cgroup fs.FS) allowance {
	scan := func(name string, numbers ...any) bool {
		text, _ := fs.ReadFile(cgroup, name) // a missing file, "max" and -1 all mean no limit
		_, err := fmt.Sscan(string(text), numbers...)
		return err == nil
	}
	allowed := allowance{cpus: math.MaxUint32, memoryBytes: math.MaxUint64}
	var quota, period, bytes uint64
	if scan("cpu.max", &quota, &period) || scan("cpu/cpu.cfs_quota_us", &quota) && scan("cpu/cpu.cfs_period_us", &period) {
		allowed.cpus = uint32(max(quota/period, 1))
	}
	if scan("memory.max", &bytes) || scan("memory/memory.limit_in_bytes", &bytes) {
		allowed.memoryBytes = bytes
	}
	return allowed
}
