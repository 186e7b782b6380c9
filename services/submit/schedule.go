package submit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	usualSpanS, longestSpanS = 24 * 3600, 31 * 24 * 3600
	// scheduleRows is how many rows the nodes are grouped into, but for one more at the end of each domain.
	scheduleRows = 48
	// A row with more than crowdedRow blocks has its times rounded to one of timeColumns, and equal blocks merged.
	crowdedRow, timeColumns = 96, 96
	// namedBookings of each domain are listed as items even where their blocks are merged.
	namedBookings = 20
)

func (s *service) schedule(ctx context.Context, user string, request *pb.ScheduleRequest) (*pb.ScheduleResponse, error) {
	span := cmp.Or(request.GetSpanS(), usualSpanS)
	if span < 0 || span > longestSpanS {
		return nil, pb.Invalid.Errorf("a schedule spans 1 to %d seconds, not %d", longestSpanS, span)
	}
	position, err := s.replica.CatchUp(ctx)
	if err != nil {
		return nil, err
	}
	var domains []string
	s.replica.View(func(cluster *state.State) { domains = slices.Clone(cluster.Domains) })
	plans := askDomains[*pb.Bookings](ctx, s.conn, domains, bus.Bookings, &pb.BookingsRequest{Position: uint64(position), Gaps: true})
	p := newPicture(user, state.At(time.Now()), span)
	s.scan(true, func(cluster *state.State) {
		nodes := byDomain(cluster)
		p.response.Nodes = uint32(len(nodes))
		first := min(int(request.GetFirstNode()), len(nodes))
		p.addNodes(cluster, first, nodes[first:min(first+cmp.Or(int(request.GetNodes()), len(nodes)), len(nodes))])
		for i, plan := range plans {
			if plan == nil {
				p.response.SilentDomains = append(p.response.SilentDomains, domains[i])
			}
			p.addPlan(cluster, plan)
		}
		for _, row := range p.rows {
			p.finish(row)
		}
	})
	return p.response, nil
}

// picture gathers a schedule.
type picture struct {
	response *pb.ScheduleResponse
	user     string
	now      state.Time
	span     state.Duration
	rows     []*pictureRow
	rowOf    map[string]*pictureRow // by node
	items    map[subject]*uint32
}

func newPicture(user string, now state.Time, spanS int64) *picture {
	return &picture{
		response: &pb.ScheduleResponse{NowMs: int64(now), SpanS: spanS},
		user:     user, now: now, span: state.Seconds(spanS), rowOf: map[string]*pictureRow{}, items: map[subject]*uint32{},
	}
}

type pictureRow struct {
	*pb.ScheduleRow
	cpus map[block]uint32
}

// block is a pb.ScheduleBlock without its CPUs, which add up over a row's nodes.
type block struct {
	subject
	fromS, untilS uint32
	mine          bool
}

// subject is what a block stands for. With only a kind, it is nothing in particular.
type subject struct {
	kind       pb.BlockKind
	step       *state.Step
	name       string
	start, end state.Time
}

func (p *picture) addNodes(cluster *state.State, first int, nodes []*state.Node) {
	closures := matcher.Closures(cluster.Policy, p.now, p.now.Add(p.span))
	perRow := uint32((len(nodes) + scheduleRows - 1) / scheduleRows)
	var row *pictureRow
	for i, node := range nodes {
		if domain := node.Spec.GetDomain(); row == nil || row.GetNodes() == perRow || row.GetDomain() != domain {
			row = &pictureRow{&pb.ScheduleRow{Domain: domain, FirstName: node.Name, FirstNode: uint32(first + i)}, map[block]uint32{}}
			p.rows = append(p.rows, row)
		}
		cpus := node.Spec.GetCpus()
		row.LastName, row.Nodes, row.Cpus, p.rowOf[node.Name] = node.Name, row.GetNodes()+1, row.GetCpus()+cpus, row
		for _, part := range node.Parts {
			if step := part.Step; step.Phase != state.Suspended {
				running := subject{kind: pb.BlockKind_BLOCK_KIND_RUNNING, step: step, start: step.Run.Started, end: step.Deadline()}
				p.add(node.Name, running, part.Share.GetCpus())
			}
		}
		if !node.Open() {
			p.add(node.Name, subject{kind: pb.BlockKind_BLOCK_KIND_OUT_OF_SERVICE, name: node.Reason}, cpus-min(node.Used.CPUs, cpus))
			continue
		}
		for closure := range closures(node.Name) {
			p.add(node.Name, subject{kind: kindOf(closure.Code), name: closure.Name, start: closure.Start, end: closure.End}, cpus)
		}
	}
}

func kindOf(closure pb.ReasonCode) pb.BlockKind {
	switch closure {
	case pb.ReasonCode_REASON_CODE_MAINTENANCE:
		return pb.BlockKind_BLOCK_KIND_MAINTENANCE
	case pb.ReasonCode_REASON_CODE_NODES_RESERVED:
		return pb.BlockKind_BLOCK_KIND_RESERVATION
	}
	return pb.BlockKind_BLOCK_KIND_CLOSED
}

func (p *picture) addPlan(cluster *state.State, plan *pb.Bookings) {
	gaps := plan.GetGaps()
	for i, gap := range gaps {
		// A node's gaps overlap, so each is cut down to what it has over the next.
		cpus := gap.GetCpus()
		if i+1 < len(gaps) && gaps[i+1].GetNode() == gap.GetNode() {
			cpus -= gaps[i+1].GetCpus()
		}
		p.add(gap.GetNode(), subject{kind: pb.BlockKind_BLOCK_KIND_GAP, end: state.Time(gap.GetUntilMs())}, cpus)
	}
	for place, booking := range plan.GetBookings() {
		step, start := cluster.Step(state.StepIDOf(booking.GetStep())), state.Time(booking.GetStartMs())
		if step == nil || step.Phase != state.Waiting {
			continue // the state is newer than the plan
		}
		booked, request := subject{kind: pb.BlockKind_BLOCK_KIND_BOOKED, step: step, start: start, end: start.Add(step.WallLimit())}, step.Shape.Request
		if place < namedBookings && start != 0 && start < p.now.Add(p.span) {
			p.item(booked)
		}
		for i, name := range booking.GetNodes() {
			cpus := booking.GetTasks()[i] * request.GetCpusPerTask()
			if node := cluster.Node(name); node != nil && request.GetSharing() == pb.Sharing_SHARING_EXCLUSIVE {
				cpus = node.Spec.GetCpus()
			}
			p.add(name, booked, cpus)
		}
	}
}

func (p *picture) add(node string, what subject, cpus uint32) {
	second := func(at state.Time) uint32 { return uint32(min(max(at.Sub(p.now), 0), p.span) / state.Second) }
	from, until := second(what.start), second(cmp.Or(what.end, p.now.Add(p.span)))
	if row := p.rowOf[node]; row != nil && what.start < p.now.Add(p.span) {
		row.cpus[block{what, from, max(until, from+1), what.step != nil && what.step.Job.User.Name == p.user}] += cpus
	}
}

func (p *picture) finish(row *pictureRow) {
	if len(row.cpus) > crowdedRow {
		row.cpus = p.merged(row.cpus, row.GetCpus())
	}
	order := func(a, b block) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.fromS, b.fromS), cmp.Compare(b.untilS, a.untilS),
			a.compare(b.subject), cmp.Compare(row.cpus[a], row.cpus[b]))
	}
	for _, b := range slices.SortedFunc(maps.Keys(row.cpus), order) {
		if row.cpus[b] > 0 {
			row.Blocks = append(row.Blocks, &pb.ScheduleBlock{Kind: b.kind, FromS: b.fromS, UntilS: b.untilS, Cpus: row.cpus[b], Mine: b.mine, Item: p.item(b.subject)})
		}
	}
	p.response.Rows = append(p.response.Rows, row.ScheduleRow)
}

// merged rounds the times of the blocks that are too thin to see, and lets them lose their names.
func (p *picture) merged(blocks map[block]uint32, rowCPUs uint32) map[block]uint32 {
	const thin = 8 // of a row
	span := uint32(p.span / state.Second)
	column := (span + timeColumns - 1) / timeColumns
	merged := map[block]uint32{}
	for b, cpus := range blocks {
		if closure := b.step == nil && b.start != 0; cpus < rowCPUs/thin && !closure {
			// Both ends round alike, so that what follows a block never overlaps it.
			b.fromS, b.untilS = min((b.fromS+column-1)/column*column, span), min((b.untilS+column-1)/column*column, span)
			b.subject = subject{kind: b.kind}
		}
		merged[b] += cpus
	}
	return merged
}

func (s subject) compare(other subject) int {
	if s.step != nil && other.step != nil {
		return s.step.ID().Compare(other.step.ID())
	}
	return cmp.Or(cmp.Compare(s.start, other.start), cmp.Compare(s.end, other.end), cmp.Compare(s.name, other.name))
}

func (p *picture) item(what subject) *uint32 {
	if p.items[what] == nil && what != (subject{kind: what.kind}) {
		item := &pb.ScheduleItem{Kind: what.kind, Name: what.name, StartMs: int64(what.start), EndMs: int64(what.end)}
		if step := what.step; step != nil {
			item.Step, item.Name, item.User = step.ID().Ref(), step.Job.Name(), step.Job.User.Name
		}
		p.items[what], p.response.Items = new(uint32(len(p.response.GetItems()))), append(p.response.Items, item)
	}
	return p.items[what]
}
