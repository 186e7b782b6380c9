package limits

import (
	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Check returns nil if a waiting step may start now and hold this much. Otherwise the reason's
// UntilMs is the earliest that time alone can change the answer, or zero if it cannot.
// Apart from parking and exemptions, the answer is the same for all of a user's steps of one shape.
func (l *Ledger) Check(step *state.Step, demand Demand, now state.Time) *pb.Reason {
	if !l.active {
		return nil
	}
	if reason := l.Parked(step); reason != nil {
		return reason
	}
	b := l.bindStep(step)
	if b.suspended != "" && !exempt(step, policy.Suspended) {
		return &pb.Reason{Code: pb.ReasonCode_REASON_CODE_LIMIT, Resource: policy.Suspended, Scope: b.suspended}
	}
	for i := range b.job {
		if reason := b.job[i].checkAmounts(b.job[i].binding(step), [resources]int64{}, demand); reason != nil {
			return reason
		}
	}
	for i, count := range b.counters {
		bound := &b.shared[i]
		set := bound.binding(step)
		if most := bound.caps.Value[policy.RunningJobs]; set.Has(policy.RunningJobs) && count.running >= most {
			return bound.reason(policy.RunningJobs, most, 0)
		}
		reason := bound.checkAmounts(set, count.amounts, demand)
		if reason == nil && set&policy.PeriodLimits != 0 && l.countsAsStart(step.Attempt+1) {
			reason = bound.checkStarts(set, count.starts, l.calendar(now))
		}
		if reason == nil && set&policy.RunMinuteLimits != 0 {
			reason = count.minutes.check(bound, set, weigh(demand, b.usageFactor), wallOf(step), now)
		}
		if reason != nil {
			return reason
		}
	}
	return nil
}

// Reserve counts a start that has been planned and is not in the state yet, until Release.
// The state must not change in between.
func (l *Ledger) Reserve(step *state.Step, demand Demand, now state.Time) {
	if !l.active {
		return
	}
	held := l.bindStep(step).hold(demand, now.Add(wallOf(step)))
	if held.first = l.countsAsStart(step.Attempt + 1); held.first {
		held.binding.countStarts(l.calendar(now).starts(1))
	}
	l.reserved = append(l.reserved, held)
}

// Release takes back every reservation.
func (l *Ledger) Release() {
	for _, held := range l.reserved {
		if held.release(); held.first {
			held.binding.countStarts(l.today.starts(-1))
		}
	}
	clear(l.reserved)
	l.reserved = l.reserved[:0]
}

func (b *bound) checkAmounts(set policy.LimitSet, held [resources]int64, demand Demand) *pb.Reason {
	if set&policy.ResourceLimits == 0 {
		return nil
	}
	for i, need := range demand.amounts() {
		limit := policy.NodeCount + policy.Limit(i)
		if free := b.caps.Value[limit] - held[i]; set.Has(limit) && need > 0 && need > free {
			return b.reason(limit, need, free)
		}
	}
	return nil
}

func (b *bound) checkStarts(set policy.LimitSet, counted accounts.Starts, today *calendar) *pb.Reason {
	counted = counted.Plus(today.starts(0))
	limit, until := policy.JobsPerMonth, today.nextMonth
	if !set.Has(limit) || counted.InMonth < b.caps.Value[limit] {
		limit, until = policy.JobsPerWeek, today.nextWeek
		if !set.Has(limit) || counted.InWeek < b.caps.Value[limit] {
			return nil
		}
	}
	reason := b.reason(limit, b.caps.Value[limit], 0)
	reason.UntilMs = int64(until)
	return reason
}

// calendar is one of the site's days.
type calendar struct {
	from, to            state.Time
	week                accounts.Day
	month               accounts.Month
	nextWeek, nextMonth state.Time
}

func (c *calendar) starts(count int64) accounts.Starts {
	return accounts.Starts{Week: c.week, Month: c.month, InWeek: count, InMonth: count}
}

func (l *Ledger) calendar(now state.Time) *calendar {
	if now < l.today.from || now >= l.today.to {
		zone := l.state.Policy.Location()
		start := func(day accounts.Day) state.Time { return state.At(day.Start(zone)) }
		day := accounts.DayAt(int64(now), zone)
		l.today = calendar{
			from: start(day), to: start(day.Add(1)), week: day.Monday(), month: day.Month(),
			nextWeek: start(day.Monday().Add(7)), nextMonth: start(day.Month().Add(1).FirstDay()),
		}
	}
	return &l.today
}
