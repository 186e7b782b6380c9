package matcher

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

func TestSmallJobsGoFirstByDefault(t *testing.T) {
	s := newSite(t, "", nodes(1, 1)...)
	steps := []*state.Step{s.submit("ada", cpus(1, 100)), s.submit("bob", cpus(1, 10))}
	s.wait(state.Hour)
	s.wantStarts(steps, 10, 0)
}

func TestThePredictionOrdersButDoesNotBackfill(t *testing.T) {
	s := newSite(t, "", nodes(1, 2)...)
	for range 2 {
		s.end(s.run("quick", cpus(1, 100)))
	}
	s.run("ada", cpus(1, 30))
	wide := s.run("bob", cpus(2, 10))
	s.control(wide, &pb.Controls{Favored: true, UserPriority: 50})
	steps := []*state.Step{wide, s.submit("cy", cpus(2, 20)), s.submit("quick", cpus(1, 100))}
	s.wait(3 * state.Hour)
	s.wantStarts(steps, 30, 140, 40)
}

func TestUserPriorityOrdersOnlyAUsersOwnSteps(t *testing.T) {
	for _, rules := range []string{"", byArrival} {
		s := newSite(t, rules, nodes(1, 1)...)
		s.run("cy", cpus(1, 10))
		steps := []*state.Step{s.run("bob", cpus(1, 10)), s.run("ada", cpus(1, 10)), s.run("ada", cpus(1, 10)), s.run("ada", cpus(1, 10)), s.run("dee", cpus(1, 10))}
		s.control(steps[3], &pb.Controls{UserPriority: 100})
		s.control(steps[1], &pb.Controls{UserPriority: 0})
		s.wait(state.Hour)
		s.wantStarts(steps, 10, 40, 30, 20, 50)
	}
}

func TestAUserPriorityOutweighsSize(t *testing.T) {
	s := newSite(t, "", nodes(1, 1)...)
	steps := []*state.Step{s.submit("ada", cpus(1, 1)), s.submit("ada", cpus(1, 100)), s.submit("bob", cpus(1, 10))}
	s.control(steps[1], &pb.Controls{UserPriority: 60})
	s.wait(3 * state.Hour)
	s.wantStarts(steps, 110, 10, 0)
}

func TestAFavouredStepOvertakesEveryReservation(t *testing.T) {
	s := newSite(t, byArrival+"reservation_depth = 'all'", nodes(1, 1)...)
	s.run("ada", cpus(1, 10))
	steps := []*state.Step{s.run("ada", cpus(1, 10)), s.run("bob", cpus(1, 10))}
	s.control(steps[1], &pb.Controls{Favored: true})
	s.wait(state.Hour)
	s.wantStarts(steps, 20, 10)
}

func TestStandingsReorderTheQueue(t *testing.T) {
	s := newSite(t, "", nodes(1, 1)...)
	s.run("cy", cpus(1, 10))
	steps := []*state.Step{s.run("ada", cpus(1, 10)), s.run("bob", cpus(1, 10))}
	s.SetStandings(fairshare.StandingsOf(&pb.Standings{Users: []string{"ada", "bob"}, Accounts: []string{"", ""}, Ranks: []uint32{1, 2}}))
	s.wait(state.Hour)
	s.wantStarts(steps, 20, 10)
}

// Nothing happens at the moment that the guard takes effect, so the matcher must ask to be woken for it.
func TestTheAgeGuardTakesEffectOnTime(t *testing.T) {
	s := newSite(t, "[priority]\nage = 0\nage_guard = '1h'", nodes(1, 4)...)
	s.run("cy", cpus(2, 100))
	wide := s.run("ada", cpus(4, 1000))
	s.wait(30 * state.Minute)
	s.run("bob", cpus(3, 10))
	s.wait(30*state.Minute - 1)
	if s.why(wide).GetReserved() {
		t.Fatal("the larger job holds the reservation before its time")
	}
	if s.wait(1); !s.why(wide).GetReserved() {
		t.Fatal("the older job does not hold the reservation")
	}
}

func TestAgeStopsCountingAtItsGreatest(t *testing.T) {
	const rules = "[priority]\npredicted = 0\nage = 1000\nmax_age = '1h'\nclass = 400\n[classes.low]\n[classes.high]\npriority = 1"
	for busy, want := range map[int64][]float64{80: {80, 90}, 100: {110, 100}} {
		s := newSite(t, rules, nodes(1, 1)...)
		s.run("cy", inClass("low", cpus(1, busy)))
		old := s.run("ada", inClass("low", cpus(1, 10)))
		s.wait(50 * state.Minute)
		young := s.run("bob", inClass("high", cpus(1, 10)))
		s.wait(2 * state.Hour)
		s.wantStarts([]*state.Step{old, young}, want...)
	}
}

func TestAHoardOfOldJobsDoesNotShutOutANewcomer(t *testing.T) {
	s := newSite(t, "[priority]\nage = 0", nodes(1, 1)...)
	s.submitJob("ada", &pb.JobSpec{Steps: []*pb.StepSpec{{Request: cpus(1, 60), Count: 500}}})
	s.wait(48*state.Hour + 30*state.Minute)
	newcomer := s.run("bob", cpus(1, 10))
	s.wait(state.Hour)
	s.wantStarts([]*state.Step{newcomer}, 49*60)
}

func TestStartDatesHoldsAndPauses(t *testing.T) {
	s := newSite(t, "", nodes(1, 4)...)
	pause := func(class string, paused bool) {
		s.apply(&pb.Event{Fact: &pb.Event_SchedulingPaused{SchedulingPaused: &pb.SchedulingPaused{Class: class, Paused: paused}}})
	}
	pause("night", true)
	steps := []*state.Step{
		s.submitStep("ada", &pb.StepSpec{Request: cpus(1, 5), StartAfterMs: int64(monday.Add(7 * state.Minute))}),
		s.submitStep("ada", &pb.StepSpec{Request: cpus(1, 5), UserHold: true}),
		s.submit("ada", inClass("night", cpus(1, 5))),
	}
	s.wait(20 * state.Minute)
	s.wantStarts(steps, 7, -1, -1)
	s.wantWhy(steps[2], "paused class night")
	pause("", true)
	pause("night", false)
	s.control(steps[1], &pb.Controls{})
	s.wait(10 * state.Minute)
	s.wantWhy(steps[1], "paused scheduling")
	pause("", false)
	s.wait(state.Hour)
	s.wantStarts(steps, 7, 30, 30)
	if s.wake != never {
		t.Errorf("an idle cluster is to wake at %d", s.wake)
	}
}
