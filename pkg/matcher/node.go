package matcher

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
)

// node is the matcher's view of a node: the state's, with this pass's proposals and the bookings.
type node struct {
	timeline
	size
	calendar *calendar
	// kind is the same for the nodes of one domain that offer the same amounts.
	kind int
	// index is the node's place in the order of allocation; -1 in another domain.
	index int32
	open  bool
	// spare is the count of free CPUs that the domain's total includes.
	spare int32
	// load is the count of busy CPUs last heard, plus the unheard ones given out since. Zero unless availability is COMBINED.
	load, unheard int32
	// suspended CPUs are idle, but stay held so that their steps can resume.
	suspended int32
	tenants   tenants
	probe     probe
	counters  map[string]*timeline

	*state.Node
	// spec is the Spec that this view was built from.
	spec   *pb.NodeSpec
	domain *domain
	// inReservation holds the calendars of the steps that name a reservation.
	inReservation map[string]*calendar
	keyboardIdle  policy.Duration
}

// tenants tells in constant time whether all the steps on a node are one user's:
// their users' numbers are all equal exactly when they have no variance.
type tenants struct {
	steps, singleUser int32
	sum, squares      int64
}

func (t *tenants) add(u *user, singleUser bool, sign int32) {
	id := int64(u.Index)
	t.steps, t.sum, t.squares = t.steps+sign, t.sum+id*int64(sign), t.squares+id*id*int64(sign)
	if singleUser {
		t.singleUser += sign
	}
}

// shutOut says whether the steps on the node keep out those of a family.
func (t *tenants) shutOut(f *family) bool {
	if t.singleUser == 0 && f.sharing != pb.Sharing_SHARING_SINGLE_USER {
		return false
	}
	if f.user == nil {
		return true
	}
	id, steps := int64(f.user.Index), int64(t.steps)
	return t.sum != steps*id || t.squares != steps*id*id
}

// freeNow leaves out the CPUs that are busy without being given to a step.
func (n *node) freeNow() amounts {
	free := n.free
	free.cpus = min(free.cpus, n.total.cpus-n.load)
	return free
}

func (n *node) calendarFor(reservation string) *calendar {
	if reservation == "" {
		return n.calendar
	}
	return n.inReservation[reservation]
}

// cluster is the nodes and cluster-wide counters.
type cluster struct {
	// nodes are those of the matcher's domain, and byIndex all of them, as in State.Nodes.
	nodes, byIndex []*node
	domains        []*domain
	own            *domain
	licences       map[string]*timeline
	calendars      *calendars
	// open are the nodes that take steps, and roomy those of them with a free CPU.
	open, roomy nodeBits
	roomyCount  int
	// epoch counts the times that a node opened or closed.
	epoch uint64
	sets  map[nodeSetKey]*nodeSet
	// journal lists the nodes on which room has appeared, from position journalStart on.
	journal      []*node
	journalStart int
}

func (m *Matcher) indexNodes() {
	m.cluster = cluster{
		byIndex: make([]*node, len(m.state.Nodes)), own: &domain{name: m.domain}, epoch: 1,
		licences: map[string]*timeline{}, calendars: newCalendars(m.policy), sets: map[nodeSetKey]*nodeSet{},
	}
	for name, count := range m.policy.Licences {
		m.licences[name] = new(newTimeline(amounts{memory: int64(min(count, math.MaxInt64>>8))}))
	}
	// One block, in the order of allocation, so that a scan of the nodes reads memory in order.
	sorted := inAllocationOrder(m.state.Nodes, m.policy.Scheduler.NodeAllocation)
	block, kinds := make([]node, len(sorted)), map[kindKey]int{}
	const usualEnds = 4
	ends := make([]point, usualEnds*len(sorted))
	for i, known := range sorted {
		n := &block[i]
		m.initNode(n, known)
		n.ends = ends[usualEnds*i:][:0:usualEnds]
		key := kindKey{n.size, n.domain, ""}
		for _, counter := range n.spec.GetResources() {
			key.counters += fmt.Sprintf("%q%d", counter.GetName(), counter.GetCount())
		}
		if n.kind = kinds[key]; n.kind == 0 {
			n.kind = len(kinds) + 1
			kinds[key] = n.kind
		}
	}
	slices.SortFunc(m.domains, func(a, b *domain) int { return cmp.Compare(a.name, b.name) })
	for i, d := range m.domains {
		d.index = uint32(i)
	}
	m.open, m.roomy = newNodeBits(len(m.nodes)), newNodeBits(len(m.nodes))
	for i := range block {
		m.sense(&block[i])
	}
}

type kindKey struct {
	size     size
	domain   *domain
	counters string
}

func (m *Matcher) initNode(n *node, known *state.Node) {
	*n = node{Node: known, spec: known.Spec, size: sizeOf(known.Spec), index: -1, domain: m.domainNamed(known.Spec.GetDomain())}
	n.timeline, n.calendar, n.keyboardIdle = newTimeline(n.total), m.calendars.of(n.Name, ""), m.policy.Traits(n.Name).KeyboardIdle
	for name, reservation := range m.policy.Reservations {
		if reservation.Nodes.Match(n.Name) {
			put(&n.inReservation, name, m.calendars.of(n.Name, name))
		}
	}
	for _, counter := range n.spec.GetResources() {
		put(&n.counters, counter.GetName(), new(newTimeline(amounts{memory: countOf(n.spec.GetResources(), counter.GetName())})))
	}
	m.byIndex[known.Index] = n
	n.domain.cpus += int64(n.total.cpus)
	if n.domain == m.own {
		n.index, m.nodes = int32(len(m.nodes)), append(m.nodes, n)
	}
}

func put[K comparable, V any](into *map[K]V, key K, value V) {
	if *into == nil {
		*into = map[K]V{}
	}
	(*into)[key] = value
}

// inAllocationOrder sorts the nodes that have not been removed. By name, node9 comes before node10.
func inAllocationOrder(nodes []*state.Node, allocation policy.Allocation) []*state.Node {
	type ranked struct {
		*state.Node
		size [3]int64
		stem string
	}
	ranks := make([]*ranked, 0, len(nodes))
	for _, n := range nodes {
		rank := &ranked{Node: n, stem: strings.TrimRight(n.Name, "0123456789")}
		if total := sizeOf(n.Spec).total; allocation == policy.MinResource {
			rank.size = [...]int64{int64(total.gpus), total.memory, int64(total.cpus)}
		}
		if !n.Removed {
			ranks = append(ranks, rank)
		}
	}
	slices.SortFunc(ranks, func(a, b *ranked) int {
		if a.size != b.size {
			return slices.Compare(a.size[:], b.size[:])
		}
		return cmp.Or(strings.Compare(a.stem, b.stem), cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
	})
	sorted := make([]*state.Node, len(ranks))
	for i, rank := range ranks {
		sorted[i] = rank.Node
	}
	if allocation == policy.LastAvailable {
		slices.Reverse(sorted)
	}
	return sorted
}

// reading is what a node's last heartbeat said.
type reading struct {
	load         int32
	keyboardIdle int64
}

// Sense takes in a node's load and keyboard idle time, and says whether they call for a new plan.
func (m *Matcher) Sense(beat *pb.HeartbeatRequest) (changed bool) {
	known := m.state.Node(beat.GetNode())
	if known == nil {
		return false
	}
	heard := reading{keyboardIdle: beat.GetKeyboardIdleS()}
	if beat.GetLoad() > 0 {
		heard.load = int32(math.Round(min(beat.GetLoad(), math.MaxInt32)))
	}
	put(&m.readings, known, heard)
	return m.stale || m.sense(m.byIndex[known.Index])
}

// sense brings a node's openness and load up to date.
func (m *Matcher) sense(n *node) (changed bool) {
	heard, spare := m.readings[n.Node], n.spare
	open := n.Open() && heard.keyboardIdle >= n.keyboardIdle.Seconds()
	if m.policy.Scheduler.NodeAvailability == policy.Combined {
		n.load, n.unheard = heard.load, 0
	}
	if open != n.open {
		n.open, changed = open, true
		m.epoch++
		m.replan = m.replan || !open && len(n.booked) > 0
		m.unpark(parkedForNodes)
	}
	if n.index >= 0 {
		m.open.set(n.index, open)
	}
	m.recount(n)
	if changed || n.spare > spare {
		m.noteRoom(n)
		m.loosened, changed = true, true
	}
	return changed
}

// recount keeps the totals in step with a node.
func (m *Matcher) recount(n *node) {
	var spare int32
	if n.open {
		spare = max(n.freeNow().cpus, 0)
	}
	n.domain.freeCPUs += int64(spare - n.spare)
	if n.index >= 0 && (spare > 0) != (n.spare > 0) {
		m.roomy.set(n.index, spare > 0)
		m.roomyCount += cmp.Compare(spare, n.spare)
	}
	n.spare = spare
	m.version++
}

// noteRoom records that a node may take steps that it could not before.
func (m *Matcher) noteRoom(n *node) {
	if n.index < 0 || n.spare == 0 {
		return
	}
	if len(m.journal) > len(m.nodes) {
		m.journalStart, m.journal = m.journalStart+len(m.journal), m.journal[:0]
	}
	m.journal = append(m.journal, n)
}
