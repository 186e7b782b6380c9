package admission

import (
	"cmp"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// Far above any real job, and low enough that no product of them overflows.
const (
	maxTasks      = 1 << 24
	maxPerTask    = 1 << 16
	maxAmount     = 1 << 36
	maxResources  = 64
	maxWallLimitS = 100 * 365 * 24 * 3600
)

func checkRequest(r *pb.Request) error {
	r.CpusPerTask = max(r.GetCpusPerTask(), 1)
	if limit := r.GetWallLimitS(); limit < -1 || limit > maxWallLimitS {
		return pb.Invalid.Errorf("a wall limit of %d seconds is out of range", limit)
	}
	if max(r.GetCpusPerTask(), r.GetGpusPerTask(), r.GetGpusPerNode()) > maxPerTask || max(r.GetMemoryPerTaskMb(), r.GetMemoryPerNodeMb()) > maxAmount {
		return pb.Invalid.Errorf("the step asks for more CPUs, GPUs or memory than any node can have: check the units")
	}
	return cmp.Or(
		checkName("class", r.GetClass()), checkName("account", r.GetAccount()), checkName("group", r.GetGroup()),
		checkName("QOS", r.GetQos()), checkName("reservation", r.GetReservation()), checkName("architecture", r.GetArch()),
		checkText("requirements", r.GetRequirements()), checkText("preferences", r.GetPreferences()),
		checkResources(r.GetResources()), normaliseLayout(r),
	)
}

func checkResources(amounts []*pb.Amount) error {
	if len(amounts) > maxResources {
		return pb.OverLimit.Errorf("the step names %d resources, and %d is the most", len(amounts), maxResources)
	}
	for i, amount := range amounts {
		if amount.GetCount() > maxAmount {
			return pb.Invalid.Errorf("%d of resource %q is out of range", amount.GetCount(), amount.GetName())
		}
		if slices.ContainsFunc(amounts[:i], func(other *pb.Amount) bool { return other.GetName() == amount.GetName() }) {
			return pb.Invalid.Errorf("resource %q is asked for twice: give it once", amount.GetName())
		}
		if err := checkName("resource", amount.GetName()); err != nil {
			return err
		}
	}
	return nil
}

// normaliseLayout brings a request to one of the four forms that pb.Request lists.
func normaliseLayout(r *pb.Request) error {
	if len(r.GetNodeTasks()) > 0 {
		return checkGeometry(r)
	}
	if r.GetMaxNodes() > 0 {
		r.MinNodes = max(r.GetMinNodes(), 1)
	}
	r.MaxNodes = cmp.Or(r.GetMaxNodes(), r.GetMinNodes())
	switch {
	case r.GetMinNodes() > r.GetMaxNodes():
		return pb.Invalid.Errorf("the least number of nodes, %d, is above the greatest, %d", r.GetMinNodes(), r.GetMaxNodes())
	case r.GetTotalTasks() > maxTasks || uint64(max(r.GetMaxNodes(), 1))*uint64(max(r.GetTasksPerNode(), 1)) > maxTasks:
		return tooManyTasks()
	case r.GetBlocking() > 0 && (r.GetTotalTasks() == 0 || r.GetMinNodes() > 0 || r.GetTasksPerNode() > 0):
		return pb.Invalid.Errorf("blocking needs a total of tasks, and no count of nodes or of tasks per node")
	case r.GetTotalTasks() == 0:
		r.MinNodes, r.MaxNodes, r.TasksPerNode = max(r.GetMinNodes(), 1), max(r.GetMaxNodes(), 1), max(r.GetTasksPerNode(), 1)
		return nil
	}
	return normaliseTotal(r)
}

func normaliseTotal(r *pb.Request) error {
	total, perNode := r.GetTotalTasks(), r.GetTasksPerNode()
	if r.GetMinNodes() == 0 {
		if perNode == 0 && total > 1 {
			return nil
		}
		perNode = max(perNode, 1)
		r.MinNodes = (total + perNode - 1) / perNode
		r.MaxNodes, r.Blocking = r.GetMinNodes(), 0
	}
	nodes := r.GetMinNodes()
	switch {
	case nodes != r.GetMaxNodes():
		return pb.Invalid.Errorf("a total of tasks needs one number of nodes, not %d to %d: give tasks per node in its place", nodes, r.GetMaxNodes())
	case total < nodes:
		return pb.Invalid.Errorf("%d tasks cannot use %d nodes: ask for fewer nodes", total, nodes)
	case perNode > 0 && total > nodes*perNode:
		return pb.Invalid.Errorf("%d tasks do not fit %d nodes at %d a node: leave one of the three out", total, nodes, perNode)
	case total%nodes == 0:
		r.TotalTasks, r.TasksPerNode = 0, total/nodes
	default:
		r.TasksPerNode = 0
	}
	return nil
}

func checkGeometry(r *pb.Request) error {
	total := uint64(0)
	for _, tasks := range r.GetNodeTasks() {
		total += uint64(tasks)
	}
	switch {
	case r.GetMinNodes()|r.GetMaxNodes()|r.GetTasksPerNode()|r.GetTotalTasks()|r.GetBlocking() != 0:
		return pb.Invalid.Errorf("a task geometry takes no other count of nodes or tasks: leave those out")
	case slices.Contains(r.GetNodeTasks(), 0):
		return pb.Invalid.Errorf("each node of a task geometry needs at least one task")
	case total > maxTasks:
		return tooManyTasks()
	}
	return nil
}

func tooManyTasks() error { return pb.OverLimit.Errorf("a step can have %d tasks at most", maxTasks) }
