package engine

import (
	"context"
	"fmt"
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
	if g.results = make(chan struct{}, 1); !g.roomSet {
		g.room = 2 * chunkSize * len(g.rt.processors)
		for _, s := range g.stages {
			g.room = max(g.room, 4*s.config.MaxCohort)
		}
	}
	return g
}

// stream yields results until the first error, which it returns once all that had begun has ended.
func stream[I, O any](ctx context.Context, f *flow, source Source[I], yield func(O, error) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &submission{op: new(op), wait: true, origin: outside}
	if err := s.read(ctx, f, isSend|isStreamed); err != nil {
		return err
	}
	if from := s.sender(f.rt); from != nil {
		if from.config.Limit != unlimited && f.leadsTo(from) {
			return fmt.Errorf("%w: %q streams through itself", ErrCycle, from.name)
		}
		s.observe(f)
	}
	if s.from != nil {
		defer s.from.suspendFor(nil, f).resume(false)
	}
	sourceEnded := make(chan error, 1)
	go feed(f, s, source, sourceEnded)

	var results queue
	defer func() { // also if the loop's body panics
		cancel()
		f.stopStream(&results, sourceEnded)
	}()
	var cause error // why the source gives no more
	for feeding, done, places := true, ctx.Done(), 0; ; {
		inFlight := f.takeResults(places, &results)
		if places = 0; inFlight == 0 && !feeding {
			return cause
		}
		if c := results.first; c != nil {
			if more, err := yieldAll(c, yield); !more {
				return err
			}
			places = c.len()
			results.unlink().release()
			continue
		}
		select {
		case <-f.results:
		case err := <-sourceEnded:
			if sourceEnded = nil; feeding {
				feeding, done, cause = false, nil, err
			}
		case <-done: // the source may be blocked, and results that are complete still come
			feeding, done, cause = false, nil, ctx.Err()
			f.halt()
		}
	}
}

func yieldAll[O any](c *chunk, yield func(O, error) bool) (more bool, err error) {
	for i, value := range valuesOf[O](c)[:len(c.items)] {
		if failed := c.items[i].err; failed == nil {
			if !yield(value, nil) {
				return false, nil
			}
		} else if !failed.skipped {
			return false, c.step.flow.rt.errorOf(failed)
		}
	}
	return true, nil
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
