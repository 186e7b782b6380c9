package limits

import "github.com/ballast-sched/ballast/pkg/pb"

// Demand is what a step holds, or would hold, in all. A node counts once for each step on it.
type Demand struct{ Nodes, CPUs, MemoryMB, GPUs int64 }

// resources is the number of a demand's amounts.
const resources = 4

// amounts follows the order of the policy's limits.
func (d Demand) amounts() [resources]int64 { return [...]int64{d.Nodes, d.CPUs, d.MemoryMB, d.GPUs} }

// DemandOf adds up a step's shares.
func DemandOf(shares []*pb.Share) Demand {
	demand := Demand{Nodes: int64(len(shares))}
	for _, share := range shares {
		demand.CPUs += int64(share.GetCpus())
		demand.MemoryMB += int64(share.GetMemoryMb())
		demand.GPUs += int64(share.GetGpus())
	}
	return demand
}

// Least is the smallest demand that an admitted request can come to.
func Least(request *pb.Request) Demand {
	nodes := max(int64(request.GetMinNodes()), int64(len(request.GetNodeTasks())), 1)
	var listed int64
	for _, tasks := range request.GetNodeTasks() {
		listed += int64(tasks)
	}
	tasks := max(int64(request.GetTotalTasks()), nodes*int64(request.GetTasksPerNode()), listed, nodes)
	return Demand{
		Nodes:    nodes,
		CPUs:     tasks * int64(max(request.GetCpusPerTask(), 1)),
		MemoryMB: max(tasks*int64(request.GetMemoryPerTaskMb()), nodes*int64(request.GetMemoryPerNodeMb())),
		GPUs:     max(tasks*int64(request.GetGpusPerTask()), nodes*int64(request.GetGpusPerNode())),
	}
}
