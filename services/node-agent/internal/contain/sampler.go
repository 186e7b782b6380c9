package contain

import "github.com/prometheus/procfs"

// sampler measures memory where no cgroup does.
type sampler struct{ peakResident uint64 }

// sample adds a reading to usage. Resident sizes count a shared page once for each process, so
// the costly proportional sizes are read when the sum matters.
func (s *sampler) sample(pids []int, limit uint64, usage *Usage) {
	bytes := ResidentBytes(pids)
	overLimit := limit > 0 && bytes > limit
	if bytes <= s.peakResident && !overLimit {
		return
	}
	s.peakResident = max(s.peakResident, bytes)
	if len(pids) > 1 {
		bytes = 0
		for _, pid := range pids {
			bytes += proportionalBytes(pid)
		}
	}
	usage.PeakBytes = max(usage.PeakBytes, bytes)
	usage.OutOfMemory = usage.OutOfMemory || limit > 0 && bytes > limit
}

// ResidentBytes adds up the resident sizes of processes.
func ResidentBytes(pids []int) (bytes uint64) {
	for _, process := range statAll(pids) {
		bytes += uint64(process.ResidentMemory())
	}
	return bytes
}

func proportionalBytes(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	if rollup, err := process.ProcSMapsRollup(); err == nil {
		return rollup.Pss
	}
	stat, _ := process.Stat() // a process can hide its maps, but not its size
	return uint64(stat.ResidentMemory())
}
