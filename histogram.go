package waggle

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"
)

// A Histogram counts durations in ten buckets for each power of ten, from 1 µs
// to 1,000 s. It keeps only the range that is in use. The zero value is empty.
type Histogram struct {
	Seconds float64  // the sum of the durations
	First   int      // the number of the bucket that Counts begins with
	Counts  []uint64 // for each bucket alone
}

// bounds holds the longest duration in each bucket. They are round numbers, and
// include Prometheus's usual ones.
var bounds = func() (bounds [92]time.Duration) {
	unit, hundredths := int64(time.Microsecond/100), [10]int64{100, 125, 150, 200, 250, 300, 400, 500, 600, 800}
	for i := range bounds {
		if bounds[i] = time.Duration(unit * hundredths[i%10]); i%10 == 9 {
			unit *= 10
		}
	}
	bounds[len(bounds)-1] = math.MaxInt64
	return bounds
}()

// firstBuckets holds the first bucket of each eighth of each power of two. An
// eighth is narrower than any bucket, so it reaches at most into the next.
var firstBuckets = func() (first [64 * 8]uint8) {
	for cell := 4 * 8; cell < len(first); cell++ {
		i, _ := slices.BinarySearch(bounds[:], time.Duration(8+cell%8)<<(cell/8-4))
		first[cell] = uint8(i)
	}
	return first
}()

func bucketOf(d time.Duration) int {
	if d <= time.Microsecond {
		return 0
	}
	n := uint(bits.Len64(uint64(d)))
	i := int(firstBuckets[n*8+uint(d>>(n-4))%8])
	if d > bounds[i] {
		i++
	}
	return i
}

func (h *Histogram) observe(d time.Duration, n uint64) {
	b := bucketOf(d)
	if uint(b-h.First) >= uint(len(h.Counts)) {
		h.reach(b)
	}
	h.Counts[b-h.First] += n
	h.Seconds += seconds(d, n)
}

// reach widens the range in use to include a bucket.
func (h *Histogram) reach(bucket int) {
	switch end := h.First + len(h.Counts); {
	case len(h.Counts) == 0:
		h.First, h.Counts = bucket, make([]uint64, 1)
	case bucket < h.First:
		h.First, h.Counts = bucket, append(make([]uint64, h.First-bucket, end-bucket), h.Counts...)
	case bucket >= end:
		h.Counts = append(h.Counts, make([]uint64, bucket+1-end)...)
	}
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
			if n > 0 && !yield(bounds[h.First+i], n) {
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
			from = bounds[b-1]
		}
		if b == len(bounds)-1 {
			return from
		}
		return from + time.Duration(float64(bounds[b]-from)*rank/float64(n))
	}
	return 0
}
