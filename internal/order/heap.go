package order

import (
	"math/bits"
	"time"
)

// A rank orders jobs: by key, then by when they were pushed.
type rank struct {
	key time.Duration
	seq uint64
}

// precedes is 1 if r goes before s and 0 if not. It is a 128-bit subtraction,
// because a branch here would be mispredicted half the time.
func (r rank) precedes(s rank) int {
	const sign = 1 << 63
	_, borrow := bits.Sub64(r.seq, s.seq, 0)
	_, borrow = bits.Sub64(uint64(r.key)^sign, uint64(s.key)^sign, borrow)
	return int(borrow)
}

func (r rank) before(s rank) bool { return r.precedes(s) == 1 }

// An entry keeps its rank beside the pointer, so comparing touches no job.
type entry[T any] struct {
	rank
	job *Job[T]
}

// A heap is a min-heap with four children to a node: half as deep as a binary
// one, which halves the cache misses of a long queue.
type heap[T any] struct {
	entries []entry[T]
	mark    int32 // xored into its jobs' indexes
}

const arity = 4

func (h *heap[T]) push(e entry[T]) {
	h.entries = append(h.entries, e)
	h.raise(len(h.entries)-1, e)
}

func (h *heap[T]) remove(i int) {
	n := len(h.entries) - 1
	last := h.entries[n]
	h.entries[n].job = nil
	h.entries = h.entries[:n]
	switch {
	case i < n:
		// The last entry nearly always belongs at the bottom again, so it is
		// cheaper to sink the hole all the way than to compare on the way down.
		h.raise(h.sinkHole(i), last)
	case n == 0 && cap(h.entries) > 128:
		h.entries = nil // a burst's memory goes with the burst
	}
}

func (h heap[T]) sinkHole(i int) int {
	for {
		first := arity*i + 1
		least := first
		switch {
		case first+arity <= len(h.entries):
			c := (*[arity]entry[T])(h.entries[first:])
			a, b := c[1].precedes(c[0].rank), 2+c[3].precedes(c[2].rank)
			least += a + (b-a)*c[b&3].precedes(c[a&3].rank)
		case first < len(h.entries):
			for c := first + 1; c < len(h.entries); c++ {
				least += (c - least) * h.entries[c].precedes(h.entries[least].rank)
			}
		default:
			return i
		}
		h.set(i, h.entries[least])
		i = least
	}
}

// raise puts e in the hole at i, or as far above it as e belongs.
func (h heap[T]) raise(i int, e entry[T]) {
	for i > 0 {
		parent := (i - 1) / arity
		if !e.before(h.entries[parent].rank) {
			break
		}
		h.set(i, h.entries[parent])
		i = parent
	}
	h.set(i, e)
}

func (h heap[T]) set(i int, e entry[T]) {
	h.entries[i] = e
	e.job.index = int32(i) ^ h.mark
}
