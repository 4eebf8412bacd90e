package engine

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
)

// A ledger is a flow's totals. The flow's lock guards it.
type ledger struct {
	live    int           // operations accepted and not yet retired
	counts  waggle.Counts // but for Arrived, which Stats works out
	samples []sample      // not yet added to the runtime's timings
	timed   int           // singly, since renewed
	renewed time.Duration
}

// A sample is the timing of n operations.
type sample struct {
	class                   string
	latency, ran, tardiness time.Duration
	n                       uint32
	ofChild, succeeded      bool
}

// timings are a runtime's. Flows add to them many samples at a time.
type timings struct {
	mu      sync.Mutex
	all     watch.Timing
	lengths length.Table[struct{}] // of whole operations; only to be shown
	classes watch.Classes[waggle.Histogram, struct{}]
}

// In each millisecond a flow's first operations to end are timed singly. Of any more,
// one stands for each few, or timing them would be a good part of their cost.
const (
	timedSingly   = 64
	timeOneIn     = 64
	samplesAtOnce = 64
)

// retire ends the life of operations that have had their outcomes, and frees some places.
// A stream's then go to its consumer.
func (f *flow) retire(c *chunk, places int) {
	ops := c.items
	if c.traits&isEcho != 0 { // its first life, at a port of this runtime, is the one that counts
		ops = slices.DeleteFunc(slices.Clone(ops), func(it item) bool { return it.op.is(isEcho) })
	}
	var failed, cancelled uint64
	for i := range ops {
		if err := ops[i].err; err != nil && err.cancelled {
			cancelled++
		} else if err != nil && !err.skipped {
			failed++
		}
	}
	f.mu.Lock()
	f.counts.Finished += uint64(len(ops)) - failed - cancelled
	f.counts.Failed += failed
	f.counts.Cancelled += cancelled
	f.time(ops, c.queued)
	f.live, f.held = f.live-len(c.items), f.held-places
	if f.admitWaiting(); f.results != nil && c.step.next == nil {
		f.outbox.link(c)
	}
	idle := f.live == 0
	if f.mu.Unlock(); idle {
		f.rt.checkDrained()
	}
}

// time samples operations that had their outcomes at the given time.
func (f *flow) time(ops []item, at time.Duration) {
	if at >= f.renewed+time.Millisecond {
		f.renewed, f.timed = at, 0
	}
	var fast time.Duration
	for _, s := range f.stages {
		if s.fast() {
			fast += s.perCall()
		}
	}
	for n := 1; len(ops) > 0; ops = ops[n:] {
		it := &ops[0]
		if f.timed++; f.timed > timedSingly {
			n = min(len(ops), timeOneIn)
			it = &ops[rand.IntN(n)]
		}
		o := it.op
		latency := max(at-o.arrived, 0)
		f.samples = append(f.samples, sample{
			o.class(), latency, min(time.Duration(o.ran)+fast, latency), at - o.target, uint32(n), o.is(hasParentsClass), it.err == nil,
		})
		if len(f.samples) == samplesAtOnce {
			f.flushSamples()
		}
	}
}

func (f *flow) flushSamples() {
	t := &f.rt.timings
	t.mu.Lock()
	defer t.mu.Unlock()
	var class *length.Class[struct{}]
	for i, s := range f.samples {
		if i == 0 || s.class != f.samples[i-1].class || s.ofChild != f.samples[i-1].ofChild {
			if s.ofChild {
				s.class = strings.TrimSpace(s.class + " (children)")
			}
			class = t.lengths.Class(s.class)
		}
		if s.succeeded {
			class.Learn(s.ran, policy.Finished)
		}
		t.all.Observe(s.latency, s.latency-s.ran, s.tardiness, uint64(s.n))
		t.classes.Of(class).Observe(s.latency, s.latency-s.ran, s.tardiness, uint64(s.n))
	}
	clear(f.samples)
	f.samples = f.samples[:0]
}

// report adds the flow's counts to a sum, and its samples to the runtime's timings.
func (f *flow) report(sum *waggle.Counts) {
	f.flushSamples()
	sum.Accepted += f.counts.Accepted
	sum.Finished += f.counts.Finished
	sum.Failed += f.counts.Failed
	sum.Cancelled += f.counts.Cancelled
	sum.Refused.RoomFull += f.counts.Refused.RoomFull
	sum.Refused.TooLate += f.counts.Refused.TooLate
}

// count takes in items that leave the stage, whose handlers waited for the flows that used names.
func (s *stage) count(items []item, used edgeSet) {
	if s.exit {
		return
	}
	finished, mayBeNested := len(items), s.isWaitedFor.Load()
	for i := range items {
		it := &items[i]
		if it.err != nil && !it.err.skipped {
			finished--
		}
		if mayBeNested && it.op.is(isNested) {
			it.op.receiver.waiter().at.Store(nil)
		}
	}
	s.counts.Finished += uint64(finished)
	s.counts.Failed += uint64(len(items) - finished)
	s.noteUses(finished, used)
}

// accrue brings a stage's sums of time up to date, before what waits or runs
// changes. So they cost the same for a thousand operations as for one.
func (s *stage) accrue() {
	if s.now != s.accrued {
		seconds := float64(s.now-s.accrued) * 1e-9
		s.counts.WaitSeconds += seconds * float64(int(s.waiting.Load())+s.blocked)
		s.counts.BusySeconds += seconds * float64(s.running)
		s.accrued = s.now
	}
}

// addBlocked counts operations that wait on account of s, but not in its lanes.
func (s *stage) addBlocked(n int) {
	s.accrue()
	s.blocked += n
}
