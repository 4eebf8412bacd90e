package watch

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// A Histogram is a waggle.Histogram that can be added to.
type Histogram histogram

type histogram = struct {
	Seconds float64
	First   int
	Counts  []uint64
}

// Bounds holds the longest duration in each bucket. They are round numbers, and
// include Prometheus's usual ones.
var Bounds = func() (bounds [92]time.Duration) {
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
		i, _ := slices.BinarySearch(Bounds[:], time.Duration(8+cell%8)<<(cell/8-4))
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
	if d > Bounds[i] {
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

// Combine returns h plus u, or minus u if sign is -1. It shares no memory with either.
func (h Histogram) Combine(u Histogram, sign int) Histogram {
	h.Counts = slices.Clone(h.Counts)
	h.Add(u, sign)
	return h
}

// Add is Combine in place.
func (h *Histogram) Add(u Histogram, sign int) {
	if n := len(u.Counts); n > 0 {
		h.reach(u.First)
		h.reach(u.First + n - 1)
	}
	for i, n := range u.Counts {
		h.Counts[u.First+i-h.First] += uint64(sign) * n
	}
	h.Seconds += float64(sign) * u.Seconds
}

// Trimmed returns h without the empty buckets at its ends. It shares h's memory.
func (h Histogram) Trimmed() Histogram {
	for len(h.Counts) > 0 && h.Counts[0] == 0 {
		h.First, h.Counts = h.First+1, h.Counts[1:]
	}
	for len(h.Counts) > 0 && h.Counts[len(h.Counts)-1] == 0 {
		h.Counts = h.Counts[:len(h.Counts)-1]
	}
	return h
}
