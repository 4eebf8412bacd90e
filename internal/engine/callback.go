package engine

import (
	"fmt"
	"runtime"
	"slices"
)

// A callback receives a Send's outcome, on a worker.
type callback[O any] func(O, error)

func (done callback[O]) waiter() *caller { return nil }

func (done callback[O]) receive(o *op) {
	if o.err == nil && !o.is(isOrdered) {
		done(takeInput[O](o), nil)
		return
	}
	out, err := outcome[O](o)
	done(out, o.flow().rt.errorOf(err))
}

// callbacks is the handler of a flow's exit stage.
type callbacks struct{}

func (callbacks) style() style { return eachStyle }

func (callbacks) run(c *cohort) {
	if c.goroutine.Load() == 0 {
		c.goroutine.Store(goroutineID())
	}
	for o := c.claim(); o != nil; o = c.claim() {
		c.ran++
		o.receiver.receive(o)
	}
}

func (callbacks) crashed(c *cohort, err error) {
	if o := c.ops[c.at]; o.is(isOrdered) {
		o.flow().stopAfter(o) // or a later callback would commit an offset past this one
	}
	c.rt.logger().Error("waggle: a callback panicked", "stage", c.lane.stage.name, "error", err)
}

// callback returns the worker whose callback submits, if that is known.
func (s *submission) callback(rt *Runtime) *worker {
	if s.goroutine == 0 {
		return nil
	}
	for _, w := range rt.workers {
		if w.goroutine.Load() == s.goroutine && w.lane != nil && w.lane.stage.exit {
			return w
		}
	}
	return nil
}

// drainsOnlyThrough reports whether no more of f's callbacks can start, and one
// of those that run is the sender's, or waits for a flow of which that is true.
func (f *flow) drainsOnlyThrough(sender *worker, seen map[*flow]bool) bool {
	exit := f.steps[len(f.stages)].stage
	l := exit.lanes[0]
	if sender == nil || seen[f] || l.admitter.Running() < exit.config.Limit {
		return false
	}
	put(&seen, f, true)
	return sender.lane == l || slices.ContainsFunc(f.rt.workers, func(w *worker) bool {
		door := w.door.Load()
		return w.lane == l && door != nil && door.drainsOnlyThrough(sender, seen)
	})
}

// goroutineID is slow, but a callback has no context by which to know it.
func goroutineID() (id uint64) {
	var header [32]byte
	_, _ = fmt.Sscanf(string(header[:runtime.Stack(header[:], false)]), "goroutine %d", &id)
	return id
}
