package matcher

import (
	"iter"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Closure is a span in which a node runs no step that names no reservation.
type Closure struct {
	// End is zero if the node never opens again.
	Start, End state.Time
	// Code is the reason that it gives a step which would run into it.
	Code pb.ReasonCode
	Name string
}

// Closures returns a function that yields a node's closures between two times, in order. It is for one goroutine.
func Closures(rules *policy.Policy, from, until state.Time) func(node string) iter.Seq[Closure] {
	all := newCalendars(rules)
	return func(node string) iter.Seq[Closure] {
		return func(yield func(Closure) bool) {
			calendar := all.of(node, "")
			for next := calendar.next(from); next.start < until; next = calendar.next(next.end) {
				if !yield(Closure{next.start, next.end % never, next.code, next.name}) {
					return
				}
			}
		}
	}
}
