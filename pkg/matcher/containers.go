package matcher

import (
	"iter"
	"math/bits"
)

// nodeBits is a set of the domain's nodes, by index.
type nodeBits []uint64

func newNodeBits(nodes int) nodeBits { return make(nodeBits, (nodes+63)/64) }

func (b nodeBits) has(i int32) bool { return b[i/64]&(1<<(i%64)) != 0 }

func (b nodeBits) set(i int32, in bool) {
	if b[i/64] &^= 1 << (i % 64); in {
		b[i/64] |= 1 << (i % 64)
	}
}

// and yields the members of both sets, in order.
func (b nodeBits) and(other nodeBits) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range b {
			for word &= other[i]; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// heap is a binary heap that, unlike container/heap, does not allocate for each item.
type heap[T any] struct {
	items []T
	less  func(a, b T) bool
}

// build orders items that were appended directly.
func (h *heap[T]) build() {
	for i := len(h.items)/2 - 1; i >= 0; i-- {
		h.sink(i, h.items[i])
	}
}

func (h *heap[T]) push(item T) {
	h.items = append(h.items, item)
	i := len(h.items) - 1
	for ; i > 0 && h.less(item, h.items[(i-1)/2]); i = (i - 1) / 2 {
		h.items[i] = h.items[(i-1)/2]
	}
	h.items[i] = item
}

func (h *heap[T]) pop() T {
	var zero T
	last := len(h.items) - 1
	top, moved := h.items[0], h.items[last]
	if h.items[last], h.items = zero, h.items[:last]; last > 0 {
		h.sink(0, moved)
	}
	return top
}

func (h *heap[T]) sink(i int, item T) {
	for child := 2*i + 1; child < len(h.items); child = 2*i + 1 {
		if child+1 < len(h.items) && h.less(h.items[child+1], h.items[child]) {
			child++
		}
		if !h.less(h.items[child], item) {
			break
		}
		h.items[i], i = h.items[child], child
	}
	h.items[i] = item
}

// maxBlock is the most records that are allocated together.
const maxBlock = 1024

// slots keeps records that are found by a small number and reused. Slot zero is never given out.
type slots[T any] struct {
	all    []*T
	vacant []uint32
}

// take returns a record, as its last user left it.
func (s *slots[T]) take() (uint32, *T) {
	if len(s.vacant) == 0 {
		block := make([]T, min(max(len(s.all), 16), maxBlock))
		first := max(len(s.all), 1)
		for i := range block {
			s.all = append(s.all, &block[i])
		}
		for slot := len(s.all) - 1; slot >= first; slot-- {
			s.vacant = append(s.vacant, uint32(slot))
		}
	}
	slot := s.vacant[len(s.vacant)-1]
	s.vacant = s.vacant[:len(s.vacant)-1]
	return slot, s.all[slot]
}

func (s *slots[T]) get(slot uint32) *T {
	if slot == 0 || int(slot) >= len(s.all) {
		return nil
	}
	return s.all[slot]
}

func (s *slots[T]) vacate(slot uint32) { s.vacant = append(s.vacant, slot) }
