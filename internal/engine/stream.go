package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// A Source yields a stream's inputs, and returns why it could not go on, if it could not.
type Source[I any] func(yield func(I) bool) error

// Stream implements stage.Flow.Stream. A stream is a flow of its own, whose exit is its consumer.
func (f Flow[I, O]) Stream(ctx context.Context, source Source[I], yield func(O, error) bool) {
	g := f.must().newStream()
	var end func(error)
	if g.rt.config.Tracer != nil {
		ctx, end = g.trace(ctx)
	}
	var none O
	if err := ended(end, stream(ctx, g, source, yield)); err != nil {
		yield(none, err)
	}
}

func (f *flow) newStream() *flow {
	g := f.derive(f.ordered, f.keyer)
	for i := range g.steps {
		g.steps[i].afterState = false // or a stop would wait for all that was read ahead
	}
	if g.results = make(chan struct{}, 1); !g.roomSet {
		room := 2 * chunkSize * len(g.rt.processors)
		for _, s := range g.stages {
			room = max(room, 4*s.config.MaxCohort)
		}
		g.room, g.held = 4*room, 3*room // see window
	}
	return g
}

// A window holds back most of a stream's default room, which would only cost memory. It
// gives that up if items pass so fast that the source would otherwise sleep and wake all the time.
type window struct {
	withheld, passed int
	since            time.Duration
}

// free returns how many places to free, once the consumer has had n items.
func (w *window) free(f *flow, n int) int {
	if w.passed += n; w.withheld > 0 && w.passed >= f.room {
		now := f.rt.clock.Now()
		if now-w.since < time.Duration(w.passed)*250*time.Nanosecond {
			n, w.withheld = n+w.withheld, 0
		}
		w.passed, w.since = 0, now
	}
	return n
}

// stream yields results until the first error, which it returns once all that had begun has ended.
func stream[I, O any](ctx context.Context, f *flow, source Source[I], yield func(O, error) bool) (err error) {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &submission{op: new(op), wait: true}
	if err := s.read(inner, f, isSend|isStreamed|underStream); err != nil {
		return err
	}
	from, closing := s.sender(f.rt), f.rt.lifeDone // Close waits for what handlers and callbacks start
	if from != nil {
		s.op.hops = s.from.op.hops
		from.observe(f, calls)
	} else if !s.isCallback(f.rt) {
		s.origin, closing = outside, f.rt.closing.Done()
	}
	if s.from != nil {
		sender := s.from.suspendFor(nil, f)
		defer func() { sender.resume(ctx.Err() == nil) }()
	}
	window := window{withheld: f.held, since: f.rt.clock.Now()}
	sourceEnded := make(chan error, 1)
	go feed(f, s, source, sourceEnded)

	var results queue
	defer func() { // also if the loop's body panics
		cancel()
		if f.stopStream(&results, sourceEnded); err != nil && results.anyBegun() {
			err = AfterStart(err)
		}
		for c := results.first; c != nil; c = c.next {
			f.rt.logPanics(c.items[c.head:])
		}
	}()
	var cause error // why the source gives no more
	for feeding, done, places := sourceEnded, ctx.Done(), 0; ; {
		inFlight := f.takeResults(places, &results)
		if places = 0; inFlight == 0 && feeding == nil {
			return cause
		}
		if c := results.first; c != nil {
			if more, err := yieldAll(c, yield); !more {
				return err
			}
			places = window.free(f, c.len())
			results.unlink().release()
			continue
		}
		var changed <-chan struct{}
		if from != nil && from.config.Limit != unlimited {
			if changed = *f.rt.changed.Load(); f.leadsTo(from, waits) {
				return fmt.Errorf("%w: %q streams through a flow that waits for it", ErrCycle, from.name)
			}
		}
		// The source may be blocked when the stream must stop. Results that are complete still come.
		select {
		case <-f.results:
			continue
		case <-changed:
			continue
		case cause = <-feeding:
			sourceEnded = nil
		case <-done:
		case <-closing:
			if len(feeding) > 0 {
				continue
			}
			cause = ErrClosed
		}
		feeding, done, closing, cause = nil, nil, nil, cmp.Or(cause, ctx.Err()) // a source may watch the context too
		f.halt()
	}
}

func yieldAll[O any](c *chunk, yield func(O, error) bool) (more bool, err error) {
	for i, value := range valuesOf[O](c)[:len(c.items)] {
		if failed := c.items[i].err; failed == nil {
			if !yield(value, nil) {
				return false, nil
			}
		} else if !failed.skipped {
			c.head = i + 1
			return false, c.step.flow.rt.errorOf(failed)
		}
	}
	return true, nil
}

// anyBegun reports whether a handler was called for any of a stream's results.
func (q *queue) anyBegun() bool {
	for c := q.first; c != nil; c = c.next {
		if slices.ContainsFunc(c.items[c.head:], func(it item) bool { return it.err == nil || it.err.begun }) {
			return true
		}
	}
	return false
}

// feed sends what the source yields. It has a goroutine of its own, as either side may block.
func feed[I any](f *flow, s *submission, source Source[I], ended chan<- error) {
	var err, refused error
	returned := false
	defer func() {
		if !returned {
			err = f.rt.panicError(recover())
		} else if refused != nil {
			err = refused
		}
		ended <- err
	}()
	err = source(func(in I) bool {
		refused = submit(f, s, &in)
		return refused == nil
	})
	returned = true
}

// renew returns the op for a stream's next item. Those that are collected together share one.
func (s *submission) renew(f *flow) *op {
	if f.inbox.n == 0 || f.keyer != nil {
		s.shared = s.op.clone()
	}
	return s.shared
}

// deliver gives a stream's consumer results, which keep their places until it has had them.
func (f *flow) deliver(c *chunk, now time.Duration) {
	c.queued = now
	f.retire(c, 0)
	select {
	case f.results <- struct{}{}:
	default:
	}
}

// takeResults frees places, moves the outbox to a queue, and returns how many items the consumer has yet to have.
func (f *flow) takeResults(places int, results *queue) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held -= places
	f.admitWaiting()
	for c := f.outbox.unlink(); c != nil; c = f.outbox.unlink() {
		results.link(c)
	}
	return f.live + results.n
}

func (f *flow) halt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.halted = true
}

// stopStream waits for the handlers that still run and for the source.
func (f *flow) stopStream(results *queue, sourceEnded <-chan error) {
	f.halt()
	for f.takeResults(0, results) > results.n {
		<-f.results
	}
	if sourceEnded != nil {
		timer := time.NewTimer(grace)
		defer timer.Stop()
		select {
		case <-sourceEnded:
		case <-timer.C:
		}
	}
}
