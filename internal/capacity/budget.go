package capacity

import (
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// CrowdPerSlot is how many times a found level of short work may run before the
// back end counts as overloaded by it.
const CrowdPerSlot = 3

// A Budget is all that admission knows of the back end. It holds until the
// Estimator's next event.
type Budget struct {
	Level   int  // how many jobs may run without overtaking
	Finding bool // the level is not set by hand
	Found   int  // the level that was found, before any bounds; zero while there is none

	Capacity   float64 // the back end's processors or workers; zero while unknown
	FirstCome  bool    // jobs above the capacity queue inside it, and do not share it
	Probing    bool    // the level is halved for a moment, to measure jobs in a smaller crowd
	Overloaded bool    // for longer than a burst

	MissingUntil time.Duration // deadlines count as being missed until then
	SharedUntil  time.Duration // several tenants count as present until then

	Long     LongBudget
	Arrivals *Mix
}

// Parallelism returns how many jobs the back end is thought to serve at full speed.
func (b *Budget) Parallelism() float64 { return parallelism(b.Capacity, b.Level) }

func parallelism(capacity float64, level int) float64 {
	if capacity > 0 {
		return max(capacity, 1)
	}
	return float64(level)
}

// A LongBudget is a level of their own for long jobs of about one length.
type LongBudget struct {
	Level   int // zero for none
	Band    policy.Band
	Running int // jobs of the class that it was found from, whatever their bands
}

// Covers reports whether jobs of a band count against the long level.
func (l *LongBudget) Covers(b policy.Band) bool {
	return l.Level > 0 && b >= shortestLong-1 && b+1 >= l.Band && b <= l.Band+1
}

// A Mix is the lengths of the jobs that have lately arrived.
type Mix struct {
	counts policy.Counts // but for the exempt
	total  int           // with the exempt
}

func (m *Mix) add(b policy.Band, exempt bool) {
	if !exempt {
		m.counts[b]++
	}
	if m.total++; m.total == 4096 {
		m.total /= 2
		for i := range m.counts {
			m.counts[i] /= 2
		}
	}
}

// Sum counts the jobs of the bands from one up to, but not including, another.
func (m *Mix) Sum(from, to int) int { return m.counts.Sum(from, to) }

// HasShorter reports whether a fair part of what arrives is much shorter than band b.
func (m *Mix) HasShorter(b policy.Band) bool { return 16*m.Sum(0, int(b)-policy.Gap) > m.total }
