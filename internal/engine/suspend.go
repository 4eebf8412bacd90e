package engine

import (
	"slices"
	"time"
)

// A suspension is a handler's wait for a Call, a place or a retry. Its worker is
// not counted meanwhile. It is zero if the handler had already returned.
type suspension struct {
	worker *worker
	lane   *lane
	epoch  uint32
	call   *caller // nil unless it waits for a Call in its own runtime
	used   edgeSet
}

// A resumer is a handler that is back from a wait, and needs its worker counted again.
type resumer struct {
	suspension
	since time.Duration
	turn  chan struct{}
}

// suspendFor begins a wait for a Call to f, or for something else if call is nil.
func (c *scope) suspendFor(call *caller, f *flow) (p suspension) {
	w := c.worker.Load()
	r := w.rt.newRouter()
	l := w.lock(r.now)
	if l == nil {
		return p
	}
	if c.runsOn(w) {
		l.seize(r, w) // so that the answer will last
	}
	if c.runsOn(w) {
		if p = (suspension{worker: w, lane: l, epoch: w.epoch}); call != nil && f.rt == w.rt {
			p.call, call.op.traits, call.op.hops = call, call.op.traits|isNested, c.op.hops
			l.addCall(w, call)
		}
		w.waits++
		l.stage.unequip(w, false)
		l.setBlocked(w, true)
	}
	l.stage.unlock()
	if r.flush(); p.call != nil {
		p.used = l.stage.observe(f, calls)
	}
	return p
}

func (l *lane) setBlocked(w *worker, on bool) {
	if w.slot.Running() {
		l.admitter.SetBlocked(&w.slot, on)
		l.review()
	}
}

// stands reports whether the handler has not returned and left this wait behind. Its stage is locked.
func (p suspension) stands() bool {
	return p.worker.lane.Load() == p.lane && p.worker.epoch == p.epoch && !p.worker.givenUp
}

// resume counts the handler's worker again. If patient, it first waits until
// its stage may have one; a handler whose context has ended does not.
func (p suspension) resume(patient bool) {
	if p.worker == nil {
		return
	}
	w, s := p.worker, p.lane.stage
	var turn chan struct{}
	if s.lock(s.rt.clock.Now()); p.stands() {
		if w.used |= p.used; p.call != nil {
			p.lane.removeCall(w, p.call)
		}
		switch {
		case w.waits > 1 || !patient:
			s.rt.busy.Add(1)
			p.end()
		case s.mayTakeWorker(false) && s.rt.claimWorker():
			p.end()
		default:
			turn = make(chan struct{})
			s.resumers = append(s.resumers, resumer{p, s.now, turn})
		}
	}
	s.unlock()
	if s.rt.dispatch(); turn != nil {
		<-turn
	}
}

// end ends a wait for which a worker has been claimed.
func (p suspension) end() {
	w, s := p.worker, p.lane.stage
	if p.stands() {
		if w.waits--; w.waits == 0 {
			s.countWorker(w)
			p.lane.setBlocked(w, false)
			return
		}
	}
	s.rt.busy.Add(-1)
}

// resumeNext gives a worker to the oldest resumer, if one is idle.
func (s *stage) resumeNext() bool {
	if !s.rt.claimWorker() {
		return false
	}
	next := s.resumers[0]
	s.resumers[0], s.resumers = resumer{}, s.resumers[1:]
	next.end()
	close(next.turn)
	return true
}

func (l *lane) addCall(w *worker, call *caller) {
	if w.wait == nil {
		w.wait = &wait{op: w.in.items[w.from].op, step: w.in.step}
		if w.noteAll(w.wait); l.stage.config.Limit != unlimited {
			l.suspended = append(l.suspended, w.wait)
		}
	}
	call.by.Store(w.wait)
	call.sibling, w.wait.callers = w.wait.callers, call
	w.wait.pending.Add(1)
}

// removeCall unlists Calls only once half have ended, or a handler with thousands would search for each.
func (l *lane) removeCall(w *worker, call *caller) {
	call.by.Store(nil)
	pending := int(w.wait.pending.Add(-1))
	if w.endedCalls++; w.endedCalls < pending {
		return
	}
	for at := &w.wait.callers; *at != nil; {
		if c := *at; c.by.Load() == nil {
			*at, c.sibling = c.sibling, nil
		} else {
			at = &c.sibling
		}
	}
	if w.endedCalls = 0; pending == 0 {
		l.forgetWaits(w)
	}
}

// forgetWaits follows a handler's last Call, or its return while other goroutines still wait in some.
func (l *lane) forgetWaits(w *worker) {
	if w.wait == nil {
		return
	}
	for c := w.wait.callers; c != nil; c = c.sibling {
		c.by.Store(nil)
	}
	if i := slices.Index(l.suspended, w.wait); i >= 0 {
		l.suspended = slices.Delete(l.suspended, i, i+1)
	}
	w.noteAll(nil)
	w.wait = nil
}

// own yields the chunks of the items that are still the worker's, with their operations and seqs.
func (w *worker) own(yield func(*chunk, item) bool) {
	for c := w.in; c != nil; c = c.next {
		for i := w.from; i < len(c.items) && (i < w.to || !w.wasSeized); i++ {
			yield(c, item{op: c.items[i].op, seq: c.items[i].seq}) // the worker may be writing the rest
		}
	}
}

func (w *worker) noteAll(j *wait) {
	for c, it := range w.own {
		c.step.note(it.op, it.seq, j)
	}
}
