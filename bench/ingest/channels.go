package main

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
)

type tuning struct{ decoders, partitions, buffer, batch int }

func (t tuning) withChannels(ctx context.Context, in io.Reader, db store) error {
	g, ctx := errgroup.WithContext(ctx)
	raw, decoded := channels[line](t.decoders, t.buffer), channels[*payment](t.decoders, t.buffer)
	byKey, enriched := channels[*payment](t.partitions, t.buffer), make(chan *payment, max(t.buffer, t.batch))
	g.Go(func() error { // lines are dealt out in turn, and collected in the same turn, which keeps their order
		defer closeAll(raw)
		for l, err := range lines(in) {
			if err == nil {
				err = send(ctx, raw[(l.offset-1)%len(raw)], l)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for i := range raw {
		g.Go(func() error {
			defer close(decoded[i])
			return apply(ctx, raw[i], decode, decoded[i])
		})
	}
	g.Go(func() error {
		defer closeAll(byKey)
		for i := 0; ; i++ {
			p, ok := <-decoded[i%len(decoded)]
			if !ok {
				return nil
			}
			if err := send(ctx, byKey[p.account()%len(byKey)], p); err != nil {
				return err
			}
		}
	})
	var enriching sync.WaitGroup
	for _, partition := range byKey {
		enriching.Add(1)
		g.Go(func() error {
			defer enriching.Done()
			return apply(ctx, partition, db.newEnricher(), enriched)
		})
	}
	go func() {
		enriching.Wait()
		close(enriched)
	}()
	g.Go(func() error {
		done, saved := progress{db: db}, map[int]bool{}
		var batch []*payment
		for p := range enriched {
			if batch = append(batch, p); len(batch) < t.batch && len(enriched) > 0 {
				continue
			}
			if err := db.save(ctx, batch); err != nil {
				return err
			}
			for _, p := range batch {
				saved[p.offset] = true
			}
			for batch = batch[:0]; saved[done.saved+1]; delete(saved, done.saved) {
				if err := done.reach(ctx, done.saved+1); err != nil {
					return err
				}
			}
		}
		return done.commit(ctx)
	})
	return g.Wait()
}

func apply[I, O any](ctx context.Context, in <-chan I, fn func(context.Context, I) (O, error), out chan<- O) error {
	for v := range in {
		result, err := fn(ctx, v)
		if err == nil {
			err = send(ctx, out, result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func channels[T any](n, buffer int) (all []chan T) {
	for range n {
		all = append(all, make(chan T, buffer))
	}
	return all
}

func closeAll[T any](all []chan T) {
	for _, c := range all {
		close(c)
	}
}
