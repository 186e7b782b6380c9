package scheduler

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEachDomainFallsToOneSchedulerAndTheLoadIsEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching("[a-z]{1,3}")
		domains := rapid.SliceOfNDistinct(name, 1, 20, rapid.ID).Draw(t, "domains")
		sharers := rapid.SliceOfNDistinct(name, 1, 6, rapid.ID).Draw(t, "schedulers")
		peers := map[string]peer{"told": {domains: domains[:1]}}
		for _, instance := range sharers {
			peers[instance] = peer{}
		}
		taken, loads := slices.Clone(share("told", peers, domains)), []int{}
		for _, instance := range sharers {
			own := share(instance, peers, rapid.Permutation(domains).Draw(t, "order"))
			taken, loads = append(taken, own...), append(loads, len(own))
		}
		if !slices.Equal(slices.Sorted(slices.Values(taken)), slices.Sorted(slices.Values(domains))) || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("took %v, with loads %v", taken, loads)
		}
	})
}
