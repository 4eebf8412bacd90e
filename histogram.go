package waggle

import (
	"iter"
	"math"
	"time"

	"github.com/waggle/waggle/internal/watch"
)

// A Histogram counts durations in ten buckets for each power of ten, from 1 µs
// to 1,000 s. It keeps only the range that is in use. The zero value is empty.
type Histogram struct {
	Seconds float64  // the sum of the durations
	First   int      // the number of the bucket that Counts begins with
	Counts  []uint64 // for each bucket alone
}

// Count returns how many durations there are.
func (h Histogram) Count() uint64 { return h.AtMost(math.MaxInt64) }

// AtMost returns how many durations are in the buckets that end at or before d.
func (h Histogram) AtMost(d time.Duration) (count uint64) {
	for bound, n := range h.Buckets() {
		if bound > d {
			break
		}
		count += n
	}
	return count
}

// Buckets yields each bucket in use: its longest duration, and its own count.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for i, n := range h.Counts {
			if n > 0 && !yield(watch.Bounds[h.First+i], n) {
				return
			}
		}
	}
}

// Quantile estimates the duration that a share q of them do not exceed, such as
// 0.99 for p99. It is off by at most a third, and zero for an empty histogram.
func (h Histogram) Quantile(q float64) time.Duration {
	rank := min(max(q, 0), 1) * float64(h.Count())
	for i, n := range h.Counts {
		if n == 0 || rank > float64(n) {
			rank -= float64(n)
			continue
		}
		var from time.Duration
		b := h.First + i
		if b > 0 {
			from = watch.Bounds[b-1]
		}
		if b == len(watch.Bounds)-1 {
			return from
		}
		return from + time.Duration(float64(watch.Bounds[b]-from)*rank/float64(n))
	}
	return 0
}
