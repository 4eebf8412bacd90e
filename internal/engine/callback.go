package engine

import (
	"math"
	"reflect"
	"runtime"
	"slices"
	"time"
)

// A callback receives a Send's outcome, on a worker.
type callback[O any] func(O, error)

func (callback[O]) waiter() *caller { return nil }

func (done callback[O]) receive(_ *router, from *chunk, i int) {
	from.items[i].op.receiver = nil // a context that a handler kept must not keep the callback
	done(outcome[O](from, i))
}

// callbacks is the handler of a flow's exit stage.
type callbacks struct{}

func (callbacks) style() style { return eachStyle }

func (callbacks) run(w *worker) { runCallbacks(w) }

//go:noinline
func runCallbacks(w *worker) {
	for c := w.in; w.at < len(c.items); w.claim() {
		w.calls++
		c.items[w.at].op.receiver.receive(nil, c, w.at)
	}
}

func (callbacks) crashed(w *worker, err error) {
	st := w.in.step
	st.flow.stopAfter(&w.in.items[w.at]) // or a later callback would commit an offset past this one
	w.rt.Logger().Error("waggle: a callback panicked", "stage", st.stage.name, "error", err)
	w.claim()
}

// An origin is what is known of where a submission comes from.
type origin uint8

const (
	unknown origin = iota
	outside
	inCallback
	child
)

// recheckEvery is how often a callback that waits for a place looks whether that wait can end.
const recheckEvery = 10 * time.Millisecond

// isCallback reports whether a callback submits. A callback has no context by which to know it,
// so this looks for runCallbacks among the callers. Only a flow that is full or closing asks.
func (s *submission) isCallback(rt *Runtime) bool {
	if s.origin != unknown || rt.callbacks.Load() == 0 {
		return s.origin == inCallback
	}
	s.origin = outside
	var callers [32]uintptr
	entry := reflect.ValueOf(runCallbacks).Pointer()
	for skip, n := 0, len(callers); n == len(callers); skip += n {
		n = runtime.Callers(skip, callers[:])
		if slices.ContainsFunc(callers[:n], func(pc uintptr) bool { return runtime.FuncForPC(pc-1).Entry() == entry }) {
			s.origin = inCallback
		}
	}
	return s.origin == inCallback
}

// callbacksAllBusy reports whether no more of the flow's callbacks can start.
func (f *flow) callbacksAllBusy() bool {
	exit := f.exit().stage
	exit.mu.Lock()
	defer exit.mu.Unlock()
	return exit.running >= exit.config.Limit
}

// mayFeed reports whether a callback may submit to f during the drain. A chain of callbacks with more
// links than it has flows is a ring. The sender is any of those that run, so it is taken to be the
// one with the shortest chain. The caller holds the runtime's lock.
func (rt *Runtime) mayFeed(f *flow, o *op) bool {
	hops := math.MaxUint16
	for from := range rt.active {
		exit := from.exit().stage
		exit.mu.Lock()
		for w := exit.workers.First(); w != nil && from.base != f.base; w = w.link.Next() {
			if i := w.current(); i >= 0 {
				rt.feeders[from.base], hops = struct{}{}, min(hops, int(w.in.items[i].op.hops))
			}
		}
		exit.mu.Unlock()
	}
	o.hops = uint16(min(hops+1, math.MaxUint16))
	return hops < len(rt.feeders)
}
