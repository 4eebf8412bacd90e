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
type Agenda[K time.Duration | float64] struct {
	items []item[K]
	place []int32 // by ID: one more than its index in items, or zero
}

type item[K any] struct {
	key K
	id  ID
}

// Len returns the number of IDs on the agenda.
func (a *Agenda[K]) Len() int { return len(a.items) }

// Due returns the smallest key, or Never if there is none.
func (a *Agenda[K]) Due() K {
	if len(a.items) == 0 {
		return K(Never)
	}
	return a.items[0].key
}

// First returns the ID with the smallest key. The agenda must not be empty.
func (a *Agenda[K]) First() ID { return a.items[0].id }

// Has reports whether id is on the agenda.
func (a *Agenda[K]) Has(id ID) bool { return int(id) < len(a.place) && a.place[id] != 0 }

// Add puts an ID on the agenda. It must not be there already.
func (a *Agenda[K]) Add(id ID, key K) {
	for len(a.place) <= int(id) {
		a.place = append(a.place, 0)
	}
	a.items = append(a.items, item[K]{})
	a.raise(len(a.items)-1, item[K]{key, id})
}

// Pop removes and returns First.
func (a *Agenda[K]) Pop() ID {
	id := a.First()
	a.Remove(id)
	return id
}

// Remove takes an ID off the agenda. It must be there.
func (a *Agenda[K]) Remove(id ID) {
	hole, n := int(a.place[id]-1), len(a.items)-1
	items, place := a.items, a.place
	place[id] = 0
	a.items = items[:n]
	if hole == n {
		return
	}
	// Sink the hole to the bottom, where the last item most likely belongs.
	// That item still lies at n, so every left child has a sibling to read.
	for child := 2*hole + 1; child < n; child = 2*hole + 1 {
		right := 0
		if items[child+1].key < items[child].key {
			right = 1
		}
		if child += right; child == n {
			break
		}
		items[hole] = items[child]
		place[items[hole].id] = int32(hole + 1)
		hole = child
	}
	a.raise(hole, items[n])
}

func (a *Agenda[K]) raise(hole int, it item[K]) {
	items, place := a.items, a.place
	for hole > 0 {
		parent := (hole - 1) / 2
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
