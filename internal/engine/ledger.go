package engine

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
)

// A ledger is a runtime's totals. The runtime's lock guards it.
type ledger struct {
	counts  waggle.Counts // but for Arrived, which Stats works out
	timing  watch.Timing
	lengths length.Table[struct{}] // of whole operations; only to be shown
	classes watch.Classes[waggle.Histogram, struct{}]
	timed   int // singly, since renewed
	renewed time.Duration

	// An echo is an operation's second life in a runtime, which it left and came back to: see Inbound.
	hasEchoes atomic.Bool // set without the lock
	echoes    int         // that are live
	counted   []*op       // scratch
}

// A stopwatch times one operation.
type stopwatch struct {
	arrived time.Duration
	ran     time.Duration // in slow calls; fast ones are not timed singly
}

// admit counts new operations, and starts their stopwatches.
func (rt *Runtime) admit(ops []*op) {
	rt.live += len(ops)
	rt.ledger.counts.Accepted += uint64(len(ops))
	for _, o := range ops {
		o.stopwatch = stopwatch{arrived: rt.now}
	}
	if rt.ledger.hasEchoes.Load() {
		rt.ledger.uncountEchoes(ops)
	}
	if rt.config.Tracer != nil {
		rt.noteQueued(ops)
	}
}

// countCohort counts a cohort that has ended.
func (rt *Runtime) countCohort(w *worker) {
	s := w.lane.stage
	s.accrue(rt.now)
	s.running--
	s.counts.Cohorts++
	s.counts.Operations += uint64(len(w.ops))
	if w.took >= fastBelow && !s.exit && (len(w.mine) == 1 || w.lane.style == batchStyle) {
		for _, o := range w.mine {
			o.stopwatch.ran += w.took
		}
	}
}

// accrue brings a stage's sums of time up to date, before what waits or runs
// changes. So they cost the same for a thousand operations as for one.
func (s *stage) accrue(now time.Duration) {
	if now != s.accrued {
		seconds := float64(now-s.accrued) * 1e-9
		s.counts.WaitSeconds += seconds * float64(s.waiting+s.blocked)
		s.counts.BusySeconds += seconds * float64(s.running)
		s.accrued = now
	}
}

// addBlocked counts operations that wait on account of s, but not in its lanes.
func (s *stage) addBlocked(n int, now time.Duration) {
	s.accrue(now)
	s.blocked += n
}

// In each millisecond the first operations to end are timed singly. Of any more,
// one stands for each few, or timing them would be a good part of their cost.
const (
	timedSingly = 256
	timeOneIn   = 16
)

// end counts operations of one flow that had their outcomes at the given time.
func (l *ledger) end(f *flow, ops []*op, at time.Duration) {
	if l.echoes > 0 {
		ops = l.withoutEchoes(ops)
	}
	l.counts.Finished += uint64(len(ops))
	for _, o := range ops {
		if o.err != nil {
			l.fail(o)
		}
	}
	if at >= l.renewed+time.Millisecond {
		l.renewed, l.timed = at, 0
	}
	fast, n := f.fastLength(), min(len(ops), timedSingly-l.timed)
	for _, o := range ops[:n] {
		l.time(o, at, fast, 1)
	}
	l.timed += n
	for few := range slices.Chunk(ops[n:], timeOneIn) {
		l.time(few[rand.IntN(len(few))], at, fast, uint64(len(few)))
	}
}

// time counts n operations like o, whose flow's fast stages take so long.
func (l *ledger) time(o *op, at, fast time.Duration, n uint64) {
	name, _ := o.labels.Kind()
	class, latency := l.lengths.Class(name), max(at-o.stopwatch.arrived, 0)
	ran := min(o.stopwatch.ran+fast, latency)
	if o.err == nil {
		class.Learn(ran, policy.Finished)
	}
	l.timing.Observe(latency, latency-ran, at-o.target, n)
	l.classes.Of(class).Observe(latency, latency-ran, at-o.target, n)
}

func (l *ledger) fail(o *op) {
	if l.counts.Finished--; o.has(cancelled) {
		l.counts.Cancelled++
	} else {
		l.counts.Failed++
	}
}

// fastLength returns how long an operation runs in the flow's fast stages.
func (f *flow) fastLength() (length time.Duration) {
	for _, s := range f.stages {
		if s.fast() {
			length += s.perCall.Value()
		}
	}
	return length
}
