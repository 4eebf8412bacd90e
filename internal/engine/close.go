package engine

import (
	"context"
	"fmt"
	"slices"
	"time"
)

type phase uint8

const (
	open     phase = iota
	draining       // only handlers and callbacks may submit work
	aborted        // Close gave up: all that is left fails
)

// callbackGrace is how long Close waits for the callbacks of the work that it gave up on.
const callbackGrace = 100 * time.Millisecond

// Close implements stage.Runtime.Close.
func (rt *Runtime) Close(ctx context.Context) error {
	from, _ := ctx.Value(handlerKey{}).(*handlerContext)
	rt.lock()
	if from != nil && from.rt == rt && from.running() != nil {
		name := from.worker.lane.stage.name
		rt.unlock()
		return fmt.Errorf("%w: %q waits for its own runtime to close", ErrCycle, name)
	}
	rt.drain()
	rt.unlock()
	rt.beginStop()

	select {
	case <-rt.stopped:
		return nil
	case <-ctx.Done():
	}
	rt.lock()
	unfinished := rt.live > 0 || len(rt.posted) > 0
	if unfinished {
		rt.abort()
	}
	rt.unlock()
	if !unfinished {
		return nil
	}
	rt.endLife(ErrClosed)
	rt.links.cancelAll()
	grace := time.NewTimer(callbackGrace)
	defer grace.Stop()
	select {
	case <-rt.drained:
	case <-grace.C:
	}
	return ctx.Err()
}

func (rt *Runtime) drain() {
	if rt.phase != open {
		return
	}
	rt.phase = draining
	rt.collect() // from here on, every sender needs the runtime's lock
	for l := range rt.timed {
		l.touch()
	}
	for _, w := range rt.idle {
		rt.dismiss(w)
		close(w.sleeper.wake)
	}
	rt.idle = nil
}

// drainsOn reports whether a callback, which may be nil, may submit to a flow
// during the drain. If so, it notes that the one flow now feeds the other.
func (rt *Runtime) drainsOn(callback *worker, to *flow) bool {
	if callback == nil {
		return false
	}
	from := callback.ops[0].flow().base
	if slices.Contains(from.feeds, to.base) {
		return true
	}
	if to.base.drainsInto(from, map[*flow]bool{}) {
		return false
	}
	from.feeds = append(from.feeds, to.base)
	return true
}

func (f *flow) drainsInto(goal *flow, seen map[*flow]bool) bool {
	seen[f] = true
	return f == goal || slices.ContainsFunc(f.feeds, func(g *flow) bool { return !seen[g] && g.drainsInto(goal, seen) })
}

// abort fails every operation that has not reached its flow's exit.
func (rt *Runtime) abort() {
	if rt.phase == aborted {
		return
	}
	rt.phase = aborted
	rt.announceChange()
	rt.collect()
	running := slices.DeleteFunc(slices.Clone(rt.workers), func(w *worker) bool { return w.lane == nil })
	for _, w := range running {
		rt.seize(w)
		rt.uncount(w, false)
	}
	rt.evict(func(o *op) bool {
		o.fail(unknownIf(o.has(begun), ErrClosed))
		return true
	})
	for _, w := range running {
		if !w.lane.stage.exit {
			rt.forgetWaits(w)
			for _, o := range w.mine {
				rt.giveUpOn(o)
			}
			w.mine = nil
		}
	}
}

// giveUpOn delivers an error for an operation that is still running. Its record
// is its worker's, so a stand-in takes the error to the exit.
func (rt *Runtime) giveUpOn(o *op) {
	standIn := &op{
		ctx: o.ctx, labels: o.labels, receiver: o.receiver, page: o.page, seq: o.seq,
		index: o.index, traits: o.traits, pos: o.pos, progress: begun, target: rt.now, stopwatch: o.stopwatch,
	}
	standIn.fail(unknownIf(true, ErrClosed))
	rt.advance(standIn)
}

func (rt *Runtime) checkDrained() {
	if rt.live > 0 || len(rt.posted) > 0 {
		return
	}
	if rt.timer != nil {
		rt.timer.Stop()
	}
	closeOnce(rt.drained)
	if len(rt.workers) == 0 {
		closeOnce(rt.stopped)
	}
}

// closeOnce needs a lock that all who close c hold.
func closeOnce(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}
