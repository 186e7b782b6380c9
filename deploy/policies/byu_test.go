package policies

import (
	"math"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func (s *site) usageOf(user string) float64 {
	for _, node := range s.meter.Tree(s.Now()).Users {
		if node.User == user {
			return node.Usage / 3600
		}
	}
	return 0
}

func setShares(account, user string, shares int64) *pb.AccountChange {
	if user == "" {
		return &pb.AccountChange{Account: account, Change: &pb.AccountChange_Set{Set: &pb.AccountSettings{Shares: &shares}}}
	}
	return &pb.AccountChange{Account: account, Change: &pb.AccountChange_SetMember{SetMember: &pb.MemberSettings{User: user, Shares: &shares}}}
}

func TestBYUFairshare(t *testing.T) {
	whole := func(hours float64) *pb.Request { return nodes(1, 8, hours) }
	rules(t, "byu.toml", hardware{nodes: 1, cpus: 8, gpus: 1}, map[string]func(*site){
		"the group ranks first, then the member": func(s *site) {
			s.submit("cy", whole(2))
			s.pass(2)
			// Bob has used nothing, but his group more than that of Cy and Dee.
			first := s.submit("ann", whole(20))
			bob, cy, dee := s.submit("bob", whole(1)), s.submit("cy", whole(1)), s.submit("dee", whole(1))
			s.expectOrder(first, dee, cy, bob)
		},
		"a professor sets the members' shares, and not the group's": func(s *site) {
			s.must(s.change("cy", setShares("fusion", "dee", 10)))
			s.refused(s.change("cy", setShares("fusion", "", 10)), "only an admin")
			s.refused(s.change("cy", setShares("climate", "bob", 10)), "only an admin")
			s.refused(s.change("dee", setShares("fusion", "dee", 99)), "only an admin")
			s.submit("cy", whole(1))
			s.submit("dee", whole(5))
			s.pass(6)
			first, cy := s.submit("ann", whole(1)), s.submit("cy", whole(1))
			s.expectOrder(first, s.submit("dee", whole(1)), cy)
		},
		"what is allocated is charged, by weight, and fades": func(s *site) {
			s.submit("ann", with(nodes(1, 2, 1), func(r *pb.Request) {
				r.MemoryPerNodeMb, r.GpusPerNode, r.Resources = 8<<10, 1, []*pb.Amount{{Name: "matlab", Count: 2}}
			}))
			s.pass(1)
			charged := s.usageOf("ann")
			if want := 2 + 8*0.25 + 8 + 2*1.5; math.Abs(charged/want-1) > 0.003 {
				s.Errorf("it cost %v hours, want %v less an hour's decay", charged, want)
			}
			if s.pass(7 * 24); math.Abs(s.usageOf("ann")/charged-0.5) > 1e-9 {
				s.Errorf("%v of %v hours are left after a half-life", s.usageOf("ann"), charged)
			}
		},
		"quality of service orders a user's jobs": func(s *site) {
			first, plain := s.submit("ann", whole(1)), s.submit("bob", whole(1))
			s.expectOrder(first, s.submit("bob", with(whole(1), qos("deadline"))), plain)
		},
		"so does size": func(s *site) {
			first, small := s.submit("ann", whole(1)), s.submit("bob", nodes(1, 5, 1))
			s.expectOrder(first, s.submit("bob", whole(1)), small)
		},
		"and age": func(s *site) {
			first, small := s.submit("ann", whole(90)), s.submit("bob", nodes(1, 5, 1))
			s.pass(89)
			s.expectOrder(first, small, s.submit("bob", whole(1)))
		},
	})
}

func TestBYULimits(t *testing.T) {
	rules(t, "byu.toml", hardware{nodes: 400, cpus: 20, gpus: 1}, map[string]func(*site){
		"1020 cores may run for four hours, and not for seven days": func(s *site) {
			s.expect(state.Running, s.submit("ann", tasks(1020, 4)))
			s.rejects("cy", tasks(1020, 168), "cpu_run_minutes")
		},
		"shorter jobs spread wider": func(s *site) {
			s.expectRunning(s.submitMany("ann", tasks(10, 168), 200), 42)
			s.expectRunning(s.submitMany("cy", tasks(10, 72), 200), 100)
		},
		"more start as the time left shrinks": func(s *site) {
			steps := s.submitMany("ann", tasks(100, 72), 12)
			s.expectLimit(&steps[10], "cpu_run_minutes")
			s.expectLimit(s.submit("bob", tasks(100, 72)), "cpu_run_minutes") // the limit is the group's
			s.pass(7.1)
			s.expectRunning(steps, 10)
			s.pass(0.2) // a tenth of 72 hours frees one job's worth
			if running := steps[0].Job.Active + s.State.Job(2).Active; running != 11 {
				s.Errorf("%d run, want 11", running)
			}
		},
		"GPUs are limited for each group": func(s *site) {
			withGPU := func() *pb.Request { return with(nodes(1, 1, 1), func(r *pb.Request) { r.GpusPerNode = 1 }) }
			s.expectRunning(s.submitMany("ann", withGPU(), 20), 16)
			s.expectLimit(s.submit("bob", withGPU()), "gpus")
			s.expect(state.Running, s.submit("cy", withGPU()))
		},
		"so is memory": func(s *site) {
			s.expectRunning(s.submitMany("ann", with(tasks(1, 1), memory(32<<10)), 300), 256)
		},
		"a job runs seven days at most": func(s *site) { s.rejects("ann", tasks(1, 169), "over the 168h") },
	})
	rules(t, "byu.toml", hardware{nodes: 10, cpus: 1}, map[string]func(*site){"backfill": backfills("ann", 10, 1)})
}
