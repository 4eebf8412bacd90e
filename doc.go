// Package waggle keeps a busy service on time by deciding who goes next.
//
// A [Gate] stands in front of anything scarce. The caller's own goroutine does
// the work, once the gate lets it in:
//
//	gate := waggle.NewGate(waggle.Config{})
//
//	ctx = waggle.With(ctx, waggle.Work{Class: "search", Within: 100 * time.Millisecond})
//	err := gate.Do(ctx, search)
//
// These words mean the same everywhere:
//
//   - The target is when the caller would like the answer. Passing it cancels nothing.
//   - The deadline is the context's. Work past it never starts.
//   - A class is a kind of work, and its length is the service time learned for it.
//   - The limit is a hard ceiling on work in progress.
//   - The level is how much work runs at once, at or under the limit. A gate finds it.
//   - Overtaking is short work starting above the level while long work fills it.
//
// Package [github.com/waggle/waggle/stage] passes work between stages on
// its own workers, and [github.com/waggle/waggle/wagglehttp] puts a gate
// in front of an HTTP handler.
package waggle
