package stage_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func TestStatsTimeEachClassThroughItsWholeFlow(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(shared(rt, "a", sleep(time.Second)), exclusive(rt, "b", sleep(2*time.Second)))
		for _, class := range []string{"x", "y", "y"} { // their outcomes come after 3, 5 and 7 s
			ctx := waggle.With(bg, waggle.Work{Class: class, Within: 4 * time.Second})
			wantOK(t, f.Send(ctx, 0, func(int, error) { time.Sleep(time.Minute) }))
		}
		pass(time.Hour)
		s := rt.Stats()
		var got []string
		for _, c := range s.Classes {
			got = append(got, fmt.Sprintf("%s %v %.0f %.0f %d %.0f", c.Name, c.Length, c.Latency.Seconds, c.WaitSeconds, c.Late, c.TardySeconds))
		}
		wantEqual(t, "length, latency, wait, late and tardiness", fmt.Sprint(got), "[x 3s 3 0 0 0 y 3s 12 6 2 4]")
		wantEqual(t, "waits and work by stage", fmt.Sprintf("%.0f %.0f, %.0f %.0f",
			s.Stages[0].WaitSeconds, s.Stages[0].BusySeconds, s.Stages[1].WaitSeconds, s.Stages[1].BusySeconds), "0 3, 6 6")
		wantEqual(t, "counts", s.Counts, waggle.Counts{Arrived: 3, Accepted: 3, Finished: 3})
	})
}

func TestSampledOperationsAreStillSharedOutAmongTheirClasses(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f, rare := shared(rt, "fast", echo()), waggle.With(bg, waggle.Work{Class: "rare"})
		for range 10_000 {
			for _, ctx := range []context.Context{bg, bg, bg, rare} {
				wantOK(t, f.Send(ctx, 0, nil))
			}
		}
		pass(soon)
		s := rt.Stats()
		wantEqual(t, "timed in all", s.Latency.Count(), 40_000)
		if n := s.Classes[1].Latency.Count(); n < 7500 || n > 12_500 { // seven standard deviations
			t.Errorf("about %d were rare, want 10,000", n)
		}
	})
}

func TestStatsTellACallersDeadlineFromAStagesTimeout(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Shared(rt, "hung", stage.Each(untilDone), stage.Config{Timeout: time.Minute})
		send(expiring(t, time.Second), t, f, 0).fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
		pass(0)
		wantEqual(t, "cancelled", rt.Stats().Cancelled, 1)
		send(expiring(t, time.Hour), t, f, 0).fails(context.DeadlineExceeded, stage.ErrOutcomeUnknown)
		pass(0)
		wantEqual(t, "counts", rt.Stats().Counts, waggle.Counts{Arrived: 2, Accepted: 2, Cancelled: 1, Failed: 1})
	})
}

func TestACallbackThatCancelsDoesNotMakeATimeoutACancellation(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Shared(rt, "hung", stage.Each(untilDone), stage.Config{Timeout: time.Second})
		ctx, cancel := context.WithCancel(bg)
		wantOK(t, f.Send(ctx, 0, func(int, error) { cancel() }))
		pass(time.Minute)
		wantEqual(t, "counts", rt.Stats().Counts, waggle.Counts{Arrived: 1, Accepted: 1, Failed: 1})
	})
}

func TestAnErrorIsCountedWithoutCallingItsMethods(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "typed nil", stage.Each(func(_ context.Context, wait int) (int, error) {
			time.Sleep(time.Duration(wait))
			return 0, (*fs.PathError)(nil) // its Unwrap panics
		}))
		wantOK(t, f.Send(bg, 0, nil))
		wantOK(t, f.Send(expiring(t, time.Second), int(2*time.Second), nil))
		pass(time.Minute)
		wantEqual(t, "counts", rt.Stats().Counts, waggle.Counts{Arrived: 2, Accepted: 2, Failed: 1, Cancelled: 1})
	})
}

func wantWaiting(t *testing.T, rt *stage.Runtime, want string) {
	t.Helper()
	s := rt.Stats()
	wantEqual(t, "waiting in all, and at the first stage with its sum", fmt.Sprintf("%d %d %.0f", s.Waiting, s.Stages[0].Waiting, s.Stages[0].WaitSeconds), want)
}

func TestWorkBehindAStalledSendWaitsWhereThatStalls(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		f := stage.Then(shared(rt, "stalls", l.holding(0)), exclusive(rt, "in order", echo()))
		sendAll(t, f, 0, 1, 2)
		send(expiring(t, 5*time.Second), t, f, 3)
		pass(10 * time.Second)
		wantWaiting(t, rt, "2 2 25")
		l.open()
		pass(time.Minute)
		wantWaiting(t, rt, "0 0 25")
	})
}

func TestWorkWhoseKeyIsHeldCountsAsWaiting(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		var child flow
		parent := exclusive(rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
			return joinOne(op, child, n)
		}))
		l := newLatch(t)
		child = shared(rt, "child", l.holding(0))
		sendAll(t, parent, 0, 1, 2)
		send(expiring(t, 5*time.Second), t, parent, 3)
		pass(10 * time.Second)
		wantWaiting(t, rt, "2 2 25")
		l.open()
		pass(time.Minute)
		wantWaiting(t, rt, "0 0 25")
	})
}

func TestACallUnderAPermitIsDueByItsDefaultTarget(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f := shared(rt, "quick", echo())
		wantOK(t, waggle.NewGate(waggle.Config{}).Do(bg, func(ctx context.Context) error {
			time.Sleep(time.Second)
			send(ctx, t, f, 0).is(0) // nobody waits for it, so it has its own
			pass(0)
			wantEqual(t, "late after a Send", rt.Stats().Late, 0)
			call(ctx, t, f, 0).is(0)
			return nil
		}))
		wantEqual(t, "late after a Call", rt.Stats().Late, 1)
	})
}

func TestStatsHaveTheGraph(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		inner := exclusive(rt, "inner", echo())
		call(bg, t, stage.Then(shared(rt, "outer", calling(&inner)), shared(rt, "last", echo())), 1).is(1)
		if got, want := rt.Stats().Edges, []waggle.Edge{{From: 1, To: 0, Use: "calls"}, {From: 1, To: 2}}; !slices.Equal(got, want) {
			t.Errorf("the edges are %v, want %v", got, want)
		}
	})
}

func TestARefusalSaysWhenToRetry(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Room: 11}, func(t *testing.T, rt *stage.Runtime) {
		f := exclusive(rt, "slow", sleep(time.Second))
		call(bg, t, f, 0).is(0)
		wantRetry := func(err, reason error, after time.Duration) {
			t.Helper()
			if refusal, ok := errors.AsType[*waggle.OverloadError](err); !ok || !errors.Is(err, reason) || refusal.RetryAfter != after {
				t.Errorf("got %v (%#v), want %v and %v", err, refusal, reason, after)
			}
		}
		sendAll(t, f, upTo(10)...)
		pass(0)
		wantRetry(call(expiring(t, 2*time.Second), t, f, 0).wait().err, waggle.ErrTooLate, 9*time.Second)
		sendAll(t, f, 0)
		wantRetry(f.TrySend(bg, 0, nil), waggle.ErrRoomFull, 10*time.Second)
		pass(time.Minute)
		wantEqual(t, "counts", rt.Stats().Counts, waggle.Counts{
			Arrived: 14, Accepted: 13, Finished: 12, Failed: 1, Refused: waggle.Refusals{RoomFull: 1, TooLate: 1},
		})
	})
}

// wantDecision checks that some decision matches, and that there are not too many.
func wantDecision(t *testing.T, rt *stage.Runtime, most int, pattern string) {
	t.Helper()
	decisions := rt.Stats().Decisions
	if len(decisions) > most || !slices.ContainsFunc(decisions, func(d waggle.Decision) bool {
		return regexp.MustCompile(pattern).MatchString(d.Stage + ": " + d.Text)
	}) {
		t.Errorf("the decisions are %v, want at most %d, and one like %q", decisions, most, pattern)
	}
}

func TestARuntimeTellsOfWorkersHeldBack(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 32}, func(t *testing.T, rt *stage.Runtime) {
		l := newLatch(t)
		hung, healthy := shared(rt, "hung", l.holding(0)), shared(rt, "healthy", sleep(ms))
		for range 100 {
			send(bg, t, hung, 0)
			pass(0)
			call(bg, t, healthy, 1).is(1)
		}
		wantDecision(t, rt, 1, `^hung: workers held at 28: other stages may need the last 4$`)
	})
}

func TestARuntimeTellsOfWorkersThatTheDanceMoves(t *testing.T) {
	bubble(t, stage.RuntimeConfig{Workers: 10, Dance: stage.PublishedDance()}, func(t *testing.T, rt *stage.Runtime) {
		f := stage.Then(shared(rt, "first", echo()), shared(rt, "second", sleep(time.Second)))
		wantEchoes(sendAll(t, f, upTo(300)...)...)
		wantDecision(t, rt, 8, `^second: workers 5 to 7: the dance`)
	})
}

func TestARuntimeTellsOfAStagesLevel(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		f, r := shared(rt, "db", withWorkers(5)), rand.New(rand.NewPCG(1, 1))
		arrive := func(int) { wantOK(t, f.Send(bg, about(r, 5*ms), nil)) }
		poisson(1, 1000, 2*ms, arrive)
		poisson(2, 1000, ms/2, arrive)
		wantDecision(t, rt, 8, `^db: level set to \d+: calls slow down as on `)
		if got := rt.Stats().Stages[0].Backend; got != "about 5 workers" && got != "about 4 workers" {
			t.Errorf("the back end is %q", got)
		}
	})
}

func TestOnlyWorkThatSucceedsAtOnceLiftsAStagesLevel(t *testing.T) {
	bubble(t, stage.RuntimeConfig{}, func(t *testing.T, rt *stage.Runtime) {
		workers, r := make(chan struct{}, 5), rand.New(rand.NewPCG(1, 1))
		f := shared(rt, "db", stage.Each(func(_ context.Context, length int) (int, error) {
			if length < 0 {
				return 0, errBoom
			}
			workers <- struct{}{}
			time.Sleep(time.Duration(length))
			<-workers
			return length, nil
		}))
		arrive := func(int) { wantOK(t, f.Send(bg, about(r, 5*ms), nil)) }
		poisson(1, 1000, 2*ms, arrive)
		poisson(2, 1000, ms/2, arrive)
		pass(2 * time.Second)
		for range 500 {
			call(bg, t, f, -1).fails(errBoom)
		}
		before := rt.Stats()
		if s := before.Stages[0]; s.Level > 64 || s.Length < ms {
			t.Errorf("after instant errors: %+v", s)
		}
		for range 500 {
			call(bg, t, f, 0).is(0)
		}
		if d := rt.Stats().Since(before).Decisions; len(d) == 0 || !strings.HasSuffix(d[len(d)-1].Text, "too brief to need one") {
			t.Errorf("after instant successes the decisions are %v", d)
		}
	})
}
