// Package layout places the tasks of a launch on the nodes of their job. It does no I/O.
package layout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ballast-sched/ballast/pkg/pb"
)

// MaxTasksPerNode is the most that a job can run at once on a node, unless it holds more CPUs there.
const MaxTasksPerNode = 1024

// Job is what tasks are placed in.
type Job struct {
	Shares      []*pb.Share
	CPUsPerTask uint32
	// TaskIDs are the job's own ranks, share by share, if it chose them.
	TaskIDs []uint32
}

// slot is a node that a launch may use.
type slot struct {
	share *pb.Share
	// room is how many tasks fit, and tasks how many it gets.
	room, tasks uint32
}

// Place lays a launch out on the CPUs that are not busy, counted by node. An error says why it does not fit.
func (j Job) Place(want *pb.TaskPlace, busy map[string]uint32) (*pb.TaskLayout, error) {
	cpus := cmp.Or(want.GetCpusPerTask(), j.CPUsPerTask, 1)
	slots, err := j.slots(want, cpus, busy)
	if err != nil {
		return nil, err
	}
	least, most := want.GetMinNodes(), want.GetMaxNodes()
	if len(want.GetNodes()) > 0 && least == 0 {
		least = uint32(len(slots))
	}
	if most == 0 || int(most) > len(slots) {
		most = uint32(len(slots))
	}
	if most == 0 || least > most {
		return nil, fmt.Errorf("%d nodes are asked for, and the job has %d to offer", max(least, 1), most)
	}
	if tasks := want.GetTasks(); tasks > 0 {
		if perNode := want.GetTasksPerNode(); perNode > 0 && least == 0 {
			most = min(most, (tasks-1)/perNode+1)
		}
		slots, err = spread(slots, tasks, min(least, tasks), min(most, tasks))
	} else {
		slots, err = fill(slots, want, cmp.Or(least, most), most)
	}
	if err != nil {
		return nil, fmt.Errorf("%w, at %d CPUs a task", err, cpus)
	}
	return j.rank(slots, want.GetCyclic(), cpus), nil
}

func (j Job) slots(want *pb.TaskPlace, cpus uint32, busy map[string]uint32) (slots []slot, err error) {
	names, unused := want.GetNodes(), make(map[string]*pb.Share, len(j.Shares))
	for _, share := range j.Shares {
		if unused[share.GetNode()] = share; len(want.GetNodes()) == 0 {
			names = append(names, share.GetNode())
		}
	}
	for _, name := range want.GetExcluded() {
		unused[name] = nil
	}
	for _, name := range names {
		share, ours := unused[name]
		if !ours {
			return nil, fmt.Errorf("%.80q is not one of the job's nodes", name)
		}
		if unused[name] = nil; share == nil {
			continue
		}
		room := (share.GetCpus() - min(busy[name], share.GetCpus())) / cpus
		if want.GetOvercommit() {
			room = max(MaxTasksPerNode, share.GetCpus())
		}
		slots = append(slots, slot{share: share, room: min(room, cmp.Or(want.GetTasksPerNode(), room))})
	}
	return slots, nil
}

// fill gives nodes the count asked for or, failing that, the job's own.
func fill(slots []slot, want *pb.TaskPlace, least, most uint32) ([]slot, error) {
	var chosen []slot
	for _, s := range slots {
		s.tasks = cmp.Or(want.GetTasksPerNode(), s.share.GetTasks(), 1)
		if cpus := want.GetCpusPerTask(); cpus > 0 && want.GetTasksPerNode() == 0 && !want.GetOvercommit() {
			s.tasks = max(min(s.tasks, s.share.GetCpus()/cpus), 1)
		}
		if s.tasks <= s.room && len(chosen) < int(most) {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) < int(least) {
		return nil, fmt.Errorf("%d of the %d nodes have room for their tasks", len(chosen), least)
	}
	return chosen, nil
}

// spread uses as many nodes as it may: the first that will do, or else the roomiest.
func spread(slots []slot, tasks, least, most uint32) ([]slot, error) {
	slots = slices.DeleteFunc(slots, func(s slot) bool { return s.room == 0 })
	count := min(int(most), len(slots))
	if roomOf(slots[:count]) < uint64(tasks) {
		slices.SortStableFunc(slots, func(a, b slot) int { return cmp.Compare(b.room, a.room) })
	}
	if slots = slots[:count]; count < int(least) || roomOf(slots) < uint64(tasks) {
		return nil, fmt.Errorf("%d tasks are asked for, and there is room for %d on %d nodes", tasks, roomOf(slots), count)
	}
	// The job's own counts come first, so that asking for all of its tasks gives its own layout.
	for _, limit := range []func(slot) uint32{
		func(s slot) uint32 { return min(s.room, max(s.share.GetTasks(), 1)) },
		func(s slot) uint32 { return s.room },
	} {
		for before := tasks + 1; tasks < before; {
			before = tasks
			for i := range slots {
				if tasks > 0 && slots[i].tasks < limit(slots[i]) {
					slots[i].tasks++
					tasks--
				}
			}
		}
	}
	return slots, nil
}

func roomOf(slots []slot) (room uint64) {
	for _, s := range slots {
		room += uint64(s.room)
	}
	return room
}

func (j Job) rank(slots []slot, cyclic bool, cpus uint32) *pb.TaskLayout {
	layout := &pb.TaskLayout{CpusPerTask: cpus}
	whole, deepest := len(slots) == len(j.Shares), uint32(0)
	for i, s := range slots {
		layout.Nodes = append(layout.Nodes, s.share.GetNode())
		layout.NodeOfRank = append(layout.NodeOfRank, slices.Repeat([]uint32{uint32(i)}, int(s.tasks))...)
		whole, deepest = whole && s.share == j.Shares[i] && s.tasks == s.share.GetTasks(), max(deepest, s.tasks)
	}
	switch blocks := slices.Clone(layout.GetNodeOfRank()); {
	case cyclic:
		layout.NodeOfRank = layout.GetNodeOfRank()[:0]
		for round := range deepest {
			for i, s := range slots {
				if round < s.tasks {
					layout.NodeOfRank = append(layout.NodeOfRank, uint32(i))
				}
			}
		}
	case whole && len(j.TaskIDs) == len(blocks) && int(slices.Max(j.TaskIDs)) < len(blocks):
		for i, id := range j.TaskIDs {
			layout.NodeOfRank[id] = blocks[i]
		}
	}
	return layout
}
