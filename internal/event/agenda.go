// Package event holds what the simulators' event loops share: an agenda of
// what is due next, and processors that are shared equally.
package event

import "time"

// Never is when an empty agenda is next due.
const Never = time.Duration(1<<63 - 1)

// An ID names one thing in a simulation. IDs index slices, so keep them small.
type ID = int32

// An Agenda is a min-heap of IDs, each at most once. The zero value is empty.
// It holds no pointers, so the collector neither scans it nor slows its writes.
type Agenda struct {
	items []item
	place []int32 // by ID: one more than its index in items, or zero
}

// arity is wide, so that the few jobs of a calm back end are one scan.
const arity = 8

type item struct {
	key time.Duration
	id  ID
}

// Len returns the number of IDs on the agenda.
func (a *Agenda) Len() int { return len(a.items) }

// Due returns the smallest key, or Never if there is none.
func (a *Agenda) Due() time.Duration {
	if len(a.items) == 0 {
		return Never
	}
	return a.items[0].key
}

// First returns the ID with the smallest key. The agenda must not be empty.
func (a *Agenda) First() ID { return a.items[0].id }

// Has reports whether id is on the agenda.
func (a *Agenda) Has(id ID) bool { return int(id) < len(a.place) && a.place[id] != 0 }

// Add puts an ID on the agenda. It must not be there already.
func (a *Agenda) Add(id ID, key time.Duration) {
	for len(a.place) <= int(id) {
		a.place = append(a.place, 0)
	}
	a.items = append(a.items, item{})
	a.raise(len(a.items)-1, item{key, id})
}

// Pop removes and returns First.
func (a *Agenda) Pop() ID {
	id := a.First()
	a.Remove(id)
	return id
}

// Remove takes an ID off the agenda. It must be there.
func (a *Agenda) Remove(id ID) {
	hole, n := int(a.place[id]-1), len(a.items)-1
	items, place := a.items, a.place
	place[id] = 0
	a.items = items[:n]
	if hole == n {
		return
	}
	// Sink the hole to the bottom, where the last item most likely belongs.
	for first := arity*hole + 1; first < n; first = arity*hole + 1 {
		child := first + least(items[first:min(first+arity, n)])
		items[hole] = items[child]
		place[items[hole].id] = int32(hole + 1)
		hole = child
	}
	a.raise(hole, items[n])
}

// least has no branch that depends on a key. Inlined, it would: the compiler
// makes no conditional move whose result picks an address.
//
//go:noinline
func least(items []item) int {
	best, key := 0, Never
	for i, it := range items {
		if it.key < key {
			best = i
		}
		key = min(key, it.key)
	}
	return best
}

func (a *Agenda) raise(hole int, it item) {
	items, place := a.items, a.place
	for hole > 0 {
		parent := (hole - 1) / arity
		if items[parent].key <= it.key {
			break
		}
		items[hole] = items[parent]
		place[items[hole].id] = int32(hole + 1)
		hole = parent
	}
	items[hole] = it
	place[it.id] = int32(hole + 1)
}
