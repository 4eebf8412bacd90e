package load

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A Phase is a stretch of time with one rate of arrivals.
type Phase struct {
	Duration time.Duration // positive
	Rate     float64       // requests a second; positive
}

// Arrivals returns the times of a Poisson process that goes round the phases
// until end.
func Arrivals(random *rand.Rand, phases []Phase, end time.Duration) []time.Duration {
	var times []time.Duration
	for i, start := 0, time.Duration(0); start < end; i++ {
		phase := phases[i%len(phases)]
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() / phase.Rate * float64(time.Second)) }
		stop := min(start+phase.Duration, end)
		// The process has no memory, so the gap that crosses into the next phase can be dropped.
		for at := start + gap(); at < stop; at += gap() {
			times = append(times, at)
		}
		start = stop
	}
	return times
}

// Mix returns a function that draws kinds of request, in shuffled blocks that each hold
// counts[i] of kind i. Where long requests are rare and most of the work,
// independent draws would leave the load of a burst to luck.
func Mix(random *rand.Rand, counts []int) (next func() (kind int)) {
	var block []int
	for kind, count := range counts {
		block = append(block, slices.Repeat([]int{kind}, count)...)
	}
	drawn := 0
	return func() int {
		i := drawn % len(block)
		if drawn++; i == 0 {
			random.Shuffle(len(block), func(a, b int) { block[a], block[b] = block[b], block[a] })
		}
		return block[i]
	}
}
