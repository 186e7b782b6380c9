package slurm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func (s *squeue) fields() []field[row] {
	ids := accountIDs{}
	job := func(r row) string { return number(r.Job.GetId()) }
	return []field[row]{
		{"i", "JobArrayID", "JOBID", row.id},
		{"A", "JobID", "JOBID", job},
		{"F", "ArrayJobID", "ARRAY_JOB_ID", job},
		{"K", "ArrayTaskID", "ARRAY_TASK_ID", row.indexes},
		{"j", "Name", "NAME", func(r row) string { return r.Job.GetName() }},
		{"u", "UserName", "USER", func(r row) string { return r.Job.GetUser() }},
		{"U", "UserID", "UID", func(r row) string { return ids.of(r.Job.GetUser()).Uid }},
		{"g", "GroupName", "GROUP", func(r row) string { return orNull(r.Request.GetGroup()) }},
		{"G", "GroupID", "GROUP", func(r row) string { return ids.of(r.Job.GetUser()).Gid }},
		{"a", "Account", "ACCOUNT", func(r row) string { return orNull(r.Request.GetAccount()) }},
		{"P", "Partition", "PARTITION", func(r row) string { return r.Request.GetClass() }},
		{"q", "QOS", "QOS", func(r row) string { return orNull(r.Request.GetQos()) }},
		{"v", "Reservation", "RESERVATION", func(r row) string { return orNull(r.Request.GetReservation()) }},
		{"t", "StateCompact", "ST", func(r row) string { return stateOf(r.Step).short() }},
		{"T", "State", "STATE", func(r row) string { return stateOf(r.Step).String() }},
		{"r", "Reason", "REASON", func(r row) string { return reasonWord(r.Step) }},
		{"R", "ReasonList", "NODELIST(REASON)", func(r row) string {
			if state := stateOf(r.Step); state == pending || state == failed || state == timedOut || state == outOfMemory {
				return "(" + reasonWord(r.Step) + ")"
			}
			return r.nodeList()
		}},
		{"", "Why", "WHY", func(r row) string { return cli.Why(r.Step) }},
		{"N", "NodeList", "NODELIST", row.nodeList},
		{"B", "BatchHost", "EXEC_HOST", func(r row) string { return cmp.Or(r.batchHost(), "n/a") }},
		{"Y", "SchedNodes", "SCHEDNODES", func(r row) string { return orNull(hostlist.Compress(s.estimates.Of(r.Step).GetNodes())) }},
		{"D", "NumNodes", "NODES", func(r row) string { return number(r.nodes()) }},
		{"C", "NumCPUs", "CPUS", func(r row) string { return number(cli.CPUs(r.Step)) }},
		{"", "NumTasks", "TASKS", func(r row) string { return number(cli.Tasks(r.Step)) }},
		{"", "cpus-per-task", "CPUS_PER_TASK", func(r row) string { return number(max(r.Request.GetCpusPerTask(), 1)) }},
		{"c", "MinCpus", "MIN_CPUS", func(r row) string {
			return number(max(r.Request.GetCpusPerTask(), 1) * max(r.Request.GetTasksPerNode(), 1))
		}},
		{"m", "MinMemory", "MIN_MEMORY", func(r row) string { mb, _ := r.memoryAsked(); return size(mb) }},
		{"b", "tres-per-node", "TRES_PER_NODE", func(r row) string { return cmp.Or(r.counters(pb.Per_PER_NODE), "N/A") }},
		{"", "tres-alloc", "TRES_ALLOC", row.tres},
		{"", "tres", "TRES_ALLOC", row.tres},
		{"W", "Licenses", "LICENSES", func(r row) string { return orNull(r.counters(pb.Per_PER_UNSPECIFIED)) }},
		{"f", "Feature", "FEATURES", func(r row) string { return orNull(r.Request.GetRequirements()) }},
		{"h", "OverSubscribe", "OVER_SUBSCRIBE", row.overSubscribe},
		{"M", "TimeUsed", "TIME", func(r row) string { return shortClock(r.elapsed()) }},
		{"l", "TimeLimit", "TIME_LIMIT", func(r row) string { return limitText(r.Request.GetWallLimitS(), shortClock, "UNLIMITED") }},
		{"L", "TimeLeft", "TIME_LEFT", func(r row) string {
			return limitText(r.Request.GetWallLimitS(), func(limit int64) string { return shortClock(max(limit-r.elapsed(), 0)) }, "UNLIMITED")
		}},
		{"V", "SubmitTime", "SUBMIT_TIME", func(r row) string { return moment(r.Job.GetSubmittedMs(), "N/A") }},
		{"", "EligibleTime", "ELIGIBLE_TIME", func(r row) string { return moment(r.eligibleMs(), "N/A") }},
		{"S", "StartTime", "START_TIME", func(r row) string { return moment(s.startMs(r), "N/A") }},
		{"e", "EndTime", "END_TIME", func(r row) string { return moment(r.endMs(), "N/A") }},
		{"E", "Dependency", "DEPENDENCY", func(r row) string { return orNull(r.dependency()) }},
		{"Q", "PriorityLong", "PRIORITY", func(r row) string { return number(s.priorities.of(r)) }},
		{"p", "Priority", "PRIORITY", func(r row) string { return fmt.Sprintf("%.14f", float64(s.priorities.of(r))/math.MaxUint32) }},
		{"y", "Nice", "NICE", func(r row) string { return number(slurm.Niceness(r.GetUserPriority())) }},
		{"k", "Comment", "COMMENT", func(r row) string { return orNull(r.GetComment()) }},
		{"", "Cluster", "CLUSTER", func(r row) string { return r.Cluster }},
		{"", "RestartCnt", "RESTART_COUNT", func(r row) string { return number(r.restarts()) }},
		{"", "exit_code", "EXIT_CODE", func(r row) string { code, signal := exitStatus(r.GetResult()); return number(code<<8 | int32(signal)) }},
		{"", "Requeue", "REQUEUE", func(r row) string { return either(r.GetDetails().GetNoRequeue(), "0", "1") }},
		{"w", "WCKey", "WCKEY", func(r row) string { return orNull(r.hint("wckey")) }},
		{"o", "Command", "COMMAND", row.command},
		{"Z", "WorkDir", "WORK_DIR", func(r row) string { return r.launch().GetDirectory() }},
		{"", "StdIn", "STDIN", func(r row) string { return r.launch().GetInput() }},
		{"", "StdOut", "STDOUT", func(r row) string { return r.launch().GetOutput() }},
		{"", "StdErr", "STDERR", func(r row) string { return r.launch().GetError() }},
	}
}

func (s *squeue) startMs(r row) int64 {
	return cmp.Or(r.startedMs(), s.estimates.Of(r.Step).GetStartMs())
}

// rank is what a field sorts by, which is its text unless that has units.
func (s *squeue) rank(f field[row], r row) string {
	switch f.letter {
	case "i":
		return number(r.Job.GetId())
	case "t", "T":
		return number(int(stateOf(r.Step)))
	case "M":
		return number(r.elapsed())
	case "l":
		return number(r.Request.GetWallLimitS())
	case "L":
		return number(max(r.Request.GetWallLimitS()-r.elapsed(), 0))
	case "m":
		mb, _ := r.memoryAsked()
		return number(mb)
	case "p":
		return number(s.priorities.of(r))
	}
	return f.value(r)
}
