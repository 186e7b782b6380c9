package layout

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestPlace(t *testing.T) {
	job := Job{CPUsPerTask: 2, Shares: []*pb.Share{{Node: "a", Tasks: 3, Cpus: 6}, {Node: "b", Tasks: 2, Cpus: 8}, {Node: "c", Tasks: 1, Cpus: 2}}}
	for _, test := range []struct {
		place *pb.TaskPlace
		busy  map[string]uint32
		want  string
	}{
		{&pb.TaskPlace{}, nil, "aaabbc"},
		{&pb.TaskPlace{Tasks: 6}, nil, "aaabbc"},
		{&pb.TaskPlace{Tasks: 8}, nil, "aaabbbbc"},
		{&pb.TaskPlace{Tasks: 2}, nil, "ab"},
		{&pb.TaskPlace{Tasks: 2}, map[string]uint32{"a": 6, "c": 1}, "bb"},
		{&pb.TaskPlace{Tasks: 4, MinNodes: 1, MaxNodes: 1}, nil, "bbbb"},
		{&pb.TaskPlace{Tasks: 4, TasksPerNode: 2}, nil, "aabb"},
		{&pb.TaskPlace{TasksPerNode: 1}, nil, "abc"},
		{&pb.TaskPlace{MinNodes: 2, MaxNodes: 2}, nil, "aaabb"},
		{&pb.TaskPlace{Cyclic: true}, nil, "abcaba"},
		{&pb.TaskPlace{Tasks: 2, Nodes: []string{"c", "a", "c"}}, nil, "ca"},
		{&pb.TaskPlace{Excluded: []string{"a", "z"}}, nil, "bbc"},
		{&pb.TaskPlace{Tasks: 3, Nodes: []string{"c"}, Overcommit: true}, nil, "ccc"},
		{&pb.TaskPlace{Tasks: 9}, nil, "9 tasks are asked for, and there is room for 8 on 3 nodes, at 2 CPUs a task"},
		{&pb.TaskPlace{Tasks: 1 << 31, Overcommit: true}, nil, "2147483648 tasks are asked for, and there is room for 3072 on 3 nodes, at 2 CPUs a task"},
		{&pb.TaskPlace{MinNodes: 4}, nil, "4 nodes are asked for, and the job has 3 to offer"},
		{&pb.TaskPlace{}, map[string]uint32{"c": 1}, "2 of the 3 nodes have room for their tasks, at 2 CPUs a task"},
		{&pb.TaskPlace{Nodes: []string{"z"}}, nil, `"z" is not one of the job's nodes`},
	} {
		if got := describe(job.Place(test.place, test.busy)); got != test.want {
			t.Errorf("%v: got %q, want %q", test.place, got, test.want)
		}
	}
	job.TaskIDs = []uint32{0, 2, 4, 1, 5, 3}
	if got := describe(job.Place(&pb.TaskPlace{}, nil)); got != "abacab" {
		t.Errorf("with the job's own ids: %s", got)
	}
}

func describe(layout *pb.TaskLayout, err error) (nodes string) {
	if err != nil {
		return err.Error()
	}
	for _, node := range layout.GetNodeOfRank() {
		nodes += layout.GetNodes()[node]
	}
	return nodes
}

func TestLayoutIsWhatWasAskedAndFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		upTo := func(name string, most uint32) uint32 { return rapid.Uint32Range(0, most).Draw(t, name) }
		job, busy := Job{}, map[string]uint32{}
		for i := range 1 + upTo("nodes", 4) {
			share := &pb.Share{Node: fmt.Sprint(i), Tasks: 1 + upTo("tasks", 3)}
			share.Cpus = share.GetTasks() + upTo("spare", 4)
			job.Shares, busy[share.GetNode()] = append(job.Shares, share), upTo("busy", 2)
		}
		want := &pb.TaskPlace{Tasks: upTo("n", 12), MinNodes: upTo("N", 3), TasksPerNode: upTo("per", 3), CpusPerTask: upTo("c", 2), Cyclic: upTo("cyclic", 1) == 1}
		want.MaxNodes = want.GetMinNodes()
		layout, err := job.Place(want, busy)
		if err != nil {
			return
		}
		nodes := describe(layout, nil)
		if want.GetTasks() > 0 && len(nodes) != int(want.GetTasks()) || want.GetMinNodes() > 0 && len(layout.GetNodes()) != min(int(want.GetMinNodes()), len(nodes)) {
			t.Fatalf("got %s", nodes)
		}
		for _, node := range layout.GetNodes() {
			count, share := uint32(strings.Count(nodes, node)), job.Shares[node[0]-'0']
			if count == 0 || busy[node]+count*layout.GetCpusPerTask() > share.GetCpus() || want.GetTasksPerNode() > 0 && count > want.GetTasksPerNode() {
				t.Fatalf("node %s in %s", node, nodes)
			}
		}
	})
}
