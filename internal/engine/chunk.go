package engine

import (
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// An item is one operation on its way through a flow.
type item struct {
	op  *op
	seq uint64 // how many Sends its flow accepted before it
	key uint64 // the hash of its key at the step that it is entering
	err *failure
}

// A chunk is items at one step, with their values in a typed column beside them. Chunks are what
// moves through a flow, so a value is never boxed, and a cohort costs one hand-over.
type chunk struct {
	tag
	items  []item
	values column
	head   int           // in a queue, the items before it are gone
	traits traits        // of any of its items
	due    time.Duration // no item's target is earlier
	next   *chunk
	out    *chunk // takes the results while a handler runs it
	pool   *sync.Pool
}

// A tag says where items are. Those with equal tags may share a chunk.
type tag struct {
	step   *step
	state  state
	queued time.Duration // since when, if a Tracer or the dance needs that; at the exit, when they had their outcomes
}

type state uint8

const (
	fresh       state = iota // the step's handler has not seen them
	ownsKey                  // the same, and their keys are kept for them
	resumed                  // parents whose children have finished; the values are their waits
	pastBarrier              // they failed while they were parked at it
	answered                 // at the exit, with no callback to run
	finished                 // their callbacks have run, or a successor has replaced them
)

// chunkSize is the most items that move together, unless a cohort is larger.
const chunkSize = defaultMaxCohort

// A column is a chunk's values, without their type.
type column interface {
	copy(at int, from column, i, n int)
	scatter(from column, to []int32)
	clear(i, n int)
}

type values[T any] struct{ all []T }

func valuesOf[T any](c *chunk) []T { return c.values.(*values[T]).all }

func (v *values[T]) copy(at int, from column, i, n int) {
	copy(v.all[at:], from.(*values[T]).all[i:i+n])
}

func (v *values[T]) scatter(from column, to []int32) {
	for i, value := range from.(*values[T]).all[:len(to)] {
		v.all[to[i]] = value
	}
}

func (v *values[T]) clear(i, n int) { clear(v.all[i : i+n]) }

// An allocator makes and reuses the chunks for one type, in sizes that are powers of two.
type allocator struct {
	newColumn func(size int) column
	pools     [bits.UintSize / 2]sync.Pool
}

func newAllocator[T any]() *allocator {
	return &allocator{newColumn: func(size int) column { return &values[T]{make([]T, size)} }}
}

// newChunk returns an empty chunk with space for at least n items.
func (t tag) newChunk(n int) *chunk {
	a, class := t.step.inputs, bits.Len(uint(n-1))
	if t.state == resumed {
		a = t.step.flow.rt.waits
	}
	c, _ := a.pools[class].Get().(*chunk)
	if c == nil {
		c = &chunk{items: make([]item, 0, 1<<class), values: a.newColumn(1 << class), pool: &a.pools[class]}
	}
	c.tag, c.due = t, policy.Never
	return c
}

func (c *chunk) len() int { return len(c.items) - c.head }

// clear lets go of what n items point to.
func (c *chunk) clear(i, n int) {
	clear(c.items[i : i+n])
	c.values.clear(i, n)
}

func (c *chunk) release() {
	c.clear(c.head, c.len())
	c.items, c.step, c.head, c.traits, c.next, c.out = c.items[:0], nil, 0, 0, nil, nil
	c.pool.Put(c)
}

// append copies n items of another chunk, for which c has space.
func (c *chunk) append(from *chunk, i, n int) {
	c.values.copy(len(c.items), from.values, i, n)
	c.appendItems(from, i, n)
}

// appendItems is append without the values.
func (c *chunk) appendItems(from *chunk, i, n int) {
	c.items = append(c.items, from.items[i:i+n]...)
	c.traits, c.due = c.traits|from.traits, min(c.due, from.due)
}

// sift moves to a new chunk the items for which gone is true. It returns nil if there are none.
func (c *chunk) sift(gone func(*item) bool) (out *chunk) {
	kept, end := c.head, len(c.items)
	for i := c.head; i < end; i++ {
		if gone(&c.items[i]) {
			if out == nil {
				out = c.newChunk(end - i)
			}
			out.append(c, i, 1)
			continue
		}
		if out != nil {
			c.items[kept] = c.items[i]
			c.values.copy(kept, c.values, i, 1)
		}
		kept++
	}
	c.clear(kept, end-kept)
	c.items = c.items[:kept]
	return out
}

func hasFailed(it *item) bool { return it.err != nil }

func (c *chunk) hasFailures() bool {
	return slices.ContainsFunc(c.items, func(it item) bool { return it.err != nil })
}

// A queue is items in first-in, first-out order.
type queue struct {
	first, last *chunk
	n           int
	keep        int // the size of the one chunk that it keeps when empty: zero, or a power of two
}

// front returns the first item.
func (q *queue) front() *item { return &q.first.items[q.first.head] }

// link adds a whole chunk.
func (q *queue) link(c *chunk) {
	if q.last == nil {
		q.first = c
	} else {
		q.last.next = c
	}
	q.last, q.n = c, q.n+c.len()
}

func (q *queue) linkFirst(c *chunk) {
	if c.next, q.first, q.n = q.first, c, q.n+c.len(); q.last == nil {
		q.last = c
	}
}

// unlink removes the first chunk, if there is one.
func (q *queue) unlink() *chunk {
	c := q.first
	if c != nil {
		if q.first, c.next, q.n = c.next, nil, q.n-c.len(); q.first == nil {
			q.last = nil
		}
	}
	return c
}

// tail returns the last chunk, with space for at least one of the n items that are to come.
func (q *queue) tail(t tag, n int) *chunk {
	if c := q.last; c == nil || len(c.items) == cap(c.items) || c.tag != t {
		if c != nil && c.tag == t { // a chunk that another tag cut short says nothing of the next
			n += 2 * len(c.items)
		}
		q.link(t.newChunk(max(min(n, chunkSize), q.keep)))
	}
	return q.last
}

// add appends an item, of about n that are to come. It returns the chunk that now ends with it, to take its value.
func (q *queue) add(t tag, it item, n int) *chunk {
	c := q.tail(t, n)
	c.items, c.traits, c.due = append(c.items, it), c.traits|it.op.traits, min(c.due, it.op.target)
	q.n++
	return c
}

func setLast[T any](c *chunk, value T) { valuesOf[T](c)[len(c.items)-1] = value }

// push copies n items of c to the end.
func (q *queue) push(c *chunk, i, n int) {
	for n > 0 {
		tail := q.tail(c.tag, n)
		k := min(n, cap(tail.items)-len(tail.items))
		tail.append(c, i, k)
		i, n, q.n = i+k, n-k, q.n+k
	}
}

// pop removes up to n items, as far as they have one tag. The queue is not empty.
func (q *queue) pop(n int) *chunk {
	first, alike := q.first, 0
	for c := first; c != nil && c.tag == first.tag && alike < n; c = c.next {
		alike += c.len()
	}
	if n = min(n, alike); first.head == 0 && len(first.items) == n && cap(first.items) > q.keep {
		return q.unlink()
	}
	out := first.newChunk(n)
	for len(out.items) < n {
		c := q.first
		k := min(n-len(out.items), c.len())
		out.append(c, c.head, k)
		c.clear(c.head, k)
		switch c.head, q.n = c.head+k, q.n-k; {
		case c.len() > 0:
		case c.next == nil && cap(c.items) == q.keep:
			c.items, c.head, c.traits = c.items[:0], 0, 0
		default:
			q.unlink().release()
		}
	}
	return out
}

// sift moves to another queue the items for which gone is true, and returns how many.
func (q *queue) sift(to *queue, gone func(*chunk, *item) bool) int {
	var kept queue
	for c := q.unlink(); c != nil; c = q.unlink() {
		q.n += c.len()
		if out := c.sift(func(it *item) bool { return gone(c, it) }); out != nil {
			to.link(out)
		}
		if c.len() > 0 {
			kept.link(c)
		} else {
			c.release()
		}
	}
	n := q.n - kept.n
	*q = kept
	return n
}
