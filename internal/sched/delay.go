package sched

import (
	"runtime/metrics"
	"sync"
	"time"
)

// timeSlice is about how long Go lets a goroutine keep its P.
const timeSlice = 10 * time.Millisecond

// WatchEvery is how often Delayed is worth calling.
const WatchEvery = time.Second

// Goroutines count as delayed if one wait in delayedOneIn takes a time slice. The
// runtime records one wait in eight, so leastDelayed is more than one stall's worth.
const delayedOneIn, leastDelayed = 20, 16

// waits counts how often a goroutine has waited for a P.
type waits struct{ all, long uint64 }

var watch struct {
	mu     sync.Mutex
	over   bool
	readAt time.Time
	last   waits
}

// Delayed reports whether, since an earlier call, goroutines have often waited a
// time slice for a P. It reports true only once, and never while there are spare Ps.
func Delayed() bool {
	now := time.Now()
	if now == now.Round(0) { //nolint:staticcheck // == tells whether there was a monotonic reading to strip
		return false // a synctest bubble's clock has none, and its seconds are not the scheduler's
	}
	watch.mu.Lock()
	defer watch.mu.Unlock()
	if watch.over || now.Sub(watch.readAt) < WatchEvery/2 {
		return false
	}
	if spare.cores.Load() > 0 {
		watch.readAt = time.Time{}
		return false
	}
	first, before := watch.readAt.IsZero(), watch.last
	watch.readAt, watch.last = now, readWaits()
	all, long := watch.last.all-before.all, watch.last.long-before.long
	watch.over = !first && long >= leastDelayed && long*delayedOneIn >= all
	return watch.over
}

// StopWatching makes Delayed report false, in a program whose users cannot change its code.
func StopWatching() {
	watch.mu.Lock()
	defer watch.mu.Unlock()
	watch.over = true
}

func readWaits() (w waits) {
	sample := []metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(sample)
	h := sample[0].Value.Float64Histogram()
	for i, n := range h.Counts {
		if w.all += n; h.Buckets[i] >= timeSlice.Seconds() {
			w.long += n
		}
	}
	return w
}
