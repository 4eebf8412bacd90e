package rows

import (
	"context"
	"math/bits"
	"runtime"
	"sync"
	"testing"

	"github.com/waggle/waggle/stage"
)

// counters counts keys, in a map for each partition.
type counters struct {
	mu         sync.Mutex // guards the slice; each map belongs to its partition
	partitions []map[uint32]int
}

func (c *counters) newPartition() map[uint32]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := map[uint32]int{}
	c.partitions = append(c.partitions, counts)
	return counts
}

func (c *counters) check(want int) {
	total := 0
	for _, counts := range c.partitions {
		for _, n := range counts {
			total += n
		}
	}
	expect("keys counted", total, want)
}

func countersRow(v variant) Row {
	partitions := []int{1, 2, runtime.GOMAXPROCS(0), 16, 64}
	return Row{
		Name:   v.name("counters"),
		Waggle: defaults(v.countInStage),
		Peers:  []Peer{{"goroutine per partition", v.target(1), sweepBuffered(partitions, []int{64, 1024, 16384, 65536}, v.countOverChannels)}},
	}
}

func (c *counters) stage(b *testing.B) stage.Flow[uint32, int] {
	newPartition := func(stage.Partition) stage.Handler[uint32, int] {
		counts := c.newPartition()
		return stage.Each(func(_ context.Context, key uint32) (int, error) {
			counts[key]++
			return 0, nil
		})
	}
	rt := newRuntime(b, stage.RuntimeConfig{})
	return stage.Partitioned(rt, "count", func(key uint32) uint32 { return key }, newPartition, stage.Config{})
}

func (v variant) countInStage(b *testing.B) {
	var c counters
	keys, ctxs, t, count := zipfKeys(), v.contexts(b), newTally(b.N), c.stage(b)
	finish := func(_ int, err error) {
		must(err)
		t.finish()
	}
	timeSends(b, t, func(i int) { must(count.Send(ctxs.of(i), keys[i%len(keys)], finish)) })
	c.check(b.N)
}

func (v variant) countOverChannels(b *testing.B, partitions, buffer int) {
	var c counters
	keys, ctxs, t := zipfKeys(), v.contexts(b), newTally(b.N)
	inboxes := make([]chan item[uint32], partitions)
	for p := range inboxes {
		inbox, counts := make(chan item[uint32], buffer), c.newPartition()
		inboxes[p] = inbox
		defer close(inbox)
		go func() {
			for it := range inbox {
				must(ctxs.of(int(it.i)).Err())
				counts[it.value]++
				t.finish()
			}
		}()
	}
	timeSends(b, t, func(i int) {
		key := keys[i%len(keys)]
		p, _ := bits.Mul32(key*0x9e3779b1, uint32(partitions)) // Fibonacci hashing
		inboxes[p] <- item[uint32]{int32(i), key}
	})
	c.check(b.N)
}
