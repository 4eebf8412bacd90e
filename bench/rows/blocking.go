package rows

import (
	"context"
	"fmt"
	"math/bits"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

// blockingRows have a cache whose misses wait a millisecond for a back end that takes any number at once.
func blockingRows() (all []Row) {
	for _, share := range []float64{0.001, 0.04, 0.5} {
		p := cache(share)
		name := fmt.Sprintf("blocking/%g%%/", 100*share)
		all = append(all,
			Row{Name: name + "partitioned", Waggle: defaults(p.sendByKey), Peers: []Peer{
				{"goroutine per partition", 0.9, sweep("buffer", []int{64, 1024, 16384}, p.overPartitions)},
			}},
			Row{Name: name + "shared", Waggle: p.send(0), Peers: []Peer{p.anyGoroutines(0.9)}},
		)
	}
	return all
}

// A lookup is a key, drawn evenly, and whether it misses.
type lookup struct {
	key    uint32
	misses bool
	passed uint8
}

type cacheWork struct{ pipeline[lookup] }

func cache(missing float64) cacheWork {
	random, lookups := seeded(), make([]lookup, 1<<16)
	for i := range lookups {
		lookups[i] = lookup{key: random.Uint32(), misses: random.Float64() < missing}
	}
	return cacheWork{pipeline[lookup]{
		variant: cancellable,
		input:   func(i int) lookup { return lookups[i%len(lookups)] },
		steps: []step[lookup]{func(_ context.Context, l lookup) (lookup, error) {
			if l.passed++; l.misses {
				time.Sleep(time.Millisecond)
			}
			return l, nil
		}},
		passed: func(l lookup) int { return int(l.passed) },
	}}
}

func (p cacheWork) sendByKey(b *testing.B) {
	handler := func(stage.Partition) stage.Handler[lookup, lookup] { return stage.Each(p.steps[0]) }
	p.timeSends(b, stage.Partitioned(newRuntime(b, stage.RuntimeConfig{}), "cache", func(l lookup) uint32 { return l.key }, handler, stage.Config{}))
}

// overPartitions has as many partitions as a stage does. More would speed up either side.
func (p cacheWork) overPartitions(b *testing.B, buffer int) {
	run, t := p.whole(b)
	inboxes := make([]chan int, 64)
	for i := range inboxes {
		inboxes[i] = make(chan int, buffer)
		defer close(inboxes[i])
		consume(inboxes[i], 1, run, func() {})
	}
	timeSends(b, t, func(i int) {
		partition, _ := bits.Mul32(p.input(i).key, uint32(len(inboxes)))
		inboxes[partition] <- i
	})
}

// anyGoroutines is a pool of any size on a channel, or a goroutine for each operation.
func (p cacheWork) anyGoroutines(target float64) Peer {
	pools := sweep("pool", []int{16, 64, 256, 1024, 4096}, func(b *testing.B, workers int) {
		run, t := p.whole(b)
		in := make(chan int, 16384)
		defer close(in)
		consume(in, workers, run, func() {})
		timeSends(b, t, func(i int) { in <- i })
	})
	return Peer{"goroutines", target, append(pools, p.goroutines(0).Settings...)}
}
