package stage

// route sends an operation into the step that it is at, once the step's barrier
// lets it pass. An operation that has failed goes on to the exit, and shows
// itself at each barrier on the way, so that none waits for it.
func (rt *Runtime) route(o *op) {
	s := o.step()
	b := s.barrier
	if b == nil {
		rt.proceed(o)
		return
	}
	if !b.admit(o, s) {
		rt.park(o, b)
		return
	}
	rt.proceed(o)
	if b.parked == 0 {
		return
	}
	for o := b.release(); o != nil; o = b.release() {
		o.place = inLane
		rt.proceed(o)
	}
	if b.parked == 0 {
		delete(rt.barriers, b)
	}
}

// park leaves an operation at a barrier, unless that wait could never end.
func (rt *Runtime) park(o *op, b *barrier) {
	o.place = atBarrier
	if o.is(isNested) && rt.failIfEndless(o) {
		o.place = inLane
		rt.proceed(o)
		return
	}
	b.park(o)
	rt.barriers[b] = struct{}{}
	rt.noteWaiting(o)
}

// proceed adds an operation that is past its step's barrier to the arrivals.
func (rt *Runtime) proceed(o *op) {
	s := o.step().stage
	o.partition, o.key = 0, 0
	if s.exit {
		if o.is(isSend) && o.receiver != nil {
			rt.arrivals = append(rt.arrivals, o)
		} else {
			rt.finish(o)
		}
		return
	}
	if s.keyer != nil {
		o.partition, o.key = partitionOf(o.hash, len(s.lanes)), o.hash
	}
	if o.err == nil && rt.phase >= aborted {
		o.fail(unknownIf(o.has(begun), ErrClosed))
	}
	if o.err != nil || o.is(isNested) && rt.failIfEndless(o) {
		rt.advance(o)
		return
	}
	rt.arrivals = append(rt.arrivals, o)
}

// advance moves on an operation that its step is done with.
func (rt *Runtime) advance(o *op) {
	o.pos++
	rt.route(o)
}

// lodgeArrivals puts the arrivals in their lanes.
func (rt *Runtime) lodgeArrivals() {
	for _, o := range rt.arrivals {
		o.lane().add(o)
	}
	rt.arrivals = reuse(rt.arrivals)
}
