package starter

import (
	"cmp"
	"slices"
	"sync"
)

// pool counts the jobs on each of a node's processors or GPUs.
type pool struct {
	mu   sync.Mutex
	jobs map[int]int
}

// take picks the least used of some units, earlier ones first. The dispatcher does not give out
// more than the node offers, so they are unused unless it offers more than it has.
func (p *pool) take(count int, among []int) []int {
	p.mu.Lock()
	among = slices.Clone(among)
	slices.SortStableFunc(among, func(a, b int) int { return cmp.Compare(p.jobs[a], p.jobs[b]) })
	taken := among[:min(count, len(among))]
	p.count(taken, 1)
	p.mu.Unlock()
	return taken
}

// add changes the count on each unit.
func (p *pool) add(units []int, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.count(units, change)
}

func (p *pool) count(units []int, change int) {
	if p.jobs == nil {
		p.jobs = map[int]int{}
	}
	for _, unit := range units {
		p.jobs[unit] += change
	}
}
