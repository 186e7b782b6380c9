package jobenv

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/version"
)

func (s *Step) loadLeveler(env *environment, hosts []string) {
	request, values, paths := s.GetStep().GetRequest(), s.Patterns(), s.Paths()
	jobID := s.GetCluster() + values.Expand(".%j")
	env.set("LOADL_ACTIVE", version.Version)
	if !s.Launch().GetInteractive() {
		env.set("LOADLBATCH", "yes")
	}
	env.set("LOADL_JOB_NAME", cmp.Or(s.jobName(), jobID))
	env.set("LOADL_STEP_ID", jobID+values.Expand(".%s"))
	env.set("LOADL_STEP_NAME", values.Expand("%n"))
	env.number("LOADL_STEP_NUMBER", uint64(s.ID.Step))
	env.set("LOADL_STEP_OWNER", s.GetUser())
	env.set("LOADL_STEP_CLASS", cmp.Or(request.GetClass(), "No_Class"))
	env.set("LOADL_STEP_GROUP", cmp.Or(request.GetGroup(), "No_Group"))
	env.set("LOADL_STEP_ACCT", request.GetAccount())
	env.set("LOADL_STEP_NICE", "0")
	env.set("LOADL_STEP_COMMAND", cmp.Or(values.Expand(s.Launch().GetExecutable()), s.GetJob().GetScriptPath()))
	env.setIfAny("LOADL_STEP_ARGS", strings.Join(s.Arguments(), " "))
	env.set("LOADL_STEP_INITDIR", paths.Directory)
	env.set("LOADL_STEP_IN", paths.Input)
	env.set("LOADL_STEP_OUT", paths.Output)
	env.set("LOADL_STEP_ERR", paths.Error)
	env.set("LOADL_STEP_TYPE", "SERIAL")
	if s.Launch().GetParallel() || len(hosts) > 1 {
		env.set("LOADL_STEP_TYPE", "PARALLEL")
	}
	env.number("LOADL_TOTAL_TASKS", uint64(len(hosts)))
	env.setIfAny("LOADL_PROCESSOR_LIST", strings.Join(hosts, " "))
	env.set("LOADL_HOSTFILE", s.HostFile)
}

// slurm's variables are set for jobs of every dialect, so that MPI libraries find the nodes and start through srun.
func (s *Step) slurm(env *environment, hosts []string) {
	request, shares := s.GetStep().GetRequest(), s.GetShares()
	nodes, tasks, cpus := make([]string, len(shares)), make([]uint32, len(shares)), make([]uint32, len(shares))
	for i, share := range shares {
		nodes[i], tasks[i], cpus[i] = share.GetNode(), share.GetTasks(), share.GetCpus()
	}
	twice := func(name, oldName, value string) {
		env.setIfAny(name, value)
		env.setIfAny(oldName, value)
	}
	id := strconv.FormatUint(s.ID.Job, 10)
	if s.GetJob().GetArray() != nil {
		// Scripts name scratch directories after it, and cancel it: it must be this task's alone.
		id += "_" + strconv.FormatUint(uint64(s.GetArrayIndex()), 10)
	}
	twice("SLURM_JOB_ID", "SLURM_JOBID", id)
	twice("SLURM_JOB_NODELIST", "SLURM_NODELIST", hostlist.Compress(nodes))
	twice("SLURM_JOB_NUM_NODES", "SLURM_NNODES", strconv.Itoa(len(nodes)))
	twice("SLURM_NTASKS", "SLURM_NPROCS", strconv.Itoa(len(hosts)))
	env.set("SLURM_CLUSTER_NAME", s.GetCluster())
	env.set("SLURM_JOB_NAME", s.jobName())
	env.set("SLURM_JOB_USER", s.GetUser())
	env.number("SLURM_JOB_UID", uint64(s.Account.UID))
	env.number("SLURM_JOB_GID", uint64(s.Account.GID))
	env.setIfAny("SLURM_JOB_PARTITION", request.GetClass())
	env.setIfAny("SLURM_JOB_ACCOUNT", request.GetAccount())
	env.setIfAny("SLURM_JOB_QOS", request.GetQos())
	env.setIfAny("SLURM_JOB_RESERVATION", request.GetReservation())
	env.setIfAny("SLURM_JOB_GPUS", commaList(s.GPUs))
	env.set("SLURM_SUBMIT_DIR", s.GetJob().GetSubmitDir())
	env.set("SLURM_SUBMIT_HOST", s.GetJob().GetSubmitHost())
	env.set("SLURM_TASKS_PER_NODE", runLengths(tasks))
	env.set("SLURM_JOB_CPUS_PER_NODE", runLengths(cpus))
	env.number("SLURM_CPUS_ON_NODE", uint64(s.Share().GetCpus()))
	cpusPerTask := uint64(max(request.GetCpusPerTask(), 1))
	env.number("SLURM_CPUS_PER_TASK", cpusPerTask)
	env.numberIfAny("SLURM_NTASKS_PER_NODE", uint64(request.GetTasksPerNode()))
	env.numberIfAny("SLURM_MEM_PER_NODE", request.GetMemoryPerNodeMb())
	env.numberIfAny("SLURM_MEM_PER_CPU", request.GetMemoryPerTaskMb()/cpusPerTask)
	env.numberIfAny("SLURM_GPUS_ON_NODE", uint64(len(s.GPUs)))
	env.numberIfAny("SLURM_RESTART_COUNT", uint64(s.ID.Attempt-1))
	env.set("SLURMD_NODENAME", s.Share().GetNode())
	env.number("SLURM_NODEID", uint64(s.NodeIndex))
	env.set("SLURM_PROCID", "0")
	env.set("SLURM_LOCALID", "0")
	env.set("SLURM_GTIDS", "0")
	if s.GetJob().GetDialect() == pb.Dialect_DIALECT_SLURM && !s.Launch().GetInteractive() {
		env.set("ENVIRONMENT", "BATCH")
		env.set("HOSTNAME", s.Share().GetNode())
	}
	if ranges := s.GetJob().GetArray().GetRanges(); len(ranges) > 0 {
		array := s.GetJob().GetArray()
		env.number("SLURM_ARRAY_JOB_ID", s.ID.Job)
		env.number("SLURM_ARRAY_TASK_ID", uint64(s.GetArrayIndex()))
		env.number("SLURM_ARRAY_TASK_COUNT", array.Size())
		env.number("SLURM_ARRAY_TASK_MIN", uint64(ranges[0].GetFirst()))
		env.number("SLURM_ARRAY_TASK_MAX", uint64(array.Index(uint32(array.Size()-1))))
		env.number("SLURM_ARRAY_TASK_STEP", uint64(max(ranges[0].GetStride(), 1)))
	}
}

// runLengths writes a number for each node as Slurm does: 2,2,2,1 is "2(x3),1".
func runLengths(counts []uint32) string {
	var runs []string
	for start, end := 0, 0; start < len(counts); start = end {
		for end < len(counts) && counts[end] == counts[start] {
			end++
		}
		if end-start > 1 {
			runs = append(runs, fmt.Sprintf("%d(x%d)", counts[start], end-start))
		} else {
			runs = append(runs, strconv.Itoa(int(counts[start])))
		}
	}
	return strings.Join(runs, ",")
}

func (s *Step) moab(env *environment, hosts []string) {
	request := s.GetStep().GetRequest()
	env.set("PBS_ENVIRONMENT", "PBS_BATCH")
	env.number("PBS_JOBID", s.ID.Job)
	env.number("MOAB_JOBID", s.ID.Job)
	env.set("PBS_JOBNAME", s.jobName())
	env.setIfAny("PBS_QUEUE", request.GetClass())
	env.set("PBS_NODEFILE", s.HostFile)
	env.set("PBS_O_WORKDIR", s.GetJob().GetSubmitDir())
	env.set("PBS_O_HOST", s.GetJob().GetSubmitHost())
	env.number("PBS_NUM_NODES", uint64(len(s.GetShares())))
	env.number("PBS_NUM_PPN", uint64(s.GetShares()[0].GetTasks()))
	env.number("PBS_NP", uint64(len(hosts)))
	env.numberIfAny("PBS_WALLTIME", uint64(max(request.GetWallLimitS(), 0)))
	if s.GetJob().GetArray() != nil {
		env.number("PBS_ARRAYID", uint64(s.GetArrayIndex()))
		env.number("MOAB_JOBARRAYINDEX", uint64(s.GetArrayIndex()))
	}
}
