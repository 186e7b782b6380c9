package matcher

import (
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const day = 24 * 60

// The second Monday is the 8th, and 08:00 in Chicago is 14:00 UTC.
func TestOnlyJobsThatEndInTimeStartBeforeMaintenance(t *testing.T) {
	s := newSite(t, "time_zone = 'America/Chicago'\n"+byArrival+"[[maintenance]]\nevery = 'second Monday of the month'\nat = '08:00'\nduration = '9h'", nodes(2, 4)...)
	s.wait(7 * 24 * state.Hour)
	steps := s.submitAll("ada", cpus(8, 14*60+1), cpus(4, 14*60), cpus(4, 13*60), cpus(4, 61), cpus(4, 60))
	s.settle()
	s.wantWhy(steps[0], "14:01:00 would run into maintenance", "it can start from")
	s.wait(13*state.Hour + 30*state.Minute)
	s.wait(3 * 24 * state.Hour)
	s.wantStarts(steps, 7*day+23*60, 7*day, 7*day, 7*day+37*60+1, 7*day+13*60)
}

func TestTheReasonGivesTheLimitThatWouldFitBeforeMaintenance(t *testing.T) {
	s := newSite(t, "[[maintenance]]\nstart = 2027-03-01T05:40:00Z\nend = 2027-03-02T00:00:00Z\ncomment = 'new switches'", nodes(1, 4)...)
	s.wantWhy(s.run("ada", cpus(1, 600)), "maintenance (new switches)", "with a wall limit of 5:40:00 or less it would start now")
}

func TestAnAdvanceReservationIsKeptForItsOwners(t *testing.T) {
	s := newSite(t, "time_zone = 'UTC'\n"+byArrival+"[reservations.course]\nnodes = 'node01'\nstart = '2027-03-01 01:00'\nduration = '2h'\nusers = ['ada']", nodes(2, 4)...)
	inCourse := func(minutes int64) *pb.Request {
		return with(cpus(4, minutes), func(r *pb.Request) { r.Reservation = "course" })
	}
	steps := append(s.submitAll("ada", inCourse(90), inCourse(60)), s.submitAll("bob", cpus(4, 300), cpus(4, 61), cpus(4, 60))...)
	s.settle()
	s.wantWhy(steps[0], "outside its reservation, course", "it can start from")
	s.wait(state.Hour + 1)
	s.wantOn(steps[0], "node01:4")
	s.wait(5 * state.Hour)
	s.wantStarts(steps, 60, -1, 0, 180, 0)
	s.wantWhy(steps[1], "now and at any later time")
}

func TestNodesOpenOnlyInSetHours(t *testing.T) {
	s := newSite(t, "time_zone = 'UTC'\n"+byArrival+"[[nodes]]\nopen = ['Mon-Fri 18:00-08:00', 'Sat,Sun']", nodes(1, 4)...)
	steps := s.submitAll("ada", cpus(1, 14*60), cpus(1, 50*60))
	s.settle()
	s.wantWhy(steps[0], "outside the hours")
	s.wait(7 * 24 * state.Hour)
	s.wantStarts(steps, 18*60, 4*day+18*60)
}
