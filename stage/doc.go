// Package stage passes work between stages, on a runtime's own workers.
//
// A stage is a named handler, and is [Shared], [Partitioned] or [Exclusive].
// [Then] joins stages into a [Flow], which is called like a function:
//
//	rt := stage.NewRuntime(stage.RuntimeConfig{})
//	parse := stage.Shared(rt, "parse", stage.Each(parseOrder), stage.Config{})
//	save := stage.Exclusive(rt, "save", stage.Batch(insertOrders), stage.Config{})
//
//	receipt, err := stage.Then(parse, save).Call(ctx, body)
//
// The operations that wait at a stage run back to back as a cohort, so its code
// and data stay in the cache. Where no order is promised, they go by ASETS, from
// the [waggle.Work] on their contexts. A handler may block, and need not say so.
//
// [Flow.Stream] runs a sequence through a flow. A handler filters with [ErrSkip],
// and [Retry] and [OnFailure] deal with its failures.
//
// # Cancellation
//
// An operation stops when its context ends, until an exclusive or partitioned
// stage has run it. It has then changed some state, so the rest of its flow
// runs regardless, with a context that ends only at a stage's Timeout or when
// [Runtime.Close] gives up. So do its children.
//
// # Errors
//
// An error matches [waggle.ErrOverloaded] only if no handler was called. A refusal
// that comes out of a handler matches [waggle.ErrInterrupted] instead. Likewise
// [ErrClosed], [ErrCycle], [ErrStopped] and a context's errors mean that no
// handler was called, unless they come with [ErrOutcomeUnknown].
//
// # Order
//
// At an exclusive stage, and for each key at a partitioned one, no operation
// passes a Send to the same flow that returned before it was submitted, even
// through shared stages upstream. Concurrent Calls have no order among
// themselves. Callbacks may overlap, unless the flow is [Ordered]. A [Keyed]
// flow keeps order only within each key.
//
// # Workers
//
// The stages share the runtime's Workers, and an idle worker goes to the most
// urgent operation at any stage. But the last ones are a reserve for the stages
// that needed them lately, and a stage whose operations have stopped succeeding
// gets none of those. So a stage that hangs does not stop the others.
// [Config] can also bound a stage by hand, with MinWorkers and Limit.
//
// # Nested work
//
// A handler or a callback may Call or Send. A handler should pass on its own
// context: it then does not count against Workers while it waits, and a wait
// that can never end fails with [ErrCycle]. A [Steps] handler waits for
// other flows without holding a goroutine at all.
package stage
