package rows

import (
	"context"
	"iter"
	"math/bits"
	"runtime"
	"sync"
	"testing"

	"github.com/waggle/waggle/stage"
)

// streamRows have one cancellable context for all their items, and a loop that gets each result.
func streamRows() []Row {
	four, q := empty(4, cancellable), quotes()
	partitions := []int{1, 2, runtime.GOMAXPROCS(0), 16, 64}
	return []Row{
		{Name: "stream-4", Waggle: four.stream(false), Allocs: true, Peers: []Peer{four.channelStream(3)}},
		{Name: "stream-4/ordered", Waggle: four.stream(true), Peers: []Peer{four.channelStream(0)}},
		{Name: "stream-realistic", Waggle: q.stream(false), Peers: []Peer{q.channelStream(0)}},
		{Name: "stream-counters", Waggle: defaults(countInStream), Peers: []Peer{
			{"goroutine per partition", 2, sweepBuffered(partitions, []int{64, 1024, 16384, 65536}, countStreamOverChannels)},
		}},
	}
}

func inputs[T any](n int, input func(i int) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < n && yield(input(i)); i++ { //nolint:revive // yield is the body
		}
	}
}

// timeResults times a loop over b.N results.
func timeResults[T any](b *testing.B, results iter.Seq2[T, error], check func(T)) {
	n := 0
	b.ResetTimer()
	for v, err := range results {
		must(err)
		check(v)
		n++
	}
	b.StopTimer()
	expect("results", n, b.N)
}

func (p pipeline[T]) stream(ordered bool) Setting {
	return defaults(func(b *testing.B) {
		flow := p.flowIn(newRuntime(b, stage.RuntimeConfig{}), stage.Config{})
		if ordered {
			flow = stage.Ordered(flow)
		}
		timeResults(b, flow.Stream(b.Context(), inputs(b.N, p.input)), p.check)
	})
}

// channelStream keeps order only with one worker for each step.
func (p pipeline[T]) channelStream(target float64) Peer {
	return Peer{"channels", target, sweepBuffered(perStage(), []int{64, 1024, 16384, 65536}, func(b *testing.B, workers, buffer int) {
		ctx, first := b.Context(), make(chan T, buffer)
		last := first
		for _, s := range p.steps {
			out := make(chan T, buffer)
			consume(last, workers, func(v T) { out <- apply(ctx, s, v) }, func() { close(out) })
			last = out
		}
		timeResults(b, func(yield func(T, error) bool) {
			go func() {
				defer close(first)
				for i := range b.N {
					first <- p.input(i)
				}
			}()
			for v := range last {
				yield(v, nil)
			}
		}, p.check)
	})}
}

func countInStream(b *testing.B) {
	var c counters
	keys := zipfKeys()
	timeResults(b, c.stage(b).Stream(b.Context(), inputs(b.N, func(i int) uint32 { return keys[i%len(keys)] })), func(int) {})
	c.check(b.N)
}

// countStreamOverChannels sends no results back, as counting needs none.
func countStreamOverChannels(b *testing.B, partitions, buffer int) {
	var c counters
	var counting sync.WaitGroup
	keys, inboxes := zipfKeys(), make([]chan uint32, partitions)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for p := range inboxes {
		inbox, counts := make(chan uint32, buffer), c.newPartition()
		inboxes[p] = inbox
		counting.Go(func() {
			for key := range inbox {
				must(ctx.Err())
				counts[key]++
			}
		})
	}
	b.ResetTimer()
	for i := range b.N {
		key := keys[i%len(keys)]
		p, _ := bits.Mul32(key*0x9e3779b1, uint32(partitions))
		inboxes[p] <- key
	}
	for _, inbox := range inboxes {
		close(inbox)
	}
	counting.Wait()
	b.StopTimer()
	c.check(b.N)
}
