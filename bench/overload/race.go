package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/sim"
)

// A race sends the same requests to every contender at once, each with a back
// end of its own, so that all meet the same noise.
type race struct {
	backend      sim.Backend
	classes      []sim.Class
	calm, length time.Duration // at load 0.5, to learn from, and then at load 2
	seed         uint64
}

// run returns each contender's on-time work at load 2, as a share of capacity.
func (r race) run(ctx context.Context, all []contender) []float64 {
	traffic := sim.Traffic{Classes: r.classes, Phases: []sim.Phase{{For: r.calm, Load: 0.5}, {For: r.length, Load: 2}}, Duration: r.calm + r.length}
	start := time.Now()
	ctx, cancel := context.WithDeadline(ctx, start.Add(traffic.Duration))
	defer cancel()
	onTime := make([]atomic.Int64, len(all))
	backends := make([]*backend, len(all))
	for i := range backends {
		backends[i] = newBackend(r.backend)
	}
	var callers sync.WaitGroup
	turn := 0
	for request := range traffic.Requests(r.seed) {
		if time.Sleep(request.Arrival - time.Since(start)); ctx.Err() != nil {
			break
		}
		turn++
		for n := range all {
			i := (turn + n) % len(all) // nobody is always first
			callers.Go(func() {
				// From the planned time, so that a late sender hides nothing.
				deadline := start.Add(request.Arrival + request.Within)
				caller, cancel := context.WithDeadline(context.Background(), deadline)
				defer cancel()
				all[i].do(caller, r.classes[request.Class].Name, func() {
					if r.backend.Cancels {
						backends[i].serve(caller, request.Work)
					} else {
						backends[i].serve(ctx, request.Work)
					}
					if now := time.Since(start); now < request.Arrival+request.Within && now >= r.calm && now < traffic.Duration {
						onTime[i].Add(int64(request.Work))
					}
				})
			})
		}
	}
	callers.Wait()
	shares := make([]float64, len(all))
	for i := range shares {
		shares[i] = float64(onTime[i].Load()) / float64(r.length) / float64(r.backend.Capacity)
	}
	return shares
}
