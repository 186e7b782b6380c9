package slurm

import "github.com/ballast-sched/ballast/pkg/jobfile/slurm"

// Version is what srun and salloc print. MPI launchers read it.
const Version = "slurm " + release

// NewOptions returns options that are read as sbatch reads them, for srun and salloc.
func NewOptions() *slurm.Options { return slurm.NewOptions(caller(false)) }
