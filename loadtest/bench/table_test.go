package main

import (
	"testing"

	"github.com/ballast-sched/ballast/loadtest/cluster"
)

func TestVerdictIsAgainstTheBetterPeer(t *testing.T) {
	all := map[cluster.System]float64{cluster.Ballast: 100, cluster.Slurm: 20, cluster.HTCondor: 400}
	alone := map[cluster.System]float64{cluster.Ballast: 100}
	for want, r := range map[string]row{
		"2x: MISSED":        {Figures: all, Times: 2},
		"0.25x: met":        {Figures: all, Times: 0.25},
		"3x: MISSED":        {Figures: all, Times: 3, LowerIsBetter: true},
		"0.2x: met":         {Figures: all, Times: 0.2, LowerIsBetter: true},
		"10x":               {Figures: alone, Times: 10},
		"under 100: MISSED": {Figures: alone, Bound: 100, LowerIsBetter: true},
		"80 or more: met":   {Figures: alone, Bound: 80},
		"":                  {Figures: all},
	} {
		if got := r.verdict(); got != want {
			t.Errorf("%+v: got %q, want %q", r, got, want)
		}
	}
}
