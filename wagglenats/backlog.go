package wagglenats

import "container/heap"

// A backlog holds the calls that wait for room at a host, and counts those that
// have been sent. The next call is from the tenant with the fewest in flight. So
// tenants that wait have equally many at the hosts, which share time among them.
type backlog[I, O any] struct {
	size, nested int // calls that wait
	queues       map[queueKey]*tenantQueue[I, O]
	waiting      indexedHeap[*tenantQueue[I, O]] // the queues that are not empty
	turns        uint64
}

// A queueKey is zero for every call whose order must be kept.
type queueKey struct {
	tenant string
	urgent bool // for nested calls, which go before all others
}

// A tenantQueue exists while it has calls, waiting or in flight.
type tenantQueue[I, O any] struct {
	key      queueKey
	calls    indexedHeap[*call[I, O]]
	members  int // calls that belong to it, wherever they are
	lastTurn uint64
	index    int
}

func (q *tenantQueue[I, O]) setIndex(i int) { q.index = i }

func (q *tenantQueue[I, O]) before(other *tenantQueue[I, O]) bool {
	if q.key.urgent != other.key.urgent {
		return q.key.urgent
	}
	a, b := q.members-len(q.calls), other.members-len(other.calls)
	return a < b || a == b && q.lastTurn < other.lastTurn
}

func (k *call[I, O]) setIndex(i int) { k.index = i }

func (k *call[I, O]) before(other *call[I, O]) bool {
	return k.rank < other.rank || k.rank == other.rank && k.header.id < other.header.id
}

// join makes a new call a member of its queue, until leave.
func (b *backlog[I, O]) join(k *call[I, O], key queueKey) {
	if k.queue = b.queues[key]; k.queue == nil {
		if b.queues == nil {
			b.queues = map[queueKey]*tenantQueue[I, O]{}
		}
		k.queue = &tenantQueue[I, O]{key: key}
		b.queues[key] = k.queue
	}
	k.queue.members++
	b.reorder(k.queue)
}

func (b *backlog[I, O]) leave(k *call[I, O]) {
	q := k.queue
	if q.members--; q.members == 0 && q.key.tenant != "" { // the queue without a tenant is kept for reuse
		delete(b.queues, q.key)
	}
	b.reorder(q)
}

func (b *backlog[I, O]) reorder(q *tenantQueue[I, O]) {
	if len(q.calls) > 0 {
		heap.Fix(&b.waiting, q.index)
	}
}

func (b *backlog[I, O]) first() *call[I, O] { return b.waiting[0].calls[0] }

func (b *backlog[I, O]) push(k *call[I, O]) {
	q := k.queue
	if heap.Push(&q.calls, k); len(q.calls) == 1 {
		heap.Push(&b.waiting, q)
	}
	b.reorder(q)
	if b.size++; k.op.IsNested {
		b.nested++
	}
}

func (b *backlog[I, O]) remove(k *call[I, O]) {
	q := k.queue
	b.turns++
	q.lastTurn = b.turns
	if heap.Remove(&q.calls, k.index); len(q.calls) == 0 {
		heap.Remove(&b.waiting, q.index)
	}
	b.reorder(q)
	if b.size--; k.op.IsNested {
		b.nested--
	}
}

type heapItem[T any] interface {
	before(T) bool
	setIndex(int)
}

// An indexedHeap is a [heap.Interface] whose items know their positions.
type indexedHeap[T heapItem[T]] []T

func (h indexedHeap[T]) Len() int           { return len(h) }
func (h indexedHeap[T]) Less(i, j int) bool { return h[i].before(h[j]) }

func (h indexedHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].setIndex(i)
	h[j].setIndex(j)
}

func (h *indexedHeap[T]) Push(v any) {
	v.(T).setIndex(len(*h))
	*h = append(*h, v.(T))
}

func (h *indexedHeap[T]) Pop() any {
	n := len(*h) - 1
	item := (*h)[n]
	(*h)[n], *h = *new(T), (*h)[:n]
	return item
}
