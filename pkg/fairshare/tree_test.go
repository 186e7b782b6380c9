package fairshare

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ballast-sched/ballast/pkg/accounts"
)

const parent = accounts.FromParent

// sketch is a user with a usage and the rank expected, or an account with children.
type sketch struct {
	name     string
	shares   int64
	usage    float64
	rank     uint32
	children []sketch
}

func user(name string, shares int64, usage float64, rank uint32) sketch {
	return sketch{name: name, shares: shares, usage: usage, rank: rank}
}

func account(name string, shares int64, children ...sketch) sketch {
	return sketch{name: name, shares: shares, children: append([]sketch{}, children...)}
}

func grow(sketches ...sketch) (nodes map[string]*Node, want map[string]uint32) {
	tree := &Tree{}
	nodes, want = map[string]*Node{}, map[string]uint32{}
	var add func(*Node, []sketch)
	add = func(under *Node, sketches []sketch) {
		for _, s := range sketches {
			if s.children != nil {
				nodes[s.name] = tree.Add(under, s.name, "", s.shares)
				add(nodes[s.name], s.children)
			} else {
				nodes[s.name], want[s.name] = tree.Add(under, under.Account, s.name, s.shares), s.rank
				nodes[s.name].Own = s.usage
			}
		}
	}
	add(&tree.Root, sketches)
	tree.Rank()
	return nodes, want
}

func checkRanks(t *testing.T, sketches ...sketch) map[string]*Node {
	t.Helper()
	nodes, want := grow(sketches...)
	for name, rank := range want {
		if nodes[name].Rank != rank {
			t.Errorf("%s has rank %d, want %d", name, nodes[name].Rank, rank)
		}
	}
	return nodes
}

// The figures are those of Slurm's test 24.4, but for uD2: its level fairshare is exactly that of uD3, and Slurm's rounding parts them.
func TestSlurmsVector(t *testing.T) {
	nodes := checkRanks(t,
		account("aA", 40, account("aAA", 30, user("uAA1", 1, 20, 13)), account("aAB", 10, user("uAB1", 1, 25, 11), user("uAB2", 1, 0, 12))),
		account("aB", 60, account("aBA", 25, user("uBA1", 1, 25, 15)), account("aBB", 35, user("uBB1", 1, 0, 16))),
		account("aC", 0, user("uC1", 0, 30, 1)),
		account("aD", 50, user("uD1", parent, 20, 10), user("uD2", 40, 20, 7), user("uD3", 50, 25, 7),
			account("aDA", parent, user("uDA1", parent, 10, 10), user("uDA2", 30, 10, 8), user("uDA3", 50, 25, 7))),
		account("aE", 10, user("aE1", 10, 0, 21), user("aE2", 10, 0, 21)),
		account("aF", 20, user("uF1", 10, 0, 21), user("uF2", 20, 0, 21)),
		account("aG", 8, user("uG1", 10, 10, 4), account("aGA", 10, user("uGA1", 20, 4, 4), user("uGA2", 20, 6, 2))),
		user("u1", 10, 0, 21), user("u2", 10, 10, 14),
	)
	for name, want := range map[string]float64{"aB": 2.769231, "u2": 1.153846, "aA": 1.025641, "aD": 0.524476, "aG": 0.461538, "aC": 0, "uD2": 22.0 / 17} {
		if got := nodes[name].LevelFairshare; math.Abs(got-want) > 1e-6 {
			t.Errorf("%s has a level fairshare of %v, want %v", name, got, want)
		}
	}
}

func TestTiedAccountsPoolTheirChildren(t *testing.T) {
	checkRanks(t, account("X", 1, user("x1", 1, 10, 4), user("x2", 1, 40, 1)), account("Y", 1, user("y1", 1, 20, 3), user("y2", 1, 30, 2)))
}

func TestEmptyAccountTakesNoRank(t *testing.T) {
	checkRanks(t, account("empty", 9, account("too", 1)), user("a", 1, 0, 2), user("b", 1, 5, 1))
}

// pathsOf is the slow twin: it lists each user's level fairshares from the root down, as exact fractions, with nil for infinity.
func pathsOf(sketches []sketch, above []*big.Rat, paths map[string][]*big.Rat) {
	var flatten func([]sketch) []sketch
	flatten = func(sketches []sketch) (flat []sketch) {
		for _, s := range sketches {
			if s.children != nil && s.shares == parent {
				flat = append(flat, flatten(s.children)...)
			} else {
				flat = append(flat, s)
			}
		}
		return flat
	}
	var usageOf func(sketch) int64
	usageOf = func(s sketch) int64 {
		usage := int64(s.usage)
		for _, child := range s.children {
			usage += usageOf(child)
		}
		return usage
	}
	var shares, usage int64
	for _, s := range flatten(sketches) {
		shares, usage = shares+max(s.shares, 0), usage+usageOf(s)
	}
	for _, s := range flatten(sketches) {
		var level *big.Rat
		if s.shares == 0 {
			level = new(big.Rat)
		} else if s.shares > 0 && usageOf(s) > 0 {
			level = big.NewRat(s.shares*usage, shares*usageOf(s))
		}
		if path := append(slices.Clip(above), level); s.children == nil {
			paths[s.name] = path
		} else {
			pathsOf(s.children, path, paths)
		}
	}
}

func compareLevels(a, b *big.Rat) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return 1
	case b == nil:
		return -1
	}
	return a.Cmp(b)
}

func TestRanksFollowExactFractions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := 0
		var draw func(depth int) []sketch
		draw = func(depth int) (sketches []sketch) {
			for range rapid.IntRange(0, 4).Draw(t, "children") {
				count++
				name, shares := fmt.Sprint(count), rapid.Int64Range(parent, 3).Draw(t, "shares")
				if depth < 4 && rapid.Bool().Draw(t, "account") {
					sketches = append(sketches, account(name, shares, draw(depth+1)...))
				} else {
					sketches = append(sketches, user(name, shares, float64(rapid.IntRange(0, 6).Draw(t, "usage")), 0))
				}
			}
			return sketches
		}
		sketches, paths := draw(0), map[string][]*big.Rat{}
		nodes, _ := grow(sketches...)
		pathsOf(sketches, nil, paths)
		for a, pathA := range paths {
			ahead := 0
			for b, pathB := range paths {
				shared := min(len(pathA), len(pathB))
				order, rankA, rankB := slices.CompareFunc(pathA[:shared], pathB[:shared], compareLevels), nodes[a].Rank, nodes[b].Rank
				if order > 0 && rankA <= rankB || order == 0 && len(pathA) <= len(pathB) && rankA < rankB {
					t.Fatalf("%s %v has rank %d, and %s %v has %d", a, pathA, rankA, b, pathB, rankB)
				}
				if rankB > rankA {
					ahead++
				}
			}
			if want := len(paths) - ahead; int(nodes[a].Rank) != want {
				t.Fatalf("%s has rank %d with %d of %d ahead", a, nodes[a].Rank, ahead, len(paths))
			}
		}
	})
}

// BenchmarkFairTree ranks 100,000 users whose usage has all changed. The target is 100 ms.
func BenchmarkFairTree(b *testing.B) {
	for _, groups := range []int{1, 1000} {
		b.Run(fmt.Sprint("groups=", groups), func(b *testing.B) {
			tree, random := &Tree{}, rand.New(rand.NewPCG(1, 2))
			for g := range groups {
				group := tree.Add(&tree.Root, fmt.Sprint("group", g), "", 1+random.Int64N(9))
				for u := range 100_000 / groups {
					tree.Add(group, group.Account, fmt.Sprint("user", u), 1+random.Int64N(9))
				}
			}
			for b.Loop() {
				for _, user := range tree.Users {
					user.Own = random.ExpFloat64()
				}
				tree.Rank()
			}
		})
	}
}
