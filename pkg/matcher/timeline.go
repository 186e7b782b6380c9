package matcher

import (
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/state"
)

const never = state.Time(math.MaxInt64 / 2)

// amounts are the resources that every node has. A counter has a timeline of its own, and uses memory.
type amounts struct {
	cpus, gpus int32
	memory     int64
}

func (a amounts) plus(b amounts) amounts {
	return amounts{a.cpus + b.cpus, a.gpus + b.gpus, a.memory + b.memory}
}

func (a amounts) minus(b amounts) amounts {
	return amounts{a.cpus - b.cpus, a.gpus - b.gpus, a.memory - b.memory}
}

func (a amounts) least(b amounts) amounts {
	return amounts{min(a.cpus, b.cpus), min(a.gpus, b.gpus), min(a.memory, b.memory)}
}

// covers ignores what b does not need, since a shrunken node can have less than none.
func (a amounts) covers(b amounts) bool {
	return (a.cpus >= b.cpus || b.cpus == 0) && (a.gpus >= b.gpus || b.gpus == 0) && (a.memory >= b.memory || b.memory == 0)
}

type point struct {
	at state.Time
	amounts
}

// timeline is what one node or counter has free from now on. It knows nothing of jobs.
//
// Running steps only ever give back, so they are kept apart from bookings, as a list of ends with
// a running sum at a cursor. Successive questions are about nearby times, which makes them cheap
// even when thousands of steps share the timeline.
type timeline struct {
	free, whole amounts
	// emptyAt is when the last running step ends.
	emptyAt state.Time
	// ends say what comes back, and when. One that is overdue counts from the next moment on.
	ends []point
	// booked says what is booked from each point until the next. The last is zero.
	booked []point
	// passed is the sum of ends[:cursor].
	passed amounts
	cursor int
	// near is where in booked the last question was.
	near int
}

func newTimeline(whole amounts) timeline { return timeline{free: whole, whole: whole} }

// after returns the index of the first point later than a time.
func after(points []point, at state.Time) int {
	low, high := 0, len(points)
	for low < high {
		if middle := (low + high) / 2; points[middle].at <= at {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// bookedAfter returns the index of the first point of booked that is later than a time.
func (t *timeline) bookedAfter(at state.Time) int {
	const reach = 8
	low, high := max(t.near-reach, 0), min(t.near+reach, len(t.booked))
	if low >= high || low > 0 && t.booked[low-1].at > at || high < len(t.booked) && t.booked[high].at <= at {
		low, high = 0, len(t.booked)
	}
	t.near = low + after(t.booked[low:high], at)
	return t.near
}

// hold takes an amount from now until end. A negative amount gives it back.
func (t *timeline) hold(a amounts, end state.Time) {
	t.free = t.free.minus(a)
	i := after(t.ends, end) - 1
	if i < 0 || t.ends[i].at != end {
		if i++; i < t.cursor {
			t.cursor++
		}
		t.ends = slices.Insert(t.ends, i, point{at: end})
	}
	t.ends[i].amounts = t.ends[i].plus(a)
	if i < t.cursor {
		t.passed = t.passed.plus(a)
	}
	if t.ends[i].amounts == (amounts{}) {
		if t.ends = slices.Delete(t.ends, i, i+1); i < t.cursor {
			t.cursor--
		}
	}
	if t.emptyAt = 0; len(t.ends) > 0 {
		t.emptyAt = t.ends[len(t.ends)-1].at
	}
}

// book takes an amount for a span of the future. A negative amount gives it back.
func (t *timeline) book(a amounts, start, end state.Time) {
	first := t.split(start)
	last := t.split(end)
	for i := first; i < last; i++ {
		t.booked[i].amounts = t.booked[i].plus(a)
	}
	t.join(last)
	t.join(first)
}

func (t *timeline) bookedBefore(i int) amounts {
	if i == 0 {
		return amounts{}
	}
	return t.booked[i-1].amounts
}

func (t *timeline) split(at state.Time) int {
	i := t.bookedAfter(at)
	if i > 0 && t.booked[i-1].at == at {
		return i - 1
	}
	t.booked = slices.Insert(t.booked, i, point{at, t.bookedBefore(i)})
	return i
}

func (t *timeline) join(i int) {
	if t.booked[i].amounts == t.bookedBefore(i) {
		t.booked = slices.Delete(t.booked, i, i+1)
	}
}

func (t *timeline) advance() {
	t.passed = t.passed.plus(t.ends[t.cursor].amounts)
	t.cursor++
}

func (t *timeline) retreat() {
	t.cursor--
	t.passed = t.passed.minus(t.ends[t.cursor].amounts)
}

// freeAt is what running steps leave free at a future time.
func (t *timeline) freeAt(at state.Time) amounts {
	if at >= t.emptyAt {
		return t.whole
	}
	return t.seek(at)
}

func (t *timeline) seek(at state.Time) amounts {
	for t.cursor < len(t.ends) && t.ends[t.cursor].at <= at {
		t.advance()
	}
	for t.cursor > 0 && t.ends[t.cursor-1].at > at {
		t.retreat()
	}
	return t.free.plus(t.passed)
}

// least is what stays free throughout a span, given what is free at its start before bookings.
// The time is that of the last booking to lower it, or zero.
func (t *timeline) least(atStart amounts, start, end state.Time) (amounts, state.Time) {
	i := t.bookedAfter(start)
	least, lowered := atStart.minus(t.bookedBefore(i)), state.Time(0)
	for ; i < len(t.booked)-1 && t.booked[i].at < end; i++ {
		if lower := least.least(t.freeAt(t.booked[i].at).minus(t.booked[i].amounts)); lower != least {
			least, lowered = lower, t.booked[i].at
		}
	}
	t.near = i
	return least, lowered
}

// nextBooking is the first time from start on at which anything is booked.
func (t *timeline) nextBooking(start state.Time) state.Time {
	switch i := t.bookedAfter(start); {
	case t.bookedBefore(i) != amounts{}:
		return start
	case i < len(t.booked):
		return t.booked[i].at
	}
	return never
}

// nextChange is the first time from one on at which what is booked changes.
func (t *timeline) nextChange(from state.Time) state.Time {
	if i := t.bookedAfter(from - 1); i < len(t.booked) {
		return t.booked[i].at
	}
	return never
}

// firstFree is when running steps first leave an amount free; zero if they do now.
func (t *timeline) firstFree(need amounts) state.Time {
	if t.free.covers(need) {
		return 0
	}
	for t.cursor > 0 && t.free.plus(t.passed).covers(need) {
		t.retreat()
	}
	for t.cursor < len(t.ends) {
		if t.advance(); t.free.plus(t.passed).covers(need) {
			return t.ends[t.cursor-1].at
		}
	}
	return never
}

// firstFit is the earliest future start from which an amount stays free for a length of time.
// Past the horizon it stops looking, and the answer is only a lower bound.
func (t *timeline) firstFit(need amounts, from, horizon state.Time, length state.Duration) state.Time {
	start := from
	if from < t.emptyAt || !t.whole.covers(need) {
		start = max(from, t.firstFree(need))
	}
	for i := max(t.bookedAfter(start)-1, 0); i < len(t.booked)-1 && t.booked[i].at < start.Add(length) && start <= horizon; i++ {
		taken, until := t.booked[i].amounts, t.booked[i+1].at
		for at := max(start, t.booked[i].at); at < until && !t.freeAt(at).minus(taken).covers(need); start = at {
			if at < t.emptyAt {
				at = min(until, t.ends[t.cursor].at)
			} else {
				at = until
			}
		}
	}
	return start
}
