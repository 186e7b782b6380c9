package starter

import (
	"fmt"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// processLimits gives each kind's resource and its option to prlimit.
var processLimits = map[pb.LimitKind]struct {
	resource int
	option   string
}{
	pb.LimitKind_LIMIT_KIND_CPU:     {unix.RLIMIT_CPU, "cpu"},
	pb.LimitKind_LIMIT_KIND_DATA:    {unix.RLIMIT_DATA, "data"},
	pb.LimitKind_LIMIT_KIND_STACK:   {unix.RLIMIT_STACK, "stack"},
	pb.LimitKind_LIMIT_KIND_CORE:    {unix.RLIMIT_CORE, "core"},
	pb.LimitKind_LIMIT_KIND_FILE:    {unix.RLIMIT_FSIZE, "fsize"},
	pb.LimitKind_LIMIT_KIND_RSS:     {unix.RLIMIT_RSS, "rss"},
	pb.LimitKind_LIMIT_KIND_AS:      {unix.RLIMIT_AS, "as"},
	pb.LimitKind_LIMIT_KIND_NOFILE:  {unix.RLIMIT_NOFILE, "nofile"},
	pb.LimitKind_LIMIT_KIND_NPROC:   {unix.RLIMIT_NPROC, "nproc"},
	pb.LimitKind_LIMIT_KIND_MEMLOCK: {unix.RLIMIT_MEMLOCK, "memlock"},
	pb.LimitKind_LIMIT_KIND_LOCKS:   {unix.RLIMIT_LOCKS, "locks"},
}

// limiter returns the command that sets a job's limits and then runs its arguments, or nil if it
// has none. Go cannot set them between fork and exec. It runs as the user, so no limit goes above
// the starter's own.
func limiter(limits []*pb.ProcessLimit) ([]string, error) {
	var options []string
	for _, limit := range limits {
		kind, perProcess := processLimits[limit.GetKind()]
		if !perProcess {
			continue
		}
		var value unix.Rlimit
		if err := unix.Getrlimit(kind.resource, &value); err != nil {
			return nil, nodeFault{err}
		}
		if limit.Hard != nil {
			// -1 converts to the kernel's value for unlimited. With no soft limit named, the hard one is both.
			value.Max = min(uint64(limit.GetHard()), value.Max)
			value.Cur = value.Max
		}
		if limit.Soft != nil {
			value.Cur = min(uint64(limit.GetSoft()), value.Max)
		}
		options = append(options, fmt.Sprintf("--%s=%s:%s", kind.option, limitText(value.Cur), limitText(value.Max)))
	}
	if options == nil {
		return nil, nil
	}
	prlimit, err := exec.LookPath("prlimit")
	if err != nil {
		return nil, nodeFault{fmt.Errorf("process limits need prlimit, from util-linux: %w", err)}
	}
	return append(append([]string{prlimit}, options...), "--"), nil
}

func limitText(value uint64) string {
	if value == unix.RLIM_INFINITY {
		return "unlimited"
	}
	return strconv.FormatUint(value, 10)
}
