package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A stageScenario is a checkout: parse, then price, which waits for two children
// in lookup, then stock, which is partitioned, and last a batched save.
type stageScenario struct {
	*stage.Runtime
	checkout stage.Flow[request, int]
	database backend
	down     atomic.Int32 // restarts in progress

	reserved, saved  ledger
	promised, denied ledger // callers that were told it was saved, and that it was not
	accepted, called ledger // Sends, and their callbacks
}

var errDown = errors.New("the database is restarting")

func newStageScenario(_ context.Context, log *slog.Logger) (scenario, error) {
	rt := stage.NewRuntime(stage.RuntimeConfig{Logger: log})
	s := &stageScenario{Runtime: rt, database: make(backend, workers)}
	parse := stage.Shared(rt, "parse", stage.Each(parseOrder), stage.Config{})
	lookup := stage.Shared(rt, "lookup", stage.Each(s.lookup), stage.Config{Timeout: stallBound})
	price := stage.Shared(rt, "price", stage.Steps(func(_ context.Context, op *stage.Op[request], r request) stage.Next {
		item, tax := stage.Spawn(op, lookup, r), stage.Spawn(op, lookup, request{length: r.length})
		return op.Join(func() stage.Next {
			_, itemErr := item.Result()
			_, taxErr := tax.Result()
			return op.Done(r, cmp.Or(itemErr, taxErr))
		})
	}), stage.Config{})
	product := func(r request) int { return r.dice }
	stock := stage.Partitioned(rt, "stock", product, func(stage.Partition) stage.Handler[request, request] {
		return stage.Each(func(_ context.Context, r request) (request, error) {
			s.reserved.add(r.id)
			return r, nil
		})
	}, stage.Config{})
	save := stage.Exclusive(rt, "save", stage.Batch(s.save), stage.Config{MixTenants: true})
	s.checkout = stage.Keyed(stage.Then(stage.Then(stage.Then(parse, price), stock), save), product)
	return s, nil
}

func parseOrder(_ context.Context, r request) (request, error) {
	if r.fault == panics && r.id%3 == 0 {
		panic("a bug in parse")
	}
	return r, nil
}

func (s *stageScenario) lookup(ctx context.Context, r request) (struct{}, error) {
	switch {
	case r.fault == panics && r.id%3 == 1:
		panic("a bug in lookup")
	case r.fault == panics:
		runtime.Goexit()
	case r.fault == stalls:
		<-ctx.Done()
	case s.down.Load() > 0:
		return struct{}{}, errDown
	default:
		s.database.work(ctx, r.length/2)
	}
	return struct{}{}, ctx.Err()
}

func (s *stageScenario) save(_ context.Context, in []request, out []stage.Result[int]) error {
	time.Sleep(5 * time.Millisecond)
	for i, r := range in {
		s.saved.add(r.id)
		out[i].Value = r.id
	}
	return nil
}

func (s *stageScenario) do(ctx context.Context, r request) outcome {
	work := waggle.Work{Class: r.class}
	if r.id%20 == 0 {
		work.Tenant = strconv.Itoa(r.id)
	}
	ctx = waggle.With(ctx, work)
	submit := s.checkout.Call
	if r.dice%4 == 0 {
		submit = s.send
	}
	id, err := submit(ctx, r)
	if err == nil {
		s.promised.add(r.id)
	} else if !errors.Is(err, stage.ErrOutcomeUnknown) {
		s.denied.add(r.id)
	}
	_, panicked := errors.AsType[*stage.PanicError](err)
	switch {
	case err == nil && id == r.id && r.fault == none:
		return served
	case err == nil, panicked && r.fault != panics:
		return wrong
	case errors.Is(err, waggle.ErrOverloaded):
		return refused
	case ctx.Err() != nil:
		return abandoned
	}
	return failed
}

func (s *stageScenario) send(ctx context.Context, r request) (int, error) {
	results := make(chan stage.Result[int], 2) // a second callback must not block
	err := s.checkout.Send(ctx, r, func(id int, err error) {
		s.called.add(r.id)
		results <- stage.Result[int]{Value: id, Err: err}
	})
	if err != nil {
		return 0, err
	}
	s.accepted.add(r.id)
	select {
	case result := <-results:
		return result.Value, result.Err
	case <-time.After(4 * patience):
		return 0, nil // which is wrong
	}
}

func (s *stageScenario) disturb(ctx context.Context, n int) error {
	if n%5 == 0 {
		s.database.freeze(ctx, stallBound+time.Second)
		return nil
	}
	s.down.Add(1)
	defer s.down.Add(-1)
	sleep(ctx, 500*time.Millisecond)
	return nil
}

func (s *stageScenario) audit(told tally, counts waggle.Counts) error {
	reserved, saved, promised, denied := s.reserved.take(), s.saved.take(), s.promised.take(), s.denied.take()
	if !maps.Equal(reserved, saved) {
		return fmt.Errorf("stock was reserved for %d orders, which are not the %d saved", len(reserved), len(saved))
	}
	if accepted, called := s.accepted.take(), s.called.take(); !maps.Equal(accepted, called) {
		return fmt.Errorf("%d Sends were accepted, and not each was called back once", len(accepted))
	}
	for id, n := range saved {
		if n > 1 || denied[id] > 0 {
			return fmt.Errorf("order %d was saved %d times; its caller was told that it failed: %t", id, n, denied[id] > 0)
		}
	}
	for id := range promised {
		if saved[id] == 0 {
			return fmt.Errorf("order %d was lost", id)
		}
	}
	// Each order finishes with its two children.
	if counts.Finished < 3*told[served] {
		return fmt.Errorf("callers count %v, and the runtime %+v", told, counts)
	}
	return nil
}

func (s *stageScenario) close(ctx context.Context) error { return s.Close(ctx) }
