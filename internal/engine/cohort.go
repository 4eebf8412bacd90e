package engine

import (
	"sync/atomic"
	"time"
)

// A cohort is operations of one lane that one worker runs back to back. The
// worker claims them one by one, so that if one blocks, the runtime can seize
// the others: those before it are finished, and those after it not started.
type cohort struct {
	site

	// Set under the runtime's lock, and fixed while the cohort runs.
	lane    *lane
	ops     []*op
	started time.Duration
	epoch   uint32 // tells this cohort's contexts from earlier ones'

	claimed atomic.Int32 // how many the worker has claimed, or seized and more

	// The worker's own.
	goroutine   atomic.Uint64 // its id, once it has run a callback
	at          int           // the index of the operation that it runs
	began, took time.Duration
	ran         int                 // how many calls it made to the handler
	heldKeys    map[uint64]struct{} // of the parents that began to wait in this cohort
	keying      *op                 // the operation of a finished batch whose next key is being read
	children    anyChildren
	batch       []*op // the operations in the current call to a Batch handler
}

const seized = 1 << 30

// claim returns the next operation, or nil.
func (c *cohort) claim() *op {
	i := int(c.claimed.Add(1)) - 1
	if i >= len(c.ops) {
		return nil
	}
	c.at = i
	return c.ops[i]
}

// begin reports whether a handler should be called for o, and fails it if not.
func (o *op) begin(now time.Duration) bool {
	return !o.is(cancellable|isOrdered) || o.has(committed) || o.beginUnlessStopped(now)
}

func (o *op) beginUnlessStopped(now time.Duration) bool {
	err := o.whyStop(now)
	// Err may know before Done does, as the context of a lease can.
	if err == nil && (o.ctx.Err() != nil || o.abandonedBeforeStart()) {
		err = &contextError{o.ctx, o.has(begun)}
	}
	if err == nil {
		err = o.beforeStart()
	}
	if err != nil {
		o.fail(err)
		return false
	}
	o.progress |= begun
	return true
}

// abandonedBeforeStart settles a new operation's race with a Call that gives up on it.
func (o *op) abandonedBeforeStart() bool {
	return o.traits&(isSend|cancellable) == cancellable && !o.has(begun) &&
		o.receiver.waiter().state.Or(started)&abandoned != 0
}

// hashNextKey finishes an operation whose output is stored. The key function is
// the user's, so it runs here and not under the lock.
func (o *op) hashNextKey() {
	if k := o.step().nextKey; k != nil {
		o.hash = k.hashAt(o, o.pos+1)
	}
}

// begin starts a worker on the operations that it has taken from l.
func (rt *Runtime) begin(w *worker, l *lane) {
	s := l.stage
	w.lane, w.started, w.mine = l, rt.now, w.ops
	w.ran, w.at = 0, 0
	w.claimed.Store(0)
	s.accrue(rt.now)
	s.running++
	rt.count(w)
	if rt.recruiter.Dances() {
		rt.dance(s, w.ops)
	}
	if p := w.processor; p != nil {
		p.at, l.home = s.id, p.id
		if len(w.ops) > 1 && l.style != batchStyle {
			rt.watch()
		}
	}
	if s.exit {
		rt.callbacks++
		w.ops[0].flow().vacate(len(w.ops), nil)
	}
	if l.style == stepsStyle {
		for i, o := range w.ops {
			if j := o.join; j != nil { // its later steps close over the context of its first
				j.ctx.worker, j.ctx.epoch, j.ctx.index = w, w.epoch, uint16(i)
			}
		}
	}
}

// settle ends a worker's cohort: it learns from it, and moves its operations on.
func (rt *Runtime) settle(w *worker) {
	l := w.lane
	if l.stage.exit {
		rt.callbacks--
	}
	rt.countCohort(w)
	rt.forgetWaits(w)
	rt.uncount(w, len(w.mine) > 0 && w.mine[0].err == nil)
	l.admitter.Leave(&w.slot, rt.now, rt.learn(w))
	if l.waiting > 0 {
		l.touch()
	}
	if len(w.mine) > 0 {
		rt.concludeFor(w, w.mine)
	}
	w.lane, w.mine, w.ops, w.wasSeized = nil, nil, reuse(w.ops), false
	w.epoch++
	if len(w.heldKeys) > 0 {
		clear(w.heldKeys)
	}
}

// concludeFor moves on operations of a worker's cohort.
func (rt *Runtime) concludeFor(w *worker, ops []*op) {
	if w.lane.stage.exit {
		rt.retire(ops[0].flow(), 0, ops, w.started)
	} else {
		rt.conclude(w.lane, ops)
	}
}

// conclude moves on operations that a stage is done with, for now.
func (rt *Runtime) conclude(l *lane, ops []*op) {
	s := l.stage
	if l.style == stepsStyle {
		done := ops[:0]
		for _, o := range ops {
			if rt.stepped(l, o) {
				done = append(done, o)
			}
		}
		ops = done
	}
	rt.advanceAll(s, ops)
}

// current returns the index of the operation that a worker is running.
func (w *worker) current() int {
	if w.wasSeized {
		return w.seizedAt
	}
	return int(w.claimed.Load()) - 1
}

// seize takes from a worker its processor, and all of its cohort but the
// operation that it is running.
func (rt *Runtime) seize(w *worker) {
	rt.releaseProcessor(w)
	if w.wasSeized || w.lane.style == batchStyle {
		return
	}
	n := int(w.claimed.Swap(seized))
	if n > len(w.ops) {
		return // it is done, and waits for the lock
	}
	l := w.lane
	done, rest := w.ops[:max(n-1, 0)], w.ops[n:]
	w.mine, w.wasSeized, w.seizedAt = w.ops[len(done):n], true, n-1
	l.stage.cohortLimit = 1
	if len(done) > 0 {
		rt.concludeFor(w, done)
	}
	if len(rest) > 0 {
		if l.stage.exit {
			rest[0].flow().vacate(-len(rest), nil) // their callbacks are not near after all
		}
		l.putBack(rest)
	}
}
