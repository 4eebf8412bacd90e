package engine

import (
	"cmp"
	"runtime"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/policy"
)

// runCollector is the goroutine that a sender starts for the inbox.
func (f *flow) runCollector() {
	w := f.rt.newWorker(f.stages[0])
	w.source = f
	if w.now < time.Duration(f.crowdedUntil.Load()) {
		// Go would run this goroutine as soon as one caller waits, and the others would never join its cohort.
		runtime.Gosched()
		w.now = f.rt.clock.Now()
	}
	w.collect(f, true)
	w.flush()
	w.work()
}

// collect moves a flow's inbox into its first stage. The goroutine that was started for that is its collector.
func (r *router) collect(f *flow, collector bool) {
	first := &f.steps[0]
	first.mu.Lock()
	defer first.mu.Unlock()
	f.mu.Lock()
	f.collecting = f.collecting && !collector
	f.inbox, f.collected = f.collected, f.inbox
	if f.live > 1 && f.collected.n > 0 && f.collected.front().op.is(isCall) {
		f.crowdedUntil.Store(int64(r.now + fastBelow*time.Duration(min(f.live, 8))))
	}
	f.mu.Unlock()
	for f.collected.n > 0 {
		c := f.collected.pop(chunkSize)
		f.welcome(c, r.now)
		first.locate(c)
		r.enter(c)
	}
}

// welcome gives new operations their lengths and default targets, and refuses those that come too late.
func (f *flow) welcome(c *chunk, now time.Duration) {
	var (
		last           *op
		class          string
		length, linger time.Duration
	)
	for i := range c.items {
		o := c.items[i].op
		if o == last {
			continue
		}
		if last = o; o.length == 0 { // or else its stream's last chunk had it
			name, given := o.labels.Kind()
			if length == 0 || name != class {
				class = name
				length, linger = f.length(name)
			}
			given = cmp.Or(min(max(given, 0), policy.MaxLength), length)
			if o.arrived, o.length = now, brief(given); !o.is(hasTarget) {
				o.target = min(o.target, now+linger+policy.Allowance(given))
			}
			if o.deadline != policy.Never && !o.is(fromHandler|isNested|admitted|isStreamed) && f.cannotMeet(&c.items[i], now) {
				f.mu.Lock()
				f.counts.Refused.TooLate++
				f.mu.Unlock()
				c.step.stop(&c.items[i], f.refusal(waggle.ErrTooLate, 0))
			}
		}
		c.traits, c.due = c.traits|o.traits, min(c.due, o.target)
	}
}
