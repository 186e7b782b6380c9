package policies

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func memory(mb uint64) func(*pb.Request) { return func(r *pb.Request) { r.MemoryPerTaskMb = mb } }

func TestPIKNode(t *testing.T) {
	rules(t, "pik.toml", hardware{nodes: 1, cpus: 8}, map[string]func(*site){
		"eight tasks of 3500 MB fit and a ninth does not": func(s *site) {
			s.expectRunning(s.submitMany("ann", with(tasks(1, 1), memory(3500)), 9), 8)
			s.rejects("ann", with(nodes(1, 9, 1), memory(3500)), "")
		},
		"eight of 3501 MB do not": func(s *site) {
			s.expectRunning(s.submitMany("ann", with(tasks(1, 1), memory(3501)), 8), 7)
		},
		"a task gets 3500 MB unless it asks": func(s *site) {
			if got := s.submit("ann", tasks(1, 1)).Run.Start.GetShares()[0].GetMemoryMb(); got != 3500 {
				s.Errorf("it got %d MB", got)
			}
		},
		"a core never has two tasks": func(s *site) {
			s.expectRunning(s.submitMany("ann", with(tasks(1, 1), memory(1)), 20), 8)
		},
		"jobs share a node": func(s *site) {
			s.expect(state.Running, s.submit("ann", tasks(3, 1)), s.submit("bob", tasks(5, 1)))
		},
		"one that takes all the memory leaves seven cores idle": func(s *site) {
			s.expect(state.Running, s.submit("ann", with(tasks(1, 1), memory(28000))))
			s.expect(state.Waiting, s.submit("bob", with(tasks(1, 1), memory(1))))
			s.rejects("ann", with(tasks(1, 1), memory(28001)), "")
		},
		"so does one that asks not to share": func(s *site) {
			s.expect(state.Running, s.submit("ann", with(nodes(1, 1, 1), func(r *pb.Request) { r.Sharing = pb.Sharing_SHARING_EXCLUSIVE })))
			s.expect(state.Waiting, s.submit("bob", tasks(1, 1)))
		},
	})
}

func TestPIKCluster(t *testing.T) {
	rules(t, "pik.toml", hardware{nodes: 320, cpus: 8, domains: 2}, map[string]func(*site){
		"no job spans the two domains": func(s *site) {
			s.rejects("ann", nodes(161, 8, 1), "")
			s.expect(state.Running, s.submit("ann", nodes(128, 8, 1)), s.submit("bob", nodes(128, 8, 1)))
			s.expect(state.Waiting, s.submit("cy", nodes(33, 8, 1))) // 64 are free, 32 in each
		},
	})
	rules(t, "pik.toml", hardware{nodes: 160, cpus: 8}, map[string]func(*site){"backfill": backfills("ann", 160, 8)})
}
