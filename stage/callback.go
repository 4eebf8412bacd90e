package stage

import (
	"fmt"
	"log/slog"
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
	done(out, err.orNil())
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

func (callbacks) crashed(c *cohort, err *PanicError) {
	slog.Error("waggle: a callback panicked", "stage", c.lane.stage.name, "error", err)
}

// waitsForThisCallback reports whether the calling goroutine runs a callback of
// f, and no other can start. Its wait for a place in f would then never end.
func (f *flow) waitsForThisCallback() bool {
	exit := f.steps[len(f.stages)].stage
	l := exit.lanes[0]
	if l.admitter.Running() < exit.config.Limit {
		return false
	}
	id := goroutineID()
	return slices.ContainsFunc(f.rt.workers, func(w *worker) bool { return w.lane == l && w.goroutine.Load() == id })
}

// goroutineID is slow, but a callback has no context by which to know it.
func goroutineID() (id uint64) {
	var header [32]byte
	_, _ = fmt.Sscanf(string(header[:runtime.Stack(header[:], false)]), "goroutine %d", &id)
	return id
}
