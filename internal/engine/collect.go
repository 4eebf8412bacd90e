package engine

import (
	"cmp"
	"slices"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// collect empties every inbox into the runtime's arrivals.
func (rt *Runtime) collect() {
	for _, f := range rt.posted {
		f.mu.Lock()
		f.posted = false
		rt.collectAndUnlock(f)
	}
	clear(rt.posted)
	rt.posted = rt.posted[:0]
}

// A flow whose inbox had a stream of operations stays posted, until the inbox has
// been found empty a few times. Otherwise its senders would wait for the
// runtime's lock after each collection, just when a worker holds it longest.
const (
	streamFrom = 4
	emptyLooks = 3
)

// collectFor is collect for a worker that looks for work.
func (rt *Runtime) collectFor(w *worker) {
	if w.processor == nil || rt.phase != open {
		rt.collect()
		return
	}
	rt.posted = slices.DeleteFunc(rt.posted, func(f *flow) bool {
		f.mu.Lock()
		if n := len(f.inbox); n >= streamFrom {
			f.looksLeft = emptyLooks
		} else if n == 0 {
			f.looksLeft = max(f.looksLeft-1, 0)
		}
		stays := f.looksLeft > 0 && f.stages[0].swept()
		f.posted = stays
		rt.collectAndUnlock(f)
		return !stays
	})
}

// noWorkerIsDue reports whether it may be long until a worker next looks for work.
func (rt *Runtime) noWorkerIsDue() bool {
	return !rt.mayStartWorker() && rt.idleProcessors == len(rt.processors)
}

// collectFrom empties one flow's inbox, and returns how many Sends it has accepted.
func (rt *Runtime) collectFrom(f *flow) uint64 {
	f.mu.Lock()
	sends := f.sends
	rt.collectAndUnlock(f)
	return sends
}

func (rt *Runtime) collectAndUnlock(f *flow) {
	ops := f.inbox
	if len(ops) == 0 {
		f.mu.Unlock()
		return
	}
	f.inbox = rt.spareInbox
	f.mu.Unlock()
	rt.welcome(f, ops)
	rt.spareInbox = reuse(ops)
}

// welcome gives new operations their default targets, and routes them.
func (rt *Runtime) welcome(f *flow, ops []*op) {
	rt.admit(ops)
	s := f.stages[0]
	mask, want := rt.straightInto(s)
	var (
		labels work.View
		due    = policy.Never
		all    traits
		from   int
	)
	for i, o := range ops {
		if !o.is(hasTarget) {
			if due == policy.Never || o.labels != labels {
				class, length := o.labels.Kind()
				labels, due = o.labels, rt.now+policy.Allowance(cmp.Or(min(length, policy.MaxLength), f.remaining(0, class)))
			}
			o.target = min(o.target, due)
		}
		o.aim(s)
		if o.is(hasDeadline) && f.cannotMeet(o, len(rt.arrivals)+i-from) {
			rt.ledger.counts.Refused.TooLate++
			o.fail(f.refusal(waggle.ErrTooLate, len(rt.arrivals)+i-from))
		}
		if all |= o.traits; o.traits&mask != want || o.err != nil {
			rt.arrivals, from = append(rt.arrivals, ops[from:i]...), i+1
			rt.proceed(o)
		}
	}
	if from < len(ops) {
		rt.arrive(s, ops[from:], all)
	}
}

// reuse empties a scratch slice, and drops it if a burst made it huge.
func reuse(ops []*op) []*op {
	if cap(ops) > 2*defaultRoom {
		return nil
	}
	clear(ops)
	return ops[:0]
}
