package rows

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/waggle/waggle/stage"
)

const children = 8

func echo(_ context.Context, n int) (int, error) { return n, nil }

// childrenRow has each parent add up what its eight children return.
func childrenRow(v variant, callers int) Row {
	measure := func(b *testing.B, parent step[int]) {
		ctxs := v.contexts(b)
		timeCalls(b, callers, func(i int) {
			sum, err := parent(ctxs.of(i), i)
			must(err)
			expect("sum", sum, children*i)
		})
	}
	return Row{
		Name:   v.name(fmt.Sprint("children/callers=", callers)),
		Waggle: defaults(func(b *testing.B) { measure(b, parentStage(b).Call) }),
		Peers: []Peer{{"errgroup", 0, []Setting{
			// A parent's cancellation reaches the children without errgroup.WithContext.
			{"no derived context", func(b *testing.B) { measure(b, parentGroup) }},
		}}},
	}
}

func parentStage(b *testing.B) stage.Flow[int, int] {
	rt := newRuntime(b, stage.RuntimeConfig{})
	child := stage.Shared(rt, "child", stage.Each(echo), stage.Config{})
	return stage.Shared(rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
		var spawned [children]*stage.Child[int]
		for i := range spawned {
			spawned[i] = stage.Spawn(op, child, n)
		}
		return op.Join(func() stage.Next {
			sum := 0
			for _, c := range spawned {
				n, err := c.Result()
				if err != nil {
					return op.Done(0, err)
				}
				sum += n
			}
			return op.Done(sum, nil)
		})
	}), stage.Config{})
}

func parentGroup(ctx context.Context, n int) (int, error) {
	var group errgroup.Group
	var results [children]int
	for i := range results {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				results[i], err = echo(ctx, n)
			}
			return err
		})
	}
	err := group.Wait()
	sum := 0
	for _, n := range results {
		sum += n
	}
	return sum, err
}

// waitingParentsRow weighs a million parents, each with its child queued
// behind a stage that is stuck. The figure is for a parent and its child.
func waitingParentsRow() Row {
	return Row{Name: "waiting-parents", MaxBytes: 512, Waggle: Setting{"room=1000000", func(b *testing.B) {
		for range b.N {
			weighParents().report(b, parents)
		}
	}}}
}

const parents = 1_000_000

func weighParents() weight {
	ctx, release := context.Background(), make(chan struct{})
	var joined atomic.Int64
	rt := stage.NewRuntime(stage.RuntimeConfig{Room: parents})
	stuck := stage.Exclusive(rt, "stuck", stage.Each(func(_ context.Context, n int) (int, error) {
		<-release
		return n, nil
	}), stage.Config{})
	parent := stage.Shared(rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
		child := stage.Spawn(op, stuck, n)
		joined.Add(1)
		return op.Join(func() stage.Next { return op.Done(child.Result()) })
	}), stage.Config{})

	t := newTally(parents)
	finish := func(_ int, err error) {
		must(err)
		t.finish()
	}
	before, goroutines := weigh(), runtime.NumGoroutine()
	for i := range parents {
		must(parent.Send(ctx, i, finish))
	}
	await(func() bool { return joined.Load() == parents })
	held := weigh().minus(before)
	if grown := runtime.NumGoroutine() - goroutines; grown > parents/100 {
		panic(fmt.Sprintf("%d waiting parents hold %d goroutines", parents, grown))
	}
	close(release)
	<-t.done
	must(rt.Close(ctx))
	return held
}
