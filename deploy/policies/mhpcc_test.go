package policies

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func account(name string) func(*pb.Request) { return func(r *pb.Request) { r.Account = name } }

func qos(name string) func(*pb.Request) { return func(r *pb.Request) { r.Qos = name } }

func TestMHPCCAdmission(t *testing.T) {
	rules(t, "mhpcc.toml", hardware{nodes: 200, cpus: 1}, map[string]func(*site){
		"there is one class, which need not be named": func(s *site) {
			if class := s.submit("ann", nodes(1, 1, 1)).Shape.Request.GetClass(); class != "batch" {
				s.Errorf("the class is %q", class)
			}
		},
		"a job needs a valid account": func(s *site) {
			s.rejects("stranger", nodes(1, 1, 1), "valid account")
			s.rejects("ann", with(nodes(1, 1, 1), account("fusion")), "choose from climate")
			s.rejects("ann", with(nodes(1, 1, 1), account("made-up")), "choose from climate")
		},
		"a job needs a wall limit": func(s *site) { s.rejects("ann", nodes(1, 1, 0), "requires a wall limit") },
		"up to 128 nodes":          func(s *site) { s.rejects("ann", nodes(129, 1, 1), "more than this site admits") },
		"the wall limit goes by size": func(s *site) {
			for size, hours := range map[uint32]float64{1: 36, 4: 36, 5: 24, 32: 24, 33: 16, 64: 16, 65: 8, 128: 8} {
				s.submit("ann", nodes(size, 1, hours))
				s.rejects("ann", nodes(size, 1, hours+0.01), "a job of this size")
				s.rejects("ann", tasks(size, hours+0.01), "a job of this size")
			}
		},
		"the fewest nodes decide": func(s *site) {
			step := s.submit("ann", with(nodes(4, 1, 36), func(r *pb.Request) { r.MaxNodes = 200 }))
			if got := len(step.Run.Parts); got > 128 {
				s.Errorf("it got %d nodes", got)
			}
		},
		"running jobs are limited": func(s *site) {
			steps := s.submitMany("ann", nodes(1, 1, 1), 10)
			s.expectRunning(steps, 8)
			s.expectLimit(&steps[8], "running_jobs")
			s.adjust(&steps[9], &pb.Controls{ExemptFrom: []string{"running_jobs"}})
			s.expect(state.Running, &steps[9])
		},
	})
}

func TestMHPCCQueue(t *testing.T) {
	whole := func(hours float64) *pb.Request { return nodes(4, 1, hours) }
	rules(t, "mhpcc.toml", hardware{nodes: 4, cpus: 1}, map[string]func(*site){
		"stuffing the queue gains nothing": func(s *site) {
			steps := s.submitMany("ann", whole(1), 60)
			if s.ledger.Parked(&steps[19]) != nil || s.ledger.Parked(&steps[20]) == nil {
				s.Error("the twenty-first step is not the first to be parked")
			}
			s.pass(0.5)
			s.expectOrder(&steps[19], s.submit("bob", whole(1)), &steps[20], &steps[59])
		},
		"quality of service comes first": func(s *site) {
			s.rejects("ann", with(whole(1), qos("urgent")), "not open to ann")
			first, plain := s.submit("ann", whole(1)), s.submit("bob", whole(1))
			s.expectOrder(first, s.submit("eve", with(whole(1), qos("urgent"))), plain)
		},
		"larger jobs come first": func(s *site) {
			first, small := s.submit("ann", whole(1)), s.submit("bob", nodes(3, 1, 1))
			s.expectOrder(first, s.submit("cy", whole(1)), small)
		},
		"shorter jobs come first": func(s *site) {
			first, long := s.submit("ann", whole(1)), s.submit("bob", whole(10))
			s.expectOrder(first, s.submit("cy", whole(1)), long)
		},
		"time in the queue makes up for that": func(s *site) {
			first, long := s.submit("ann", whole(30)), s.submit("bob", whole(10))
			s.pass(29)
			s.expectOrder(first, long, s.submit("cy", whole(1)))
		},
		"an admin can raise a job": func(s *site) {
			first, short, long := s.submit("ann", whole(1)), s.submit("bob", whole(1)), s.submit("cy", whole(10))
			s.adjust(long, &pb.Controls{Favored: true})
			s.expectOrder(first, long, short)
		},
		"llprio orders only a user's own jobs": func(s *site) {
			first, others := s.submit("ann", whole(1)), s.submit("bob", whole(1))
			earlier, later := s.submit("cy", whole(1)), s.submit("cy", whole(1))
			s.adjust(later, &pb.Controls{UserPriority: 100})
			s.expectOrder(first, others, later, earlier)
		},
		"backfill": backfills("ann", 4, 1),
	})
}
