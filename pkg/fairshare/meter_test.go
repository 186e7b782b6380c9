package fairshare

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
	"github.com/ballast-sched/ballast/pkg/state"
	"github.com/ballast-sched/ballast/pkg/state/statetest"
)

const week = 7 * 24 * state.Hour

func usageAt(m *Meter, now state.Time, user string) float64 {
	for _, node := range m.Tree(now).Users {
		if node.User == user {
			return node.Usage
		}
	}
	return 0
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func metered(t statetest.T, policy string) (*statetest.Story, *Meter) {
	s := statetest.New(t, policy)
	s.Node("node", 1000)
	return s, NewMeter(s.State)
}

func TestDecayVectors(t *testing.T) {
	s, m := metered(t, "")
	s.Start(s.Submit("ann", &pb.Request{}), "node", 10)
	near(t, "a billing of 10 for an hour", usageAt(m, s.Now.Add(state.Hour), "ann"), 35_925.84, 0.005)

	idle := RestoreMeter(s.State, &pb.SavedMeter{Usage: []*pb.SavedUsage{{User: "bob", Usage: 1e6, AtMs: int64(s.Now)}}})
	near(t, "a million after a week", usageAt(idle, s.Now.Add(week), "bob"), 500_000, 1e-6)
}

func TestNewHalfLifeAppliesFromItsChange(t *testing.T) {
	s, m := metered(t, "[fairshare]\nhalf_life = 0")
	step := s.Submit("ann", &pb.Request{})
	s.Start(step, "node", 2)
	s.Pass(state.Hour).End(step, &pb.Result{})
	s.Pass(week).SetPolicy("[fairshare]\nhalf_life = '1d'")
	near(t, "the usage", usageAt(m, s.Now.Add(48*state.Hour), "ann"), 1800, 1e-6)
}

func TestWhatIsNotCharged(t *testing.T) {
	s, m := metered(t, "[fairshare]\nhalf_life = 0")
	steps := map[string]*state.Step{}
	for _, user := range []string{"failed", "lost", "suspended"} {
		steps[user] = s.Submit(user, &pb.Request{})
		s.Start(steps[user], "node", 1)
	}
	lastContact := s.Pass(10 * state.Second).Now
	s.Suspend(steps["suspended"])
	s.Pass(state.Hour).Resume(steps["suspended"])
	s.Pass(5*state.Second).End(steps["suspended"], &pb.Result{})
	s.Requeue(steps["failed"], &pb.Result{Outcome: pb.Outcome_OUTCOME_NODE_FAILED})
	s.End(steps["lost"], &pb.Result{Outcome: pb.Outcome_OUTCOME_LOST, EndedMs: int64(lastContact)})
	near(t, "an attempt that its node failed", usageAt(m, s.Now, "failed"), 0, 0)
	near(t, "a lost step", usageAt(m, s.Now, "lost"), 10, 1e-9)
	near(t, "a step that was suspended", usageAt(m, s.Now, "suspended"), 15, 1e-9)
}

func TestInventedAccountBringsNoFreshStart(t *testing.T) {
	s, m := metered(t, "")
	for _, name := range []string{"one", "two"} {
		s.Start(s.Submit("ann", &pb.Request{Account: name}), "node", 2)
	}
	s.Start(s.Submit("bob", &pb.Request{}), "node", 3)
	standings := StandingsOf(m.Standings(s.Now.Add(state.Hour)).Message())
	near(t, "Ann's factor under a third name", standings.Factor("ann", "three"), 0.5, 0)
	near(t, "Bob's factor", standings.Factor("bob", ""), 1, 0)
	near(t, "a newcomer's factor", standings.Factor("cy", ""), 1, 0)
}

func TestFormerMembersUsageStaysWithTheAccount(t *testing.T) {
	s, m := metered(t, "")
	s.Account("physics", "", "ann", "bob")
	s.Account("biology", "", "cy")
	s.Start(s.Submit("ann", &pb.Request{Account: "physics"}), "node", 9)
	s.Start(s.Submit("cy", &pb.Request{Account: "biology"}), "node", 1)
	s.Pass(state.Hour).ChangeAccounts(&pb.AccountChange{Account: "physics", Change: &pb.AccountChange_RemoveMember{RemoveMember: &pb.MemberRemoval{User: "ann"}}})
	near(t, "Bob's factor", m.Standings(s.Now).Factor("bob", "physics"), 0.5, 0)
}

// One meter is read and replaced by its saved copy at random, one is left alone, and the slow twin integrates each charge.
func TestUsageDependsOnTheEventsAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, untouched := metered(t, "[fairshare]\nhalf_life = '5h'")
		disturbed := NewMeter(s.State)
		var charges []Charge
		untouched.OnCharge = func(charge Charge) { charges = append(charges, charge) }
		users := []string{"ann", "bob"}
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			s.Random(t, func() (string, *pb.Request) { return rapid.SampledFrom(users).Draw(t, "user"), &pb.Request{} })
			if disturbed.Standings(s.Now.Add(state.Hour)); rapid.Bool().Draw(t, "restart") {
				disturbed = RestoreMeter(s.State, disturbed.Save())
			}
		}
		for charge := range untouched.Running(s.Now) {
			charges = append(charges, charge)
		}
		for _, user := range users {
			var want float64
			left := func(at state.Time) float64 { return math.Exp2(-float64(s.Now-at) / float64(5*state.Hour)) }
			for _, charge := range charges {
				if charge.Step.Job.User.Name == user {
					want += charge.Rate.Units() * 5 * 3600 / math.Ln2 * (left(charge.To) - left(charge.From))
				}
			}
			got := usageAt(untouched, s.Now, user)
			if again := usageAt(disturbed, s.Now, user); got != again || math.Abs(got-want) > 1e-6*(1+want) {
				t.Fatalf("%s has used %v, after restarts %v, and by the charges %v", user, got, again, want)
			}
		}
	})
}

func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestBillingVectors(t *testing.T) {
	job := func(cpus uint32, gb uint64, gpus uint32, licences ...*pb.Amount) *pb.StepStarted {
		return &pb.StepStarted{Shares: []*pb.Share{{Cpus: cpus, MemoryMb: gb << 10, Gpus: gpus}}, Licences: licences}
	}
	for i, combine := range []string{"sum", "max", "max_plus_gpus"} {
		p := parse(t, "[fairshare.billing]\ncpu = 1\nmemory_gb = 0.25\ngpu = 2\nresources = {licA = 1.5}\ncombine = '"+combine+"'")
		for start, want := range map[*pb.StepStarted][3]float64{
			job(1, 60, 0): {16, 15, 15}, job(16, 1, 0): {16.25, 16, 16},
			job(1, 8, 0, &pb.Amount{Name: "licA", Count: 1}): {4.5, 3.5, 3.5}, job(1, 8, 1): {5, 2, 4},
		} {
			near(t, combine+" of "+start.String(), Price(p, &pb.Request{}, start).Units(), want[i], 0)
		}
	}
	near(t, "the price with no weights", Price(policy.Default(), &pb.Request{}, job(3, 64, 2)).Units(), 3, 0)
	p := parse(t, "[fairshare.class_billing.gpu]\ncpu = 0\ngpu = 4\n[qos.cheap]\nusage_factor = 0.5")
	near(t, "a class's price at half rate", Price(p, &pb.Request{Class: "gpu", Qos: "cheap"}, job(3, 64, 2)).Units(), 4, 0)
}

// Slurm's vector also takes a nice value of 100 off, and truncates.
func TestMultifactorVector(t *testing.T) {
	const weights = "[qos.mid]\npriority = 50\n[qos.top]\npriority = 200\n[priority]\nage = 1000\nfairshare = 10000\nsize = 1000\nqos = 2000\npredicted = 0\n"
	job := Job{Request: &pb.Request{Qos: "mid"}, Nodes: 4, CPUs: 64, Age: 42 * state.Hour, Standing: Standing{Factor: 14.0 / 21}}
	for extra, want := range map[string]float64{"": 7346, "favor_small = true": 8286} {
		near(t, "the priority "+extra, math.Floor(NewRanker(parse(t, weights+extra), 100, 3200).Terms(job).Sum()-100), want, 0)
	}
}
