package limits

import "container/heap"

// item knows its place in the one ordered set that holds it.
type item interface{ place() *int }

// ordered is a heap from which any item can be removed.
type ordered[T item] struct {
	items  []T
	before func(a, b T) bool
}

func (o *ordered[T]) add(x T)    { heap.Push(o, x) }
func (o *ordered[T]) remove(x T) { heap.Remove(o, *x.place()) }

func (o *ordered[T]) Len() int           { return len(o.items) }
func (o *ordered[T]) Less(i, j int) bool { return o.before(o.items[i], o.items[j]) }

func (o *ordered[T]) Swap(i, j int) {
	o.items[i], o.items[j] = o.items[j], o.items[i]
	*o.items[i].place(), *o.items[j].place() = i, j
}

func (o *ordered[T]) Push(x any) {
	added := x.(T) //nolint:forcetypeassert // only add calls it
	*added.place() = len(o.items)
	o.items = append(o.items, added)
}

func (o *ordered[T]) Pop() any {
	last := len(o.items) - 1
	clear(o.items[last:])
	o.items = o.items[:last]
	return nil
}
