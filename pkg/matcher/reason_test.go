package matcher

import (
	"reflect"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func TestTheAdviceOfAReasonIsExact(t *testing.T) {
	s := newSite(t, byArrival, nodes(2, 4)...)
	s.run("ada", cpus(4, 340))
	wide, long := s.run("bob", cpus(8, 60)), s.run("cy", cpus(2, 600))
	s.wantWhy(wide, "needs 8 CPUs, and 4 are free; nodes are reserved for it from")
	s.wantWhy(long, "it would delay job 2.0", "with a wall limit of 5:40:00 or less it would start now")
	if gaps, want := s.Gaps(&pb.Request{}), []Gap{{s.Nodes[1], monday.Add(340 * state.Minute), 4, 0, 4000}}; !reflect.DeepEqual(gaps, want) {
		t.Fatalf("the gaps are %v, want %v", gaps, want)
	}
	s.wantOn(s.run("cy", with(cpus(2, 340), func(r *pb.Request) { r.WallLimitS++ })), "")
	s.wantOn(s.run("cy", cpus(2, 340)), "node01:2")
}

func TestAReasonNamesWhatIsShort(t *testing.T) {
	for want, request := range map[string]*pb.Request{
		"needs 4 CPUs on one node, and the most that is free for it is 3": perNode(1, 4, 10),
		"needs 2 nodes, and there is room for it on 1":                    perNode(2, 2, 10),
		"needs 1 node, and there is room for it on 0":                     with(perNode(1, 1, 10), func(r *pb.Request) { r.Sharing = pb.Sharing_SHARING_EXCLUSIVE }),
		"needs room for 2 tasks, and there is room for 1":                 with(cpus(2, 10), func(r *pb.Request) { r.CpusPerTask = 2 }),
		"needs 2 GPUs on one node, and the most that is free for it is 1": with(cpus(1, 10), func(r *pb.Request) { r.GpusPerTask = 2 }),
	} {
		s := newSite(t, "[[nodes]]\ngpus = 2", nodes(2, 4)...)
		s.run("ada", &pb.Request{NodeTasks: []uint32{3, 1}, CpusPerTask: 1, GpusPerNode: 1})
		s.wantWhy(s.run("bob", request), want)
	}
}

func TestStrictOrderIsAReason(t *testing.T) {
	s := newSite(t, byArrival+"backfill = 'NONE'", nodes(1, 4)...)
	steps := s.submitAll("ada", cpus(2, 60), cpus(4, 60), cpus(1, 1))
	s.settle()
	s.wantWhy(steps[2], "job 2.0 is ahead of it, and jobs start strictly in order")
}
