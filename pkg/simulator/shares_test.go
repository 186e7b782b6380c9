package simulator

import (
	"math/rand/v2"
	"testing"

	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

// tenant is a group of one user, who always has work waiting.
type tenant struct {
	name   string
	shares int64
	// queued is how many jobs it keeps waiting, and widest the most CPUs that one has.
	queued, widest int
	// games makes it run two one-second jobs after each real one, so that its jobs are predicted to be tiny.
	games bool
}

// saturate runs some tenants under the default policy, and returns the CPU seconds that each got.
func saturate(t *testing.T, tenants []tenant, length state.Duration) map[string]float64 {
	t.Helper()
	const start = state.Time(undatedStart * 1000)
	s, accounts := state.New(state.Options{}), &pb.AccountChanged{}
	byName := map[string]tenant{}
	for _, who := range tenants {
		byName[who.name] = who
		accounts.Changes = append(accounts.Changes,
			&pb.AccountChange{Account: who.name, Change: &pb.AccountChange_Set{Set: &pb.AccountSettings{Shares: &who.shares}}},
			&pb.AccountChange{Account: who.name, Change: &pb.AccountChange_SetMember{SetMember: &pb.MemberSettings{User: who.name}}})
	}
	mustApply(s.Apply(&pb.Event{TimeMs: int64(start), Fact: &pb.Event_AccountChanged{AccountChanged: accounts}}))
	mustApply(s.Apply(&pb.Event{TimeMs: int64(start), Fact: &pb.Event_NodeRegistered{NodeRegistered: &pb.NodeRegistered{Node: &pb.NodeSpec{Name: "pool", Cpus: 128}}}}))
	e, err := NewEngine(s)
	if err != nil {
		t.Fatal(err)
	}
	meter, random, runs := fairshare.NewMeter(s), rand.New(rand.NewPCG(1, 2)), map[state.JobID]state.Duration{}
	submit := func(user string, cpus int, run, limit state.Duration) {
		request := &pb.Request{Account: user, TotalTasks: uint32(cpus), CpusPerTask: 1, WallLimitS: int64(limit / state.Second)}
		job := &pb.JobRecord{Id: uint64(s.LastJob + 1), User: user, Spec: &pb.JobSpec{Steps: []*pb.StepSpec{{Request: request}}}}
		runs[s.LastJob+1] = run
		e.must(&pb.Event{Fact: &pb.Event_JobSubmitted{JobSubmitted: &pb.JobSubmitted{Job: job}}})
	}
	submitWork := func(who tenant) {
		hours := 1 + random.Int64N(4)
		submit(who.name, max(who.widest>>random.IntN(3), 1), state.Seconds(1800*hours+random.Int64N(1800*hours)), state.Duration(hours)*state.Hour)
	}
	used, end := map[string]float64{}, start.Add(length)
	var started, ended []tenant
	e.RunTime = func(step *state.Step) state.Duration { return runs[step.Job.ID] }
	e.OnStart = func(step *state.Step) {
		if run, who := runs[step.Job.ID], byName[step.Job.User.Name]; run > state.Second {
			used[who.name] += float64(step.Shape.Request.GetTotalTasks()) * min(run, end.Sub(e.Now())).Std().Seconds()
			started = append(started, who)
		}
	}
	e.OnEnd = func(step *state.Step) {
		if who := byName[step.Job.User.Name]; who.games && runs[step.Job.ID] > state.Second {
			ended = append(ended, who)
		}
	}
	for _, who := range tenants {
		for range who.queued {
			submitWork(who)
		}
	}
	for standings := start; e.Now() < end; e.Advance(e.Next()) {
		if e.Now() >= standings {
			e.SetStandings(meter.Standings(e.Now()))
			standings = e.Now().Add(standingsEvery)
		}
		for _, who := range ended {
			submit(who.name, 1, state.Second, state.Second)
			submit(who.name, 1, state.Second, state.Second)
		}
		e.Settle()
		for _, who := range started {
			submitWork(who)
		}
		started, ended = nil, nil
	}
	return used
}

func TestSaturatedClusterFollowsShares(t *testing.T) {
	for name, tenants := range map[string][]tenant{
		"alike":                        {{"a", 1, 20, 16, false}, {"b", 2, 20, 16, false}, {"c", 3, 20, 16, false}},
		"one queues ten thousand":      {{"a", 1, 10_000, 16, false}, {"b", 2, 20, 16, false}, {"c", 3, 20, 16, false}},
		"one games the prediction":     {{"a", 1, 20, 16, true}, {"b", 2, 20, 16, false}, {"c", 3, 20, 16, false}},
		"the largest share does both":  {{"a", 1, 20, 16, false}, {"b", 2, 20, 16, false}, {"c", 3, 10_000, 16, true}},
		"the smallest share does both": {{"a", 1, 10_000, 16, true}, {"b", 2, 20, 16, false}, {"c", 3, 20, 16, false}},
		"jobs of different breadths":   {{"a", 1, 200, 8, false}, {"b", 2, 20, 16, false}, {"c", 3, 20, 32, false}},
	} {
		t.Run(name, func(t *testing.T) {
			used, total := saturate(t, tenants, 14*24*state.Hour), 0.0
			for _, seconds := range used {
				total += seconds
			}
			for _, who := range tenants {
				got := used[who.name] / total / (float64(who.shares) / 6)
				if t.Logf("%s got %.1f%% of its share", who.name, 100*got); got < 0.95 || got > 1.05 {
					t.Errorf("%s is more than 5%% off its share", who.name)
				}
			}
		})
	}
}
