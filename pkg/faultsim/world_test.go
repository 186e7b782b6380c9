package faultsim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/state"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed")
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
)

const (
	faultySteps = 1500
	nodeCPUs    = 2
)

// world is one run. All that happens in it follows from its seed.
type world struct {
	*testing.T
	*rand.Rand
	seed uint64
	now  state.Time
	// healthy is set once the faults are over.
	healthy bool

	network []func()
	log     [][]*pb.Event

	dispatchers []*dispatcher
	schedulers  []*scheduler
	agents      []*agent
	accounting  *accounting
	// acknowledged has the job number that each idempotency key was answered with.
	acknowledged map[string]uint64
	// reached counts the rare things that the simulation is for.
	reached map[string]int
}

func (w *world) fail(format string, args ...any) {
	w.Helper()
	w.Fatalf("seed %d: %s", w.seed, fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.fail("%v", err)
	}
}

// fault is true once in so many times, while there are faults.
func (w *world) fault(in int) bool { return !w.healthy && w.IntN(in) == 0 }

// skew is what a clock is off by.
func (w *world) skew() state.Duration { return state.Duration(w.Int64N(60_000) - 30_000) }

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

// send may lose a message, or repeat it.
func (w *world) send(deliver func()) {
	for range 2 {
		if !w.fault(15) {
			w.network = append(w.network, deliver)
		}
		if !w.fault(10) {
			return
		}
	}
}

// deliver mostly takes a recent message, so that a few are left behind for very long.
func (w *world) deliver() {
	if len(w.network) == 0 {
		return
	}
	next := 0
	if !w.healthy {
		if next = len(w.network) - 1 - w.IntN(min(len(w.network), 3)); w.fault(8) {
			next = w.IntN(len(w.network))
		}
	}
	deliver := w.network[next]
	w.network = slices.Delete(w.network, next, next+1)
	deliver()
}

func (w *world) step() {
	switch n := w.IntN(100); {
	case n < 50:
		for w.deliver(); w.healthy && len(w.network) > 0; {
			w.deliver()
		}
	case n < 66:
		pick(w, w.dispatchers).step()
	case n < 74:
		pick(w, w.schedulers).step()
	case n < 92:
		pick(w, w.agents).step()
	case n < 94:
		w.accounting.step()
	case n < 97:
		w.now = w.now.Add(state.Second)
	case !w.healthy:
		w.userActs()
	}
	w.checkNodes()
}

func run(t *testing.T, seed uint64, reached map[string]int) *world {
	w := &world{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, now: 1e9, acknowledged: map[string]uint64{}, reached: reached}
	w.dispatchers, w.accounting = []*dispatcher{{world: w}, {world: w}}, newAccounting(w)
	w.dispatchers[0].takeOver()
	for i, domain := range []string{"a", "a", "b"} {
		w.agents = append(w.agents, newAgent(w, fmt.Sprint("n", i), domain))
	}
	w.schedulers = []*scheduler{{world: w, domain: "a"}, {world: w, domain: "b"}}
	for range faultySteps {
		w.step()
	}
	w.healthy = true
	for steps := 0; steps%200 != 0 || w.replay(len(w.log)).LiveSteps > 0; steps++ {
		if w.step(); steps > 200_000 {
			w.fail("the cluster does not recover: %s", w.describeLive())
		}
	}
	w.checkLog()
	w.accounting.check()
	return w
}

func TestThePromisesHoldUnderFaults(t *testing.T) {
	reached := map[string]int{}
	for seed := range *seeds {
		run(t, *firstSeed+seed, reached)
	}
	t.Log(reached)
	for _, rare := range []string{"fenced", "strays", "requeued", "node lost", "refused proposal", "parallel start"} {
		if *seeds >= 100 && reached[rare] == 0 {
			t.Errorf("no seed reached %q", rare)
		}
	}
}

func TestASeedRepeatsItself(t *testing.T) {
	first, second := run(t, 7, map[string]int{}).log, run(t, 7, map[string]int{}).log
	if fmt.Sprint(first) != fmt.Sprint(second) {
		t.Error("two runs of one seed wrote different logs")
	}
}
