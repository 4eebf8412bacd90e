//go:build unix

package sched

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

// withProcs sets GOMAXPROCS, and outlasts what everyPIsBusy last read.
func withProcs(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	time.Sleep(2 * time.Millisecond)
}

func TestAnIdlePSparesThePoll(t *testing.T) {
	withProcs(t, 64)
	if before := poller.polls.Load(); Poll() != 0 || poller.polls.Load() != before {
		t.Error("it polled")
	}
}

func TestCallersShareOnePipeAndItsPolls(t *testing.T) {
	withProcs(t, 1)
	Poll()
	const callers, calls = 50, 100
	first, before := parking, poller.polls.Load()
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for range calls {
				Poll()
			}
		})
	}
	all.Wait()
	if polls := poller.polls.Load() - before; polls < calls/2 || polls > callers*calls/2 {
		t.Errorf("%d calls made %d polls", callers*calls, polls)
	}
	if first == nil || parking != first || poller.callers.Load() != 0 {
		t.Errorf("the pipe went from %p to %p, and %d callers are left", first, parking, poller.callers.Load())
	}
	if n := testing.AllocsPerRun(100, func() { Poll() }); n > 0 {
		t.Errorf("a poll makes %v allocations", n)
	}
}

func TestABrokenPipeIsReplaced(t *testing.T) {
	withProcs(t, 1)
	for _, breakIt := range []func() error{func() error { return parking.r.Close() }, func() error { return parking.w.Close() }} {
		Poll()
		broken := parking
		if err := breakIt(); err != nil {
			t.Fatal(err)
		}
		Poll()
		if Poll(); parking == nil || parking == broken || broken.r.Close() == nil || broken.w.Close() == nil {
			t.Error("the broken pipe is still in use, or half open")
		}
	}
}

func BenchmarkPoll(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for b.Loop() {
		Poll()
	}
}
