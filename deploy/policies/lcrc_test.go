package policies

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const staff, committee = "lcrc-staff", "lcrc-committee"

func enter(project string, kind pb.EntryKind, hours float64, month, toMonth uint32) *pb.AccountChange {
	entry := &pb.LedgerEntry{Kind: kind, AmountUnitMs: int64(hours * accounts.Hour), Month: month, ToMonth: toMonth}
	return &pb.AccountChange{Account: project, Change: &pb.AccountChange_Entry{Entry: entry}}
}

func grant(project string, hours float64, month uint32) *pb.AccountChange {
	return enter(project, pb.EntryKind_ENTRY_KIND_GRANT, hours, month, 0)
}

// used sets the standing that accounting gives a project whose jobs have used so many hours.
func (s *site) used(name string, hours float64, want pb.Standing) {
	s.Helper()
	rules, project := &s.State.Policy.Allocations, s.State.Accounts.Account(name)
	standing := accounts.StandingAt(rules, project.Balance(rules, 202610, map[accounts.Month]int64{202703: int64(hours * accounts.Hour)}))
	if standing != want {
		s.Errorf("at %v hours %s is in %v, want %v", hours, name, standing, want)
	}
	change := &pb.AccountChange_Standing{Standing: &pb.StandingChange{Standing: standing, Entries: project.Entries}}
	s.must(s.change(accounts.Accounting, &pb.AccountChange{Account: name, Change: change}))
}

const good, overdrawn, suspended = pb.Standing_STANDING_UNSPECIFIED, pb.Standing_STANDING_OVERDRAWN, pb.Standing_STANDING_SUSPENDED

// The levels are 0 for Eve, 1 for Ann and Bob, and 3 for Cy and Dee.
func TestLCRCLevels(t *testing.T) {
	whole := func() *pb.Request { return tasks(4, 1) }
	rules(t, "lcrc.toml", hardware{nodes: 1, cpus: 4}, map[string]func(*site){
		"lower levels first, in order of arrival, and nothing is preempted": func(s *site) {
			first, cy, dee := s.submit("cy", whole()), s.submit("cy", tasks(4, 9)), s.submit("dee", tasks(3, 0.1))
			bob, ann, eve := s.submit("bob", tasks(4, 9)), s.submit("ann", whole()), s.submit("eve", whole())
			s.expect(state.Running, first)
			s.expectOrder(first, eve, bob, ann, cy, dee)
		},
		"when no more of a level fit, the next has its turn": func(s *site) {
			s.submit("ann", tasks(2, 1))
			s.expect(state.Waiting, s.submit("eve", whole()))
			s.expect(state.Running, s.submit("cy", tasks(2, 5)))
		},
		"a user takes the largest level among their projects": func(s *site) {
			s.must(s.change("root", setShares("fusion", "eve", 1)))
			first, eve := s.submit("cy", whole()), s.submit("eve", with(whole(), account("operations")))
			s.expectOrder(first, s.submit("ann", whole()), eve)
		},
		"an overdrawn project falls to level 5": func(s *site) {
			first, ann, cy := s.submit("dee", whole()), s.submit("ann", whole()), s.submit("cy", whole())
			s.used("climate", 50_001, overdrawn)
			if level := s.State.Accounts.Level(s.State.Policy, "ann"); level != 5 {
				s.Errorf("the level is %d", level)
			}
			s.expectOrder(first, cy, ann)
		},
	})
}

func TestLCRCLimits(t *testing.T) {
	rules(t, "lcrc.toml", hardware{nodes: 10, cpus: 16}, map[string]func(*site){
		"32 running and 100 in all": func(s *site) {
			steps := s.submitMany("ann", tasks(1, 1), 100)
			s.expectRunning(steps, 32)
			s.expectLimit(&steps[32], "running_jobs")
			s.rejects("ann", tasks(1, 1), "queued_jobs limit of 100")
			s.expect(state.Running, s.submit("bob", tasks(1, 1)))
			s.pass(1)
			s.submit("ann", tasks(1, 1))
		},
		"maintenance on the second Monday": func(s *site) {
			const untilMaintenance = 7*24 + 2 // 08:00 in Chicago on 8 March
			s.expect(state.Running, s.submit("ann", tasks(1, untilMaintenance)))
			late := s.submit("ann", tasks(1, untilMaintenance+1))
			s.pass(untilMaintenance + 8.9)
			s.expect(state.Waiting, late)
			s.pass(0.2)
			s.expect(state.Running, late)
		},
		"overdrawn, each user runs one job": func(s *site) {
			s.used("climate", 50_000, good)
			s.used("climate", 50_000.1, overdrawn)
			ann, bob := s.submitMany("ann", tasks(1, 1), 3), s.submitMany("bob", tasks(1, 1), 3)
			s.expectRunning(ann, 1)
			s.expectRunning(bob, 1)
			s.expectLimit(&ann[1], "overdrawn")
		},
		"suspended at 25000 hours overdrawn": func(s *site) {
			s.used("climate", 74_999, overdrawn)
			running := s.submit("ann", tasks(1, 1))
			s.used("climate", 75_000, suspended)
			s.expect(state.Running, running)
			s.expectLimit(s.submit("bob", tasks(1, 1)), "suspended")
		},
		"or at 100%, and a grant restores it": func(s *site) {
			s.used("fusion", 19_999, overdrawn)
			s.used("fusion", 20_000, suspended)
			steps := s.submitMany("cy", tasks(1, 1), 3)
			s.expectRunning(steps, 0)
			s.must(s.change(staff, grant("fusion", 15_000, 0)))
			s.used("fusion", 20_000, good)
			s.expectRunning(steps, 3)
		},
		"staff move up to 100K hours from the second half": func(s *site) {
			move := func(hours float64) *pb.AccountChange {
				return enter("climate", pb.EntryKind_ENTRY_KIND_MOVE, hours, 202704, 0)
			}
			s.must(s.change(committee, grant("climate", 300_000, 202709)))
			s.refused(s.change(staff, move(100_001)), "committee")
			s.must(s.change(staff, move(100_000)))
			s.must(s.change(committee, move(150_000)))
			s.refused(s.change(committee, move(50_001)), "only 50000 hours")
			s.used("climate", 300_000, good)
		},
		"staff grant less than 200K hours": func(s *site) {
			s.refused(s.change("ann", grant("climate", 1, 0)), "only admins and the allocations staff")
			s.must(s.change(staff, grant("climate", 199_999, 0)))
			s.refused(s.change(staff, grant("climate", 200_000, 0)), "committee")
			s.refused(s.change(staff, grant("climate", 100_000, 0), grant("climate", 100_000, 0)), "committee")
			s.refused(s.change("root", grant("climate", 200_000, 0)), "committee")
			s.must(s.change(committee, grant("climate", 200_000, 0)))
		},
	})
}
