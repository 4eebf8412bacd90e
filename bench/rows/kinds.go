package rows

import (
	"context"
	"testing"
	"time"

	"github.com/destel/rill"

	"github.com/waggle/waggle/stage"
)

// kindRows have the kinds of stage, handler and flow that the rows with targets leave out.
func kindRows() []Row {
	one, four := empty(1, cancellable), empty(4, cancellable)
	exclusive := func(b *testing.B, h stage.Handler[int32, int32]) stage.Flow[int32, int32] {
		return stage.Exclusive(newRuntime(b, stage.RuntimeConfig{}), "only", h, stage.Config{})
	}
	nap := one
	nap.steps = []step[int32]{func(_ context.Context, n int32) (int32, error) {
		time.Sleep(time.Millisecond)
		return n + 1, nil
	}}
	return []Row{{
		Name:   "kinds/exclusive",
		Waggle: defaults(func(b *testing.B) { one.timeSends(b, exclusive(b, stage.Each(one.steps[0]))) }),
		Peers:  []Peer{one.drainer(1)},
	}, {
		Name:   "kinds/batch",
		Waggle: defaults(func(b *testing.B) { one.timeSends(b, exclusive(b, stage.Batch(one.batch))) }),
		Peers:  []Peer{one.drainer(1024)},
	}, {
		Name: "kinds/ordered",
		Waggle: defaults(func(b *testing.B) {
			four.timeSends(b, stage.Ordered(four.flowIn(newRuntime(b, stage.RuntimeConfig{}), stage.Config{})))
		}),
		Peers: []Peer{four.orderedRill()},
	}, {
		Name:   "kinds/blocking",
		Waggle: nap.send(0),
		Peers:  []Peer{{"goroutine per request", 0, nap.bounded(1024)}},
	}}
}

func (p pipeline[T]) batch(ctx context.Context, in []T, out []stage.Result[T]) error {
	for i, v := range in {
		out[i].Value, out[i].Err = p.steps[0](ctx, v)
	}
	return nil
}

// drainer is one goroutine that takes what waits on a channel, up to a batch, and then runs it.
func (p pipeline[T]) drainer(most int) Peer {
	return Peer{"one goroutine", 0, sweep("buffer", []int{1024, 16384, 65536}, func(b *testing.B, buffer int) {
		ctxs, t, in := p.variant.contexts(b), newTally(b.N), make(chan item[T], buffer)
		defer close(in)
		batch := make([]item[T], 0, most)
		consume(in, 1, func(first item[T]) {
			for batch = append(batch[:0], first); len(batch) < most && len(in) > 0; {
				batch = append(batch, <-in)
			}
			for _, it := range batch {
				p.check(apply(ctxs.of(int(it.i)), p.steps[0], it.value))
				t.finish()
			}
		}, func() {})
		timeSends(b, t, func(i int) { in <- item[T]{int32(i), p.input(i)} })
	})}
}

// orderedRill runs the steps at once on several operations, and finishes them in order.
func (p pipeline[T]) orderedRill() Peer {
	return Peer{"rill", 0, sweepBuffered([]int{1, 2, 16}, []int{0, 1024}, func(b *testing.B, workers, buffer int) {
		ctxs, t := p.variant.contexts(b), newTally(b.N)
		first := make(chan rill.Try[item[T]], 1024)
		defer close(first)
		var stream <-chan rill.Try[item[T]] = first
		for _, s := range p.steps {
			stream = rill.OrderedMap(stream, workers, func(it item[T]) (item[T], error) {
				return item[T]{it.i, apply(ctxs.of(int(it.i)), s, it.value)}, nil
			})
			if buffer > 0 {
				stream = rill.Buffer(stream, buffer)
			}
		}
		consume(stream, 1, func(it rill.Try[item[T]]) {
			p.check(it.Value.value)
			t.finish()
		}, func() {})
		timeSends(b, t, func(i int) { first <- rill.Try[item[T]]{Value: item[T]{int32(i), p.input(i)}} })
	})}
}
