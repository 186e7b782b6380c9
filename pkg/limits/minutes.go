package limits

import (
	"math"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// weights are a demand's amounts times the usage factor, in thousandths, with memory in GB.
type weights [resources]int64

// unitMinute is one resource for a minute, in weight times milliseconds.
const unitMinute = 1000 * int64(state.Minute)

func weigh(demand Demand, usageFactor float64) (w weights) {
	for i, amount := range demand.amounts() {
		scale := 1000 * usageFactor
		if policy.NodeCount+policy.Limit(i) == policy.MemoryMB {
			scale /= 1024
		}
		w[i] = int64(math.Round(float64(amount) * scale))
	}
	return w
}

// wallOf is a step's wall limit, cut at a year so that weight times time cannot overflow.
func wallOf(step *state.Step) state.Duration { return min(step.WallLimit(), 366*24*state.Hour) }

// commitment is one running step's claim on run minutes.
type commitment struct {
	in       *runMinutes
	weights  weights
	deadline state.Time
	index    int
}

func (c *commitment) place() *int { return &c.index }

// runMinutes sums weight times time left over running steps.
type runMinutes struct {
	weights weights
	// weighted sums weight times deadline. It wraps round, and the difference taken from it does not.
	weighted   weights
	byDeadline ordered[*commitment]
}

func newRunMinutes() *runMinutes {
	return &runMinutes{byDeadline: ordered[*commitment]{before: func(a, b *commitment) bool { return a.deadline < b.deadline }}}
}

func (r *runMinutes) add(c *commitment) {
	r.byDeadline.add(c)
	r.count(c, 1)
}

func (r *runMinutes) remove(c *commitment) {
	r.byDeadline.remove(c)
	r.count(c, -1)
}

func (r *runMinutes) count(c *commitment, sign int64) {
	for i, weight := range c.weights {
		r.weights[i] += sign * weight
		r.weighted[i] += sign * weight * int64(c.deadline)
	}
}

// dropOverdue takes out of the sums the steps past their deadline, which are at the top of the heap.
func (r *runMinutes) dropOverdue(index int, now state.Time) {
	if items := r.byDeadline.items; index < len(items) && items[index].deadline <= now {
		r.count(items[index], -1)
		r.dropOverdue(2*index+1, now)
		r.dropOverdue(2*index+2, now)
	}
}

func (r *runMinutes) check(b *bound, set policy.LimitSet, wanted weights, wall state.Duration, now state.Time) *pb.Reason {
	current := *r
	current.dropOverdue(0, now)
	for i, weight := range wanted {
		limit := policy.NodeRunMinutes + policy.Limit(i)
		if !set.Has(limit) || weight == 0 {
			continue
		}
		most := b.caps.Value[limit] * unitMinute
		free := most - (current.weighted[i] - current.weights[i]*int64(now))
		need := float64(weight) * float64(wall)
		if need <= float64(free) {
			continue
		}
		reason := b.reason(limit, int64(math.Ceil(need/float64(unitMinute))), free/unitMinute)
		if need <= float64(most) && current.weights[i] > 0 {
			reason.UntilMs = int64(now) + int64(math.Ceil((need-float64(free))/float64(current.weights[i])))
		}
		return reason
	}
	return nil
}
