package matcher

import (
	"cmp"
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/state"
)

// A family keeps its lines in a treap, ordered by units and then wall limit. Each line carries a
// summary of its subtree, so that the best line of at most some size and length is found without
// looking at the rest. Summaries are brought up to date only when they are next read.

type treeLinks struct {
	left, right *line
	extent
	parent *line
	weight uint32
	// planted is set once the line is in the tree, and dirty while its summary is out of date.
	planted, dirty bool
	leaders
	fewest   int64
	shortest state.Duration
}

// extent is how large and how long a step is.
type extent struct {
	units int64
	wall  state.Duration
}

func (a extent) compare(b extent) int {
	if a.units != b.units {
		return cmp.Compare(a.units, b.units)
	}
	return cmp.Compare(a.wall, b.wall)
}

// seedling is a line that is not in the tree yet. Lines that arrive together are sorted and linked in one go.
type seedling struct {
	extent
	line *line
}

// leaders are the first line in priority order, and the first in the age guard's order.
type leaders struct{ best, oldest *line }

func (a leaders) merge(b leaders) leaders {
	if a.best == nil || b.best != nil && b.best.key.before(&a.best.key) {
		a.best = b.best
	}
	if a.oldest == nil || b.oldest != nil && b.oldest.guardsBefore(a.oldest) {
		a.oldest = b.oldest
	}
	return a
}

// plant puts the family's new lines in its tree.
func (f *family) plant() {
	if f.root == nil && len(f.seedlings) > 1 {
		f.build()
	}
	for _, s := range f.seedlings {
		f.insert(s.line)
	}
	f.seedlings = f.seedlings[:0]
}

// build makes a tree in linear time once sorted, keeping the path down its right side.
func (f *family) build() {
	slices.SortFunc(f.seedlings, func(a, b seedling) int { return a.compare(b.extent) })
	for _, s := range f.seedlings {
		// A loop of its own, in which the processor can fetch many lines from memory at once.
		if s.line.planted = true; s.line.active() {
			s.line.best = s.line
		}
	}
	var last *line
	for _, s := range f.seedlings {
		l := s.line
		for ; last != nil && last.weight < l.weight; last = last.parent {
			last.summarize()
			l.left = last
		}
		if l.parent = last; l.left != nil {
			l.left.parent = l
		}
		if last == nil {
			f.root = l
		} else {
			last.right = l
		}
		last = l
	}
	f.seedlings = nil
}

func (f *family) linkTo(l *line) **line {
	switch {
	case l.parent == nil:
		return &f.root
	case l.parent.left == l:
		return &l.parent.left
	}
	return &l.parent.right
}

// raise rotates a line above its parent. Both must be dirty.
func (f *family) raise(l *line) {
	parent, inner := l.parent, l.left
	*f.linkTo(parent) = l
	if parent.left == l {
		inner = l.right
		parent.left, l.right = inner, parent
	} else {
		parent.right, l.left = inner, parent
	}
	if l.parent, parent.parent = parent.parent, l; inner != nil {
		inner.parent = parent
	}
}

func (f *family) insert(l *line) {
	link := &f.root
	for *link != nil {
		l.parent = *link
		l.parent.dirty, link = true, &l.parent.right
		// Equal lines go either way, so that many of them still make a shallow tree.
		if order := l.compare(l.parent.extent); order < 0 || order == 0 && mix(uint64(l.weight)) < mix(uint64(l.parent.weight)) {
			link = &l.parent.left
		}
	}
	*link, l.planted = l, true
	for l.parent != nil && l.weight > l.parent.weight {
		f.raise(l)
	}
}

func (f *family) remove(l *line) {
	if !l.planted {
		f.plant()
	}
	l.soil()
	for l.left != nil && l.right != nil {
		child := l.left
		if l.right.weight > child.weight {
			child = l.right
		}
		child.dirty = true
		f.raise(child)
	}
	child := cmp.Or(l.left, l.right)
	if *f.linkTo(l) = child; child != nil {
		child.parent = l.parent
	}
}

func (l *line) soil() {
	for ; l != nil && !l.dirty; l = l.parent {
		l.dirty = true
	}
}

func (l *line) summarize() {
	if l == nil || !l.dirty {
		return
	}
	l.dirty, l.leaders, l.fewest, l.shortest = false, leaders{}, math.MaxInt64, math.MaxInt64
	if l.active() {
		if l.best, l.fewest, l.shortest = l, l.units, l.wall; l.guardedFrom < never {
			l.oldest = l
		}
	}
	for _, child := range [...]*line{l.left, l.right} {
		if child.summarize(); child != nil && child.best != nil {
			l.leaders, l.fewest, l.shortest = l.merge(child.leaders), min(l.fewest, child.fewest), min(l.shortest, child.shortest)
		}
	}
}

// bestUnder returns the better of found and the subtree's best line that the ceilings allow.
func (l *line) bestUnder(c *ceilings, found *line) *line {
	if l == nil || l.best == nil || !c.allow(l.fewest, l.shortest) || found != nil && found.key.before(&l.best.key) {
		return found
	}
	if c.allow(l.best.units, l.best.wall) {
		return l.best
	}
	found = l.left.bestUnder(c, found)
	if l.active() && c.allow(l.units, l.wall) && (found == nil || l.key.before(&found.key)) {
		found = l
	}
	return l.right.bestUnder(c, found)
}

// allUnder appends the subtree's lines that the ceilings allow.
func (l *line) allUnder(c *ceilings, found []*line) []*line {
	if l == nil || l.best == nil || !c.allow(l.fewest, l.shortest) {
		return found
	}
	if l.active() && c.allow(l.units, l.wall) {
		found = append(found, l)
	}
	return l.right.allUnder(c, l.left.allUnder(c, found))
}

// bracket is a tournament between the families that have lines, to find the head of the whole queue.
type bracket struct {
	families []*family
	// rounds is a binary tree in an array: the final is at 1, and the families are its second half.
	rounds  []leaders
	touched []*family
}

func (b *bracket) used() int { return len(b.families) }

func (b *bracket) touch(f *family) {
	if !f.touched {
		f.touched, b.touched = true, append(b.touched, f)
	}
}

func (b *bracket) enter(f *family) {
	f.slot, b.families = len(b.families), append(b.families, f)
	if 2*len(b.families) > len(b.rounds) {
		b.rounds = make([]leaders, max(2*len(b.rounds), 2))
		for _, moved := range b.families {
			b.touch(moved)
		}
	}
}

func (b *bracket) leave(f *family) {
	last := len(b.families) - 1
	moved := b.families[last]
	b.families[f.slot], moved.slot = moved, f.slot
	b.families, f.slot = b.families[:last], -1
	b.touch(moved)
	b.set(last, leaders{})
}

func (b *bracket) set(slot int, value leaders) {
	i := len(b.rounds)/2 + slot
	for b.rounds[i] = value; i > 1; {
		i /= 2
		b.rounds[i] = b.rounds[2*i].merge(b.rounds[2*i+1])
	}
}

// leaders brings every summary up to date, and returns the leaders of the steps at home.
func (b *bracket) leaders() leaders {
	for _, f := range b.touched {
		if f.touched = false; f.slot < 0 {
			continue
		}
		f.plant()
		if f.root.summarize(); f.guest {
			b.set(f.slot, leaders{})
		} else {
			b.set(f.slot, f.root.leaders)
		}
	}
	if b.touched = b.touched[:0]; len(b.families) == 0 {
		return leaders{}
	}
	return b.rounds[1]
}
