package matcher

import (
	"fmt"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// moab is the cluster of Moab's experiments: two nodes of four processors.
func moab(t *testing.T, match, availability, allocation string) *site {
	t.Helper()
	return newSite(t, "[scheduler]\nnode_match = '"+match+"'\nnode_availability = '"+availability+"'\nnode_allocation = '"+allocation+"'", nodes(2, 4)...)
}

func (s *site) sense(node string, load float64) {
	s.Sense(&pb.HeartbeatRequest{Node: node, Load: load})
	s.settle()
}

func (s *site) wantFree(first, second uint32) {
	s.t.Helper()
	free := map[string]uint32{}
	for _, gap := range s.Gaps(&pb.Request{}) {
		free[gap.Node.Name] = gap.CPUs
	}
	if free["node00"] != first || free["node01"] != second {
		s.t.Fatalf("free CPUs are %v, want %d and %d", free, first, second)
	}
}

func TestExactNodeUsesDistinctNodes(t *testing.T) {
	s := moab(t, "EXACTNODE", "DEDICATED", "LASTAVAILABLE")
	s.run("ada", perNode(2, 2, 3))
	s.wantFree(2, 2)
}

func TestAutoPacksTheLastNode(t *testing.T) {
	s := moab(t, "AUTO", "DEDICATED", "LASTAVAILABLE")
	s.wantOn(s.run("ada", perNode(2, 2, 3)), "node01:4")
	s.wantFree(4, 0)
}

func TestDedicatedIgnoresLoadAndGivesEachCoreOneTask(t *testing.T) {
	s := moab(t, "AUTO", "DEDICATED", "LASTAVAILABLE")
	s.sense("node00", 4)
	s.sense("node01", 4)
	s.wantFree(4, 4)
	s.wantOn(s.run("ada", perNode(1, 1, 3)), "node01:1")
	s.wantFree(4, 3)
	for range 7 {
		s.run("ada", perNode(1, 1, 3))
	}
	s.sense("node00", 0)
	s.wantFree(0, 0)
	s.wantWhy(s.run("ada", perNode(1, 1, 3)), "needs 1 CPU, and 0 are free")
}

func TestFirstAvailableTakesTheFirstNode(t *testing.T) {
	s := moab(t, "AUTO", "DEDICATED", "FIRSTAVAILABLE")
	s.wantOn(s.run("ada", perNode(1, 1, 3)), "node00:1")
}

func TestCombinedCountsTheLargerOfLoadAndDedicated(t *testing.T) {
	for _, availability := range []string{"COMBINED", "UTILIZED"} {
		s := moab(t, "AUTO", availability, "LASTAVAILABLE")
		background := func() {
			s.sense("node00", 0.9)
			s.sense("node01", 1.2)
		}
		background()
		s.wantFree(3, 3)
		s.run("ada", perNode(1, 1, 3))
		s.wantFree(3, 2) // until the next heartbeat shows that the job only sleeps
		background()
		s.wantFree(3, 3)
		s.sense("node01", 3)
		s.wantFree(3, 1)
		for range 7 {
			background()
			s.run("ada", perNode(1, 1, 3))
		}
		background()
		s.wantFree(0, 0)
		s.wantOn(s.run("ada", perNode(1, 1, 3)), "")
		if used := s.Nodes[0].Used.CPUs + s.Nodes[1].Used.CPUs; used != 8 {
			t.Fatalf("%d jobs run, want 8", used)
		}
	}
}

func TestAJobWaitsForOutsideLoadToPass(t *testing.T) {
	s := moab(t, "EXACTNODE", "COMBINED", "FIRSTAVAILABLE")
	s.sense("node00", 3)
	s.sense("node01", 7)
	step := s.run("ada", perNode(1, 2, 3))
	s.wait(10 * state.Minute)
	s.wantWhy(step, "needs 2 CPUs, and 1 is free")
	if !s.Sense(&pb.HeartbeatRequest{Node: "node01", Load: 2}) {
		t.Fatal("the fall in load calls for no plan")
	}
	s.settle()
	s.wantOn(step, "node01:2")
}

func TestCPULoadKeepsTheNodesBalanced(t *testing.T) {
	s := moab(t, "EXACTNODE", "COMBINED", "CPULOAD")
	for _, want := range []string{"node00:1", "node01:1", "node00:1", "node01:1"} {
		s.wantOn(s.run("ada", perNode(1, 1, 3)), want)
	}
	s.sense("node00", 3)
	s.wantOn(s.run("ada", perNode(1, 1, 3)), "node01:1")
}

func TestLastAvailableTakesTheNarrowestGap(t *testing.T) {
	s := newSite(t, "[scheduler]\nnode_allocation = 'LASTAVAILABLE'\n[[maintenance]]\nnodes = 'node00'\nstart = 2027-03-01T01:00:00Z\nduration = '1h'", nodes(2, 4)...)
	s.wantOn(s.run("ada", perNode(1, 1, 30)), "node00:1")
}

func TestMinResourceSparesTheLargeNodes(t *testing.T) {
	specs := nodes(3, 4)
	specs[0].Gpus, specs[1].MemoryMb = 1, 64000
	s := newSite(t, "", specs...)
	for _, want := range []string{"node02:4", "node01:4", "node00:4"} {
		s.wantOn(s.run("ada", perNode(1, 4, 10)), want)
	}
}

func TestContiguousTakesABlock(t *testing.T) {
	specs := nodes(12, 1)
	for i, spec := range specs {
		spec.Name = fmt.Sprint("n", i)
	}
	s := newSite(t, "[scheduler]\nnode_allocation = 'CONTIGUOUS'", specs...)
	for _, name := range []string{"n2", "n5", "n7"} {
		s.setMode(name, pb.NodeMode_NODE_MODE_DRAINED)
	}
	s.wantOn(s.run("ada", perNode(3, 1, 10)), "n8:1 n9:1 n10:1")
	s.wantOn(s.run("ada", perNode(3, 1, 10)), "n0:1 n1:1 n3:1")
}

func TestLayouts(t *testing.T) {
	for want, request := range map[string]*pb.Request{
		"node00:2 node01:2 node02:2": {MinNodes: 2, MaxNodes: 5, TasksPerNode: 2},
		"node00:4 node02:4":          {MinNodes: 1, MaxNodes: 3, TasksPerNode: 4},
		"node00:3 node01:3 node02:2": {MinNodes: 3, MaxNodes: 3, TotalTasks: 8},
		"node00:6 node01:3 node02:1": {TotalTasks: 10},
		"node00:4 node01:3 node02:4": {TotalTasks: 11, Blocking: 4},
		"node01:1 node00:6 node02:4": {NodeTasks: []uint32{1, 6, 4}},
		"node00:3 node01:1":          {TotalTasks: 4, CpusPerTask: 2},
	} {
		specs := nodes(3, 6)
		specs[1].Cpus = 3
		s := newSite(t, "[scheduler]\nnode_allocation = 'FIRSTAVAILABLE'", specs...)
		s.wantOn(s.run("ada", request), want)
	}
}

func TestMemoryLessTheReserve(t *testing.T) {
	s := newSite(t, "[[nodes]]\nreserve_memory = '4768MB'", &pb.NodeSpec{Name: "pik", Cpus: 16, MemoryMb: 32768})
	task := func() *pb.Request { return with(perNode(1, 1, 10), func(r *pb.Request) { r.MemoryPerTaskMb = 3500 }) }
	for range 8 {
		s.wantOn(s.run("ada", task()), "pik:1")
	}
	s.wantWhy(s.run("ada", task()), "needs 3500 MB of memory on one node, and the most that is free for it is 0")
}

func TestDefaultAndExclusiveShares(t *testing.T) {
	s := newSite(t, "", nodes(2, 8)...)
	shared := s.run("ada", perNode(1, 3, 10)).Run.Start.GetShares()[0]
	whole := s.run("ada", with(perNode(1, 1, 10), func(r *pb.Request) { r.Sharing = pb.Sharing_SHARING_EXCLUSIVE })).Run.Start.GetShares()[0]
	if shared.GetMemoryMb() != 3000 || whole.GetNode() != "node01" || whole.GetCpus() != 8 || whole.GetMemoryMb() != 8000 {
		t.Fatalf("the shares are %v and %v", shared, whole)
	}
}

func TestASingleUserNodeTakesOnlyThatUsersSteps(t *testing.T) {
	s := newSite(t, byArrival+"reservation_depth = 0", nodes(1, 8)...)
	private := func(minutes int64) *pb.Request {
		return with(cpus(1, minutes), func(r *pb.Request) { r.Sharing = pb.Sharing_SHARING_SINGLE_USER })
	}
	steps := []*state.Step{s.run("ada", private(10)), s.run("bob", cpus(1, 30)), s.run("ada", cpus(1, 20)), s.run("cy", private(10))}
	s.wait(state.Hour)
	s.wantStarts(steps, 0, 10, 0, 40)
}

func TestClassesFeaturesAndPreferences(t *testing.T) {
	s := newSite(t, `default_class = 'any'
		classes = {any = {}, fat = {features = ['fat']}, back = {nodes = 'node[02-03]', sharing = 'exclusive'}}
		nodes = [{names = 'node01', features = ['fat'], gpus = 2}, {names = 'node03', resources = {ssd = 1}, pool = 7}]`, nodes(4, 8)...)
	for want, change := range map[string]func(*pb.Request){
		"node00:1":          func(r *pb.Request) { r.Preferences = `Feature == "absent"` },
		"node01:1":          func(r *pb.Request) { r.Class = "fat" },
		"node01:2":          func(r *pb.Request) { r.TotalTasks, r.GpusPerTask = 2, 1 },
		"node02:1":          func(r *pb.Request) { r.Class = "back" },
		"node03:1":          func(r *pb.Request) { r.Resources = []*pb.Amount{{Name: "ssd", Count: 1}} },
		"node03:2":          func(r *pb.Request) { r.TotalTasks, r.Requirements = 2, "Pool == 7" },
		"node03:8 node00:1": func(r *pb.Request) { r.TotalTasks, r.Preferences = 9, `Machine == "node03"` },
	} {
		step := s.run("ada", with(cpus(1, 10), change))
		s.wantOn(step, want)
		s.end(step)
	}
}

func TestADrainedNodeTakesNothingAndBlocksNobody(t *testing.T) {
	s := newSite(t, byArrival+"backfill = 'NONE'", nodes(2, 4)...)
	s.setMode("node00", pb.NodeMode_NODE_MODE_DRAINED)
	steps := s.submitAll("ada", perNode(2, 1, 10), perNode(1, 1, 10))
	s.wait(5 * state.Minute)
	s.wantWhy(steps[0], "needs 2 nodes, and 1 that could run it is in service")
	s.setMode("node00", 0)
	s.settle()
	s.wantStarts(steps, 5, 0)
}

func TestAWorkstationRunsJobsOnlyWhileItsKeyboardIsIdle(t *testing.T) {
	s := newSite(t, "[[nodes]]\nkeyboard_idle = '15m'", nodes(1, 4)...)
	step := s.run("ada", cpus(1, 10))
	if s.Sense(&pb.HeartbeatRequest{Node: "node00", KeyboardIdleS: 899}) {
		t.Fatal("a busy keyboard calls for a plan")
	}
	s.wantWhy(step, "keyboard is in use")
	s.Sense(&pb.HeartbeatRequest{Node: "node00", KeyboardIdleS: 900})
	s.settle()
	s.wantOn(step, "node00:1")
}
