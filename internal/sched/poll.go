package sched

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

var poller struct {
	callers atomic.Int64  // inside Poll
	polls   atomic.Uint64 // that have ended
	mu      sync.Mutex    // held by the caller that waits on the network; the others wait for it
}

// Poll has the network polled, lets the goroutines that this wakes run, and returns
// how many callers were waiting by then. While some P is idle it does nothing and
// returns zero, because that P is polling already.
//
// Gosched alone would not do: it leaves its caller runnable, and a P polls only when
// nothing is. For the same reason every caller must park, and not just one of them.
func Poll() (callers int) {
	if !everyPIsBusy() {
		return 0
	}
	poller.callers.Add(1)
	seen := poller.polls.Load()
	poller.mu.Lock()
	if poller.polls.Load() == seen {
		parkUntilPolledLocked()
		poller.polls.Add(1)
	}
	poller.mu.Unlock()
	runtime.Gosched() // a poll runs its latest event first, which is ours
	return int(poller.callers.Add(-1)) + 1
}

var usage = struct {
	readIn atomic.Int64 // the millisecond
	busy   atomic.Bool

	mu      sync.Mutex
	samples []metrics.Sample
}{samples: []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/gomaxprocs:threads"}}}

// everyPIsBusy asks the runtime once a millisecond, since that takes the scheduler's lock.
// Any other millisecond counts as a new one: each synctest bubble has its own clock.
func everyPIsBusy() bool {
	if now := time.Now().UnixMilli(); usage.readIn.Load() != now && usage.mu.TryLock() {
		usage.readIn.Store(now)
		metrics.Read(usage.samples)
		usage.busy.Store(usage.samples[0].Value.Uint64() >= usage.samples[1].Value.Uint64())
		usage.mu.Unlock()
	}
	return usage.busy.Load()
}
