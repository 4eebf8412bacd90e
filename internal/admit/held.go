package admit

import (
	"container/heap"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// heldJobs is a heap of the waiting jobs that will pass a found level if they wait too long.
type heldJobs[T any] []*Job[T]

func (h *heldJobs[T]) add(j *Job[T], passAt time.Duration) {
	j.passAt = passAt
	heap.Push(h, j)
}

// remove does nothing to a job that is not held.
func (h *heldJobs[T]) remove(j *Job[T]) {
	if j.heldIndex > 0 {
		heap.Remove(h, int(j.heldIndex-1))
	}
}

func (h heldJobs[T]) nextTime() time.Duration {
	if len(h) == 0 {
		return policy.Never
	}
	return h[0].passAt
}

func (h heldJobs[T]) Len() int           { return len(h) }
func (h heldJobs[T]) Less(i, k int) bool { return h[i].passAt < h[k].passAt }

func (h heldJobs[T]) Swap(i, k int) {
	h[i], h[k] = h[k], h[i]
	h[i].heldIndex, h[k].heldIndex = int32(i+1), int32(k+1)
}

func (h *heldJobs[T]) Push(x any) {
	j := x.(*Job[T])
	*h = append(*h, j)
	j.heldIndex = int32(len(*h))
}

func (h *heldJobs[T]) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last], *h, j.heldIndex = nil, (*h)[:last], 0
	return j
}
