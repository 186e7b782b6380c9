package fairshare

import (
	"iter"
	"math"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// Association is a user working for one account, or with an empty name for none.
type Association struct{ User, Account string }

// Charge is a stretch of time in which a step held its shares and was not suspended.
type Charge struct {
	Step     *state.Step
	Shares   []*pb.Share
	Rate     Rate
	From, To state.Time
}

// Meter keeps decayed usage, which accrues while steps run. Only events change it, and it decays
// in closed form, so it reads the same however the log was batched and whenever it was read before.
type Meter struct {
	// OnCharge, if set, is called as each stretch ends.
	OnCharge func(Charge)

	state    *state.State
	halfLife state.Duration
	tallies  []*tally
	byName   map[Association]*tally
	runs     map[*state.Step]run
	ranking  ranking
	queues   queues
}

// tally is one association's usage, in billing units times seconds.
type tally struct {
	Association
	usage float64
	at    state.Time
	rate  Rate
	// node is where the usage counts in the tree.
	node *Node
}

// run is a step being charged, at the price of the policy under which it started or resumed.
type run struct {
	tally *tally
	rate  Rate
	since state.Time
}

// NewMeter observes a state, charging the steps that are running in it from their start.
func NewMeter(s *state.State) *Meter { return RestoreMeter(s, nil) }

// RestoreMeter is NewMeter with the usage of a saved meter.
func RestoreMeter(s *state.State, saved *pb.SavedMeter) *Meter {
	m := &Meter{state: s, halfLife: halfLifeOf(s), byName: map[Association]*tally{}, runs: map[*state.Step]run{}}
	for _, usage := range saved.GetUsage() {
		t := m.tallyOf(Association{usage.GetUser(), usage.GetAccount()})
		t.usage, t.at = usage.GetUsage(), state.Time(usage.GetAtMs())
	}
	for _, open := range saved.GetRuns() {
		if step := s.Step(state.StepIDOf(open.GetStep())); step != nil && charging(step) {
			t := m.tallyOf(Association{step.Job.User.Name, open.GetAccount()})
			t.rate += Rate(open.GetRate())
			m.runs[step] = run{t, Rate(open.GetRate()), state.Time(open.GetSinceMs())}
		}
	}
	for step := range s.Live() {
		m.queues.count(step, 1)
		if charging(step) && m.runs[step].tally == nil {
			m.open(step, step.Run.Started.Add(step.Run.SuspendedFor))
		}
	}
	s.Observe(m)
	return m
}

// Save describes the meter.
func (m *Meter) Save() *pb.SavedMeter {
	saved := &pb.SavedMeter{}
	for _, t := range m.tallies {
		saved.Usage = append(saved.Usage, &pb.SavedUsage{User: t.User, Account: t.Account, Usage: t.usage, AtMs: int64(t.at)})
	}
	for step, open := range m.runs {
		saved.Runs = append(saved.Runs, &pb.SavedRun{Step: step.ID().Ref(), SinceMs: int64(open.since), Rate: int64(open.rate), Account: open.tally.Account})
	}
	return saved
}

func halfLifeOf(s *state.State) state.Duration {
	return state.Duration(s.Policy.Fairshare.HalfLife.Std().Milliseconds())
}

func charging(step *state.Step) bool { return step.Phase.Active() && step.Run.Suspended == 0 }

// Busy says whether any usage is accruing. While none is, the ranks stay as they are.
func (m *Meter) Busy() bool { return len(m.runs) > 0 }

// Running yields what the running steps have come to so far, in no order. Those on a silent node stop at its last contact.
func (m *Meter) Running(now state.Time) iter.Seq[Charge] {
	return func(yield func(Charge) bool) {
		for step, open := range m.runs {
			to := now
			if node := step.Run.Parts[0].Node; node.Link == state.Lost {
				to = min(now, node.LastContact)
			}
			if !yield(Charge{step, step.Run.Start.GetShares(), open.rate, open.since, max(to, open.since)}) {
				return
			}
		}
	}
}

// StepChanged starts or stops charging a step.
func (m *Meter) StepChanged(step, was *state.Step) {
	m.queues.count(step, 1)
	m.queues.count(was, -1)
	if !was.Phase.Active() {
		if step.Phase.Active() {
			m.open(step, m.state.Now)
		}
		return
	}
	if open, found := m.runs[step]; found && !charging(step) {
		m.close(step, was, open)
	} else if !found && charging(step) {
		m.open(step, m.state.Now)
	}
}

// NodeChanged does nothing: a lost node's steps are put right when they end.
func (m *Meter) NodeChanged(*state.Node) {}

// RulesChanged lets usage decay up to now by the old half-life, if there is a new one.
func (m *Meter) RulesChanged() {
	if halfLife := halfLifeOf(m.state); halfLife != m.halfLife {
		for _, t := range m.tallies {
			m.settle(t)
		}
		m.halfLife = halfLife
	}
}

func (m *Meter) tallyOf(association Association) *tally {
	t := m.byName[association]
	if t == nil {
		t = &tally{Association: association, at: m.state.Now}
		m.byName[association] = t
		m.tallies = append(m.tallies, t)
	}
	return t
}

func (m *Meter) open(step *state.Step, since state.Time) {
	association := Association{User: step.Job.User.Name}
	// A name that is no account's is only a label: inventing one must not bring a fresh start.
	if account := m.state.Accounts.Account(step.Shape.Request.GetAccount()); account != nil {
		association.Account = account.Name
	}
	t, rate := m.tallyOf(association), Price(m.state.Policy, step.Shape.Request, step.Run.Start)
	m.settle(t)
	t.usage += m.accrued(rate, m.state.Now.Sub(since))
	t.rate += rate
	m.runs[step] = run{t, rate, since}
}

func (m *Meter) close(step, was *state.Step, open run) {
	delete(m.runs, step)
	now := m.state.Now
	end := now
	if result := step.Result; !step.Phase.Active() {
		if result.GetOutcome() == pb.Outcome_OUTCOME_NODE_FAILED {
			end = open.since
		} else if ended := state.Time(result.GetEndedMs()); ended != 0 {
			end = min(max(ended, open.since), now)
		}
	}
	t := open.tally
	m.settle(t)
	t.rate -= open.rate
	if before := t.usage; end < now {
		// What is left after taking back all of it is rounding, and would rank below no usage.
		if t.usage -= m.accrued(open.rate, now.Sub(end)); t.usage < before*1e-12 {
			t.usage = 0
		}
	}
	if m.OnCharge != nil {
		m.OnCharge(Charge{step, was.Run.Start.GetShares(), open.rate, open.since, end})
	}
}

func (m *Meter) settle(t *tally) { t.usage, t.at = m.usageAt(t, m.state.Now), m.state.Now }

func (m *Meter) usageAt(t *tally, now state.Time) float64 {
	elapsed := max(now.Sub(t.at), 0)
	usage := t.usage
	if m.halfLife > 0 && elapsed > 0 {
		// Usage fades to nothing, and not into numbers too small to compare.
		if usage *= math.Exp(-math.Ln2 * float64(elapsed) / float64(m.halfLife)); usage < 1e-100 {
			usage = 0
		}
	}
	return usage + m.accrued(t.rate, elapsed)
}

// accrued is what is left, at the end of a stretch of time, of the usage that a rate brought during it.
func (m *Meter) accrued(rate Rate, d state.Duration) float64 {
	if rate == 0 || d == 0 {
		return 0
	}
	ms := float64(d)
	if m.halfLife > 0 {
		life := float64(m.halfLife) / math.Ln2
		ms = -life * math.Expm1(-ms/life)
	}
	return rate.Units() * ms / 1000
}
