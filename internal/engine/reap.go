package engine

import (
	"maps"
	"math"
	"slices"
	"time"
)

// The reaper fails waiting operations that should go no further. Without it, they
// would keep their places and their callbacks until their turn came.
const (
	reapEvery = 20 * time.Millisecond
	// reapCost spaces out the looks at a long queue, to keep them a small part of the time.
	reapCost = 2 * time.Microsecond
)

// watch has items with these traits looked at again, if their wait here may become pointless.
func (st *step) watch(t traits) {
	if rt := st.flow.rt; st.mayStop(t) || t&isNested != 0 && rt.cyclic.Load() {
		rt.reapIn(reapEvery)
	}
}

func (rt *Runtime) reapIn(d time.Duration) {
	if !rt.reaping.Load() && !rt.reaping.Swap(true) {
		time.AfterFunc(d, rt.reap)
	}
}

func (rt *Runtime) reap() {
	rt.reaping.Store(false)
	r := rt.newRouter()
	var nested []*caller
	kept, again := 0, false
	rt.evict(r, func(c *chunk, it *item) error { return c.step.whyStop(it, r.now) }, func(c *chunk, it *item) bool {
		if it.err != nil || c.state != resumed && c.step.shouldStop(it, r.now) { // a parent always resumes
			return true
		}
		if it.op.is(isNested) && c.state != resumed && rt.cyclic.Load() {
			nested = append(nested, it.op.receiver.waiter())
		}
		kept, again = kept+1, again || c.step.mayStop(it.op.traits)
		return false
	})
	// A cycle can also close later, when an operation that another waits for blocks.
	if endless := rt.findCycles(math.MaxInt, nested...); endless != nil {
		rt.evict(r, func(_ *chunk, it *item) error { return endless[it.op.receiver.waiter()] }, func(_ *chunk, it *item) bool {
			return it.op.is(isNested) && endless[it.op.receiver.waiter()] != nil
		})
	}
	if again || len(nested) > 0 {
		rt.reapIn(reapEvery + time.Duration(kept)*reapCost)
	}
}

// evict fails the waiting operations that are doomed. That is asked under a lock, and why under none.
func (rt *Runtime) evict(r *router, why func(*chunk, *item) error, doomed func(*chunk, *item) bool) {
	rt.mu.Lock()
	stages, flows := rt.stages, slices.Collect(maps.Keys(rt.active))
	rt.mu.Unlock()
	var gone queue
	sendOn := func(s *stage) {
		for c := gone.unlink(); c != nil; c = gone.unlink() {
			for i := range c.items {
				if it := &c.items[i]; it.err == nil {
					c.step.stop(it, why(c, it))
				}
				if o := c.items[i].op; o.is(isNested) {
					o.receiver.waiter().at.Store(nil)
				}
			}
			if s == nil {
				c.state = pastBarrier
				r.todo.link(c)
				continue
			}
			s.lock(r.now)
			s.dismiss(r, c)
			for i := 0; c.state == ownsKey && i < len(c.items); i++ {
				l := s.laneOf(c.items[i].key)
				l.freeKey(s.keyOf(&c.items[i]))
				l.review()
			}
			s.unlock()
			c.release()
		}
	}
	for _, s := range stages {
		s.lock(r.now)
		for _, l := range s.lanes {
			if l.waiting+len(l.holds) > 0 {
				l.evict(&gone, doomed)
			}
		}
		s.unlock()
		sendOn(s)
	}
	for _, f := range flows {
		for st := f.steps[0].next; st != nil; st = st.next {
			st.mu.Lock()
			for b := range st.parked {
				if b.evict(&gone, doomed); b.parked == 0 {
					delete(st.parked, b)
				}
			}
			st.leaveBarrier(r, -gone.n, new(queue))
			st.mu.Unlock()
			sendOn(nil)
		}
	}
	r.flush()
}
