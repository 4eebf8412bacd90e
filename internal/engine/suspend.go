package engine

import "slices"

// suspend stops counting a worker, whose cohort has been seized, while its
// handler waits in a Call or a Send. call is the Call, if this runtime runs it.
func (rt *Runtime) suspend(w *worker, call *caller) {
	rt.uncount(w, false)
	w.waits++
	l := w.lane
	if l.admitter.SetBlocked(&w.slot, true); l.waiting > 0 {
		l.touch()
	}
	if call == nil {
		return
	}
	if w.calls = append(w.calls, call); len(w.calls) > 1 {
		return
	}
	for _, o := range w.mine {
		rt.calling[o] = w
		o.detain()
	}
	if l.stage.config.Limit != unlimited {
		l.suspended = append(l.suspended, w)
	}
}

// suspend reports whether the handler was still running, and so must be resumed.
func (c *handlerContext) suspend() bool {
	c.rt.lock()
	defer c.rt.unlock()
	w := c.seizeRunning()
	if w != nil {
		c.rt.suspend(w, nil)
	}
	return w != nil
}

// resume counts the handler's worker again. If patient, it first waits until
// its stage may have one; a handler whose context has ended does not.
func (c *handlerContext) resume(call *caller, patient bool) {
	if turn := c.beginResume(call, patient); turn != nil {
		<-turn.wake
	}
}

// beginResume returns nil if the handler may go on at once.
func (c *handlerContext) beginResume(call *caller, patient bool) *sleeper {
	rt := c.rt
	rt.mu.Lock()
	defer rt.unlock()
	w := c.running()
	if w == nil {
		return nil
	}
	if i := slices.Index(w.calls, call); i >= 0 && len(w.calls) == 1 {
		rt.forgetCalls(w)
	} else if i >= 0 {
		w.calls = slices.Delete(w.calls, i, i+1)
	}
	s := w.lane.stage
	if w.waits > 1 || !patient || rt.mayStartWorker() && !rt.refuses(s) {
		rt.endWait(w)
		return nil
	}
	rt.resumes++
	r := resumer{newSleeper(), w, w.epoch, rt.resumes}
	if s.resumers = append(s.resumers, r); len(s.resumers) == 1 {
		rt.resuming = append(rt.resuming, s)
	}
	return r.sleeper
}

func (rt *Runtime) endWait(w *worker) {
	if w.waits--; w.waits == 0 && rt.phase < aborted {
		rt.count(w)
		if l := w.lane; l.waiting > 0 {
			l.touch()
		}
		w.lane.admitter.SetBlocked(&w.slot, false)
	}
}

// A resumer is a handler that is back from a wait, and needs its worker counted again.
type resumer struct {
	sleeper *sleeper
	worker  *worker
	epoch   uint32 // the worker's, unless the handler has returned and left this wait behind
	seq     uint64
}

// resumeHandlers gives idle workers to resumers, oldest first. They go before new work.
func (rt *Runtime) resumeHandlers() {
	for len(rt.resuming) > 0 {
		next := -1
		for i, s := range rt.resuming {
			if (next < 0 || s.resumers[0].seq < rt.resuming[next].resumers[0].seq) && (rt.phase >= aborted || rt.mayRecall(s)) {
				next = i
			}
		}
		if next < 0 {
			return
		}
		s := rt.resuming[next]
		r := s.resumers[0]
		if s.resumers[0], s.resumers = (resumer{}), s.resumers[1:]; len(s.resumers) == 0 {
			rt.resuming = slices.Delete(rt.resuming, next, next+1)
		}
		if r.worker.epoch == r.epoch {
			rt.endWait(r.worker)
		}
		rt.wake(r.sleeper)
	}
}

// forgetWaits is for a handler that has returned, and left its waits to other goroutines.
func (rt *Runtime) forgetWaits(w *worker) {
	if w.waits = 0; len(w.calls) > 0 {
		rt.forgetCalls(w)
	}
}

func (rt *Runtime) forgetCalls(w *worker) {
	clear(w.calls)
	w.calls = w.calls[:0]
	for _, o := range w.mine {
		delete(rt.calling, o)
		if w.lane.style != stepsStyle {
			o.undetain()
		}
	}
	l := w.lane
	if i := slices.Index(l.suspended, w); i >= 0 {
		l.suspended = slices.Delete(l.suspended, i, i+1)
	}
}
