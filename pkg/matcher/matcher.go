// Package matcher decides where and when steps run: see docs/scheduling.md. It is pure and
// deterministic: the state and the time go in; proposals, reasons and the next time to wake come out.
//
// The simple algorithm is this. Sort the waiting steps. Start them in turn until one does not fit,
// and book the earliest start for it, and for the next few if the policy says so. Then start any
// other step that fits now and delays no booking. The shortcuts, each in a file of its own, are:
//
//   - A user's identical steps form a line, and only its first step competes (queue.go).
//   - Lines that differ only in size and length form a family, which finds its best line under any
//     bound without looking at the rest (tree.go).
//   - A refusal is remembered as a ceiling on its family, and raised only by the room that has
//     appeared since (ceiling.go).
//   - Bookings last from pass to pass, and move only forward, when room appears (booking.go).
package matcher

import (
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// maxPlanBytes bounds the encoded proposals of a plan, but for a single step on very many nodes.
const maxPlanBytes = 256 << 10

// Matcher schedules one domain. Its methods, and Apply on its state, must not run at the same time.
type Matcher struct {
	state     *state.State
	domain    string
	now       state.Time
	ledger    *limits.Ledger
	standings *fairshare.Standings
	readings  map[*state.Node]reading
	// guardRecords are by user.
	guardRecords []*guardRecord
	// stale is set when the index must be built again.
	stale bool
	index
	pass
	scratch
}

// index is all that follows from the state and from earlier passes.
type index struct {
	cluster
	policy     *policy.Policy
	ranker     *fairshare.Ranker
	users      []*user
	families   map[familyKey]*family
	forms      map[uint64]*form
	otherLines map[uint64]*line
	bracket    bracket
	entries    slots[entry]
	shapes     slots[shape]
	lines      slots[line]
	claims     slots[claim]
	parked     map[parking][]*line
	timers     heap[timer]

	bookings, suspended []*entry
	staleUsers          []*user
	// exposed are the active steps that might be preempted.
	exposed map[*entry]struct{}
	// pending are the steps of the last plan's proposals.
	pending []pendingStep
	// loosened is set when room has appeared that bookings might move into, and replan when they no longer hold.
	loosened, replan bool
	// opening is when the calendar next opens any node.
	opening state.Time
	// aged is when the steps' ages were last taken, and eldest the earliest that any weighed since became eligible.
	aged, eldest state.Time
	// version changes with every change to a timeline.
	version                           uint64
	linesMade, hostsEpoch, floorEpoch uint64
}

type pendingStep struct {
	step     *state.Step
	revision uint32
}

// pass is what lasts for one plan.
type pass struct {
	proposals []*pb.Proposal
	bytes     int
	wake      state.Time
	aside     []*line
	// blocked is the first step that has had to wait in its turn.
	blocked *state.Step
	// arrayStarts counts the proposed tasks of arrays that have a limit.
	arrayStarts map[*state.Job]int32
}

// scratch is memory that searches reuse.
type scratch struct {
	tally        tally
	rooms, spots []spot
	openings     openings
	candidates   heap[*line]
	reviewing    []*entry
	// lastIdle is how many tasks of the step in the current search fit on an idle node of lastKind.
	lastKind int
	lastIdle int64
	// fetched only keeps the compiler from dropping some reads.
	fetched  int64
	searches uint64
}

// Plan is the outcome of a pass.
type Plan struct {
	// Proposals are to be checked in order. The slice is valid until the next plan; its messages for good.
	Proposals []*pb.Proposal
	// Wake is when to plan again if nothing happens first; zero for never.
	Wake state.Time
}

// New returns the matcher of a domain, which follows the state from then on. A state can have only one.
func New(s *state.State, domain string) *Matcher {
	m := &Matcher{state: s, domain: domain, stale: true}
	m.candidates.less = m.fillsBefore
	m.watchLimits()
	s.Observe(observer{m})
	return m
}

// Plan makes a pass. It does not change the state: any proposal of the last plan that the state
// does not show by now is taken to have been refused.
func (m *Matcher) Plan(now state.Time) Plan {
	m.begin(now)
	m.takeTurns()
	m.resume()
	m.backfill()
	return m.finish()
}

// Reconsider makes the next pass try to move every booking forward, as it does after an early end.
func (m *Matcher) Reconsider() { m.loosened = true }

func (m *Matcher) begin(now state.Time) {
	m.now = max(now, m.now, m.state.Now)
	m.pass = pass{proposals: m.proposals[:0], aside: m.aside, wake: never}
	if m.stale || m.hostsChanged() {
		m.rebuild()
	}
	for _, p := range m.pending {
		if p.step.Revision == p.revision {
			m.reread(p.step)
		}
	}
	m.pending = m.pending[:0]
	m.takeAges()
	m.fireTimers()
	m.openCalendar()
	if m.loosened || m.replan {
		m.floorEpoch++
	}
	m.version++
}

// openCalendar allows for the closures that have ended.
func (m *Matcher) openCalendar() {
	if m.now >= m.opening {
		m.opening, m.loosened = m.calendars.nextOpening(m.now), true
		m.journalStart, m.journal = m.journalStart+len(m.journal)+1, m.journal[:0] // room may have appeared anywhere
	}
}

func (m *Matcher) finish() Plan {
	m.restoreAside()
	m.ledger.Release()
	if len(m.timers.items) > 0 {
		m.wakeAt(m.timers.items[0].at)
	}
	if m.bracket.used() > 0 {
		m.wakeAt(m.opening)
	}
	if m.blocked != nil {
		m.wakeForAge()
	}
	if m.full() {
		m.wake = m.now
	}
	if m.wake >= never {
		m.wake = 0
	}
	return Plan{m.proposals, m.wake}
}

func (m *Matcher) wakeAt(at state.Time) {
	if at > m.now {
		m.wake = min(m.wake, at)
	}
}

func (m *Matcher) full() bool { return m.bytes >= maxPlanBytes }

func (m *Matcher) propose(step *state.Step, proposal *pb.Proposal) {
	m.proposals, m.pending = append(m.proposals, proposal), append(m.pending, pendingStep{step, step.Revision})
	m.bytes += 64
	for _, share := range proposal.GetStart().GetShares() {
		m.bytes += 24 + len(share.GetNode()) + 64*len(share.GetResources())
	}
}

// start proposes a queued step on some spots, unless a limit refuses it.
func (m *Matcher) start(e *entry, spots []spot) {
	if spots = m.allowedOn(e, spots); spots == nil {
		return
	}
	m.countStart(e, spots)
	m.rationGuard(e)
	m.dequeue(e)
	e.status, e.claim = proposed, m.claimOn(e, spots, m.now, false)
	if m.policy.Scheduler.NodeAvailability == policy.Combined {
		for _, p := range e.claim.parts {
			p.node.load, p.node.unheard = p.node.load+p.cpus, p.node.unheard+p.cpus
		}
	}
	m.hold(e.claim, 1)
	m.propose(e.step, startOf(e, spots, m.blocked != nil))
}

// startNow starts a queued step if it fits, and says whether its line has been dealt with.
func (m *Matcher) startNow(e *entry) bool {
	spots, _ := m.fit(e.line.family, e.shape, m.now.Add(e.shape.wall))
	if spots != nil {
		m.start(e, spots)
	}
	return spots != nil
}
