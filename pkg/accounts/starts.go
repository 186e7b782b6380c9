package accounts

import (
	"iter"
	"maps"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

// Owner is all that decides which limits a step falls under.
type Owner struct{ User, Account, Group, Class, QOS string }

// OwnerOf returns the owner of a user's request.
func OwnerOf(user string, request *pb.Request) Owner {
	return Owner{user, request.GetAccount(), request.GetGroup(), request.GetClass(), request.GetQos()}
}

// Starts counts the steps started in the latest calendar week and month in which any was.
type Starts struct {
	Week    Day
	Month   Month
	InWeek  int64
	InMonth int64
}

// StartsOn is a count of steps started on one day.
func StartsOn(day Day, count int64) Starts { return Starts{day.Monday(), day.Month(), count, count} }

// Plus adds two counts, leaving out what is of an earlier week or month.
func (s Starts) Plus(other Starts) Starts {
	sum := Starts{Week: max(s.Week, other.Week), Month: max(s.Month, other.Month)}
	for _, part := range [...]Starts{s, other} {
		if part.Week == sum.Week {
			sum.InWeek += part.InWeek
		}
		if part.Month == sum.Month {
			sum.InMonth += part.InMonth
		}
	}
	return sum
}

// starts outlive the jobs they count, so they are kept with the accounts, in snapshots.
type starts struct {
	byOwner map[Owner]Starts
	month   Month
}

// CountStart counts a step's first attempt, if the policy limits jobs by the week or month.
func (b *Book) CountStart(p *policy.Policy, user string, request *pb.Request, attempt uint32, nowMs int64) {
	if p.Limits.Used()&policy.PeriodLimits == 0 || attempt > 1 {
		return
	}
	now := StartsOn(DayAt(nowMs, p.Location()), 1)
	if now.Month > b.starts.month {
		b.starts.month = now.Month
		maps.DeleteFunc(b.starts.byOwner, func(_ Owner, old Starts) bool { return old.Week < now.Week })
	}
	owner := OwnerOf(user, request)
	b.starts.byOwner[owner] = b.starts.byOwner[owner].Plus(now)
}

// Starts yields the counts, in no order.
func (b *Book) Starts() iter.Seq2[Owner, Starts] { return maps.All(b.starts.byOwner) }
