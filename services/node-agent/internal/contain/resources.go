package contain

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // lets the managers set device rules
	devices "github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"
)

// resources translates limits for the cgroup library.
func (l Limits) resources() (*cgroups.Resources, error) {
	cpus := make([]string, len(l.CPUs))
	for i, cpu := range l.CPUs {
		cpus[i] = strconv.Itoa(cpu)
	}
	r := &cgroups.Resources{Memory: int64(l.MemoryBytes), CpusetCpus: strings.Join(cpus, ","), SkipDevices: len(l.Denied) == 0}
	if r.SkipDevices {
		return r, nil
	}
	r.Devices = []*devices.Rule{{Type: devices.WildcardDevice, Major: devices.Wildcard, Minor: devices.Wildcard, Permissions: "rwm", Allow: true}}
	for _, path := range l.Denied {
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil {
			return nil, fmt.Errorf("device %s: %w", path, err)
		}
		r.Devices = append(r.Devices, &devices.Rule{
			Type: devices.CharDevice, Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)), Permissions: "rwm",
		})
	}
	return r, nil
}
