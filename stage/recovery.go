package stage

import (
	"context"
	"time"

	"github.com/waggle/waggle/internal/engine"
)

// A RetryPolicy says how [Retry] tries again. The zero value suits a back end that fails for under a second.
type RetryPolicy struct {
	// Attempts is the most calls for one operation, the first included. The default is 4.
	Attempts int

	// Backoff is the pause after the first failure, and doubles after each further one up
	// to MaxBackoff. Up to half of each is left out at random. The defaults are 100 ms and 10 s.
	Backoff, MaxBackoff time.Duration

	// If reports whether an error is worth another attempt. By default all are.
	If func(error) bool
}

// Retry returns a handler that calls h again for an operation that fails, so h must be safe
// to repeat. h is made by [Each] or [Batch]; of a batch, only those that failed go again.
//
// A pause holds no worker, but it keeps its partition or its place under a Limit. Each key keeps
// its order, so a Send is not tried again once a later one of its key has succeeded in the same batch.
// The last error is the operation's, as soon as the context leaves no time for another
// attempt: a stage's Timeout covers all of them. Neither a panic nor [ErrSkip] is retried.
func Retry[I, O any](h Handler[I, O], p RetryPolicy) Handler[I, O] {
	return Handler[I, O](engine.Retry(engine.Handler[I, O](h), engine.RetryPolicy(p)))
}

// OnFailure returns a handler that gives fn each input for which h returns an error or
// panics, such as to store it as a dead letter. If fn returns nil, the operation ends with
// [ErrSkip], so a stream or an [Ordered] flow goes on. Otherwise it fails with fn's error.
//
// h is made by [Each] or [Batch], and may be under [Retry]. fn runs as part of the handler,
// but not under the stage's Timeout. It is not called once the operation is cancelled.
func OnFailure[I, O any](h Handler[I, O], fn func(ctx context.Context, in I, err error) error) Handler[I, O] {
	if fn == nil {
		panic("stage: OnFailure needs a function")
	}
	return Handler[I, O](engine.OnFailure(engine.Handler[I, O](h), fn))
}
