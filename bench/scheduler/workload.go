package main

import (
	"context"
	"crypto/sha256"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
)

var routes = []struct {
	path         string
	percent      int
	work, target time.Duration
}{
	{"/short", 90, 200 * time.Microsecond, 20 * time.Millisecond},
	{"/medium", 8, 10 * time.Millisecond, 100 * time.Millisecond},
	{"/long", 2, 60 * time.Millisecond, time.Second},
}

// A round is one second of base load, a burst of one second, and two more of base load.
const (
	roundLength         = 4 * time.Second
	baseLoad, burstLoad = 0.5, 1.6
)

// capacity returns how many requests a second the cores could compute, with nothing else to do.
func capacity() float64 {
	var mean time.Duration
	for _, r := range routes {
		mean += r.work * time.Duration(r.percent) / 100
	}
	return float64(waggle.Cores()) / mean.Seconds()
}

func traffic(seed uint64, round int, length time.Duration) []load.Request {
	random := rand.New(rand.NewPCG(seed, uint64(round)))
	times := load.Arrivals(random, []load.Phase{
		{Duration: time.Second, Rate: baseLoad * capacity()},
		{Duration: time.Second, Rate: burstLoad * capacity()},
		{Duration: 2 * time.Second, Rate: baseLoad * capacity()},
	}, length)
	var percents []int
	for _, r := range routes {
		percents = append(percents, r.percent)
	}
	next := load.Mix(random, percents)
	requests := make([]load.Request, len(times))
	for i, at := range times {
		r := routes[next()]
		requests[i] = load.Request{At: at, Route: r.path, Target: r.target, Method: http.MethodGet, Path: r.path}
	}
	return requests
}

// A workload computes a fixed number of hashes for each request, so that one that
// shares its core takes longer.
type workload struct{ hashesPerMs atomic.Int64 }

// calibrate measures a core's present speed while all are busy, so that the load stays as stated.
// It takes a median, which a thread that lost its core for a moment does not move.
func (w *workload) calibrate() {
	const batch, batches = 1000, 500
	took := make([]time.Duration, batches*waggle.Cores())
	var cores sync.WaitGroup
	for part := range slices.Chunk(took, batches) {
		cores.Go(func() {
			for i := range part {
				start := time.Now()
				hash(batch)
				part[i] = time.Since(start)
			}
		})
	}
	cores.Wait()
	slices.Sort(took)
	w.hashesPerMs.Store(int64(batch * time.Millisecond / max(took[len(took)/2], 1)))
}

func hash(times int64) (sum [sha256.Size]byte) {
	for range times {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

// handler serves the routes, and calls pause after each millisecond of work but the last.
func (w *workload) handler(pause func(context.Context) error) *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.path, func(response http.ResponseWriter, r *http.Request) {
			step := w.hashesPerMs.Load()
			left := step * int64(route.work) / int64(time.Millisecond)
			for ; left > step; left -= step {
				hash(step)
				if err := pause(r.Context()); err != nil {
					http.Error(response, err.Error(), http.StatusInternalServerError)
					return
				}
			}
			sum := hash(left)
			_, _ = response.Write(sum[:]) // fails only if the client has left
		})
	}
	return mux
}
