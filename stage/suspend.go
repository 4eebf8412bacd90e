package stage

import "slices"

// suspend stops counting a worker, whose cohort has been seized, while its
// handler waits in a Call or a Send. call is the Call, if this runtime runs it.
func (rt *Runtime) suspend(w *worker, call *caller) {
	rt.uncount(w, false)
	w.waits++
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
	if l := w.lane; l.stage.config.Limit != unlimited {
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
// Workers allows that; a handler whose context has ended does not.
func (c *handlerContext) resume(call *caller, patient bool) {
	rt := c.rt
	rt.mu.Lock()
	defer rt.unlock()
	w := c.running()
	if w == nil {
		return
	}
	if i := slices.Index(w.calls, call); i >= 0 && len(w.calls) == 1 {
		rt.forgetCalls(w)
	} else if i >= 0 {
		w.calls = slices.Delete(w.calls, i, i+1)
	}
	epoch, pool := w.epoch, w.lane.stage.pool
	if w.waits == 1 {
		rt.resuming++
		for patient && !rt.recruiter.Fits(pool, rt.config.Workers-rt.busy) && rt.phase < aborted {
			rt.watchIfStuck()
			rt.workerFreed.Wait()
		}
		rt.resuming--
	}
	if w.epoch != epoch {
		return
	}
	if w.waits--; w.waits == 0 && rt.phase < aborted {
		rt.count(w)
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
