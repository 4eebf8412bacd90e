package series

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// The snapshots are taken in real time, so that they race with the work.
func TestTheCountsAddUpInEverySnapshot(t *testing.T) {
	const callers, calls = 8, 1000
	gate, rt := waggle.NewGate(waggle.Config{Limit: 2, Room: 2}), stage.NewRuntime(stage.RuntimeConfig{Room: 4})
	defer rt.Close(t.Context())
	type step func() error
	run := stage.Each(func(_ context.Context, s step) (step, error) { return s, s() })
	flow := stage.Then(stage.Shared(rt, "a", run, stage.Config{}), stage.Exclusive(rt, "b", run, stage.Config{}))
	errBroken := errors.New("broken")

	for source, call := range map[waggle.Source]func(context.Context, step){
		gate: func(ctx context.Context, s step) { _ = gate.Do(ctx, func(context.Context) error { return s() }) },
		rt:   func(ctx context.Context, s step) { _, _ = flow.Call(ctx, s) },
	} {
		check := func() waggle.Stats {
			s := source.Stats()
			ended := s.Finished + s.Failed + s.Cancelled
			if !t.Failed() && (s.InProgress < 0 || s.Accepted != ended+uint64(s.InProgress) || s.Latency.Count() != ended) {
				t.Errorf("%s: %+v, with %d in progress and %d timed", s.Name, s.Counts, s.InProgress, s.Latency.Count())
			}
			return s
		}
		watching, stop := context.WithCancel(t.Context())
		var watcher, workers sync.WaitGroup
		watcher.Go(func() {
			for watching.Err() == nil {
				check()
			}
		})
		for range callers {
			workers.Go(func() {
				for i := range calls {
					ctx, cancel := context.WithCancel(t.Context())
					call(ctx, [...]step{
						func() error { return nil },
						func() error { return errBroken },
						func() error { cancel(); return ctx.Err() },
						func() error { check(); return nil }, // so that work is in progress even on one core
					}[i%4])
					cancel()
				}
			})
		}
		workers.Wait()
		stop()
		watcher.Wait()
		if s := check(); s.Finished == 0 || s.Failed == 0 || s.Cancelled == 0 {
			t.Errorf("%s: the load missed an outcome: %+v", s.Name, s.Counts)
		}
	}
}
