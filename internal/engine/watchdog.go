package engine

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// The runtime has one timer. It is set only while work waits: behind a cohort
// that might block, for a batch to gather, or with a context that might end.
const (
	watchEvery   = time.Millisecond
	blockedAfter = 2 * cohortBudget
	reapEvery    = 20 * time.Millisecond
	// reapCost spaces out the looks at a long queue, to keep them a small part of the time.
	reapCost = 500 * time.Nanosecond
)

func (rt *Runtime) setAlarm(at time.Duration) {
	if at >= rt.alarm {
		return
	}
	rt.alarm = at
	// Under synctest, a timer that is already due can crash the race detector.
	if wait := max(at-rt.clock.Now(), 1); rt.timer == nil {
		rt.timer = time.AfterFunc(wait, rt.ring)
	} else {
		rt.timer.Reset(wait)
	}
}

// watch has the running cohorts looked at soon.
func (rt *Runtime) watch() {
	if !rt.watching {
		rt.watching = true
		rt.setAlarm(rt.clock.Now() + watchEvery)
	}
}

// watchIfStuck watches if work waits for a processor or a worker that a rescue could free.
func (rt *Runtime) watchIfStuck() {
	if rt.watching || rt.recruiting {
		return
	}
	waitsForProcessor := len(rt.posted) > 0 || rt.swept.Len() > 0
	waitsForWorker := waitsForProcessor || rt.pooled.Len() > 0 || len(rt.resuming)+len(rt.holding) > 0
	if waitsForProcessor && (rt.idleProcessors < len(rt.processors) || rt.givingWay > 0) ||
		waitsForWorker && rt.busyInCallbacks > 0 {
		rt.watch()
	}
}

func (rt *Runtime) ring() {
	rt.lock()
	defer rt.unlock()
	rt.alarm, rt.watching = policy.Never, false
	rt.collect()
	rt.rescue()
	timed := slices.Collect(maps.Keys(rt.timed))
	clear(rt.timed)
	for _, l := range timed {
		l.admitter.Ring(rt.now)
		l.touch()
	}
	if rt.now >= rt.reapAt {
		rt.reapAt, rt.mayNeedReaping = policy.Never, false
		cycles := search{rt: rt, steps: math.MaxInt}
		rt.evict(func(o *op) bool { return rt.reap(o, &cycles) })
	}
	rt.setAlarm(rt.reapAt)
}

// rescue frees what blocked handlers hold and others need.
func (rt *Runtime) rescue() {
	for i := range rt.processors {
		w := rt.processors[i].worker
		switch {
		case w == nil:
		case rt.now-w.started >= blockedAfter:
			rt.measure(w.lane.stage, rt.now-w.started) // at least
			rt.seize(w)
		case len(w.ops) > 1:
			rt.watch()
		}
	}
	// A callback has no context to say that it waits in a Call, so any that is
	// slow stops counting.
	if rt.busyInCallbacks > 0 && (!rt.mayStartWorker() || len(rt.resuming)+len(rt.holding) > 0) {
		for _, w := range rt.workers {
			if w.counted && w.lane.stage.exit && rt.now-w.started >= blockedAfter {
				rt.uncount(w, false)
			}
		}
	}
}

// noteWaiting has a waiting operation looked at again, if its wait may become pointless.
func (rt *Runtime) noteWaiting(o *op) {
	if o.is(cancellable|isOrdered) && !o.has(committed) || o.is(isNested) && rt.mayBeEndless(o) {
		rt.mayNeedReaping = true
	}
}

// planReaping sets the time for the next look at waiting operations' contexts.
func (rt *Runtime) planReaping() {
	if rt.mayNeedReaping && rt.reapAt == policy.Never {
		rt.reapAt = rt.now + reapEvery + time.Duration(rt.live)*reapCost
		rt.setAlarm(rt.reapAt)
	}
}

// reap fails a waiting operation that should go no further. Without it, that
// operation would keep its place and its callback until its turn came.
func (rt *Runtime) reap(o *op, cycles *search) bool {
	if o.join != nil {
		return false // a parent always resumes
	}
	// A cycle can also close later, when an operation that o waits for blocks.
	if o.is(isNested) && rt.mayBeEndless(o) && cycles.failIfEndless(o) {
		return true
	}
	if o.is(cancellable|isOrdered) && !o.has(committed) {
		if err := o.whyStop(rt.now); err != nil {
			o.fail(err)
			return true
		}
	}
	rt.noteWaiting(o)
	return false
}

// evict calls doom for the operations that wait for a stage, and moves on those that it fails.
func (rt *Runtime) evict(doom func(*op) bool) {
	rt.lodgeArrivals()
	for _, b := range slices.Collect(maps.Keys(rt.barriers)) {
		gone := b.evict(func(o *op) bool { return o.err != nil || doom(o) })
		if b.parked == 0 {
			delete(rt.barriers, b)
		}
		for _, o := range gone {
			rt.unpark(o)
		}
	}
	for _, s := range rt.stages {
		for _, l := range s.lanes {
			if l.waiting > 0 || len(l.holds) > 0 {
				rt.conclude(l, l.evict(doom))
			}
		}
	}
}
