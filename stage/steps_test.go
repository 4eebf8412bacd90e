package stage_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// joinOne spawns one child, and ends with its result.
func joinOne(op *stage.Op[int], f flow, n int) stage.Next {
	child := stage.Spawn(op, f, n)
	return op.Join(func() stage.Next { return op.Done(child.Result()) })
}

func stepping(fn func(op *stage.Op[int], n int) stage.Next) handler {
	return stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next { return fn(op, n) })
}

func TestAParentGetsEachChildsOutcome(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		slow := shared(rt, "slow", sleep(time.Second))
		fragile := exclusive(rt, "fragile", stage.Each(crashOnOneAndTwo))
		text := stage.Shared(rt, "text", stage.Each(func(_ context.Context, s string) (string, error) { return s + "!", nil }), stage.Config{})
		parent := shared(rt, "parent", stepping(func(op *stage.Op[int], _ int) stage.Next {
			var children []*stage.Child[int]
			for n := range 100 { // children need no place
				children = append(children, stage.Spawn(op, slow, n))
			}
			crashed, shouted := stage.Spawn(op, fragile, 1), stage.Spawn(op, text, "hi")
			return op.Join(func() stage.Next {
				for want, c := range children {
					n, err := c.Result()
					wantOK(t, err)
					wantEqual(t, "result", n, want)
				}
				_, err := crashed.Result()
				if e, ok := errors.AsType[*stage.Error](err); !ok || e.Stage != "fragile" || !errors.Is(err, errBoom) {
					t.Errorf("the crashed child gave %v", err)
				}
				s, err := shouted.Result()
				return op.Done(len(s), err)
			})
		}))
		call(bg, t, parent, 0).is(3).by(time.Second)
	})
}

func TestWaitingParentsHoldNoWorker(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		disk := exclusive(rt, "disk", do(func(int) { l.wait() }))
		all := sendAll(t, shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, disk, n) })), upTo(2000)...)
		pass(soon)
		s := rt.Stats()
		wantEqual(t, "busy workers", s.Running, 1)
		wantEqual(t, "children that wait", s.Stages[0].Waiting, 1999)
		if s.Workers > 200 {
			t.Errorf("%d goroutines", s.Workers)
		}
		l.open()
		wantEchoes(all...)
	})
}

func TestAParentHoldsItsKeyButNotItsPartition(t *testing.T) {
	for _, cohorts := range []bool{false, true} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			l := newLatch(t)
			disk := shared(rt, "disk", l.holding(10))
			var steps trace[int] // a first step as n, and a second as -n
			f := byTens(rt, "cache", stepping(func(op *stage.Op[int], n int) stage.Next {
				if steps.add(n); n != 10 && n != 12 {
					return op.Done(n, nil)
				}
				stage.Spawn(op, disk, n)
				return op.Join(func() stage.Next { steps.add(-n); return op.Done(n, nil) })
			}), stage.Config{Partitions: 1})
			if cohorts {
				warm(t, f)
				steps.take()
			}
			all := append(sendAll(t, f, 10, 11, 20, 12), send(within(ms), t, f, 13), call(bg, t, f, 14))
			send(expiring(t, ms), t, f, 15).fails(context.DeadlineExceeded).by(soon)
			steps.want(t, 10, 20)
			l.open()
			wantEchoes(all...)
			steps.want(t, -10, 11, 12, -12, 13, 14)
		})
	}
}

func TestAParentResumesInItsOwnPartition(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		child := shared(rt, "child", sleep(ms))
		var inside gauge
		f := byTens(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
			inside.stay(ms)
			stage.Spawn(op, child, n)
			return op.Join(func() stage.Next { inside.stay(5 * ms); return op.Done(n, nil) })
		}), stage.Config{Partitions: 1})
		wantEchoes(sendAll(t, f, 10, 20, 30, 40, 50)...)
		wantEqual(t, "most steps at once", inside.most(), 1)
	})
}

func TestAnExclusiveStageIsAllOneKey(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var children gauge
		child := shared(rt, "child", do(func(int) { children.stay(ms) }))
		f := exclusive(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, child, n) }))
		wantEchoes(sendAll(t, f, 10, 20, 30)...)
		wantEqual(t, "most children at once", children.most(), 1)
	})
}

func TestStepsCanLoopWithoutKeepingUrgentWorkOut(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1, Processors: 1}, func(t *testing.T, rt *stage.Runtime) {
		var others atomic.Int64
		work := shared(rt, "work", echo())
		warm(t, work)
		f := shared(rt, "loop", stepping(func(op *stage.Op[int], rounds int) stage.Next {
			send(bg, t, shared(rt, "other", do(func(int) { others.Add(1) })), 0)
			time.Sleep(time.Microsecond) // until that waits for the only worker
			sum := 0
			var loop func() stage.Next
			loop = func() stage.Next {
				if rounds == 0 {
					wantEqual(t, "other work run meanwhile", others.Load(), 1)
					return op.Done(sum, nil)
				}
				if rounds--; rounds%2 == 0 {
					return op.Join(loop) // with no child to wait for
				}
				child := stage.Spawn(op, work, 1)
				return op.Join(func() stage.Next {
					n, _ := child.Result()
					sum += n
					return loop()
				})
			}
			return loop()
		}))
		call(within(time.Hour), t, f, 4000).is(2000)
	})
}

func TestAPartitionedStageMayRecurseOnOtherKeys(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 1}, func(t *testing.T, rt *stage.Runtime) {
		var fib flow
		known := map[int]int{0: 0, 1: 1}
		fib = stage.Partitioned(rt, "fib", func(n int) int { return n }, func(stage.Partition) handler {
			return stepping(func(op *stage.Op[int], n int) stage.Next {
				if v, ok := known[n]; ok {
					return op.Done(v, nil)
				}
				a, b := stage.Spawn(op, fib, n-1), stage.Spawn(op, fib, n-2)
				return op.Join(func() stage.Next {
					x, errA := a.Result()
					y, errB := b.Result()
					known[n] = x + y
					return op.Done(x+y, errors.Join(errA, errB))
				})
			})
		}, stage.Config{Partitions: 1})
		call(bg, t, fib, 40).is(102_334_155)
	})
}

func TestPassBranchesAndFreesTheKey(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		branches := []flow{shared(rt, "even", l.holding(10)), shared(rt, "odd", stage.Each(func(context.Context, int) (int, error) { return 0, errBoom }))}
		route := byTens(rt, "route", stepping(func(op *stage.Op[int], n int) stage.Next { return stage.Pass(op, branches[n%2], n) }), stage.Config{})
		f := stage.Then(route, shared(rt, "negate", stage.Each(func(_ context.Context, n int) (int, error) { return -n, nil })))
		all := sendAll(t, f, 10, 11, 12)
		all[1].fails(errBoom)
		all[2].is(-12)
		l.open()
		all[0].is(-10)
	})
}

func TestAPassFromAStatefulStageRunsRegardless(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		rest := stage.Then(shared(rt, "slow", sleep(time.Minute)), shared(rt, "last", echo()))
		passOn := stepping(func(op *stage.Op[int], n int) stage.Next { return stage.Pass(op, rest, n) })
		send(expiring(t, time.Second), t, exclusive(rt, "stateful", passOn), 1).is(1)
		send(expiring(t, time.Second), t, shared(rt, "stateless", passOn), 1).fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
	})
}

func TestChildrenInheritTargetDeadlineAndTenant(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		child := shared(rt, "child", stage.Each(func(ctx context.Context, n int) (int, error) {
			target, _ := waggle.Target(ctx)
			deadline, _ := ctx.Deadline()
			wantEqual(t, "target", time.Until(target), time.Second)
			wantEqual(t, "deadline", time.Until(deadline), time.Minute)
			wantEqual(t, "work", waggle.From(ctx), waggle.Work{Within: time.Second, Tenant: "acme"})
			return n, nil
		}))
		parent := shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, child, n) }))
		call(waggle.With(expiring(t, time.Minute), waggle.Work{Class: "report", Within: time.Second, Tenant: "acme"}), t, parent, 1).is(1)
	})
}

func TestChildrenGoByTheirParentsTargets(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		s := newContest(rt, stage.Config{})
		parent := shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next { return joinOne(op, s.flow, n) }))
		s.order(t, func() {
			for _, n := range []int{3, 1, 2} {
				call(within(time.Duration(n)*time.Second), t, parent, n)
			}
		}).want(t, 1, 2, 3)
	})
}

func TestChildrenAreCancelledAndTheirParentResumes(t *testing.T) {
	for name, c := range map[string]struct {
		committed         bool
		deadline, timeout time.Duration
	}{
		"by the caller":                  {false, time.Second, 0},
		"by the timeout of their parent": {false, time.Hour, time.Second},
		"by that timeout, after state":   {true, time.Hour, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				disk := stage.Shared(rt, "disk", stage.Each(untilDone), stage.Config{Limit: 1})
				f := stage.Shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
					running, waiting := stage.Spawn(op, disk, n), stage.Spawn(op, disk, n)
					return op.Join(func() stage.Next {
						_, err := running.Result()
						wantErr(t, err, context.DeadlineExceeded, stage.ErrOutcomeUnknown)
						if _, err = waiting.Result(); !errors.Is(err, context.DeadlineExceeded) { // it may just have begun
							t.Errorf("the child that waited gave %v", err)
						}
						return op.Done(n, nil)
					})
				}), stage.Config{Timeout: c.timeout})
				if c.committed {
					f = stage.Then(exclusive(rt, "state", echo()), f)
				}
				send(expiring(t, c.deadline), t, f, 1).is(1).by(time.Second + soon)
			})
		})
	}
}

func TestAfterAStatefulStageChildrenRunRegardlessToo(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Hour} {
		bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
			disk := stage.Shared(rt, "disk", stage.Each(func(ctx context.Context, n int) (int, error) {
				time.Sleep(time.Minute)
				return n, ctx.Err()
			}), stage.Config{Limit: 1})
			save := stage.Shared(rt, "save", stepping(func(op *stage.Op[int], n int) stage.Next {
				return joinOne(op, disk, n)
			}), stage.Config{Timeout: timeout})
			f, ctx := stage.Then(exclusive(rt, "stock", echo()), save), expiring(t, time.Second)
			wantEchoes(send(ctx, t, f, 1), send(ctx, t, f, 2))
		})
	}
}

func TestDoneWaitsForChildrenThatWereNotJoined(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		child := shared(rt, "child", sleep(time.Second))
		f := shared(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
			stage.Spawn(op, child, n)
			return op.Done(n, nil)
		}))
		wantEqual(t, "time taken", call(bg, t, f, 1).is(1).took, time.Second)
	})
}

func TestAMistakeInAStepFailsItsOperationAndFreesItsKey(t *testing.T) {
	for want, mistake := range map[string]func(op *stage.Op[int], child, foreign flow) stage.Next{
		"zero Next":   func(*stage.Op[int], flow, flow) stage.Next { return stage.Next{} },
		"before Join": func(op *stage.Op[int], child, _ flow) stage.Next { return op.Done(stage.Spawn(op, child, 0).Result()) },
		"Join needs":  func(op *stage.Op[int], _, _ flow) stage.Next { return op.Join(nil) },
		"another runtime": func(op *stage.Op[int], _, foreign flow) stage.Next {
			return joinOne(op, foreign, 0)
		},
		"boom": func(op *stage.Op[int], child, _ flow) stage.Next {
			stage.Spawn(op, child, 0)
			return op.Join(func() stage.Next { panic(errBoom) })
		},
	} {
		t.Run(want, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				child, foreign := shared(rt, "child", echo()), shared(newRuntime(t, stage.RuntimeConfig{}), "foreign", echo())
				all := sendAll(t, exclusive(rt, "parent", stepping(func(op *stage.Op[int], n int) stage.Next {
					if n == 0 {
						return mistake(op, child, foreign)
					}
					return op.Done(n, nil)
				})), 0, 1)
				if err := all[0].wait().err; err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
				all[1].is(1)
			})
		})
	}
}

func TestAnOperationThatPassesItselfOnKeepsOneRecord(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var f flow
		f = shared(rt, "hop", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
			if n == 0 {
				return op.Done(rt.Stats().InProgress, nil)
			}
			return stage.Pass(op, f, n-1)
		}))
		if held := call(bg, t, f, 1000).wait().value; held > 10 {
			t.Errorf("%d records were in use after 1,000 passes", held)
		}
	})
}
