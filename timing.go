package waggle

import "github.com/waggle/waggle/internal/watch"

// Timing is how long work took. Divide by Latency.Count for means, and for the
// share late. Sums are in seconds, as a busy server would overflow a Duration.
type Timing struct {
	Latency      Histogram // from arrival to outcome
	WaitSeconds  float64   // the part of that spent waiting
	Late         uint64    // ended after its target
	TardySeconds float64   // by this much in all
	FailedLate   uint64    // of the late, those that a gate also counted as Failed
}

// Plus returns the sum of two Timings. It shares no memory with either.
func (t Timing) Plus(u Timing) Timing { return t.combine(u, 1) }

// Since returns what t has gained since it was earlier.
func (t Timing) Since(earlier Timing) Timing { return t.combine(earlier, -1) }

func (t Timing) combine(u Timing, sign int) Timing {
	t.Latency = Histogram(watch.Histogram(t.Latency).Combine(watch.Histogram(u.Latency), sign))
	t.WaitSeconds += float64(sign) * u.WaitSeconds
	t.Late += uint64(sign) * u.Late
	t.FailedLate += uint64(sign) * u.FailedLate
	t.TardySeconds += float64(sign) * u.TardySeconds
	return t
}
