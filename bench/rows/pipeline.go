package rows

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/alitto/pond/v2"
	"github.com/destel/rill"
	"github.com/panjf2000/ants/v2"
)

// A pipeline is work in steps. This file has the peers' ways to run one.
type pipeline[T any] struct {
	variant variant
	input   func(i int) T
	steps   []step[T]
	passed  func(T) int // how many steps a value has been through
}

type step[T any] = func(context.Context, T) (T, error)

// An item names its context by number, which keeps the peers' messages small.
type item[T any] struct {
	i     int32
	value T
}

// apply runs a step unless its context has ended, as a stage does.
func apply[T any](ctx context.Context, s step[T], v T) T {
	must(ctx.Err())
	v, err := s(ctx, v)
	must(err)
	return v
}

func (p pipeline[T]) check(v T) { expect("steps passed", p.passed(v), len(p.steps)) }

// whole returns a function that takes one operation through every step.
func (p pipeline[T]) whole(b *testing.B) (func(i int), *tally) {
	ctxs, t := p.variant.contexts(b), newTally(b.N)
	return func(i int) {
		ctx, v := ctxs.of(i), p.input(i)
		for _, s := range p.steps {
			v = apply(ctx, s, v)
		}
		p.check(v)
		t.finish()
	}, t
}

func (p pipeline[T]) pond(target float64) Peer {
	workers := []int{1, 2, runtime.GOMAXPROCS(0), 1000}
	return Peer{"pond", target, sweepBuffered(workers, []int{1024, 65536, pond.Unbounded}, func(b *testing.B, workers, buffer int) {
		run, t := p.whole(b)
		pool := pond.NewPool(workers, pond.WithQueueSize(buffer))
		defer pool.StopAndWait()
		timeSends(b, t, func(i int) { must(pool.Go(func() { run(i) })) })
	})}
}

func (p pipeline[T]) ants(target float64) Peer {
	return Peer{"ants", target, sweep("workers", []int{1, 2, 16, 128, 1000, 10000}, func(b *testing.B, workers int) {
		run, t := p.whole(b)
		pool, err := ants.NewPoolWithFuncGeneric(workers, run, ants.WithDisablePurge(true))
		must(err)
		defer pool.Release()
		timeSends(b, t, func(i int) { must(pool.Invoke(i)) })
	})}
}

// goroutines starts one for each operation, with a bound on how many, or none.
func (p pipeline[T]) goroutines(target float64) Peer {
	return Peer{"goroutine per request", target, append(p.bounded(16, 256, 4096), Setting{"unbounded", func(b *testing.B) {
		run, t := p.whole(b)
		timeSends(b, t, func(i int) { go run(i) })
	}})}
}

func (p pipeline[T]) bounded(bounds ...int) []Setting {
	return sweep("bound", bounds, func(b *testing.B, bound int) {
		run, t := p.whole(b)
		slots := make(chan struct{}, bound)
		timeSends(b, t, func(i int) {
			slots <- struct{}{}
			go func() { run(i); <-slots }()
		})
	})
}

// consume starts workers that range over in, and calls then when they have stopped.
func consume[T any](in <-chan T, workers int, each func(T), then func()) {
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for v := range in {
				each(v)
			}
		})
	}
	go func() { all.Wait(); then() }()
}

// chain joins the steps by channels, and returns the first. The last step's
// workers call finish themselves, so n steps cost n channels.
func (p pipeline[T]) chain(ctxs contexts, workers, buffer int, finish func(item[T])) chan<- item[T] {
	var next chan item[T]
	for _, s := range slices.Backward(p.steps) {
		in, out := make(chan item[T], buffer), next
		consume(in, workers, func(it item[T]) {
			it.value = apply(ctxs.of(int(it.i)), s, it.value)
			if out == nil {
				finish(it)
			} else {
				out <- it
			}
		}, func() {
			if out != nil {
				close(out)
			}
		})
		next = in
	}
	return next
}

func perStage() []int { return []int{1, 2, runtime.GOMAXPROCS(0)} }

func (p pipeline[T]) channels(target float64) Peer {
	buffers := slices.DeleteFunc([]int{64, 1024, 16384, 65536}, func(n int) bool { return uintptr(n)*reflect.TypeFor[T]().Size() > 32<<20 })
	return Peer{"channels", target, sweepBuffered(perStage(), buffers, func(b *testing.B, workers, buffer int) {
		t := newTally(b.N)
		first := p.chain(p.variant.contexts(b), workers, buffer, func(it item[T]) {
			p.check(it.value)
			t.finish()
		})
		defer close(first)
		timeSends(b, t, func(i int) { first <- item[T]{int32(i), p.input(i)} })
	})}
}

// channelCalls gives each caller one reply channel, which it reuses.
func (p pipeline[T]) channelCalls(callers int, target float64) Peer {
	return Peer{"channels", target, sweepBuffered(perStage(), []int{0, 16, 256}, func(b *testing.B, workers, buffer int) {
		ctxs := p.variant.contexts(b)
		replies := make([]chan T, callers)
		for i := range replies {
			replies[i] = make(chan T, 1)
		}
		mask := callers - 1 // callers is a power of two
		first := p.chain(ctxs, workers, buffer, func(it item[T]) { replies[int(it.i)&mask] <- it.value })
		defer close(first)
		timeCalls(b, callers, func(i int) {
			first <- item[T]{int32(i), p.input(i)}
			p.check(receive(ctxs.of(i), replies[i&mask]))
		})
	})}
}

// receive pays for a select only if ctx can end.
func receive[T any](ctx context.Context, from <-chan T) T {
	done := ctx.Done()
	if done == nil {
		return <-from
	}
	select {
	case v := <-from:
		return v
	case <-done:
		panic(ctx.Err())
	}
}

func (p pipeline[T]) rill(target float64) Peer {
	return Peer{"rill", target, sweepBuffered([]int{1, 2, 16}, []int{0, 1024}, func(b *testing.B, workers, buffer int) {
		ctxs, t := p.variant.contexts(b), newTally(b.N)
		first := make(chan rill.Try[item[T]], 1024)
		defer close(first)
		var stream <-chan rill.Try[item[T]] = first
		last := len(p.steps) - 1
		for _, s := range p.steps[:last] {
			stream = rill.Map(stream, workers, func(it item[T]) (item[T], error) {
				return item[T]{it.i, apply(ctxs.of(int(it.i)), s, it.value)}, nil
			})
			if buffer > 0 {
				stream = rill.Buffer(stream, buffer)
			}
		}
		go func() {
			must(rill.ForEach(stream, workers, func(it item[T]) error {
				p.check(apply(ctxs.of(int(it.i)), p.steps[last], it.value))
				t.finish()
				return nil
			}))
		}()
		timeSends(b, t, func(i int) { first <- rill.Try[item[T]]{Value: item[T]{int32(i), p.input(i)}} })
	})}
}
