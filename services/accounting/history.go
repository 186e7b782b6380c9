package accounting

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/listing"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// A page ends at the first of these, so that no query holds much memory or runs for long.
const (
	pageSteps    = 4096
	scannedSteps = 50_000
	pageJobs     = 500
	// listedUsers is the most that the database is asked to pick by.
	listedUsers = 100
)

// search is one page of a history query.
type search struct {
	state.Query
	since, until state.Time
	refs         map[state.JobID][]*pb.JobRef
	// found are from the database, in order. They are all that it has before next.
	found   []*state.Step
	next    *state.StepID
	scanned int
}

// history merges the database with the books. A job leaves the books only once it is in the
// database and no earlier query is still reading, so a step is in one of them or both, and never seen to go back.
func (s *session) history(ctx context.Context, user string, request *pb.HistoryRequest) (*pb.JobsResponse, error) {
	q := &search{
		Query: state.Query{Selection: request.GetSelection(), Caller: user, IncludeEnded: true, From: state.StepIDOf(request.GetFrom())},
		since: state.Time(request.GetSinceMs()), until: state.Time(request.GetUntilMs()), refs: map[state.JobID][]*pb.JobRef{},
	}
	for _, ref := range q.Selection.GetJobs() {
		q.refs[state.JobID(ref.GetJob())] = append(q.refs[state.JobID(ref.GetJob())], ref)
	}
	var began joblog.Position
	var past []uint64
	s.view(func(b *books) {
		began = s.stored
		s.readers[began]++
		// Jobs that only an earlier query keeps in the books may be gone by the merge.
		mayLeave := len(b.finished) > 0 && b.finished[0].at <= began
		for _, id := range slices.Sorted(maps.Keys(q.refs)) {
			if job := b.state.Job(id); id >= q.From.Job && id <= b.state.LastJob && (job == nil || job.Live == 0 && mayLeave) {
				past = append(past, uint64(id))
			}
		}
	})
	var err error
	if states := q.Selection.GetStates(); (len(q.refs) == 0 || len(past) > 0) && (len(states) == 0 || slices.Contains(states, pb.StepState_STEP_STATE_ENDED)) {
		err = q.read(ctx, s.store, past)
	}
	var page *listing.Page
	s.view(func(b *books) {
		if err == nil {
			page = listing.NewPage(b.state.Cluster, request.GetDetails())
			q.merge(b, page)
		}
		if s.readers[began]--; s.readers[began] == 0 {
			delete(s.readers, began)
			s.forgetStored()
		}
	})
	if err != nil {
		return nil, err
	}
	return page.Response, nil
}

func (q *search) read(ctx context.Context, from *store.Store, jobs []uint64) error {
	span := store.Span{Jobs: jobs, FromJob: uint64(q.From.Job), FromStep: q.From.Step, SinceMs: int64(q.since)}
	if len(jobs) > pageJobs {
		span.Jobs, q.next = jobs[:pageJobs], &state.StepID{Job: state.JobID(jobs[pageJobs])}
	}
	if q.Selection.GetMine() {
		span.Users = []string{q.Caller}
	} else if users := q.Selection.GetUsers(); len(users) <= listedUsers {
		span.Users = users
	}
	var named namedSteps
	for record, err := range from.History(ctx, span) {
		if err != nil {
			return err
		}
		if q.until != 0 && state.Time(record.SubmittedMs) >= q.until {
			break // jobs are numbered as they are submitted
		}
		first := state.StepID{Job: state.JobID(record.Job), Step: record.FirstStep}
		if (len(q.found) >= pageSteps || q.scanned >= scannedSteps) && first.Compare(q.From) > 0 {
			q.next = &first
			break
		}
		if named.job == first.Job && !named.anyBetween(record.FirstStep, record.LastStep) {
			continue
		}
		steps, err := stepsOf(record)
		if err != nil {
			return err
		}
		if named.job != first.Job {
			named = q.namedIn(steps[0].Job)
		}
		q.pick(steps, named)
	}
	// The records of one job may interleave.
	slices.SortFunc(q.found, func(a, b *state.Step) int { return a.ID().Compare(b.ID()) })
	return nil
}

func (q *search) pick(steps []state.Step, named namedSteps) {
	q.scanned += len(steps)
	for i := range steps {
		if step := &steps[i]; step.ID().Compare(q.From) >= 0 && q.inTime(step) && named.anyBetween(step.Index, step.Index) && q.Picks(step) {
			q.found = append(q.found, step)
		}
	}
}

// namedSteps are the steps of one job that a query's ids take in: all of them, or those listed, in order.
type namedSteps struct {
	job     state.JobID
	all     bool
	indexes []uint32
}

func (q *search) namedIn(job *state.Job) namedSteps {
	named := namedSteps{job: job.ID, all: len(q.refs) == 0}
	for _, ref := range q.refs[job.ID] {
		index, found := ref.GetStep(), ref.Step != nil
		if ref.ArrayIndex != nil {
			index, found = job.Spec().GetArray().Step(ref.GetArrayIndex())
		} else if !found {
			named.all = true
		}
		if found {
			named.indexes = append(named.indexes, index)
		}
	}
	slices.Sort(named.indexes)
	return named
}

func (n namedSteps) anyBetween(first, last uint32) bool {
	i, _ := slices.BinarySearch(n.indexes, first)
	return n.all || i < len(n.indexes) && n.indexes[i] <= last
}

func (q *search) inTime(step *state.Step) bool {
	return (step.Phase != state.Ended || step.Ended >= q.since) && (q.until == 0 || step.Job.Submitted < q.until)
}

// merge fills the page in order, from the steps found and those in the books.
func (q *search) merge(b *books, page *listing.Page) {
	end := state.StepID{Job: math.MaxUint64}
	if q.next != nil {
		end, page.Response.Next = *q.next, q.next.Ref()
	}
	var last state.StepID
	add := func(step *state.Step) bool {
		if step.ID() == last {
			return true
		}
		last = step.ID()
		row := page.Add(step)
		if row != nil {
			row.Parked = b.limits.Parked(step) != nil
		}
		return row != nil
	}
	addFound := func(before state.StepID) bool {
		for ; len(q.found) > 0 && q.found[0].ID().Compare(before) < 0; q.found = q.found[1:] {
			if !add(q.found[0]) {
				return false
			}
		}
		return true
	}
	for step := range b.state.Select(q.Query) {
		if step.ID().Compare(end) >= 0 {
			break
		}
		if q.inTime(step) && (!addFound(step.ID()) || !add(step)) {
			return
		}
	}
	addFound(end)
}
