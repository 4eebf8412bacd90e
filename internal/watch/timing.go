package watch

import (
	"slices"
	"time"
)

// A Timing is a waggle.Timing that can be added to.
type Timing TimingOf[Histogram]

// TimingOf is the underlying type of a Timing, and of a waggle.Timing if H is waggle.Histogram.
type TimingOf[H any] = struct {
	Latency      H
	WaitSeconds  float64
	Late         uint64
	TardySeconds float64
	FailedLate   uint64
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

// Snapshot returns a copy of t that shares no memory with it.
func Snapshot[H ~histogram](t Timing) TimingOf[H] {
	t.Latency.Counts = slices.Clone(t.Latency.Counts)
	return TimingOf[H]{H(t.Latency), t.WaitSeconds, t.Late, t.TardySeconds, t.FailedLate}
}
