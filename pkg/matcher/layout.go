package matcher

import (
	"cmp"
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// size is what a node has when idle.
type size struct {
	total        amounts
	memoryPerCPU int64
}

// bounded keeps any product of two amounts within 64 bits.
func bounded[T uint32 | uint64](n T) int32 { return int32(min(n, math.MaxInt32)) }

func sizeOf(spec *pb.NodeSpec) size {
	total := amounts{bounded(spec.GetCpus()), bounded(spec.GetGpus()), int64(bounded(spec.GetMemoryMb()))}
	return size{total, total.memory / int64(max(total.cpus, 1))}
}

// demand is what a step needs of each node, whatever its number of nodes or tasks.
//
// Steps are placed in units of `chunk` tasks: a node's worth, a block, or a single task.
type demand struct {
	perTask, perNode amounts
	sharing          pb.Sharing
	chunk            int32
	// remainder is the size of a last, smaller block.
	remainder int32
	// stack lets several units share a node.
	stack         bool
	defaultMemory bool
}

// counterNeed is a need for a named counter.
type counterNeed struct {
	name                      string
	perTask, perNode, perStep int64
}

func (c counterNeed) total(tasks, nodes int64) int64 {
	return c.perTask*tasks + c.perNode*nodes + c.perStep
}

// tier says that a step with groups of unequal size needs room for so many groups of at least this size.
type tier struct {
	tasks int32
	need  int64
}

// layout is a request as the matcher reads it.
type layout struct {
	demand
	// A step needs `units`, and takes up to maxUnits.
	units, maxUnits int64
	// tasks is the fewest it runs with.
	tasks int64
	*particulars
}

// particulars are what few requests have. The others share one empty value.
type particulars struct {
	counters, licences []counterNeed
	// groups are the tasks on each node, where they differ, and tiers the conditions that follow.
	groups []int32
	tiers  []tier
}

var noParticulars particulars

func layoutOf(r *pb.Request, rules *policy.Policy) layout {
	l := layout{demand: demand{
		perTask:       amounts{max(bounded(r.GetCpusPerTask()), 1), bounded(r.GetGpusPerTask()), int64(bounded(r.GetMemoryPerTaskMb()))},
		perNode:       amounts{0, bounded(r.GetGpusPerNode()), int64(bounded(r.GetMemoryPerNodeMb()))},
		sharing:       r.GetSharing(),
		defaultMemory: r.GetMemoryPerTaskMb() == 0 && r.GetMemoryPerNodeMb() == 0,
	}, particulars: &noParticulars}
	if len(r.GetResources())+len(r.GetNodeTasks()) > 0 || r.GetBlocking() > 1 || r.GetMinNodes() > 1 && r.GetTotalTasks() > 0 {
		l.particulars = &particulars{}
	}
	perNode := l.readCounters(r, rules) || l.perNode != amounts{} || l.sharing == pb.Sharing_SHARING_EXCLUSIVE
	total, nodes := bounded(r.GetTotalTasks()), bounded(r.GetMinNodes())
	switch {
	case len(r.GetNodeTasks()) > 0:
		for _, tasks := range r.GetNodeTasks() {
			l.groups = append(l.groups, max(bounded(tasks), 1))
		}
		l.readGroups()
	case total > 0 && nodes == 0:
		l.chunk, l.stack, l.tasks = min(max(bounded(r.GetBlocking()), 1), total), true, int64(total)
		l.units, l.remainder = int64(total/l.chunk), total%l.chunk
		if l.remainder > 0 {
			l.tiers = []tier{{l.chunk, l.units}}
			l.units++
		}
	case total > nodes && total%nodes != 0 && r.GetTasksPerNode() == 0 && nodes <= maxNodes:
		l.groups = slices.Repeat([]int32{total / nodes}, int(nodes))
		for i := range total % nodes {
			l.groups[i]++
		}
		l.readGroups()
	default:
		l.chunk = cmp.Or(bounded(r.GetTasksPerNode()), total/max(nodes, 1), 1)
		l.units, l.maxUnits = int64(max(nodes, 1)), int64(r.GetMaxNodes())
		l.tasks = l.units * int64(l.chunk)
		l.stack = rules.Scheduler.NodeMatch == policy.Auto && !perNode
	}
	l.maxUnits = max(l.maxUnits, l.units)
	return l
}

// readCounters says whether any counter is needed for each node.
func (l *layout) readCounters(r *pb.Request, rules *policy.Policy) (perNode bool) {
	for _, amount := range r.GetResources() {
		list := &l.counters
		_, licence := rules.Licences[amount.GetName()]
		if licence {
			list = &l.licences
		}
		count := int64(bounded(amount.GetCount()))
		i := slices.IndexFunc(*list, func(c counterNeed) bool { return c.name == amount.GetName() })
		if count == 0 {
			continue
		} else if i < 0 {
			i, *list = len(*list), append(*list, counterNeed{name: amount.GetName()})
		}
		switch need := &(*list)[i]; {
		case amount.GetPer() == pb.Per_PER_TASK:
			need.perTask = min(need.perTask+count, math.MaxInt32)
		case amount.GetPer() == pb.Per_PER_NODE || !licence:
			need.perNode, perNode = min(need.perNode+count, math.MaxInt32), true
		default:
			need.perStep += count
		}
	}
	return perNode
}

func (l *layout) readGroups() {
	sorted := slices.Sorted(slices.Values(l.groups))
	l.chunk, l.units = sorted[0], int64(len(sorted))
	for i, tasks := range sorted {
		if l.tasks += int64(tasks); i > 0 && tasks != sorted[i-1] {
			l.tiers = append(l.tiers, tier{tasks, int64(len(sorted) - i)})
		}
	}
	if len(l.tiers) == 0 {
		l.groups = nil
	}
}

// cpus is the fewest CPUs that the step runs with.
func (l *layout) cpus() int64 { return min(l.tasks, math.MaxInt32) * int64(l.perTask.cpus) }

// nodes is the fewest nodes that the step runs on.
func (l *layout) nodes() int64 {
	if l.stack {
		return 1
	}
	return l.units
}

func (d *demand) memoryPerTask(s *size) int64 {
	if d.defaultMemory {
		return s.memoryPerCPU * int64(d.perTask.cpus)
	}
	return d.perTask.memory
}

// tasksIn is how many tasks fit in what a node has free.
func (d *demand) tasksIn(s *size, free amounts) int32 {
	if free.cpus < d.perTask.cpus || d.sharing == pb.Sharing_SHARING_EXCLUSIVE && (free.cpus < s.total.cpus || free.memory < s.total.memory) {
		return 0
	}
	tasks := fitIn(free.cpus/d.perTask.cpus, max(free.memory, 0)-d.perNode.memory, d.memoryPerTask(s))
	return fitIn(tasks, int64(max(free.gpus, 0)-d.perNode.gpus), int64(d.perTask.gpus))
}

// fitIn lowers a count of tasks to what an amount allows.
func fitIn(tasks int32, free, each int64) int32 {
	switch {
	case free < 0:
		return 0
	case int64(tasks)*each <= free:
		return tasks
	}
	return int32(free / each)
}

// tasksWhenIdle is how many tasks fit on an empty node.
func (l *layout) tasksWhenIdle(s *size, spec *pb.NodeSpec) int32 {
	tasks := l.tasksIn(s, s.total)
	for _, need := range l.counters {
		tasks = fitIn(tasks, countOf(spec.GetResources(), need.name)-need.perNode, need.perTask)
	}
	return tasks
}

func countOf(counters []*pb.Amount, name string) (count int64) {
	for _, counter := range counters {
		if counter.GetName() == name {
			count += int64(min(counter.GetCount(), math.MaxInt64>>8))
		}
	}
	return count
}

// share is what some tasks hold on a node that they fit on.
func (d *demand) share(s *size, tasks int32) amounts {
	share := d.perNode.plus(amounts{d.perTask.cpus * tasks, d.perTask.gpus * tasks, d.memoryPerTask(s) * int64(tasks)})
	if d.sharing == pb.Sharing_SHARING_EXCLUSIVE {
		share.cpus, share.memory = s.total.cpus, s.total.memory
	}
	return share
}

// plannedShare is what a booking takes. Nobody knows who will share a node, so a single-user step books all of it.
func (d *demand) plannedShare(s *size, tasks int32) amounts {
	share := d.share(s, tasks)
	if d.sharing == pb.Sharing_SHARING_SINGLE_USER {
		share.cpus = s.total.cpus
	}
	return share
}

// unitsIn is how many units a node with room for some tasks can take.
func (d *demand) unitsIn(tasks int32) int64 {
	units := d.groupsIn(tasks, d.chunk)
	if d.remainder > 0 && tasks%d.chunk >= d.remainder {
		units++
	}
	return units
}

func (d *demand) groupsIn(tasks, group int32) int64 {
	switch {
	case d.stack:
		return int64(tasks / group)
	case tasks >= group:
		return 1
	}
	return 0
}

// nextUseful is the least room, beyond that for some tasks, that would let a node take more.
func (l *layout) nextUseful(tasks int32) int64 {
	if l.stack {
		full := int64(tasks - tasks%l.chunk)
		if tasks%l.chunk < l.remainder {
			return full + int64(l.remainder)
		}
		return full + int64(l.chunk)
	}
	if tasks < l.chunk {
		return int64(l.chunk)
	}
	for _, tier := range l.tiers {
		if tasks < tier.tasks {
			return int64(tier.tasks)
		}
	}
	return math.MaxInt64
}

// tally adds up the room on some nodes, to tell whether a step fits on them.
type tally struct {
	*layout
	sum    int64
	byTier []int64
}

func (t *tally) reset(l *layout) {
	t.layout, t.sum = l, 0
	t.byTier = append(t.byTier[:0], make([]int64, len(l.tiers))...)
}

// add counts nodes with room for some tasks each. A negative count takes them out.
func (t *tally) add(tasks int32, nodes int64) {
	t.sum += nodes * t.unitsIn(tasks)
	for i, tier := range t.tiers {
		t.byTier[i] += nodes * t.groupsIn(tasks, tier.tasks)
	}
}

// have is how many of the step's units there is room for.
func (t *tally) have() int64 {
	have := t.sum
	for i, tier := range t.tiers {
		have = min(have, t.units-(tier.need-t.byTier[i]))
	}
	return have
}

func (t *tally) enough() bool { return t.have() >= t.units }

// spot is a node and a number of tasks: room for them, or the tasks placed there.
type spot struct {
	node  *node
	tasks int32
}

// assign places up to a number of units on rooms that suffice, the first preferred. It spoils the rooms.
func (l *layout) assign(into, rooms []spot, units int64) []spot {
	if l.groups != nil {
		return l.assignGroups(into, rooms)
	}
	remainder := l.remainder
	if remainder > 0 {
		units--
	}
	for _, room := range rooms {
		taken := min(l.groupsIn(room.tasks, l.chunk), units)
		tasks := int32(taken) * l.chunk
		if units -= taken; room.tasks-tasks >= remainder {
			tasks, remainder = tasks+remainder, 0
		}
		if tasks > 0 {
			into = append(into, spot{room.node, tasks})
		}
	}
	return into
}

// assignGroups places the largest groups first, so that a small one cannot take their only node.
func (l *layout) assignGroups(into, rooms []spot) []spot {
	into = append(into, make([]spot, len(l.groups))...)
	for i := len(l.tiers); i >= 0; i-- {
		tasks := l.chunk
		if i > 0 {
			tasks = l.tiers[i-1].tasks
		}
		next := 0
		for group := range l.groups {
			if l.groups[group] == tasks {
				for rooms[next].tasks < tasks {
					next++
				}
				into[group], rooms[next].tasks = spot{rooms[next].node, tasks}, 0
			}
		}
	}
	return into
}
