package waggle

import (
	"slices"
	"time"
)

// Timing is how long work took. Divide by Latency.Count for means, and for the
// share late. Sums are in seconds, as a busy server would overflow a Duration.
type Timing struct {
	Latency      Histogram // from arrival to outcome
	WaitSeconds  float64   // the part of that spent waiting
	Late         uint64    // ended after its target
	TardySeconds float64   // by this much in all
}

// Observe counts n pieces of work. A tardiness of zero or less is on time.
func (t *Timing) Observe(latency, waited, tardiness time.Duration, n uint64) {
	t.Latency.observe(latency, n)
	if waited > 0 {
		t.WaitSeconds += seconds(waited, n)
	}
	if tardiness > 0 {
		t.Late += n
		t.TardySeconds += seconds(tardiness, n)
	}
}

// seconds is n times d.Seconds, without its division.
func seconds(d time.Duration, n uint64) float64 { return float64(d) * 1e-9 * float64(int64(n)) }

// Plus returns the sum of two Timings. It shares no memory with either.
func (t Timing) Plus(u Timing) Timing { return t.combine(u, 1) }

// Since returns what t has gained since it was earlier.
func (t Timing) Since(earlier Timing) Timing { return t.combine(earlier, -1) }

func (t Timing) combine(u Timing, sign int) Timing {
	h := &t.Latency
	h.Counts = slices.Clone(h.Counts)
	for i, n := range u.Latency.Counts {
		b := u.Latency.First + i
		h.reach(b)
		h.Counts[b-h.First] += uint64(sign) * n
	}
	h.Seconds += float64(sign) * u.Latency.Seconds
	t.WaitSeconds += float64(sign) * u.WaitSeconds
	t.Late += uint64(sign) * u.Late
	t.TardySeconds += float64(sign) * u.TardySeconds
	return t
}
