package loadleveler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Resource is one Name(count) of a list.
type Resource struct{ Name, Count string }

// ParseResources reads a list such as `ConsumableCpus(4) ConsumableMemory (2 gb)`.
func ParseResources(text string) ([]Resource, error) {
	var list []Resource
	for rest := trim(text); rest != ""; rest = strings.TrimLeft(rest, ",;"+blanks) {
		item, after, closed := strings.Cut(rest, ")")
		name, count, opened := strings.Cut(item, "(")
		if !opened || !closed || !isName(trim(name), ".-") {
			return nil, fmt.Errorf("%s is not of the form Name(count), such as ConsumableCpus(4) ConsumableMemory(2gb)", jobfile.Quote(rest))
		}
		list, rest = append(list, Resource{trim(name), trim(count)}), after
	}
	return list, nil
}

// Megabytes reads the count as an amount of memory, which must be above zero.
func (r Resource) Megabytes() (uint64, error) {
	bytes, err := jobfile.Size(r.Count, jobfile.MB)
	if err == nil && bytes == 0 {
		return 0, fmt.Errorf("%s must be above zero: give an amount or leave it out", r.Name)
	}
	return jobfile.Megabytes(bytes), err
}

// Number reads the count as a whole number of at least `least`.
func (r Resource) Number(least uint32) (uint32, error) {
	n, err := jobfile.Count(r.Count, 0)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", r.Name, err)
	}
	if n < least {
		return 0, fmt.Errorf("%s must be above zero: give a count or leave it out", r.Name)
	}
	return n, nil
}

// machineResources are what one of the three lists asks of the nodes themselves.
type machineResources struct {
	cpus, gpus uint32
	memoryMB   uint64
}

func (p *parser) resources(step *pb.StepSpec) {
	request := step.Request
	task := p.resourceList(step, "resources", pb.Per_PER_TASK)
	node := p.resourceList(step, "node_resources", pb.Per_PER_NODE)
	if p.resourceList(step, "step_resources", pb.Per_PER_UNSPECIFIED) != (machineResources{}) {
		p.refusef("step_resources", "takes only cluster-wide counters: ask for CPUs, memory and GPUs in resources or node_resources")
	}
	request.MemoryPerTaskMb, request.MemoryPerNodeMb = task.memoryMB, node.memoryMB
	request.GpusPerTask, request.GpusPerNode = task.gpus, node.gpus
	request.CpusPerTask = cmp.Or(task.cpus, p.affinity(step), p.count("parallel_threads"))
	if node.cpus > 0 {
		tasks := fewestTasksOnANode(request)
		if tasks == 0 {
			p.refusef("node_resources", "ConsumableCpus for each node needs a known number of tasks there: give node or tasks_per_node, or move it to resources")
			return
		}
		request.CpusPerTask = max(request.CpusPerTask, (node.cpus+tasks-1)/tasks)
	}
}

// fewestTasksOnANode is zero if the scheduler chooses.
func fewestTasksOnANode(request *pb.Request) uint32 {
	switch {
	case len(request.GetNodeTasks()) > 0:
		return slices.Min(request.GetNodeTasks())
	case request.GetTotalTasks() == 1:
		return 1
	case request.GetTotalTasks() > 0 && request.GetMinNodes() > 0:
		return request.GetTotalTasks() / request.GetMinNodes()
	}
	return request.GetTasksPerNode()
}

func (p *parser) resourceList(step *pb.StepSpec, keyword string, per pb.Per) (machine machineResources) {
	list, err := ParseResources(p.text(keyword))
	p.check(keyword, err)
	p.spend(len(list) * expansionCost)
	for _, resource := range list {
		switch name := strings.ToLower(resource.Name); name {
		case "consumablecpus":
			machine.cpus, err = resource.Number(1)
		case "consumablememory":
			machine.memoryMB, err = resource.Megabytes()
		case "consumablegpus", "gpus", "gpu":
			machine.gpus, err = resource.Number(0)
		case "consumablevirtualmemory", "consumablelargepagememory":
			_, err = resource.Megabytes()
			p.hint(step, resource.Name, resource.Count)
		default:
			if near := jobfile.Nearest(name, []string{"ConsumableCpus", "ConsumableMemory", "ConsumableVirtualMemory"}); near != "" {
				p.refusef(keyword, "%s is not a resource; did you mean %s?", resource.Name, near)
			}
			var count uint32
			if count, err = resource.Number(0); count > 0 {
				step.Request.Resources = append(step.Request.Resources, &pb.Amount{Name: resource.Name, Count: uint64(count), Per: per})
			}
		}
		p.check(keyword, err)
	}
	return machine
}

// affinity returns the count of core(n) or cpu(n), or zero.
func (p *parser) affinity(step *pb.StepSpec) uint32 {
	value := p.text("task_affinity")
	if value == "" {
		return 0
	}
	p.hint(step, "task_affinity", value)
	written := value
	if !strings.Contains(written, "(") {
		written += "(1)"
	}
	if list, _ := ParseResources(strings.ToLower(written)); len(list) == 1 && (list[0].Name == "core" || list[0].Name == "cpu") {
		count, err := list[0].Number(1)
		p.check("task_affinity", err)
		return count
	}
	p.refusef("task_affinity", "%s is not one of core, core(n), cpu and cpu(n)", jobfile.Quote(value))
	return 0
}
