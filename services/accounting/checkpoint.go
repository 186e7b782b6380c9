package accounting

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// checkpointEvery is the least log, in events, that a checkpoint saves replaying.
const checkpointEvery = 2000

// checkpointDue says whether replaying the log since the last checkpoint would cost more than writing another.
func (b *books) checkpointDue() bool {
	return b.replayCost >= max(checkpointEvery, 3*(b.state.LiveSteps+b.state.EndedSteps), b.checkpointSize/32)
}

// checkpoint describes the books. It must be written with all their pending rows, since it leaves out the ended jobs.
func (b *books) checkpoint() *pb.Checkpoint {
	head, jobs := b.state.Snapshot()
	jobs = slices.DeleteFunc(jobs, func(job *pb.SnapshotJob) bool { return b.state.Job(state.JobID(job.GetRecord().GetId())).Live == 0 })
	head.Format, head.Jobs = joblog.Format, uint64(len(jobs))
	saved := &pb.Checkpoint{Head: head, Jobs: jobs, Meter: b.meter.Save(), CapacityMs: int64(b.capacity.since)}
	for account, months := range b.charged {
		for month, billed := range months {
			saved.Charges = append(saved.Charges, &pb.MonthlyCharge{Account: account, Month: uint32(month), BilledUnitMs: billed})
		}
	}
	return saved
}

// restoreBooks reads a checkpoint. An empty one gives the books of an empty log.
func restoreBooks(data []byte) (*books, error) {
	saved := &pb.Checkpoint{}
	if err := proto.Unmarshal(data, saved); err != nil {
		return nil, err
	}
	if format := saved.GetHead().GetFormat(); format > joblog.Format {
		return nil, fmt.Errorf("it has format %d, and this build reads up to %d", format, joblog.Format)
	}
	jobs := saved.GetJobs()
	restored, err := state.Restore(state.Options{}, saved.GetHead(), func() (job *pb.SnapshotJob, err error) {
		if len(jobs) == 0 {
			return nil, errors.New("it is cut short")
		}
		job, jobs = jobs[0], jobs[1:]
		state.Compact(job.GetRecord())
		return job, nil
	})
	if err != nil {
		return nil, err
	}
	charged := monthlyCharges{}
	for _, charge := range saved.GetCharges() {
		charged.add(charge.GetAccount(), accounts.Month(charge.GetMonth()), charge.GetBilledUnitMs())
	}
	return newBooks(restored, saved.GetMeter(), charged, state.Time(saved.GetCapacityMs())), nil
}

// across returns the books for a later state, keeping the usage known so far and recording the ended steps that it still has.
func (b *books) across(later *state.State, at joblog.Position) *books {
	meter := b.meter.Save()
	meter.Runs = nil // they may have ended, or be later attempts
	next := newBooks(later, meter, b.charged, later.Now)
	next.pending, next.replayCost = b.pending, math.MaxInt/2
	for job := range later.Jobs(0) {
		for i := range job.Steps {
			known := b.state.Step(job.Steps[i].ID())
			if job.Steps[i].Phase == state.Ended && (job.ID > b.state.LastJob || known != nil && known.Phase != state.Ended) {
				next.recordEnd(&job.Steps[i])
			}
		}
		if job.Live == 0 {
			next.finished = append(next.finished, finishedJob{job.ID, at})
		}
	}
	return next
}
