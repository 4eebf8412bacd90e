package engine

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
	rt.releaseParked(b)
}

func (rt *Runtime) releaseParked(b *barrier) {
	if b.parked == 0 {
		return
	}
	for o := b.release(); o != nil; o = b.release() {
		rt.unpark(o)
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
	o.upstream().addBlocked(1, rt.now) // what it waits for is there, or further up
}

// unpark sends on an operation that has left its barrier.
func (rt *Runtime) unpark(o *op) {
	o.upstream().addBlocked(-1, rt.now)
	o.place = inLane
	rt.proceed(o)
}

// proceed adds an operation that is past its step's barrier to the arrivals.
func (rt *Runtime) proceed(o *op) {
	s := o.step().stage
	if o.aim(s); s.exit {
		if o.is(hasCallback) {
			rt.arrivals = append(rt.arrivals, o)
		} else {
			rt.finish(o)
		}
		return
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

// aim sets the lane of s that an operation is for.
func (o *op) aim(s *stage) {
	if s.keyer == nil {
		o.partition, o.key = 0, 0
	} else {
		o.partition, o.key = partitionOf(o.hash, len(s.lanes)), o.hash
	}
}

// advance moves on an operation that its step is done with.
func (rt *Runtime) advance(o *op) {
	o.pos++
	rt.route(o)
}

// advanceAll moves on operations that s has run, or failed.
func (rt *Runtime) advanceAll(s *stage, ops []*op) {
	s.counts.Finished += uint64(len(ops))
	if rt.config.Tracer != nil {
		rt.noteQueued(ops)
	}
	gained := begun
	if s.serial() {
		gained |= committed
	}
	for len(ops) > 0 {
		n := rt.advanceRow(ops, gained)
		if n == 0 {
			if o := ops[0]; o.err == nil {
				o.progress |= gained
			} else {
				s.counts.Finished--
				s.counts.Failed++
			}
			rt.advance(ops[0])
			n = 1
		}
		ops = ops[n:]
	}
}

// advanceRow is advance for a row of operations that all go straight into the
// same next step. It returns how many at the start of ops did.
func (rt *Runtime) advanceRow(ops []*op, gained progress) (n int) {
	f, pos := ops[0].flow(), ops[0].pos
	next := &f.steps[pos+1]
	s, b := next.stage, next.barrier
	mask, want := rt.straightInto(s)
	var all traits
	for _, o := range ops {
		if o.page.flow != f || o.pos != pos || o.err != nil || o.traits&mask != want || b != nil && !b.pass(o) {
			break
		}
		o.pos, o.progress, all = pos+1, o.progress|gained, all|o.traits
		o.aim(s)
		n++
	}
	if n > 0 {
		rt.arrive(s, ops[:n], all)
		if b != nil {
			rt.releaseParked(b)
		}
	}
	return n
}

// straightInto says which operations need none of proceed's care on entering s:
// those for which traits&mask == want.
func (rt *Runtime) straightInto(s *stage) (mask, want traits) {
	switch {
	case s.exit:
		return hasCallback, hasCallback
	case rt.phase >= aborted:
		return 0, isSend
	case len(rt.calling) > 0:
		return isNested, 0
	}
	return 0, 0
}

// A row is the first n arrivals, if they are known to be for one step and lane.
type row struct {
	n      int
	traits traits // of any of them
}

func (rt *Runtime) arrive(s *stage, ops []*op, all traits) {
	if len(rt.arrivals) == 0 && (s.keyer == nil || len(ops) == 1) {
		rt.row = row{len(ops), all}
	}
	rt.arrivals = append(rt.arrivals, ops...)
}

// lodgeArrivals puts the arrivals in their lanes.
func (rt *Runtime) lodgeArrivals() {
	for ops := rt.arrivals; len(ops) > 0; {
		ops = ops[ops[0].lane().add(ops):]
	}
	rt.arrivals, rt.row = reuse(rt.arrivals), row{}
}
