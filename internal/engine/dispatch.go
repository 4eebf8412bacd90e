package engine

import (
	"time"

	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
)

// maxCarries bounds how many cohorts in a row go round the queues while other
// work waits. An operation that loops would otherwise keep its processor.
const maxCarries = 16

// assign gives a worker its next cohort, if there is one that it may run.
func (rt *Runtime) assign(w *worker) bool {
	if len(rt.resuming) > 0 {
		rt.resumeHandlers()
	}
	if rt.mayStartWorker() {
		rt.acquireProcessor(w)
	} else {
		rt.releaseProcessor(w)
	}
	// Its own results come first, and then new work, unless other work waits.
	if len(rt.arrivals) == 0 {
		rt.collectFor(w)
		if rt.reviewLanes(); len(rt.ready) > 0 {
			rt.lodgeArrivals()
		}
	}
	if len(rt.arrivals) > 0 && w.processor != nil && (w.carries < maxCarries || len(rt.ready)+len(rt.posted) == 0) {
		if l := rt.carry(w); l != nil {
			w.carries++
			rt.begin(w, l)
			return true
		}
	}
	w.carries = 0
	rt.collectFor(w)
	for {
		rt.lodgeArrivals()
		rt.touchSome()
		rt.reviewLanes()
		l := rt.choose(w)
		if l == nil {
			rt.releaseProcessor(w)
			return false
		}
		if rt.refuses(l.stage) {
			rt.holdBack(l)
			continue
		}
		if l.readyIn == &rt.pooled {
			rt.releaseProcessor(w)
		}
		rt.unready(l)
		if l.take(w); len(w.ops) > 0 {
			rt.begin(w, l)
			return true
		}
		l.admitter.Leave(&w.slot, rt.now, policy.Void)
		rt.acquireProcessor(w)
	}
}

// choose returns the lane that a worker should run, or nil.
func (rt *Runtime) choose(w *worker) *lane {
	if len(rt.ready) == 0 || !rt.mayStartWorker() {
		return nil
	}
	if l := rt.starvingLane(w); l != nil {
		return l
	}
	swept := rt.sweep(w)
	pooled := rt.pooled.Peek(rt.now)
	if pooled == nil || swept != nil && rt.dueAt(&swept.urgency) < rt.dueAt(pooled) {
		return swept
	}
	return pooled.Owner
}

func (rt *Runtime) dueAt(j *order.Job[*lane]) time.Duration { return max(j.Target, rt.now+j.Length) }

// starvingLane gives the guard's turns to the lanes that are far past their
// targets, in rotation, so that endless short work elsewhere cannot starve them.
func (rt *Runtime) starvingLane(w *worker) *lane {
	if !rt.guard.GivesTurn() {
		return nil
	}
	rt.guardTurns++
	for _, l := range rt.ready[rt.guardTurns%uint(len(rt.ready))].ready {
		if l.urgency.Starving(rt.now) &&
			(l.readyIn == &rt.pooled || w.processor != nil && w.processor.mayRun(l)) {
			return l
		}
	}
	return nil
}
