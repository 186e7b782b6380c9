package jobenv

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/services/node-agent/internal/contain"
)

// PMIDescriptor is where a task finds its PMI server.
const PMIDescriptor = 3

// Allocation is the variables that describe the job to a shell on another host.
func (s *Step) Allocation() []string {
	env := newEnvironment()
	s.describe(env)
	for _, local := range []string{
		"BALLAST_SOCKET", "BALLAST_NODE", "BALLAST_GPUS", "CUDA_VISIBLE_DEVICES", contain.TagVariable, "LOADL_HOSTFILE", "PBS_NODEFILE",
		"SLURMD_NODENAME", "SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_CPUS_ON_NODE",
	} {
		env.unset(local)
	}
	return env.list
}

// Tasks returns the environment of each of a launch's tasks on this node.
func (s *Step) Tasks(start *pb.TaskStart) [][]string {
	env := newEnvironment()
	if !start.GetWholeEnvironment() {
		s.login(env)
	}
	for _, variable := range start.GetEnvironment() {
		if name, value, valid := strings.Cut(variable, "="); valid {
			env.set(name, value)
		}
	}
	s.findCommands(env)
	// A script may have chosen a TMPDIR for its tasks. A login host's, or another node's private one, is of no use here.
	if theirs := env.get("TMPDIR"); theirs == "" || s.Launch().GetInteractive() || filepath.Base(theirs) == filepath.Base(s.TmpDir) {
		env.set("TMPDIR", s.TmpDir)
	}
	s.describe(env)
	s.describeLaunch(env, start)

	all := make([][]string, len(start.GetTasks()))
	for local, task := range start.GetTasks() {
		rank := uint64(task.GetRank())
		env.number("BALLAST_RANK", rank)
		env.number("SLURM_PROCID", rank)
		env.number("MP_CHILD", rank)
		env.number("SLURM_LOCALID", uint64(local))
		if start.GetPmi() {
			env.number("PMI_RANK", rank)
		}
		all[local] = slices.Clone(env.list)
	}
	return all
}

func (s *Step) describeLaunch(env *environment, start *pb.TaskStart) {
	layout := start.GetLayout()
	size, counts := uint64(len(layout.GetNodeOfRank())), make([]uint32, len(layout.GetNodes()))
	for _, node := range layout.GetNodeOfRank() {
		counts[node]++
	}
	for _, name := range []string{"BALLAST_TASKS", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS", "MP_PROCS"} {
		env.number(name, size)
	}
	env.number("SLURM_STEP_ID", uint64(layout.GetNumber()))
	env.number("SLURM_STEPID", uint64(layout.GetNumber()))
	env.number("SLURM_NNODES", uint64(len(counts)))
	env.number("SLURM_STEP_NUM_NODES", uint64(len(counts)))
	env.number("SLURM_CPUS_PER_TASK", uint64(layout.GetCpusPerTask()))
	env.set("SLURM_NODEID", strconv.Itoa(slices.Index(layout.GetNodes(), s.Share().GetNode())))
	env.setIfAny("SLURM_STEP_NODELIST", hostlist.Compress(layout.GetNodes()))
	env.set("SLURM_STEP_TASKS_PER_NODE", runLengths(counts))
	var ranks []int
	for _, task := range start.GetTasks() {
		ranks = append(ranks, int(task.GetRank()))
	}
	env.set("SLURM_GTIDS", commaList(ranks))

	for _, name := range []string{"PMI_FD", "PMI_RANK", "PMI_SIZE"} {
		env.unset(name)
	}
	if env.get(openMPITransport) == openMPIRefusal {
		env.unset(openMPITransport)
	}
	if start.GetPmi() {
		env.number("PMI_FD", PMIDescriptor)
		env.number("PMI_SIZE", size)
		if size > 1 {
			env.set(openMPITransport, openMPIRefusal)
		}
	}
}

// Open MPI does not speak PMI, and without its own launcher each task would run as a program of
// one rank. Asked for a transport that it lacks, it stops in MPI_Init and prints the name.
const (
	openMPITransport = "OMPI_MCA_pml"
	openMPIRefusal   = "start_Open_MPI_with_mpirun_not_srun_or_poe"
)
