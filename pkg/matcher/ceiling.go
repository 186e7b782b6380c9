package matcher

import (
	"slices"

	"github.com/ballast-sched/ballast/pkg/state"
)

// maxCeilings is how many refusals a family remembers from one pass to the next.
const maxCeilings = 8

// ceiling is what a refusal proves: a step of the family that would end after a time has room for
// no more than some units. It stays true until room appears, and then it is raised by that much.
type ceiling struct {
	after state.Time
	units int64
	// brief ones rest on more than the nodes, and last for one pass.
	brief bool
}

// ceilings are a family's, at one moment.
type ceilings struct {
	list []ceiling
	now  state.Time
	// most is what the domain's free CPUs allow.
	most int64
}

func (c *ceilings) allow(units int64, wall state.Duration) bool {
	if units > c.most {
		return false
	}
	for i := range c.list {
		if units > c.list[i].units && c.now.Add(wall) > c.list[i].after {
			return false
		}
	}
	return true
}

func (m *Matcher) ceilingsOf(f *family) ceilings {
	smallest := f.chunk
	if f.remainder > 0 {
		smallest = f.remainder
	}
	return ceilings{f.ceilings, m.now, m.own.freeCPUs / (int64(smallest) * int64(f.perTask.cpus))}
}

func (f *family) addCeiling(added ceiling) {
	f.ceilings = slices.DeleteFunc(f.ceilings, func(c ceiling) bool {
		return c.after >= added.after && c.units >= added.units && (c.brief || !added.brief)
	})
	f.ceilings = append(f.ceilings, added)
}

// raiseCeilings allows for the room that has appeared since the family last looked.
func (m *Matcher) raiseCeilings(f *family) {
	f.ceilings = slices.DeleteFunc(f.ceilings, func(c ceiling) bool { return c.brief })
	unseen := f.seen - m.journalStart
	if f.seen = m.journalStart + len(m.journal); unseen == len(m.journal) {
		return
	}
	f.ceilings = f.ceilings[max(len(f.ceilings)-maxCeilings, 0):]
	recount := unseen < 0 || len(m.journal)-unseen >= m.roomyCount
	for i := range f.ceilings {
		c := &f.ceilings[i]
		raise := func(n *node) {
			tasks, _ := m.room(f, n, max(c.after, m.now)+1)
			c.units += f.unitsIn(tasks)
		}
		if recount {
			c.units = 0
			for i := range m.roomy.and(f.set.bits) {
				raise(m.nodes[i])
			}
			continue
		}
		for _, n := range m.journal[unseen:] {
			if n.spare > 0 && f.set.bits.has(n.index) {
				raise(n)
			}
		}
	}
}
