package matcher

import (
	"math"

	"github.com/ballast-sched/ballast/pkg/state"
)

const (
	nodeBitCount = 20
	maxNodes     = 1 << nodeBitCount
	// farthest is how far ahead a search looks: more than two centuries.
	farthest = state.Duration(1) << (63 - nodeBitCount)
)

// openings is a heap of the times at which nodes gain room, ties going to the later node. A full plan
// spends most of its time here, so each is packed in one number and compared directly.
type openings struct {
	from, before state.Time
	items        []uint64
}

// reset empties the heap, which then takes only times from one up to another.
func (h *openings) reset(from, before state.Time) {
	*h = openings{from, min(before, from.Add(farthest)), h.items[:0]}
}

func (h *openings) push(at state.Time, node int32) {
	if at >= h.before {
		return
	}
	h.items = append(h.items, 0)
	h.rise(len(h.items)-1, uint64(at-h.from)<<nodeBitCount|uint64(maxNodes-1-node))
}

func (h *openings) rise(i int, item uint64) {
	for ; i > 0 && item < h.items[(i-1)/2]; i = (i - 1) / 2 {
		h.items[i] = h.items[(i-1)/2]
	}
	h.items[i] = item
}

// next is the earliest time, or never.
func (h *openings) next() state.Time {
	if len(h.items) == 0 {
		return never
	}
	return h.from + state.Time(h.items[0]>>nodeBitCount)
}

// pop returns the earliest node. The hole sinks to the bottom with no test that could be mispredicted.
func (h *openings) pop() int32 {
	items, last := h.items, len(h.items)-1
	top, moved := items[0], items[last]
	items[last] = math.MaxInt64
	hole := 0
	for child := 1; child < last; child = 2*hole + 1 {
		child += int((items[child+1] - items[child]) >> 63)
		items[hole], hole = items[child], child
	}
	if h.items = items[:last]; last > 0 {
		h.rise(hole, moved)
	}
	return maxNodes - 1 - int32(top%maxNodes)
}
