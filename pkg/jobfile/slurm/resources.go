package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

type memoryScope int

const (
	perNode memoryScope = iota + 1
	perCPU
	perGPU
)

type memory struct {
	mb     uint64
	scope  memoryScope
	source int
}

type gpus struct {
	total, perNode, perTask uint32
	cpusEach, tasksEach     uint32
	// kind is matched against the nodes' features.
	kind string
}

func (o *Options) memoryOption(usage, help string, scope memoryScope) getopt.Option {
	return getopt.Func(usage, help, func(text string) error {
		if o.memory.scope != 0 && o.memory.scope != scope && o.memory.source == o.source {
			return errors.New("--mem, --mem-per-cpu and --mem-per-gpu are mutually exclusive: keep one")
		}
		bytes, err := jobfile.Size(text, jobfile.MB)
		o.memory = memory{jobfile.Megabytes(bytes), scope, o.source}
		return err
	})
}

func (o *Options) gpuOption(usage, help string, target *uint32) getopt.Option {
	return parsed(usage, help, target, o.gpuCount)
}

// gpuCount reads N, TYPE or TYPE:N.
func (o *Options) gpuCount(text string) (uint32, error) {
	kind, number, typed := strings.Cut(text, ":")
	if !typed {
		if kind, number = "", text; strings.Trim(text, "0123456789-") != "" {
			kind, number = text, "1"
		}
	}
	o.gpus.kind = kind
	return jobfile.Count(number, 0)
}

func (o *Options) setGres(list string) (err error) {
	o.counters, o.gpus.perNode = nil, 0
	seenGPUs := false
	for _, item := range getopt.Split(list) {
		name, amount, counted := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(item, "gres:"), "gres/"), ":")
		if !counted {
			amount = "1"
		}
		switch {
		case strings.EqualFold(name, "none"):
		case strings.EqualFold(name, "gpu") && seenGPUs:
			return errors.New("one job cannot have GPUs of several types: name one")
		case strings.EqualFold(name, "gpu"):
			o.gpus.perNode, err = o.gpuCount(amount)
			seenGPUs = true
		default:
			var n int64
			if n, err = jobfile.Size(amount, 1); n > 0 {
				o.counters = append(o.counters, &pb.Amount{Name: name, Count: uint64(n), Per: pb.Per_PER_NODE})
			}
		}
		if err != nil {
			return fmt.Errorf("%s is not like gpu:2, gpu:TYPE:2 or NAME:COUNT", jobfile.Quote(item))
		}
	}
	return nil
}

func ceilDiv(a, b uint32) uint32 { return uint32((uint64(a) + uint64(b) - 1) / uint64(b)) }

// times multiplies without wrapping round, so that an absurd request stays one and is refused.
func times(a, b uint32) uint32 { return uint32(min(uint64(a)*uint64(b), math.MaxInt32)) }

// resources completes a request with all that depends on several options.
func (o *Options) resources(request *pb.Request) error {
	o.Nodes = slices.Compact(slices.Sorted(slices.Values(o.Nodes)))
	for _, step := range []func(*pb.Request) error{o.layout, o.spreadGPUs, o.sizeTasks, o.sizeMemory, o.requirements} {
		if err := step(request); err != nil {
			return err
		}
	}
	request.Resources = slices.Concat(o.counters, o.licences)
	return nil
}

// nodesImplied is the count of nodes that options other than --nodes call for.
func (o *Options) nodesImplied() uint32 {
	switch {
	case len(o.Nodes) > 0:
		return uint32(len(o.Nodes))
	case o.gpus.total > 0 && o.gpus.perNode > 0:
		return ceilDiv(o.gpus.total, o.gpus.perNode)
	case o.TasksPerNode > 0:
		return ceilDiv(max(o.Tasks, 1), o.TasksPerNode)
	}
	return 0
}

func (o *Options) tasksImplied(nodes uint32) uint32 {
	switch {
	case o.gpus.perTask > 0:
		return o.gpus.total / o.gpus.perTask
	case o.gpus.tasksEach > 0:
		return times(o.gpus.tasksEach, cmp.Or(o.gpus.total, times(o.gpus.perNode, max(nodes, 1))))
	}
	return 0
}

func (o *Options) layout(request *pb.Request) error {
	least, most := cmp.Or(o.MinNodes, o.nodesImplied()), cmp.Or(o.MaxNodes, o.nodesImplied())
	tasks := cmp.Or(o.Tasks, o.tasksImplied(least))
	if listed := uint32(len(o.Nodes)); listed > 0 {
		if least > listed {
			return fmt.Errorf("--nodelist names %d of the %d nodes asked for: name all of them, or none", listed, least)
		}
		most = min(most, listed)
	}
	switch {
	case tasks == 0:
		request.MinNodes, request.MaxNodes, request.TasksPerNode = max(least, 1), max(most, 1), max(o.TasksPerNode, 1)
		return nil
	case least == 0 && tasks > 1:
		request.TotalTasks = tasks
		return nil
	case tasks < least:
		o.warnf("%d tasks cannot fill %d nodes, so the job asks for %d", tasks, least, tasks)
	}
	// A count of tasks goes with one count of nodes, so a range is settled here.
	nodes := most
	if o.TasksPerNode > 0 {
		nodes = max(least, ceilDiv(tasks, o.TasksPerNode))
		if nodes > most {
			return fmt.Errorf("%d tasks do not fit on %d nodes at %d a node: change --ntasks, --nodes or --ntasks-per-node", tasks, most, o.TasksPerNode)
		}
	} else if o.useMinNodes {
		nodes = least
	}
	nodes = min(max(nodes, 1), tasks)
	request.MinNodes, request.MaxNodes, request.TotalTasks = nodes, nodes, tasks
	if tasks%nodes == 0 {
		request.TasksPerNode, request.TotalTasks = tasks/nodes, 0
	}
	return nil
}

// Tasks is the number of tasks that a request has on its fewest nodes.
func Tasks(request *pb.Request) (tasks uint32) {
	for _, n := range request.GetNodeTasks() {
		tasks += n
	}
	return cmp.Or(tasks, request.GetTotalTasks(), times(request.GetMinNodes(), request.GetTasksPerNode()), 1)
}

func (o *Options) spreadGPUs(request *pb.Request) error {
	g, tasks, nodes := o.gpus, Tasks(request), request.GetMinNodes()
	if g.total == 0 && g.tasksEach > 0 {
		g.total = ceilDiv(tasks, g.tasksEach)
	}
	switch {
	case g.perNode > 0 && g.perTask > 0 && g.perNode >= times(g.perTask, ceilDiv(tasks, max(nodes, 1))):
		request.GpusPerNode = g.perNode
	case g.perTask > 0 || g.perNode > 0 || g.total == 0:
		if request.GpusPerTask = g.perTask; g.perTask == 0 {
			request.GpusPerNode = g.perNode
		}
	case nodes == 0 && g.total%tasks == 0:
		request.GpusPerTask = g.total / tasks
	case nodes == 0:
		request.MinNodes, request.MaxNodes, request.TasksPerNode, request.TotalTasks = 1, 1, tasks, 0
		request.GpusPerNode = g.total
	case g.total%nodes == 0:
		request.MaxNodes, request.GpusPerNode = nodes, g.total/nodes
	case g.total%tasks == 0:
		request.MaxNodes, request.GpusPerTask = nodes, g.total/tasks
	default:
		return fmt.Errorf("%d GPUs cannot be spread evenly over %d nodes: use --gpus-per-node or --gpus-per-task", g.total, nodes)
	}
	return nil
}

func (o *Options) sizeTasks(request *pb.Request) error {
	fewestOnNode := max(request.GetTasksPerNode(), 1)
	if request.GetTotalTasks() > 0 && request.GetMinNodes() > 0 {
		fewestOnNode = request.GetTotalTasks() / request.GetMinNodes()
	}
	request.CpusPerTask = o.CPUsPerTask
	if each := o.gpus.cpusEach; each > 0 {
		if o.CPUsPerTask > 0 {
			return errors.New("--cpus-per-gpu and --cpus-per-task are mutually exclusive: keep one")
		}
		request.CpusPerTask = cmp.Or(times(each, request.GetGpusPerTask()), ceilDiv(times(each, request.GetGpusPerNode()), fewestOnNode))
	}
	request.CpusPerTask = max(request.GetCpusPerTask(), ceilDiv(o.minCPUs, fewestOnNode))
	return nil
}

func (o *Options) sizeMemory(request *pb.Request) error {
	mb := min(o.memory.mb, math.MaxUint32) // beyond any node, and safe to multiply
	switch {
	case o.memory.scope == perNode && mb == 0:
		// Only an exclusive job holds all of a node's memory.
		request.Sharing = pb.Sharing_SHARING_EXCLUSIVE
	case o.memory.scope == perNode:
		request.MemoryPerNodeMb = mb
	case o.memory.scope == perCPU:
		request.MemoryPerTaskMb = mb * uint64(max(request.GetCpusPerTask(), 1))
	case o.memory.scope == perGPU && request.GetGpusPerNode()+request.GetGpusPerTask() == 0:
		return errors.New("--mem-per-gpu needs GPUs: add --gpus, or use --mem")
	case o.memory.scope == perGPU:
		request.MemoryPerNodeMb, request.MemoryPerTaskMb = mb*uint64(request.GetGpusPerNode()), mb*uint64(request.GetGpusPerTask())
	}
	return nil
}

func (o *Options) requirements(request *pb.Request) error {
	parts := []string{o.constraint, o.disk}
	for _, test := range []struct {
		attribute, comparison string
		names                 []string
	}{{"Machine", "==", o.Nodes}, {"Machine", "!=", o.Excluded}, {"Feature", "==", getopt.Split(o.gpus.kind)}} {
		if len(test.names) > 0 {
			part, err := jobfile.Among(test.attribute, test.comparison, test.names...)
			if err != nil {
				return err
			}
			parts = append(parts, part)
		}
	}
	request.Requirements = jobfile.AllOf(parts...)
	return nil
}
