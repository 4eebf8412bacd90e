package load

import (
	"math/rand/v2"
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
