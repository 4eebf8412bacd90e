package engine

import (
	"context"
	"fmt"
	"time"
)

// The phases of a runtime.
const (
	open     = iota
	draining // only handlers and callbacks may submit work
	aborted  // Close gave up: all that is left fails
)

// grace is how long the runtime waits for code that it cannot stop: the callbacks
// of work that Close gave up on, and the source of a stream that has ended.
const grace = 100 * time.Millisecond

// Close implements stage.Runtime.Close.
func (rt *Runtime) Close(ctx context.Context) error {
	if from, _ := ctx.Value(scopeKey{}).(*scope); from != nil && from.rt() == rt {
		if s := from.stage(); s != nil {
			return fmt.Errorf("%w: %q waits for its own runtime to close", ErrCycle, s.name)
		}
	}
	for _, s := range rt.enterPhase(draining) {
		s.ring() // so that nothing lingers
	}
	rt.beginStop()
	rt.checkDrained()
	select {
	case <-rt.stopped:
		return nil
	case <-ctx.Done():
	}
	if isClosed(rt.drained) {
		return nil
	}
	for _, s := range rt.enterPhase(aborted) {
		s.abort()
	}
	rt.endLife(ErrClosed)
	rt.links.cancelAll()
	timer := time.NewTimer(grace)
	defer timer.Stop()
	select {
	case <-rt.drained:
	case <-timer.C:
	}
	return ctx.Err()
}

// enterPhase returns the stages, unless the runtime had got that far already.
func (rt *Runtime) enterPhase(phase uint32) []*stage {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.phase.Load() >= phase {
		return nil
	}
	rt.phase.Store(phase)
	for f := range rt.active {
		f.mu.Lock()
		f.open = false // from here on, every sender needs the runtime's lock
		f.mu.Unlock()
	}
	rt.announceChange()
	return rt.stages
}

// takes reports whether the runtime's phase allows a submission to f. The caller holds the runtime's lock.
func (rt *Runtime) takes(s *submission, f *flow) bool {
	switch phase := rt.phase.Load(); {
	case phase == open || s.origin == child:
		return true
	case phase == aborted:
		return false
	}
	return s.op.is(isInbound) || s.sender(rt) != nil || s.isCallback(rt) && rt.mayFeed(f, s.op)
}

// abort fails every operation that waits or runs at the stage.
func (s *stage) abort() {
	r := s.rt.newRouter()
	s.lock(r.now)
	for w := s.workers.First(); w != nil; w = w.link.Next() {
		l := w.lane.Load()
		// A cohort that is done by now has its results, and only waits for the lock.
		if l.seize(r, w); w.givenUp || !w.wasSeized && l.style != batchStyle {
			continue
		}
		l.forgetWaits(w)
		s.unequip(w, false)
		for c, it := range w.own { // the operations are still the worker's, so stand-ins take the errors on
			standIn := tag{step: c.step}.newChunk(1)
			it.op = it.op.clone()
			c.step.fail(&it, unknownIf(true, ErrClosed), true)
			standIn.items, standIn.traits = append(standIn.items, it), it.op.traits
			s.dismiss(r, standIn)
			standIn.release()
		}
		w.givenUp = true
	}
	s.giveUpWaiting(r)
	for _, next := range s.resumers {
		close(next.turn)
	}
	s.resumers = nil
	s.unlock()
	r.flush()
}

func (s *stage) giveUpWaiting(r *router) {
	var gone queue
	for _, l := range s.lanes {
		l.evict(&gone, func(*chunk, *item) bool { return true })
	}
	for c := gone.unlink(); c != nil; c = gone.unlink() {
		s.giveUp(r, c)
		c.release()
	}
}

// giveUp fails items that have come to a stage too late.
func (s *stage) giveUp(r *router, c *chunk) {
	begun := c.step.pos > 0 || c.state == resumed
	for i := range c.items {
		if c.step.fail(&c.items[i], unknownIf(begun, ErrClosed), begun); c.state == resumed {
			valuesOf[*wait](c)[i].giveUp()
		}
	}
	s.dismiss(r, c)
}

// dismiss counts items that have failed at the stage outside its handler, and sends them on.
func (s *stage) dismiss(r *router, c *chunk) {
	s.count(c.items, 0)
	r.advance(c, 0, c.len())
}

// checkDrained follows the end of an operation or a worker. Only a step's lock may be held.
func (rt *Runtime) checkDrained() {
	if rt.phase.Load() == open {
		return
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for f := range rt.active {
		f.mu.Lock()
		live := f.live
		if f.mu.Unlock(); live > 0 {
			return
		}
	}
	if !isClosed(rt.drained) {
		close(rt.drained)
	}
	if rt.goroutines.Load() == 0 && !isClosed(rt.stopped) {
		close(rt.stopped)
	}
}
