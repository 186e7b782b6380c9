package accounts

import (
	"fmt"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Explain words a reason whose code is LIMIT. Its Free is what the limit has left. Its Need is what
// the step needs or, for a limit on a count of jobs, the limit.
func Explain(reason *pb.Reason) string {
	scope, limit, need, free := reason.GetScope(), reason.GetResource(), reason.GetNeed(), reason.GetFree()
	switch limit {
	case policy.Suspended:
		return scope + " is suspended: it has no hours left in this period, and starts no job until it is granted more"
	case policy.Overdrawn:
		return "the project is overdrawn, and " + scope + " already runs as many jobs as that allows"
	case policy.QueuedJobs.String(), policy.WaitingJobs.String():
		return fmt.Sprintf("parked: %s is at its %s limit of %d, and this step joins the queue when an earlier one leaves it", scope, limit, need)
	case policy.RunningJobs.String(), policy.JobsPerWeek.String(), policy.JobsPerMonth.String():
		return fmt.Sprintf("%s is at its %s limit of %d", scope, limit, need)
	case policy.MemoryMB.String():
		return fmt.Sprintf("it needs %d MB, and the memory limit of %s leaves %d MB", need, scope, free)
	}
	return fmt.Sprintf("it needs %d, and the %s limit of %s leaves %d", need, limit, scope, free)
}
