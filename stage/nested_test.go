package stage_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/stage"
)

func TestOneWorkerIsEnoughForNestedCalls(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1, Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		var running gauge
		work := do(func(int) { running.stay(ms) })
		others := []flow{shared(rt, "a", work), exclusive(rt, "b", work), byTens(rt, "c", work, stage.Config{})}
		inTurn := shared(rt, "in turn", stage.Each(func(ctx context.Context, n int) (sum int, err error) {
			for _, f := range others {
				got, err := f.Call(ctx, n)
				wantOK(t, err)
				running.stay(ms)
				sum += got
			}
			return sum, nil
		}))
		atOnce := shared(rt, "at once", stage.Each(func(ctx context.Context, n int) (int, error) {
			var wg sync.WaitGroup
			for i := range 100 {
				wg.Go(func() {
					_, err := others[i%3].Call(ctx, n)
					wantOK(t, err)
				})
			}
			wg.Wait()
			return n, nil
		}))
		a, b := send(bg, t, inTurn, 1), send(bg, t, atOnce, 2)
		a.is(3)
		b.is(2)
		wantEqual(t, "most handlers at work", running.most(), 1)
	})
}

func TestStagesMayCallEachOtherWithFullQueues(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1, Room: 2}, func(t *testing.T, rt *stage.Runtime) {
		var a, b flow
		bounce := func(to *flow) handler {
			return stage.Each(func(ctx context.Context, hops int) (int, error) {
				if time.Sleep(ms); hops == 0 {
					return 0, nil
				}
				n, err := to.Call(ctx, hops-1)
				return n + 1, err
			})
		}
		a, b = shared(rt, "a", bounce(&b)), shared(rt, "b", bounce(&a))
		var all []*outcome
		for range 5 {
			all = append(all, call(bg, t, a, 4), call(bg, t, b, 4))
		}
		wantEchoes(all...)
	})
}

func TestStagesMaySendToEachOtherWithFullQueues(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1, Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		var a, b flow
		var leaves trace[int]
		fork := func(to *flow) handler {
			return stage.Each(func(ctx context.Context, depth int) (int, error) {
				if depth == 0 {
					leaves.add(0)
					return 0, nil
				}
				wantOK(t, to.Send(ctx, depth-1, nil))
				return 0, to.Send(ctx, depth-1, nil)
			})
		}
		a, b = exclusive(rt, "a", fork(&b)), exclusive(rt, "b", fork(&a))
		send(bg, t, a, 6).is(0)
		wantOK(t, closeWithin(rt, forever))
		wantEqual(t, "leaves", len(leaves.take()), 64)
	})
}

func TestAHandlersSendWaitsForRoomDownstream(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 2, Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		sink := exclusive(rt, "sink", l.holding(1))
		source := shared(rt, "source", stage.Each(func(ctx context.Context, n int) (int, error) { return n, sink.Send(ctx, n, nil) }))
		send(bg, t, source, 1).is(1)
		second := send(bg, t, source, 2)
		second.stillWaits()
		call(bg, t, shared(rt, "other", echo()), 3).is(3) // on the worker that it gave up
		l.open()
		second.is(2)
	})
}

func TestACallbackMayCallWithOneWorker(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1, Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		f := exclusive(rt, "work", echo())
		inner := newOutcome(t, 2)
		wantOK(t, f.Send(bg, 1, func(int, error) { inner.set(f.Call(bg, 2)) }))
		inner.is(2).by(soon)
	})
}

func TestRuntimesMayCallEachOther(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
		back := shared(rt, "back", echo())
		there := shared(newRuntime(t, stage.RuntimeConfig{Workers: 1}), "there", calling(&back))
		call(bg, t, shared(rt, "here", calling(&there)), 1).is(1)
	})
}

func TestAWaitThatCanNeverEndFailsAtOnce(t *testing.T) {
	for cycle, build := range map[string]func(rt *stage.Runtime, f *flow) flow{
		"self -> self": func(rt *stage.Runtime, f *flow) flow { return exclusive(rt, "self", calling(f)) },
		"key -> key":   func(rt *stage.Runtime, f *flow) flow { return byTens(rt, "key", calling(f), stage.Config{}) },
		"limited -> limited": func(rt *stage.Runtime, f *flow) flow {
			return stage.Shared(rt, "limited", calling(f), stage.Config{Limit: 3})
		},
		"a -> b -> a": func(rt *stage.Runtime, f *flow) flow {
			b := shared(rt, "b", calling(f))
			return exclusive(rt, "a", calling(&b))
		},
		"last -> last": func(rt *stage.Runtime, f *flow) flow {
			return stage.Then(shared(rt, "first", echo()), exclusive(rt, "last", calling(f)))
		},
		"upstream -> upstream": func(rt *stage.Runtime, f *flow) flow { // its Call may not pass its Send
			return stage.Then(shared(rt, "upstream", stage.Each(func(ctx context.Context, n int) (int, error) {
				if n == 0 {
					return f.Call(ctx, 1)
				}
				return n, nil
			})), exclusive(rt, "ordered", echo()))
		},
		"batch -> batch": func(rt *stage.Runtime, f *flow) flow {
			return exclusive(rt, "batch", stage.Batch(func(ctx context.Context, _ []int, _ []stage.Result[int]) error {
				_, err := f.Call(ctx, 0)
				return err
			}))
		},
		"parent -> parent": func(rt *stage.Runtime, f *flow) flow {
			return byTens(rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
				return joinOne(op, *f, n)
			}), stage.Config{})
		},
	} {
		t.Run(cycle, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				var f flow
				f = build(rt, &f)
				for range 2 { // and the stage is none the worse
					o := send(bg, t, f, 0).fails(stage.ErrCycle, stage.ErrOutcomeUnknown)
					if o.by(0); o.err == nil || !strings.Contains(o.err.Error(), cycle) {
						t.Errorf("the error does not name the cycle: %v", o.err)
					}
				}
			})
		})
	}
}

func TestOfTwoStagesThatWaitForEachOtherOneFails(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var a, b flow
		callAfter := func(d time.Duration, to *flow) handler {
			return stage.Each(func(ctx context.Context, n int) (int, error) {
				if n == 0 {
					return 0, nil
				}
				time.Sleep(d)
				return to.Call(ctx, 0)
			})
		}
		a, b = exclusive(rt, "a", callAfter(ms, &b)), exclusive(rt, "b", callAfter(2*ms, &a))
		first, second := send(bg, t, a, 1), send(bg, t, b, 1)
		second.fails(stage.ErrCycle, stage.ErrOutcomeUnknown).by(2 * ms)
		first.is(0)
	})
}

func TestAWaitThatCanEndIsNoCycle(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var f flow
		f = stage.Shared(rt, "limited", stage.Each(func(ctx context.Context, n int) (int, error) {
			if n == 1 {
				return f.Call(ctx, 2)
			}
			time.Sleep(time.Second)
			return n, nil
		}), stage.Config{Limit: 2})
		all := sendAll(t, f, 0, 1) // the stage is full, but 0 will finish
		all[0].is(0)
		all[1].is(2)
	})
}

func TestAKeptContextMayCallItsOwnStageLater(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		kept := make(chan context.Context, 3)
		f := exclusive(rt, "only", stage.Each(func(ctx context.Context, n int) (int, error) {
			kept <- ctx
			time.Sleep(time.Second)
			return n, nil
		}))
		call(bg, t, f, 1).is(1)
		wantEchoes(call(bg, t, f, 2), call(<-kept, t, f, 3))
	})
}

func TestAFinishedHandlersContextIsNotMistakenForItsNeighbours(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
		start, l := newLatch(t), newLatch(t)
		kept := make(chan context.Context, 1)
		f := exclusive(rt, "only", stage.Each(func(ctx context.Context, n int) (int, error) {
			switch n {
			case 0:
				start.wait()
			case 1:
				kept <- ctx
			case 2:
				l.wait()
			}
			return n, nil
		}))
		warm(t, f)
		send(bg, t, f, 0)
		pass(0)
		first := sendAll(t, f, 1, 2)[0] // one cohort
		start.open()
		first.is(1)
		late := call(<-kept, t, f, 3)
		l.open()
		late.is(3)
	})
}

func TestAnOrderedCallbackMayUseItsOwnFullFlow(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 2}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Ordered(shared(rt, "work", sleep(ms)))
		again := newOutcome(t, 9)
		wantOK(t, f.Send(bg, 0, func(int, error) {
			time.Sleep(soon) // the sender fills the room meanwhile
			again.set(9, f.Send(expiring(t, time.Minute), 9, nil))
		}))
		sendAll(t, f, 1, 2)
		again.is(9)
	})
}

func TestAFinishedChildsContextIsNotMistakenForItsSiblings(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
		l, kept := newLatch(t), make(chan context.Context, 1)
		child := shared(rt, "child", stage.Each(func(ctx context.Context, n int) (int, error) {
			switch n {
			case 1:
				kept <- ctx
			case 2:
				l.wait()
			}
			return n, nil
		}))
		warm(t, child)
		parent := exclusive(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
			if n == 0 {
				stage.Spawn(op, child, 1)
				stage.Spawn(op, child, 2)
			}
			return op.Done(n, nil)
		}))
		send(bg, t, parent, 0)
		pass(soon)
		late := call(<-kept, t, parent, 3)
		late.stillWaits()
		l.open()
		late.is(3)
	})
}

func TestCallbacksOfTwoFullFlowsMaySendToEachOther(t *testing.T) {
	for name, order := range map[string]func(flow) flow{"plain": func(f flow) flow { return f }, "Ordered": stage.Ordered[int, int]} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{Room: 2, Workers: 2}, func(t *testing.T, rt *stage.Runtime) {
				flows := []flow{order(shared(rt, "a", echo())), order(shared(rt, "b", echo()))}
				ctx := expiring(t, time.Minute)
				for i, f := range flows {
					go func() {
						for range 10 {
							wantOK(t, f.Send(ctx, 0, func(int, error) {
								time.Sleep(soon)
								wantOK(t, flows[1-i].Send(ctx, 0, func(int, error) {}))
							}))
						}
					}()
				}
				pass(2 * time.Minute)
			})
		})
	}
}
