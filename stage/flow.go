package stage

import (
	"context"

	"github.com/waggle/waggle/internal/engine"
)

// A Flow is a stage, or stages joined together, that turns an I into an O. It
// is a small value, safe to copy and to use from any goroutine.
type Flow[I, O any] engine.Flow[I, O]

// Call runs in through the flow and returns the result. It waits for a place if
// the flow is full.
//
// It returns as soon as ctx ends. If the work had begun by then, the error also
// matches [ErrOutcomeUnknown]; if it does not, the work never runs. Work that
// could not meet its deadline behind what waits fails with [waggle.ErrTooLate].
func (f Flow[I, O]) Call(ctx context.Context, in I) (O, error) {
	return engine.Flow[I, O](f).Call(ctx, in, true)
}

// TryCall is Call, but a full flow refuses at once with [waggle.ErrRoomFull].
func (f Flow[I, O]) TryCall(ctx context.Context, in I) (O, error) {
	return engine.Flow[I, O](f).Call(ctx, in, false)
}

// Send starts in through the flow, and has a worker call done with the result.
// It waits for a place if the flow is full. If it returns nil, done is called
// exactly once, and otherwise never. With a nil done, the result is dropped.
func (f Flow[I, O]) Send(ctx context.Context, in I, done func(O, error)) error {
	return engine.Flow[I, O](f).Send(ctx, in, done, true)
}

// TrySend is Send, but a full flow refuses at once with [waggle.ErrRoomFull].
func (f Flow[I, O]) TrySend(ctx context.Context, in I, done func(O, error)) error {
	return engine.Flow[I, O](f).Send(ctx, in, done, false)
}

// Then returns the flow that passes first's output to second. An error ends an
// operation where it happens. Joining the same stages again gives the same flow,
// unless either side is [Ordered] or the first is [Keyed]: then the result is a new flow that is too.
func Then[A, B, C any](first Flow[A, B], second Flow[B, C]) Flow[A, C] {
	return Flow[A, C](engine.Then(engine.Flow[A, B](first), engine.Flow[B, C](second)))
}

// Ordered returns a new flow through f's stages whose callbacks run one at a
// time, in the order of the Sends: what a consumer needs to commit offsets.
//
// After the first error it refuses new work, and later operations get
// [ErrStopped], with [ErrOutcomeUnknown] if they had begun. To start again,
// call Ordered again.
func Ordered[I, O any](f Flow[I, O]) Flow[I, O] {
	return Flow[I, O](engine.Ordered(engine.Flow[I, O](f)))
}

// Keyed returns a new flow through f's stages that keeps order only among the Sends with the
// same key. So one that stalls upstream of an exclusive or partitioned stage holds up no other key.
//
// The key function must be quick. [Ordered] callbacks still come in the order of all the Sends.
// Then keeps the key of its first flow, but not that of its second.
func Keyed[I, O any, K Key](f Flow[I, O], key func(I) K) Flow[I, O] {
	if key == nil {
		panic("stage: Keyed needs a key function")
	}
	return Flow[I, O](engine.Keyed(engine.Flow[I, O](f), key))
}

// WaitsFor declares that the handler of from's first stage calls to, so that
// [Runtime.Check] and the diagrams know it before it has happened.
func WaitsFor[A, B, C, D any](from Flow[A, B], to Flow[C, D]) {
	engine.WaitsFor(engine.Flow[A, B](from), engine.Flow[C, D](to))
}
