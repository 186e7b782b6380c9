package accounting

import (
	"slices"
	"time"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/joblog"
	"github.com/ballast-sched/ballast/pkg/limits"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/services/accounting/internal/store"
)

// books are all that accounting works out from the log. They depend on the events alone, never on
// the clock or on when rows were written, so a replay gives the same rows.
type books struct {
	// state keeps an ended job until the database has it, whenever the log forgets it.
	state    *state.State
	meter    *fairshare.Meter
	limits   *limits.Ledger
	capacity capacity
	charged  monthlyCharges
	pending  *pending
	// finished are the ended jobs still in the state, oldest first.
	finished []finishedJob
	// replayCost measures the log since the last checkpoint, in events.
	replayCost     int
	checkpointSize int

	applying joblog.Position
	today    siteDay
}

type finishedJob struct {
	id state.JobID
	at joblog.Position
}

// monthlyCharges are what jobs have cost each account, those below it included.
type monthlyCharges map[string]map[accounts.Month]int64

func (m monthlyCharges) add(account string, month accounts.Month, amount int64) {
	if m[account] == nil {
		m[account] = map[accounts.Month]int64{}
	}
	m[account][month] += amount
}

// pending is rows not yet handed to the writer.
type pending struct {
	// ended steps never change again, so they can be read without the lock.
	ended    []*state.Step
	usage    map[store.UsageKey]*store.Usage
	capacity map[accounts.Day]*store.Capacity
	ledger   []store.Entry
}

func newPending() *pending {
	return &pending{usage: map[store.UsageKey]*store.Usage{}, capacity: map[accounts.Day]*store.Capacity{}}
}

func (p *pending) empty() bool { return len(p.ended)+len(p.usage)+len(p.capacity)+len(p.ledger) == 0 }

// entry returns a map's value, which it makes if there is none.
func entry[K comparable, V any](entries map[K]*V, key K) *V {
	value := entries[key]
	if value == nil {
		value = new(V)
		entries[key] = value
	}
	return value
}

func (p *pending) usageOf(day accounts.Day, step *state.Step) *store.Usage {
	request := step.Shape.Request
	return entry(p.usage, store.UsageKey{Day: day, User: step.Job.User.Name, Account: request.GetAccount(), Class: request.GetClass(), Group: request.GetGroup()})
}

func newBooks(s *state.State, meter *pb.SavedMeter, charged monthlyCharges, capacitySince state.Time) *books {
	b := &books{state: s, meter: fairshare.RestoreMeter(s, meter), limits: limits.NewLedger(s), charged: charged, pending: newPending()}
	b.meter.OnCharge = b.closeCharge
	b.capacity.since = s.Now // so that counting the nodes adds no time
	b.RulesChanged()
	b.capacity.since = capacitySince
	s.Observe(b)
	return b
}

func (b *books) apply(at joblog.Position, event *pb.Event) error {
	b.applying = at
	b.replayCost++
	for _, blob := range event.GetJobSubmitted().GetBlobs() {
		b.replayCost += len(blob.GetContent()) / 256
	}
	if event.GetJobForgotten() != nil {
		b.state.Now = state.Time(event.GetTimeMs())
		return nil
	}
	if err := b.state.Apply(event); err != nil {
		return err
	}
	if changed := event.GetAccountChanged(); changed != nil {
		b.enter(event, changed.GetChanges())
	}
	return nil
}

// enter goes backwards, since the accounts' counts already include these entries.
func (b *books) enter(event *pb.Event, changes []*pb.AccountChange) {
	later := map[string]uint64{}
	for _, change := range slices.Backward(changes) {
		if name := change.GetAccount(); change.GetEntry() != nil {
			line := &pb.LedgerLine{TimeMs: event.GetTimeMs(), By: event.GetBy(), Entry: change.GetEntry()}
			b.pending.ledger = append(b.pending.ledger, store.Entry{Account: name, Number: b.state.Accounts.Account(name).Entries - later[name], Line: line})
			later[name]++
		}
	}
}

// forget drops the jobs that ended up to a position.
func (b *books) forget(upTo joblog.Position) {
	for ; len(b.finished) > 0 && b.finished[0].at <= upTo; b.finished = b.finished[1:] {
		forgotten := &pb.Event_JobForgotten{JobForgotten: &pb.JobForgotten{Job: uint64(b.finished[0].id)}}
		if err := b.state.Apply(&pb.Event{TimeMs: int64(b.state.Now), Fact: forgotten}); err != nil {
			panic(err) // only ended jobs are listed, once each
		}
	}
}

// RulesChanged allows for a new time zone, and for nodes that offer more or less.
func (b *books) RulesChanged() {
	b.today = siteDay{}
	for _, node := range b.state.Nodes {
		b.NodeChanged(node)
	}
}

// StepChanged records the end of an attempt, and of a step.
func (b *books) StepChanged(step, was *state.Step) {
	for _, changed := range [...]*state.Step{was, step} {
		if changed.Phase.Active() {
			b.recountClosedNodes(changed.Run)
		}
	}
	if was.Phase.Active() && !step.Phase.Active() {
		b.compareUse(step, was)
	}
	if step.Phase == state.Ended {
		b.recordEnd(step)
		if step.Job.Live == 0 {
			b.finished = append(b.finished, finishedJob{step.Job.ID, b.applying})
		}
	}
}

func (b *books) recordEnd(step *state.Step) {
	b.pending.ended = append(b.pending.ended, step)
	usage := b.pending.usageOf(b.dayAt(step.Ended).day, step)
	usage[store.Steps]++
	if step.Index == 0 {
		usage[store.Jobs]++
	}
}

// compareUse sets what an attempt asked for against what it used, if anyone saw.
func (b *books) compareUse(step, was *state.Step) {
	used, run := step.Result.GetUsage(), was.Run
	if used == nil {
		return
	}
	ended := b.state.Now
	if earlier := state.Time(step.Result.GetEndedMs()); earlier != 0 {
		ended = earlier
	}
	ran, held := int64(max(ended.Sub(run.Started)-run.SuspendedFor, 0)), limits.DemandOf(run.Start.GetShares())
	b.pending.usageOf(b.dayAt(ended).day, step).Add(&store.Usage{
		store.RequestedCPU:    held.CPUs * ran,
		store.UsedCPU:         (used.GetUserCpuUs() + used.GetSystemCpuUs()) / 1000,
		store.RequestedMemory: megabyteSeconds(held.MemoryMB, ran),
		store.UsedMemory:      megabyteSeconds(int64(used.GetPeakMemoryKb()>>10), ran),
		store.RequestedWall:   int64(min(step.WallLimit(), 366*24*state.Hour)), // so that no sum overflows
		store.UsedWall:        ran,
	})
}

func megabyteSeconds(mb, ms int64) int64 { return mb*(ms/1000) + mb*(ms%1000)/1000 }

func (b *books) closeCharge(charge fairshare.Charge) {
	b.addCharge(charge, b.pending, b.charged)
	// What a failed or silent node held, and nobody pays for, was down.
	if outcome := charge.Step.Result.GetOutcome(); !charge.Step.Phase.Active() && (outcome == pb.Outcome_OUTCOME_LOST || outcome == pb.Outcome_OUTCOME_NODE_FAILED) {
		b.forDays(charge.To, b.state.Now, func(day accounts.Day, ms int64) {
			entry(b.pending.capacity, day).Down += ms * limits.DemandOf(charge.Shares).CPUs
		})
	}
}

func (b *books) addCharge(charge fairshare.Charge, rows *pending, charged monthlyCharges) {
	held := limits.DemandOf(charge.Shares)
	b.forDays(charge.From, charge.To, func(day accounts.Day, ms int64) {
		billed := charge.Rate.Over(state.Duration(ms))
		rows.usageOf(day, charge.Step).Add(&store.Usage{
			store.Billed: billed, store.CPU: held.CPUs * ms, store.GPU: held.GPUs * ms, store.Memory: megabyteSeconds(held.MemoryMB, ms),
		})
		entry(rows.capacity, day).Used += held.CPUs * ms
		for account := range b.state.Accounts.Account(charge.Step.Shape.Request.GetAccount()).Upward() {
			charged.add(account.Name, day.Month(), billed)
		}
	})
}

// unfinished returns what has accrued up to now and is in no row yet, because it has not ended.
func (b *books) unfinished(now state.Time) (*pending, monthlyCharges) {
	rows, charged := newPending(), monthlyCharges{}
	for charge := range b.meter.Running(now) {
		b.addCharge(charge, rows, charged)
	}
	b.addCapacity(rows, now)
	return rows, charged
}

// now is the clock's time, or the log's if that is ahead.
func (b *books) now() state.Time { return max(state.At(time.Now()), b.state.Now) }

// siteDay is a day in the site's time zone, with its bounds.
type siteDay struct {
	day      accounts.Day
	from, to state.Time
}

func (b *books) dayAt(t state.Time) siteDay {
	if t < b.today.from || t >= b.today.to {
		zone := b.state.Policy.Location()
		day := accounts.DayAt(int64(t), zone)
		b.today = siteDay{day, state.At(day.Start(zone)), max(state.At(day.Add(1).Start(zone)), t+1)}
	}
	return b.today
}

// forDays splits a stretch of time at the site's midnights.
func (b *books) forDays(from, to state.Time, each func(day accounts.Day, ms int64)) {
	for from < to {
		at := b.dayAt(from)
		end := min(at.to, to)
		each(at.day, int64(end-from))
		from = end
	}
}
