package matcher

import (
	"maps"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// maxClosures is how far a calendar is searched for a gap: over a year of daily closures.
const maxClosures = 800

// closure is a span in which a node runs no step.
type closure struct {
	start, end state.Time
	code       pb.ReasonCode
	name       string
}

// calendarRule closes a node during a period, or outside some periods.
type calendarRule struct {
	during  *policy.Period
	outside []policy.Hours
	code    pb.ReasonCode
	name    string
}

// calendar says when some nodes are closed. A nil one is always open.
type calendar struct {
	rules []calendarRule
	zone  *time.Location
	// closures are those from `from` on, found as they are asked for.
	closures []closure
	from     state.Time
	// The last search, since many nodes in a row ask the same.
	asked, found state.Time
	length       state.Duration
}

// calendars shares one calendar between the nodes that have the same rules.
type calendars struct {
	policy       *policy.Policy
	reservations []string
	byRules      map[string]*calendar
}

func newCalendars(rules *policy.Policy) *calendars {
	return &calendars{rules, slices.Sorted(maps.Keys(rules.Reservations)), map[string]*calendar{}}
}

// of returns the calendar of a node for the steps that name a reservation, or for those that name none.
func (c *calendars) of(node, reservation string) *calendar {
	var rules []calendarRule
	key := ""
	for i, maintenance := range c.policy.Maintenance {
		if maintenance.Nodes.Match(node) {
			rules = append(rules, calendarRule{during: &maintenance.Period, code: pb.ReasonCode_REASON_CODE_MAINTENANCE, name: maintenance.Comment})
			key += strconv.Itoa(i) + ","
		}
	}
	if own := c.policy.Reservations[reservation]; own != nil {
		rules = append(rules, calendarRule{outside: []policy.Hours{{Period: own.Period}}, code: pb.ReasonCode_REASON_CODE_OWN_RESERVATION, name: reservation})
		return c.intern(key+"in "+reservation, rules)
	}
	for _, name := range c.reservations {
		if other := c.policy.Reservations[name]; other.Nodes.Match(node) {
			rules = append(rules, calendarRule{during: &other.Period, code: pb.ReasonCode_REASON_CODE_NODES_RESERVED, name: name})
			key += strconv.Quote(name)
		}
	}
	if open := c.policy.Traits(node).Open; len(open) > 0 {
		rules = append(rules, calendarRule{outside: open, code: pb.ReasonCode_REASON_CODE_CLOSED_HOURS})
		key += "open " + strconv.Itoa(slices.IndexFunc(c.policy.Nodes, func(rule *policy.NodeRule) bool { return slices.Equal(rule.Open, open) }))
	}
	return c.intern(key, rules)
}

func (c *calendars) intern(key string, rules []calendarRule) *calendar {
	if len(rules) > 0 && c.byRules[key] == nil {
		c.byRules[key] = &calendar{rules: rules, zone: c.policy.Location(), from: never}
	}
	return c.byRules[key]
}

// nextOpening is the next time that any closure ends.
func (c *calendars) nextOpening(now state.Time) state.Time {
	opening := never
	for _, calendar := range c.byRules {
		calendar.from = never // forgets the past
		opening = min(opening, calendar.next(now).end)
	}
	return opening
}

// next returns the first closure that ends after a time.
func (c *calendar) next(at state.Time) closure {
	if c == nil || at >= never {
		return closure{start: never, end: never}
	}
	if at < c.from || len(c.closures) > 4*maxClosures {
		c.from, c.closures = at, append(c.closures[:0], c.find(at))
	}
	for last := c.closures[len(c.closures)-1]; last.end <= at; last = c.closures[len(c.closures)-1] {
		c.closures = append(c.closures, c.find(last.end))
	}
	return c.closures[sort.Search(len(c.closures), func(i int) bool { return c.closures[i].end > at })]
}

func (c *calendar) find(at state.Time) closure {
	first := closure{start: never, end: never}
	for _, rule := range c.rules {
		if start, end := rule.next(at, c.zone); start < first.start {
			first = closure{start, end, rule.code, rule.name}
		}
	}
	return first
}

func (r *calendarRule) next(at state.Time, zone *time.Location) (start, end state.Time) {
	if r.during != nil {
		if start, end, ok := r.during.Next(at.Std(), zone); ok {
			return state.At(start), state.At(end)
		}
		return never, never
	}
	for range maxClosures {
		reopens, extended := never, false
		for i := range r.outside {
			if start, end, ok := r.outside[i].Next(at.Std(), zone); ok && state.At(start) <= at {
				at, extended = state.At(end), true
			} else if ok {
				reopens = min(reopens, state.At(start))
			}
		}
		if !extended {
			return at, reopens
		}
	}
	return never, never
}

// firstFit is the earliest start from which the nodes stay open for a length of time.
func (c *calendar) firstFit(from state.Time, length state.Duration) state.Time {
	if c == nil {
		return from
	}
	if c.length == length && c.asked <= from && from <= c.found {
		return c.found
	}
	c.asked, c.length, c.found = from, length, never
	for range maxClosures {
		closure := c.next(from)
		if from >= never || from.Add(length) <= closure.start {
			c.found = from
			break
		}
		from = closure.end
	}
	return c.found
}
