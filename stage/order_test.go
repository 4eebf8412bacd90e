package stage_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A job is a piece of work whose length its caller knows.
type job struct{ within, length time.Duration }

func (j job) context() context.Context {
	return waggle.With(bg, waggle.Work{Within: j.within, Length: j.length})
}

// modifiedDueDate returns the order in which ASETS runs jobs that come at time zero, once the first has started.
func modifiedDueDate(jobs []job) []int {
	order, now := []int{0}, jobs[0].length
	for left := upTo(len(jobs))[1:]; len(left) > 0; {
		due := func(i int) time.Duration { return max(jobs[i].within, now+jobs[i].length) }
		next := slices.MinFunc(left, func(a, b int) int { return cmp.Compare(due(a), due(b)) })
		left = slices.DeleteFunc(left, func(i int) bool { return i == next })
		order, now = append(order, next), now+jobs[next].length
	}
	return order
}

func TestCallsGoInASETSOrderWhereverTheyWait(t *testing.T) {
	for place, c := range map[string]struct {
		workers, stages int
		declare         func(*stage.Runtime, string, handler) flow
	}{
		"at an exclusive stage": {0, 1, exclusive},
		"at a partition": {0, 1, func(rt *stage.Runtime, name string, h handler) flow {
			return byTens(rt, name, h, stage.Config{Partitions: 1})
		}},
		"at a limit": {0, 1, func(rt *stage.Runtime, name string, h handler) flow {
			return stage.Shared(rt, name, h, stage.Config{Limit: 1})
		}},
		"for a worker":                 {1, 1, shared},
		"for a worker, in many stages": {1, 12, shared},
	} {
		t.Run(place, func(t *testing.T) {
			for seed := range uint64(20) {
				r := rand.New(rand.NewPCG(seed, 2))
				jobs := make([]job, 12) // over before any is old enough to count as starving
				for i, slot := range r.Perm(len(jobs)) {
					jobs[i] = job{time.Duration(1+3*slot) * ms, ms + time.Duration(r.Int64N(int64(4*ms)))}
				}
				bubble(t, stage.RuntimeConfig{Workers: c.workers}, func(t *testing.T, rt *stage.Runtime) {
					l := newLatch(t)
					var ran trace[int]
					flows := make([]flow, c.stages)
					for i := range flows {
						flows[i] = c.declare(rt, "work", do(func(n int) {
							l.wait()
							ran.add(n)
							time.Sleep(jobs[n].length)
						}))
					}
					for n, j := range jobs { // the first starts at once, and the others wait
						call(j.context(), t, flows[n%len(flows)], n)
					}
					l.open()
					pass(time.Second)
					ran.want(t, modifiedDueDate(jobs)...)
				})
			}
		})
	}
}

// A contest is a stage at which work is made to wait, to see what goes first.
type contest struct {
	flow
	ran     trace[int]
	release chan struct{}
}

const blocker = -2

// newContest returns an exclusive stage that takes n milliseconds for input n.
func newContest(rt *stage.Runtime, c stage.Config) *contest {
	s := &contest{release: make(chan struct{})}
	s.flow = stage.Exclusive(rt, "contested", do(func(n int) {
		if n == blocker {
			<-s.release
			return
		}
		s.ran.add(n)
		time.Sleep(time.Duration(n) * ms)
	}), c)
	return s
}

// order returns the order in which the stage runs what submit leaves waiting there.
func (s *contest) order(t *testing.T, submit func()) *trace[int] {
	s.ran.take()
	call(waggle.With(bg, waggle.Work{Class: "blocker"}), t, s.flow, blocker)
	submit()
	pass(0)
	s.release <- struct{}{}
	pass(time.Minute)
	return &s.ran
}

func TestLengthsAreLearnedByClass(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		s := newContest(rt, stage.Config{})
		class := func(n int, within time.Duration) context.Context {
			return waggle.With(bg, waggle.Work{Class: fmt.Sprint(n), Within: within})
		}
		for _, n := range []int{5, 10, 20} {
			call(class(n, 0), t, s.flow, n).is(n)
		}
		for _, within := range []time.Duration{ms, 0} { // all late, and then with the default targets
			s.order(t, func() {
				for _, n := range []int{20, 5, 10} {
					call(class(n, within), t, s.flow, n)
				}
			}).want(t, 5, 10, 20)
		}
	})
}

func TestADeadlineTightensTheDefaultTarget(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		s := newContest(rt, stage.Config{})
		s.order(t, func() {
			call(within(11*ms), t, s.flow, 1)
			call(bg, t, s.flow, 2) // 10 ms
			call(expiring(t, 9*ms), t, s.flow, 3)
		}).want(t, 3, 2, 1)
	})
}

func TestUrgencyCountsAllThatRemains(t *testing.T) {
	for name, longer := range map[string]func(rt *stage.Runtime, first, rest flow) flow{
		"of the flow": func(_ *stage.Runtime, first, rest flow) flow { return stage.Then(first, rest) },
		"of the parent's flow": func(rt *stage.Runtime, first, rest flow) flow {
			return stage.Then(shared(rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
				return joinOne(op, first, n)
			})), rest)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				s := newContest(rt, stage.Config{})
				long := longer(rt, s.flow, shared(rt, "rest", sleep(100*ms)))
				call(bg, t, long, 1).is(1)
				// The long one cannot finish before 100 ms, whatever its target.
				s.order(t, func() {
					call(within(20*ms), t, long, 1)
					call(within(200*ms), t, s.flow, 2)
					call(within(50*ms), t, s.flow, 3)
				}).want(t, 3, 1, 2)
			})
		})
	}
}

func TestAFreedPlaceGoesToTheMostUrgent(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 1}, func(t *testing.T, rt *stage.Runtime) {
		s := newContest(rt, stage.Config{})
		s.order(t, func() {
			for _, n := range []int{3, 1, 2} {
				call(within(time.Duration(n)*time.Second), t, s.flow, n)
			}
		}).want(t, 1, 2, 3)
	})
}

func TestUrgentWorkPassesNoEarlierSendButLendsItsUrgency(t *testing.T) {
	for name, submit := range map[string]func(context.Context, *testing.T, flow, int) *outcome{"Send": send, "Call": call} {
		t.Run(name, func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				s := newContest(rt, stage.Config{})
				s.order(t, func() {
					call(within(time.Second), t, s.flow, 1)
					send(within(time.Hour), t, s.flow, 2)
					send(within(time.Minute), t, s.flow, 3)
					submit(within(soon), t, s.flow, 4)
				}).want(t, 2, 3, 4, 1)
			})
		})
	}
}

func TestUnorderedSendsGoByUrgency(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		s := newContest(rt, stage.Config{Unordered: true})
		s.order(t, func() {
			send(within(time.Hour), t, s.flow, 1)
			send(within(soon), t, s.flow, 2)
		}).want(t, 2, 1)
	})
}

func TestASendStalledUpstreamHoldsLaterWork(t *testing.T) {
	for _, unordered := range []bool{false, true} {
		t.Run(fmt.Sprint("Unordered=", unordered), func(t *testing.T) {
			bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
				l := newLatch(t)
				var ran trace[int]
				keyed := byTens(rt, "keyed", do(ran.add), stage.Config{Unordered: unordered})
				f := stage.Then(shared(rt, "stalls", l.holding(10)), keyed)
				for _, n := range []int{10, 11} {
					send(bg, t, f, n)
					pass(soon)
				}
				call(bg, t, f, 12)
				pass(soon)
				call(bg, t, keyed, 13).is(13) // another flow
				l.open()
				if pass(soon); unordered {
					ran.want(t, 11, 12, 13, 10)
				} else {
					ran.want(t, 13, 10, 11, 12)
				}
			})
		})
	}
}

func TestASendStalledInAKeyedFlowHoldsOnlyItsOwnKey(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		var ran trace[int]
		stalls := stage.Keyed(shared(rt, "stalls", l.holding(10)), func(n int) int { return n / 10 })
		f := stage.Then(stalls, exclusive(rt, "in order", do(ran.add)))
		held := append(sendAll(t, f, 10, 11), call(bg, t, f, 12))
		send(bg, t, f, 20).is(20)
		call(bg, t, f, 21).is(21)
		held[1].stillWaits()
		l.open()
		wantEchoes(held...)
		ran.want(t, 20, 21, 10, 11, 12)
	})
}

func TestAStalledCallHoldsNothing(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(shared(rt, "stalls", newLatch(t).holding(0)), exclusive(rt, "save", echo()))
		call(bg, t, f, 0)
		wantEchoes(call(bg, t, f, 1), send(bg, t, f, 2))
	})
}

func TestASendThatFailsUpstreamReleasesThoseBehindIt(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(shared(rt, "stalls", stage.Each(func(ctx context.Context, n int) (int, error) {
			if n == 0 {
				return untilDone(ctx, n)
			}
			return crashOnOneAndTwo(ctx, n)
		})), exclusive(rt, "save", echo()))
		head, crashed, behind := send(expiring(t, time.Second), t, f, 0), send(bg, t, f, 1), send(bg, t, f, 3)
		send(expiring(t, ms), t, f, 4).fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown).by(soon)
		crashed.fails(errBoom).by(soon)
		head.fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
		behind.is(3).by(time.Second)
	})
}

// Under the real clock, with uneven keys, partitions move between processors.
func TestEachKeyKeepsItsOrderUnderLoad(t *testing.T) {
	const sends, keys = 30_000, 50
	type event struct{ key, number int }
	rt := newRuntime(t, stage.RuntimeConfig{Processors: 4, Room: 4096})
	jitter := stage.Shared(rt, "jitter", stage.Each(func(_ context.Context, e event) (event, error) {
		if e.number%1000 == 999 {
			time.Sleep(2 * ms)
		}
		return e, nil
	}), stage.Config{})
	var got, sent [keys]int // with no lock, so that the race detector sees any overlap
	count := stage.Partitioned(rt, "count", func(e event) int { return e.key }, func(stage.Partition) stage.Handler[event, event] {
		return stage.Each(func(_ context.Context, e event) (event, error) {
			wantEqual(t, "number", e.number, got[e.key])
			got[e.key] = e.number + 1
			return e, nil
		})
	}, stage.Config{Partitions: 8})
	f := stage.Then(jitter, count)
	r := rand.New(rand.NewPCG(17, 17))
	zipf, contexts := rand.NewZipf(r, 1.2, 1, keys-1), []context.Context{bg, bg, bg, within(ms), within(time.Hour)}
	for range sends {
		key := int(zipf.Uint64())
		wantOK(t, f.Send(contexts[r.IntN(len(contexts))], event{key, sent[key]}, nil))
		sent[key]++
	}
	wantOK(t, rt.Close(bg))
	wantEqual(t, "counts", got, sent)
}

func TestOrderedCallbacksComeOneAtATimeAndInOrder(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var working, calledBack gauge
		var order trace[int]
		f := stage.Ordered(shared(rt, "last first", do(func(n int) { working.stay(time.Duration(50-n) * ms) })))
		for n := range 50 {
			wantOK(t, f.Send(bg, n, func(n int, err error) {
				wantOK(t, err)
				order.add(n)
				calledBack.stay(5 * ms)
			}))
		}
		wantOK(t, rt.Close(bg))
		order.want(t, upTo(50)...)
		wantEqual(t, "most callbacks at once", calledBack.most(), 1)
		wantEqual(t, "most handlers at once", working.most(), 50)
	})
}

func TestAnOrderedFlowStopsAtItsFirstError(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var ran trace[int]
		plain := stage.Shared(rt, "work", stage.Each(func(_ context.Context, n int) (int, error) {
			if n == 1 {
				time.Sleep(ms)
				return 0, errBoom
			}
			time.Sleep(time.Second)
			ran.add(n)
			return n, nil
		}), stage.Config{Limit: 3})
		f := stage.Ordered(plain)
		all := sendAll(t, f, 0, 1, 2, 3)
		all[0].is(0) // it came before the error, though it finished after
		all[1].fails(errBoom)
		all[2].fails(stage.ErrStopped, stage.ErrOutcomeUnknown)
		all[3].fails(stage.ErrStopped)
		wantEqual(t, "3 ran", slices.Contains(ran.take(), 3), false)

		wantErr(t, f.Send(bg, 4, func(int, error) { t.Error("a refused Send had a callback") }), stage.ErrStopped)
		call(bg, t, f, 4).fails(stage.ErrStopped)
		wantEchoes(send(bg, t, plain, 5), send(bg, t, stage.Ordered(f), 6))
	})
}

func TestAnOrderedFlowBlamesTheEarliestFailure(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Ordered(shared(rt, "work", stage.Each(func(_ context.Context, n int) (int, error) {
			time.Sleep(time.Duration(n) * ms)
			return 0, errBoom
		})))
		all := sendAll(t, f, 20, 10)
		all[0].fails(errBoom)
		all[1].fails(stage.ErrStopped, stage.ErrOutcomeUnknown)
	})
}

func TestAFlowJoinedToAnOrderedOneIsOrdered(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		all := sendAll(t, stage.Then(stage.Ordered(shared(rt, "a", echo())), shared(rt, "b", l.holding(0))), 0, 1)
		all[1].stillWaits()
		l.open()
		wantEchoes(all...)
	})
}
