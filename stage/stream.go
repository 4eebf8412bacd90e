package stage

import (
	"context"
	"iter"

	"github.com/waggle/waggle/internal/engine"
)

// Stream runs each item of in through the flow, and yields the results: in the
// items' order if the flow is [Ordered], and otherwise as they finish. Items pass
// each stage like Sends, and those that end with [ErrSkip] are left out.
//
// It ranges over in on a goroutine of its own, and gets no more than the flow's Room
// ahead of the loop; where no Room is set, that is a few thousand items. The first
// error is the last thing yielded. After that or a break, it cancels the items in
// progress, even those that an exclusive or partitioned stage has run, and waits for their
// handlers. It waits at most 100 ms for an in that is blocked, which then stops at its next
// item. What a handler has sent to another flow runs however the stream ends, and keeps only its deadline.
//
// The items that run together share one context, which stands for whichever is running.
func (f Flow[I, O]) Stream(ctx context.Context, in iter.Seq[I]) iter.Seq2[O, error] {
	return f.stream(ctx, func(yield func(I) bool) error {
		in(yield)
		return nil
	})
}

// StreamFrom is Stream for a source that can fail, such as another stream.
// The source's error is yielded after the results of the items before it.
func (f Flow[I, O]) StreamFrom(ctx context.Context, in iter.Seq2[I, error]) iter.Seq2[O, error] {
	return f.stream(ctx, func(yield func(I) bool) error {
		for item, err := range in {
			if err != nil || !yield(item) {
				return err
			}
		}
		return nil
	})
}

func (f Flow[I, O]) stream(ctx context.Context, source engine.Source[I]) iter.Seq2[O, error] {
	return func(yield func(O, error) bool) { engine.Flow[I, O](f).Stream(ctx, source, yield) }
}

// Flatten yields the elements of each result in turn, so that one item of a stream becomes many in the next.
func Flatten[T any](results iter.Seq2[[]T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for many, err := range results {
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, one := range many {
				if !yield(one, nil) {
					return
				}
			}
		}
	}
}
