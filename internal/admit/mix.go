package admit

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// mixMemory is about how many arrivals the mix of lengths is judged by.
const mixMemory = 256

// A mix is the jobs that have lately arrived, by band, but for the exempt.
type mix struct {
	latest [policy.Bands]time.Duration // the last arrival, or zero
	counts policy.Counts
	work   [policy.Bands]float64 // the sum of their lengths
	total  int
	since  time.Duration // the start of the time that they stand for
}

func (m *mix) add(b policy.Band, length time.Duration, exempt bool, now time.Duration) {
	if !exempt {
		m.latest[b] = max(now, 1)
		m.counts[b]++
		m.work[b] += float64(length)
	}
	if m.total++; m.total == mixMemory {
		m.total, m.since = m.total/2, now-(now-m.since)/2
		for i := range m.counts {
			m.counts[i], m.work[i] = m.counts[i]/2, m.work[i]/2
		}
	}
}

// common reports whether a good part of all jobs have about the lengths of band b.
func (m *mix) common(b policy.Band) bool {
	return outnumber*m.counts.Sum(int(b)-1, int(b)+2) >= m.total
}

// loadBelow returns how many workers the jobs of the bands below b keep busy.
func (m *mix) loadBelow(b int, now time.Duration) float64 {
	work := 0.0
	for _, w := range m.work[:max(b, 0)] {
		work += w
	}
	return work / float64(max(now-m.since, 1))
}

// hasLonger reports whether jobs much longer than band b have arrived within some of their own lengths.
func (m *mix) hasLonger(b policy.Band, now time.Duration) bool {
	for long := b + policy.Gap; long < policy.Unmeasured; long++ {
		if at := m.latest[long]; at != 0 && now-at < 16*long.Longest() {
			return true
		}
	}
	return false
}
