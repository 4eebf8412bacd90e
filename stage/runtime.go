package stage

import (
	"context"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/engine"
)

// A Runtime runs stages. It starts workers as they are needed, and has no goroutine while it is idle.
type Runtime engine.Runtime

// NewRuntime returns a runtime with no stages. It panics if c is not valid.
func NewRuntime(c RuntimeConfig) *Runtime {
	return (*Runtime)(engine.NewRuntime(c.forEngine(), errorTypes{}))
}

func (rt *Runtime) engine() *engine.Runtime { return (*engine.Runtime)(rt) }

// Close refuses new work, waits for the outcome of all that was accepted, and
// ends the workers. Handlers may still Call and Send meanwhile. So may callbacks,
// but not round a ring of flows, which would never drain.
//
// If ctx ends first, Close cancels the handlers' contexts, gives what is left
// [ErrClosed], and returns the context's error. It does not wait for a handler
// that ignores its context.
func (rt *Runtime) Close(ctx context.Context) error { return rt.engine().Close(ctx) }

// Stats returns a snapshot of the runtime. An operation is timed from when its
// flow has a place for it until its outcome, and so not through its callback.
// Above 64 operations a millisecond in a flow, the timings are estimates from a sample.
func (rt *Runtime) Stats() waggle.Stats { return rt.engine().Stats() }

// Check looks for waits that can never end, among those declared with
// [WaitsFor] and those seen so far. Its error matches [ErrCycle], and names
// each stage that can wait for itself while it holds what that wait needs.
func (rt *Runtime) Check() error { return rt.engine().Check() }

// Mermaid draws the runtime's stages as a Mermaid flowchart. Solid arrows are
// joins made by [Then]. Dotted ones are handlers' uses of other flows, declared
// with [WaitsFor] or seen so far.
func (rt *Runtime) Mermaid() string { return rt.engine().Mermaid() }

// DOT draws the same as [Runtime.Mermaid], for Graphviz.
func (rt *Runtime) DOT() string { return rt.engine().DOT() }
