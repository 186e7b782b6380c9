package faultsim

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/matcher"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// scheduler plans on a replica that lags, and does not wait to hear what became of its proposals.
type scheduler struct {
	*world
	domain   string
	replica  *state.State
	matcher  *matcher.Matcher
	position int
	clockOff state.Duration
}

func (s *scheduler) step() {
	if s.replica == nil || s.fault(40) {
		s.replica, s.position, s.clockOff = s.load(), len(s.log), s.skew()
		s.matcher = matcher.New(s.replica, s.domain)
	}
	for ; s.position < len(s.log) && !s.fault(6); s.position++ {
		s.apply(s.replica, s.log[s.position])
	}
	plan := s.matcher.Plan(max(s.now.Add(s.clockOff), s.replica.Now))
	if len(plan.Proposals) == 0 {
		return
	}
	sent := proto.CloneOf(&pb.Proposals{Proposals: plan.Proposals})
	s.ask(false, func(d *dispatcher) func() {
		s.reached["refused proposal"] += int(d.rules.Propose(d.clock(), proto.CloneOf(sent)))
		return func() {}
	})
}

// accounting commits what it has charged together with its position, and falls back to that when it crashes.
type accounting struct {
	*world
	replica *state.State
	meter   *fairshare.Meter
	tally
	committed struct {
		tally
		head  *pb.SnapshotHead
		jobs  []*pb.SnapshotJob
		meter *pb.SavedMeter
	}
}

type tally struct {
	position int
	charged  state.Duration
}

func newAccounting(w *world) *accounting {
	a := &accounting{world: w}
	a.restart()
	return a
}

func (a *accounting) restart() {
	a.replica, a.tally = a.restore(a.committed.head, a.committed.jobs), a.committed.tally
	a.meter = fairshare.RestoreMeter(a.replica, a.committed.meter)
	a.meter.OnCharge = func(charge fairshare.Charge) { a.charged += charge.To.Sub(charge.From) }
}

func (a *accounting) step() {
	for ; a.position < len(a.log) && !a.fault(20); a.position++ {
		a.apply(a.replica, a.log[a.position])
	}
	if a.fault(3) {
		a.restart()
		return
	}
	a.committed.tally, a.committed.meter = a.tally, a.meter.Save()
	a.committed.head, a.committed.jobs = a.replica.Snapshot()
}

// check compares the charges with the attempts in the log.
func (a *accounting) check() {
	a.step()
	var want state.Duration
	started := map[state.StepID]int64{}
	for _, batch := range a.log {
		for _, event := range batch {
			id, result := state.StepIDOf(event.GetStepEnded()), event.GetStepEnded().GetResult()
			if requeued := event.GetStepRequeued(); requeued != nil {
				id, result = state.StepIDOf(requeued), requeued.GetResult()
			}
			if start := event.GetStepStarted(); start != nil {
				started[state.StepIDOf(start)] = event.GetTimeMs()
			} else if since, ran := started[id]; ran {
				want += state.Duration(cmp.Or(result.GetEndedMs(), event.GetTimeMs()) - since)
				delete(started, id)
			}
		}
	}
	if a.charged != want {
		a.fail("%d ms were charged for attempts that took %d", a.charged, want)
	}
}
