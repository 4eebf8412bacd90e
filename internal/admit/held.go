package admit

import (
	"container/heap"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// heldJobs are the waiting jobs that only a found level holds back.
type heldJobs[T any] struct {
	byAge  policy.List[Job[T]]
	byTime passHeap[T]
}

func (h *heldJobs[T]) add(j *Job[T], passAt time.Duration) {
	j.passAt = passAt
	h.byAge.Add(&j.heldLink, j)
	heap.Push(&h.byTime, j)
}

// remove does nothing to a job that is not held.
func (h *heldJobs[T]) remove(j *Job[T]) {
	if j.held() {
		h.byAge.Remove(&j.heldLink)
		heap.Remove(&h.byTime, int(j.heldIndex-1))
	}
}

func (h *heldJobs[T]) nextTime() time.Duration {
	if len(h.byTime) == 0 {
		return policy.Never
	}
	return h.byTime[0].passAt
}

func (j *Job[T]) held() bool { return j.heldIndex > 0 }

type passHeap[T any] []*Job[T]

func (h passHeap[T]) Len() int           { return len(h) }
func (h passHeap[T]) Less(i, k int) bool { return h[i].passAt < h[k].passAt }

func (h passHeap[T]) Swap(i, k int) {
	h[i], h[k] = h[k], h[i]
	h[i].heldIndex, h[k].heldIndex = int32(i+1), int32(k+1)
}

func (h *passHeap[T]) Push(x any) {
	j := x.(*Job[T])
	*h = append(*h, j)
	j.heldIndex = int32(len(*h))
}

func (h *passHeap[T]) Pop() any {
	last := len(*h) - 1
	j := (*h)[last]
	(*h)[last], *h, j.heldIndex = nil, (*h)[:last], 0
	return j
}
