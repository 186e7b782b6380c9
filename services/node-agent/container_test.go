package nodeagent

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestAContainersLimitsAreItsAllowance(t *testing.T) {
	t.Parallel()
	unlimited := allowance{math.MaxUint32, math.MaxUint64}
	for name, test := range map[string]struct {
		files map[string]string
		want  allowance
	}{
		"a host":        {nil, unlimited},
		"v2":            {map[string]string{"cpu.max": "450000 100000", "memory.max": "17179869184"}, allowance{4, 16 << 30}},
		"v2, unlimited": {map[string]string{"cpu.max": "max 100000", "memory.max": "max"}, unlimited},
		"part of a CPU": {map[string]string{"cpu.max": "25000 100000"}, allowance{1, math.MaxUint64}},
		"v1": {
			map[string]string{"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "50000", "memory/memory.limit_in_bytes": "1073741824"},
			allowance{2, 1 << 30},
		},
		"v1, unlimited": {map[string]string{"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, unlimited},
	} {
		cgroup := fstest.MapFS{}
		for file, text := range test.files {
			cgroup[file] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		if got := containerAllowance(cgroup); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
