package main

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
)

func TestTheCheckerNamesEachBrokenPromise(t *testing.T) {
	const (
		start0, end0 = "start 0 1 a 2 10.00\n", "end 0 1 a 2 11.00\n"
		start1, end1 = "start 1 2 a 3 11.00\n", "end 1 2 a 3 11.50\n"
		clean        = start0 + end0 + start1 + end1
	)
	for name, test := range map[string]struct {
		witness string
		spoil   func([]job, *books)
		want    []promise
	}{
		"nothing":           {clean, nil, nil},
		"never ended":       {start0 + end0 + start1, nil, []promise{lost, mischarged}},
		"on two nodes":      {start0 + "start 0 1 b 2 10.00\n" + end0 + "end 0 1 b 2 11.00\n" + start1 + end1, nil, []promise{twiceAtOnce, misrecorded, mischarged}},
		"once more":         {clean + start1 + end1, nil, []promise{runAgain}},
		"too many CPUs":     {start0 + start1 + end0 + end1, nil, []promise{oversubscribed}},
		"one id":            {clean, func(jobs []job, _ *books) { jobs[1].id = 1 }, []promise{sharedID, lost}},
		"a second charge":   {clean, func(_ []job, b *books) { b.cpuMS += 1500 }, []promise{mischarged}},
		"a second count":    {clean, func(_ []job, b *books) { b.steps++ }, []promise{mischarged}},
		"a second record":   {clean, func(_ []job, b *books) { b.history = append(b.history, b.history[0]) }, []promise{misrecorded, mischarged}},
		"too short a stay":  {clean, func(_ []job, b *books) { b.history[0].heldMS = 900 }, []promise{misrecorded, mischarged}},
		"the wrong outcome": {clean, func(_ []job, b *books) { b.history[0].outcome = pb.Outcome_OUTCOME_LOST }, []promise{misrecorded, mischarged}},
	} {
		jobs := []job{{cpus: 2, id: 1}, {cpus: 3, id: 2}}
		b := books{steps: 2, cpuMS: 3500, history: []record{{1, pb.Outcome_OUTCOME_COMPLETED, "a", 1000}, {2, pb.Outcome_OUTCOME_COMPLETED, "a", 500}}}
		if test.spoil != nil {
			test.spoil(jobs, &b)
		}
		found := findings{}
		heard, _, err := found.hear(test.witness, jobs, 4)
		if err != nil {
			t.Fatal(err)
		}
		found.checkRuns(jobs, heard)
		found.checkBooks(jobs, heard, b)
		if !slices.Equal(slices.Sorted(maps.Keys(found)), slices.Sorted(slices.Values(test.want))) {
			t.Errorf("%s: found %q, want %q", name, found, test.want)
		}
	}
}

func TestASeedFixesTheScript(t *testing.T) {
	same := func(a, b uint64) bool {
		write := func(seed uint64) []act { return writeScript(rand.New(rand.NewPCG(seed, 0)), faults(), 2) }
		return slices.EqualFunc(write(a), write(b), func(a, b act) bool { return a.name == b.name && a.pick == b.pick && a.length == b.length })
	}
	if !same(1, 1) || same(1, 2) {
		t.Error("the script does not follow the seed")
	}
}
