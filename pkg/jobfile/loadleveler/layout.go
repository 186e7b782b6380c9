package loadleveler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// BlueGene is the one job_type that is kept as a hint, so that llq can pick such steps out.
const BlueGene = "bluegene"

var layoutKeywords = []string{
	"task_geometry", "bg_size", "min_processors", "max_processors", "node", "tasks_per_node", "total_tasks", "blocking", "first_node_tasks",
}

func (p *parser) has(keyword string) bool {
	s := p.settings[keyword]
	return s != nil && s.value != ""
}

// exclude refuses a step that gives a keyword together with any of the others.
func (p *parser) exclude(keyword string, others ...string) {
	if !p.has(keyword) {
		return
	}
	for _, other := range others {
		if p.has(other) {
			p.refusef(keyword, "cannot be given with %s (line %d): keep one of them", other, p.lineOf(other))
		}
	}
}

// layout says how many tasks run where, in one of the four forms of a Request.
func (p *parser) layout(step *pb.StepSpec) {
	request := step.Request
	jobType := p.word("job_type", "serial", "parallel", "mpich", BlueGene, "pvm3")
	step.Launch.Parallel = jobType != "serial"
	if jobType == BlueGene {
		p.hint(step, "job_type", jobType)
	}
	p.exclude("task_geometry", layoutKeywords[1:]...)
	p.exclude("bg_size", "min_processors", "max_processors", "node")
	p.exclude("node", "min_processors", "max_processors")
	if !strings.EqualFold(p.text("blocking"), "unlimited") { // which real files leave beside node, where it adds nothing
		p.exclude("blocking", "bg_size", "min_processors", "max_processors", "node", "tasks_per_node")
	}
	p.exclude("first_node_tasks", "total_tasks")

	if geometry := p.text("task_geometry"); geometry != "" {
		if !step.Launch.Parallel {
			p.refusef("task_geometry", "a serial step has one task: add # @ job_type = parallel")
		}
		var err error
		request.NodeTasks, step.Launch.TaskIds, err = parseGeometry(geometry)
		p.check("task_geometry", err)
		return
	}
	p.spread(request)
	if _, most := Tasks(request); most > 1 && !step.Launch.Parallel {
		keyword := layoutKeywords[slices.IndexFunc(layoutKeywords, p.has)]
		if p.has("job_type") {
			p.refusef(keyword, "asks for %d tasks, but job_type on line %d is serial: make it parallel", most, p.lineOf("job_type"))
		}
		p.warnf(p.lineOf(keyword), "the step has %d tasks and no job_type, and is taken as parallel", most)
		step.Launch.Parallel = true
	}
}

func (p *parser) spread(request *pb.Request) {
	least, most := p.nodeRange()
	perNode, total := p.count("tasks_per_node"), p.count("total_tasks")
	switch {
	case total == 0:
		if p.has("blocking") {
			p.refusef("blocking", "needs total_tasks, to say how many tasks to place")
		}
		request.MinNodes, request.MaxNodes, request.TasksPerNode = max(least, 1), max(most, 1), max(perNode, 1)
		p.firstNode(request)
		return
	case least != most:
		p.refusef("total_tasks", "cannot be given with a range of nodes: give one number of nodes, or tasks_per_node")
	case least == 0 && perNode == 0:
		if !strings.EqualFold(p.text("blocking"), "unlimited") {
			request.Blocking = p.count("blocking")
		}
	case least == 0:
		least = (total + perNode - 1) / perNode
	case perNode != 0 && uint64(least)*uint64(perNode) != uint64(total):
		p.refusef("total_tasks", "is %d, but %d nodes (line %d) of %d tasks (line %d) make %d: keep two of the three",
			total, least, p.lineOf("node"), perNode, p.lineOf("tasks_per_node"), uint64(least)*uint64(perNode))
	case perNode != 0:
		p.warnf(p.lineOf("total_tasks"), "node, tasks_per_node and total_tasks are all given; any two are enough")
	case total < least:
		p.refusef("total_tasks", "%d tasks would leave some of the %d nodes empty: ask for fewer nodes", total, least)
	}
	request.MinNodes, request.MaxNodes, request.TotalTasks = least, least, total
}

// nodeRange returns zeros if the step does not say how many nodes it wants.
func (p *parser) nodeRange() (least, most uint32) {
	keyword := "max_processors"
	least, most = cmp.Or(p.count("bg_size"), p.count("min_processors")), p.count("max_processors")
	if value := p.text("node"); value != "" {
		keyword = "node"
		side := func(text string) uint32 {
			if trim(text) == "" {
				return 0
			}
			n, err := jobfile.Count(text, 1)
			p.check(keyword, err)
			return n
		}
		first, second, _ := strings.Cut(value, ",")
		least, most = max(side(first), 1), side(second)
	}
	if most == 0 {
		return least, least
	}
	if least > most {
		p.refusef(keyword, "the least number of nodes, %d, is above the most, %d", least, most)
	}
	return max(least, 1), most
}

func (p *parser) firstNode(request *pb.Request) {
	first := p.count("first_node_tasks")
	if first == 0 {
		return
	}
	if request.MinNodes != request.MaxNodes {
		p.refusef("first_node_tasks", "cannot be given with a range of nodes: give one number")
	}
	if p.spend(int(request.MinNodes) * 4) {
		request.NodeTasks = slices.Repeat([]uint32{request.TasksPerNode}, int(request.MinNodes))
		request.NodeTasks[0] = first
		request.MinNodes, request.MaxNodes, request.TasksPerNode = 0, 0, 0
	}
}

// parseGeometry reads {(0,1) (3) (2)}: the number of tasks on each node, and their ids in that order.
func parseGeometry(text string) (nodeTasks, ids []uint32, err error) {
	malformed := errors.New("write one group of task ids for each node, such as {(0,1) (2)}")
	rest, opened := strings.CutPrefix(text, "{")
	rest, closed := strings.CutSuffix(rest, "}")
	if !opened || !closed || trim(rest) == "" {
		return nil, nil, malformed
	}
	for rest = trim(rest); rest != ""; rest = strings.TrimLeft(rest, ","+blanks) {
		var group string
		group, rest, closed = strings.Cut(rest, ")")
		if group, opened = strings.CutPrefix(group, "("); !opened || !closed {
			return nil, nil, malformed
		}
		before := len(ids)
		for word := range strings.SplitSeq(group, ",") {
			id, err := jobfile.Count(word, 0)
			if err != nil {
				return nil, nil, err
			}
			ids = append(ids, id)
		}
		nodeTasks = append(nodeTasks, uint32(len(ids)-before))
	}
	for want, id := range slices.Sorted(slices.Values(ids)) {
		if int(id) < want {
			return nil, nil, fmt.Errorf("task id %d is given twice: list each id once", id)
		}
		if int(id) > want {
			return nil, nil, fmt.Errorf("task id %d is missing: the ids must run from 0 to %d", want, len(ids)-1)
		}
	}
	return nodeTasks, ids, nil
}

// Nodes returns how many nodes a request may get; zeros if the scheduler chooses.
func Nodes(request *pb.Request) (least, most uint32) {
	if n := uint32(len(request.GetNodeTasks())); n > 0 {
		return n, n
	}
	return request.GetMinNodes(), request.GetMaxNodes()
}

// Tasks returns how many tasks a request may get.
func Tasks(request *pb.Request) (least, most uint64) {
	total := uint64(request.GetTotalTasks())
	if total == 0 {
		for _, tasks := range request.GetNodeTasks() {
			total += uint64(tasks)
		}
	}
	if total > 0 {
		return total, total
	}
	perNode := uint64(request.GetTasksPerNode())
	return perNode * uint64(request.GetMinNodes()), perNode * uint64(request.GetMaxNodes())
}
