package wagglenats_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
)

// Nodes come, close, give up on closing, and lose their connections, some for
// longer than a lease. Whatever the timing, each outcome must be true.
func TestEveryOutcomeIsTrueThroughRandomFaults(t *testing.T) {
	t.Parallel()
	const lease, faults = 200 * ms, 16
	type payload struct {
		Event   event
		Padding []byte
	}
	var (
		mu     sync.Mutex
		ran    = map[event]int{}
		next   [keys]int
		tokens [partitions]uint64
	)
	declare := func(n node) stage.Flow[payload, payload] {
		return wagglenats.Partitioned(n.Node, "store", func(p payload) int { return p.Event.Key }, func(p stage.Partition) stage.Handler[payload, payload] {
			mu.Lock()
			defer mu.Unlock()
			tokens[p.Index] = max(tokens[p.Index], p.Token)
			return stage.Each(func(_ context.Context, in payload) (payload, error) {
				mu.Lock()
				defer mu.Unlock()
				e := in.Event
				if p.Token < tokens[p.Index] {
					return in, errBoom // fenced off
				}
				if e.Number < next[e.Key] {
					t.Errorf("%v ran after number %d", e, next[e.Key]-1)
				}
				next[e.Key] = e.Number + 1
				ran[e]++
				return in, nil
			})
		}, stage.Config{Partitions: partitions, Room: 256})
	}
	url := hub(t, wagglenats.Config{}).URL()
	start := func(c *cable, callsOnly bool) (node, stage.Flow[payload, payload]) {
		config := c.config(url, lease)
		config.CallsOnly = callsOnly
		n := joinWith(t, stage.RuntimeConfig{Logger: slog.New(slog.DiscardHandler)}, config)
		return n, declare(n)
	}
	var cables [3]cable
	var nodes [2]node
	nodes[0], _ = start(&cables[0], false)
	nodes[1], _ = start(&cables[1], false)
	_, f := start(&cables[2], true)

	var stopped atomic.Bool
	var all sync.WaitGroup
	outcomes := map[event]error{}
	all.Go(func() {
		r := rand.New(rand.NewPCG(1, 1))
		for n := 0; n < 1000 || !stopped.Load(); n++ {
			in, ctx, cancel := payload{Event: event{n % keys, n / keys}}, bg, func() {}
			if n%100 == 0 {
				time.Sleep(2 * ms) // leaves the CPU to other tests
				in.Padding = make([]byte, r.IntN(300_000))
			} else if n%7 == 0 {
				ctx, cancel = context.WithTimeout(bg, time.Duration(r.IntN(20))*ms)
			}
			done := func(out payload, err error) {
				defer all.Done()
				if cancel(); err == nil && (out.Event != in.Event || len(out.Padding) != len(in.Padding)) {
					t.Errorf("%v got the result of %v", in.Event, out.Event)
				}
				mu.Lock()
				defer mu.Unlock()
				outcomes[in.Event] = err
			}
			all.Add(1)
			if err := f.Send(ctx, in, done); err != nil {
				done(in, err)
			}
		}
	})
	r := rand.New(rand.NewPCG(2, 2))
	for range faults {
		time.Sleep(time.Duration(r.Int64N(int64(lease / 2))))
		if i := r.IntN(len(cables) + len(nodes)); i < len(cables) {
			cables[i].set(true)
			time.Sleep(time.Duration(r.IntN(3)) * lease * 2 / 3)
			cables[i].set(false)
		} else {
			i -= len(cables)
			_ = closeWithin(nodes[i].Node, time.Duration(r.IntN(2))*lease)
			nodes[i], _ = start(&cables[i], false)
		}
	}
	stopped.Store(true)
	all.Wait()

	mu.Lock()
	defer mu.Unlock()
	succeeded := 0
	for e, err := range outcomes {
		if err == nil {
			succeeded++
		}
		if times := ran[e]; times > 1 || !errors.Is(err, stage.ErrOutcomeUnknown) && (err == nil) != (times == 1) {
			t.Errorf("%v ran %d times, and its error is %v", e, times, err)
		}
	}
	if succeeded == 0 {
		t.Errorf("none of %d succeeded", len(outcomes))
	}
}
