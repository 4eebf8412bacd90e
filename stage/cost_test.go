//go:build !race

// The race detector allocates, and makes sync.Pool forget.

package stage_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func heapNow() int64 {
	runtime.GC()
	runtime.GC() // empties every sync.Pool
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// An operation's record is also its first context. It needs another at each stage where others may wait for it.
func TestAnOperationAllocatesOnlyItsContexts(t *testing.T) {
	const operations = 5000
	rt := newRuntime(t, stage.RuntimeConfig{Room: 1024})
	one, names := shared(rt, "one", echo()), []string{"a", "bb", "ccc"}
	keyed := stage.Partitioned(rt, "keyed", func(n int) string { return names[n%3] }, func(stage.Partition) handler { return echo() }, stage.Config{})
	four := stage.Then(stage.Then(one, shared(rt, "two", echo())), stage.Then(keyed, exclusive(rt, "four", echo())))
	contexts := make([]context.Context, operations)
	for n := range contexts {
		contexts[n] = context.WithValue(bg, secretKey{}, n) //nolint:fatcontext // each wraps bg
	}
	for name, f := range map[string]struct {
		flow
		allocations float64
	}{
		"one stage": {one, 1}, "shared stages": {stage.Then(one, stage.Then(one, one)), 1}, "four stages": {four, 4}, "Ordered": {stage.Ordered(four), 4},
		"Batch": {stage.Exclusive(rt, "batch", batching(func(context.Context, []int) error { return nil }), stage.Config{MaxCohort: 1}), 2},
	} {
		var wg sync.WaitGroup
		done := func(int, error) { wg.Done() }
		for form, submit := range map[string]func(int){
			"Send": func(n int) { wg.Add(1); wantOK(t, f.Send(contexts[n], n, done)) },
			"Call": func(n int) { _, err := f.Call(contexts[n], n); wantOK(t, err) },
		} {
			each := testing.AllocsPerRun(3, func() {
				for n := range operations {
					submit(n)
				}
				wg.Wait()
			}) / operations
			if each-f.allocations >= 0.05 {
				t.Errorf("%s, %s: %.3f allocations each, want at most %v", form, name, each, f.allocations)
			}
		}
	}
}

func TestAnIdleFlowKeepsOnlyItsSpareRecords(t *testing.T) {
	const burst = 4096
	type big [1024]byte
	for _, spare := range []int{0, burst} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			l := newLatch(t)
			f := stage.Exclusive(rt, "big", stage.Each(func(context.Context, big) (bool, error) { l.wait(); return true, nil }), stage.Config{SpareRecords: spare})
			before := heapNow()
			for range burst {
				wantOK(t, f.Send(bg, big{}, nil))
			}
			l.open()
			pass(soon)
			if kept := int(heapNow()-before) / len(big{}); kept < spare || kept > 2*spare+burst/4 {
				t.Errorf("SpareRecords %d: about %d were kept", spare, kept)
			}
		})
	}
}

func TestFinishedOperationsLetGoOfTheirValues(t *testing.T) {
	type value [64]byte
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var made trace[weak.Pointer[value]]
		fresh := func(n int) *value {
			v := &value{byte(n)}
			made.add(weak.Make(v))
			return v
		}
		first := stage.Shared(rt, "first", stage.Each(func(_ context.Context, v *value) (*value, error) { return fresh(int(v[0])), nil }), stage.Config{})
		f := stage.Then(first, stage.Exclusive(rt, "second", stage.Batch(func(_ context.Context, in []*value, out []stage.Result[*value]) error {
			for i, v := range in {
				if out[i].Value = fresh(0); v[0]%2 == 1 {
					out[i].Err = errBoom
				}
			}
			return nil
		}), stage.Config{}))
		for n := range 10 {
			wantOK(t, f.Send(bg, fresh(n), nil))
			wantOK(t, f.Send(bg, fresh(n), func(*value, error) {}))
			_, _ = f.Call(bg, fresh(n))
		}
		pass(soon)
		runtime.GC()
		for _, p := range made.take() {
			wantEqual(t, "a value is still held", p.Value() != nil, false)
		}
	})
}

func TestMemoryLevelsOff(t *testing.T) {
	const operations = 20_000
	for name, build := range map[string]func(*stage.Runtime) func(n int) error{
		"with distinct keys, classes and tenants": func(rt *stage.Runtime) func(int) error {
			disk := shared(rt, "disk", sleep(ms))
			f := byTens(rt, "cache", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, disk, n) }), stage.Config{})
			return func(n int) error {
				_, err := f.Call(waggle.With(bg, waggle.Work{Class: fmt.Sprint(n), Tenant: fmt.Sprint(n)}), 10*n)
				return err
			}
		},
		"with nested calls on derived contexts": func(rt *stage.Runtime) func(int) error {
			inner := shared(rt, "inner", echo())
			f := shared(rt, "outer", stage.Each(func(ctx context.Context, n int) (int, error) {
				return inner.Call(waggle.With(ctx, waggle.Work{Class: "query"}), n)
			}))
			return func(n int) error { _, err := f.Call(bg, n); return err }
		},
		"with handlers that watch their contexts": func(rt *stage.Runtime) func(int) error {
			f := shared(rt, "watch", stage.Each(func(ctx context.Context, n int) (int, error) { ctx.Done(); return n, nil }))
			return func(n int) error {
				ctx, cancel := context.WithCancel(bg)
				defer cancel()
				_, err := f.Call(ctx, n)
				return err
			}
		},
		"with flows joined and ordered afresh": func(rt *stage.Runtime) func(int) error {
			a, b := shared(rt, "a", echo()), exclusive(rt, "b", echo())
			return func(n int) (err error) {
				if n%10 == 0 {
					_, err = stage.Ordered(stage.Then(a, b)).Call(bg, n)
				}
				return err
			}
		},
	} {
		// On the real clock, a stage's tables would fill whenever the machine made it look slow.
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				operation := build(rt)
				heapAfter := func(from int) int64 {
					var callers sync.WaitGroup
					for caller := range 4 {
						callers.Go(func() {
							for n := caller; n < operations; n += 4 {
								wantOK(t, operation(from+n))
							}
						})
					}
					callers.Wait()
					return heapNow()
				}
				if before, after := heapAfter(0), heapAfter(operations); after-before > 16*operations {
					t.Errorf("each operation left %d bytes behind", (after-before)/operations)
				}
			})
		})
	}
}

func TestAWaitingParentIsSmall(t *testing.T) {
	const parents = 50_000
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		disk := exclusive(rt, "disk", newLatch(t).holding(0))
		f := shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, disk, n) }))
		before := heapNow()
		for n := range parents {
			wantOK(t, f.Send(bg, 0, nil))
			if n%1000 == 0 {
				pass(0) // or the spare room in queues would depend on how far the sender got ahead
			}
		}
		pass(soon)
		if each := (heapNow() - before) / parents; each >= 512 {
			t.Errorf("%d bytes for each parent and its child", each)
		}
	})
}

// Under the dance, as with a Tracer, each operation notes when it was queued.
func TestAnOperationThatWaitsByItselfIsSmall(t *testing.T) {
	const operations = 2000
	bubble(t, stage.RuntimeConfig{Dance: stage.PublishedDance()}, func(t *testing.T, rt *stage.Runtime) {
		f, before := exclusive(rt, "held", newLatch(t).holding(0)), heapNow()
		for n := range operations {
			wantOK(t, f.Send(bg, n, nil))
			pass(time.Microsecond)
		}
		if each := (heapNow() - before) / operations; each > 1000 {
			t.Errorf("%d bytes for each", each)
		}
	})
}
