package cluster

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a cluster's processes, those alive now, have taken.
type Usage struct {
	Processes int
	// Resident counts shared pages once for each process.
	ResidentBytes int
	// Proportional divides a shared page among the processes that have it.
	ProportionalBytes int
	CPU               time.Duration
}

// Usage adds up the processes whose command line names the cluster's directory, and their descendants.
func (c *Cluster) Usage() (Usage, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return Usage{}, err
	}
	var members []procfs.ProcStat
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		stat, err := process.Stat()
		if err != nil {
			continue // it has just ended
		}
		args, _ := process.CmdLine()
		if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, c.Dir) }) {
			members = append(members, stat)
		} else {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	var usage Usage
	for ; usage.Processes < len(members); usage.Processes++ {
		member := members[usage.Processes]
		members = append(members, children[member.PID]...)
		usage.ResidentBytes += member.ResidentMemory()
		if process, err := procfs.NewProc(member.PID); err == nil {
			rollup, _ := process.ProcSMapsRollup() // it has just ended
			usage.ProportionalBytes += int(rollup.Pss)
		}
		usage.CPU += time.Duration(member.CPUTime() * float64(time.Second))
	}
	return usage, nil
}
