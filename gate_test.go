package waggle_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

const ms = time.Millisecond

var (
	background = context.Background()
	errBroken  = errors.New("broken")
)

// withGate runs a test in a bubble, and checks that it leaves the gate empty.
// The bubble checks that it leaves no goroutine.
func withGate(t *testing.T, c waggle.Config, test func(*testing.T, *waggle.Gate)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		g := waggle.NewGate(c)
		test(t, g)
		wantLoad(t, g, 0, 0)
		if s := g.Stats(); s.InProgress != 0 || s.Accepted != s.Finished+s.Failed+s.Cancelled || s.Accepted != s.Latency.Count() {
			t.Errorf("%d are in progress and %d were timed, of %+v", s.InProgress, s.Latency.Count(), s.Counts)
		}
	})
}

func wantLoad(t *testing.T, g *waggle.Gate, running, waiting int) {
	t.Helper()
	synctest.Wait()
	if s := g.Stats(); s.Running != running || s.Waiting != waiting {
		t.Fatalf("%d run and %d wait, want %d and %d", s.Running, s.Waiting, running, waiting)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// wantTook checks how much of the bubble's time f takes.
func wantTook(t *testing.T, want time.Duration, f func()) {
	t.Helper()
	start := time.Now()
	f()
	if got := time.Since(start); got != want {
		t.Fatalf("took %v, want %v", got, want)
	}
}

func enter(ctx context.Context, t *testing.T, g *waggle.Gate) *waggle.Permit {
	t.Helper()
	p, err := g.Enter(ctx)
	wantErr(t, err, nil)
	return p
}

// start calls f on its own goroutine, and returns once that has blocked or ended.
func start(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	return result
}

// visit starts work that holds a slot for a time.
func visit(ctx context.Context, g *waggle.Gate, d time.Duration) <-chan error {
	return start(func() error { return g.Do(ctx, sleep(d)) })
}

func sleep(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

func work(length, within time.Duration) context.Context {
	return waggle.With(background, waggle.Work{Length: length, Within: within})
}

func class(name string) context.Context { return waggle.With(background, waggle.Work{Class: name}) }

func TestWaitersGoInTheConfiguredOrder(t *testing.T) {
	for order, want := range map[waggle.Order]string{
		waggle.ASETS: "cbda", waggle.EDF: "bdca", waggle.SRPT: "acbd", waggle.LeastSlack: "dbca", waggle.FCFS: "abcd",
	} {
		withGate(t, waggle.Config{Limit: 1, Order: order}, func(t *testing.T, g *waggle.Gate) {
			holder, got := enter(background, t, g), ""
			for i, ctx := range []context.Context{work(ms, 500*ms), work(40*ms, 10*ms), work(5*ms, 30*ms), work(90*ms, 20*ms)} {
				start(func() error {
					return g.Do(ctx, func(context.Context) error {
						got += "abcd"[i : i+1]
						return nil
					})
				})
			}
			holder.Leave()
			if synctest.Wait(); got != want {
				t.Errorf("order %d ran %s, want %s", order, got, want)
			}
		})
	}
}

func TestLearnedShortWorkOvertakes(t *testing.T) {
	withGate(t, waggle.Config{Level: 1}, func(t *testing.T, g *waggle.Gate) {
		<-visit(class("lookup"), g, ms)
		<-visit(class("report"), g, 200*ms)
		visit(class("report"), g, 200*ms)
		second := visit(class("report"), g, 200*ms)
		wantTook(t, ms, func() { <-visit(class("lookup"), g, ms) })
		wantTook(t, 399*ms, func() { <-second })
	})
}

func TestAKeptSlotComesFreeWithNoFurtherEvent(t *testing.T) {
	withGate(t, waggle.Config{Limit: 2}, func(t *testing.T, g *waggle.Gate) {
		<-visit(work(ms, 0), g, ms)
		defer enter(work(200*ms, 0), t, g).Leave()
		second := visit(work(200*ms, 0), g, 0)
		wantLoad(t, g, 1, 1)
		time.Sleep(time.Second)
		wantLoad(t, g, 1, 0)
		wantErr(t, <-second, nil)
	})
}

func TestTheDefaultGateHoldsNothingBack(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		wantTook(t, 0, func() {
			for range 65_536 {
				defer enter(background, t, g).Leave()
			}
		})
	})
}

func TestDoReturnsItsFunctionsError(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		wantErr(t, g.Do(background, func(context.Context) error { return errBroken }), errBroken)
	})
}

func TestLeavingTwiceFreesOneSlot(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		first := enter(background, t, g)
		first.Leave()
		defer enter(background, t, g).Leave()
		first.Leave()
		first.IgnoreLength()
		wantLoad(t, g, 1, 0)
	})
}

func TestAFullRoomRefusesAtOnce(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 2}, func(t *testing.T, g *waggle.Gate) {
		defer enter(background, t, g).Leave()
		visit(work(time.Second, 0), g, 0)
		visit(work(2*time.Second, 0), g, 0)
		wantTook(t, 0, func() {
			_, err := g.Enter(background)
			wantErr(t, err, waggle.ErrOverloaded)
			wantErr(t, err, waggle.ErrRoomFull)
			if e, _ := errors.AsType[*waggle.OverloadError](err); e.RetryAfter != 3*time.Second {
				t.Errorf("RetryAfter is %v, want the 3s that waits", e.RetryAfter)
			}
		})
	})
}

func TestWorkAdmittedByAnOuterGateNeedsNoRoom(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 1}, func(t *testing.T, g *waggle.Gate) {
		visit(background, g, time.Second)
		visit(background, g, time.Second)
		outer := enter(background, t, waggle.NewGate(waggle.Config{}))
		begun := visit(outer.Context(), g, time.Second)
		outer.Leave()
		wantErr(t, <-visit(outer.Context(), g, 0), waggle.ErrRoomFull)
		wantErr(t, <-begun, nil)
		time.Sleep(time.Second)
	})
}

func TestHowLongWorkWaits(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		defer enter(background, t, g).Leave()
		wantTook(t, 30*time.Second, func() { wantErr(t, <-visit(work(0, ms), g, 0), waggle.ErrWaitedTooLong) })

		ctx, cancel := context.WithTimeout(background, time.Hour)
		defer cancel()
		wantTook(t, time.Hour, func() { wantErr(t, <-visit(ctx, g, 0), context.DeadlineExceeded) })

		outer := enter(background, t, waggle.NewGate(waggle.Config{}))
		wantTook(t, 30*time.Second, func() { wantErr(t, <-visit(outer.Context(), g, 0), waggle.ErrStalled) })
	})
}

func TestBegunWorkWaitsWhileTheGateMoves(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Order: waggle.FCFS}, func(t *testing.T, g *waggle.Gate) {
		outer := enter(background, t, waggle.NewGate(waggle.Config{}))
		for range 5 {
			visit(outer.Context(), g, 20*time.Second)
		}
		wantTook(t, 100*time.Second, func() { wantErr(t, <-visit(outer.Context(), g, 0), nil) })
	})
}

// lagging has a deadline, and a timer that has not fired yet.
type lagging struct {
	context.Context
	deadline time.Time
}

func (c lagging) Deadline() (time.Time, bool) { return c.deadline, true }

func TestADeadContextNeverRuns(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		never := func(context.Context) error { return errBroken }
		ctx, cancel := context.WithCancel(background)
		cancel()
		wantErr(t, g.Do(ctx, never), context.Canceled)
		wantErr(t, g.Do(lagging{background, time.Now()}, never), context.DeadlineExceeded)
		visit(background, g, time.Second)
		wantErr(t, g.Do(lagging{background, time.Now().Add(ms)}, never), context.DeadlineExceeded)
	})
}

func TestCancellationRacingTheGrantLosesNoSlot(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		wantTook(t, 0, func() {
			for i := range 100_000 {
				holder := enter(background, t, g)
				ctx, cancel := context.WithCancel(background)
				racer := visit(ctx, g, 0)
				first, second := cancel, context.CancelFunc(holder.Leave)
				if i%2 == 0 {
					first, second = second, first
				}
				go first()
				second()
				if err := <-racer; err != nil {
					wantErr(t, err, context.Canceled)
				}
			}
		})
	})
}

func TestACancelledHeadPassesItsTurnOn(t *testing.T) {
	for _, withTheGrant := range []bool{false, true} {
		withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
			holder := enter(background, t, g)
			ctx, cancel := context.WithCancel(work(0, ms))
			head, next := visit(ctx, g, 0), visit(work(0, time.Second), g, 0)
			if cancel(); !withTheGrant {
				wantLoad(t, g, 1, 1)
			}
			holder.Leave()
			wantErr(t, <-head, context.Canceled)
			wantTook(t, 0, func() { wantErr(t, <-next, nil) })
		})
	}
}

func TestAPanicOrGoexitPassesTheSlotOn(t *testing.T) {
	for want, abort := range map[error]func(){errBroken: func() { panic(errBroken) }, nil: runtime.Goexit} {
		withGate(t, waggle.Config{Limit: 2}, func(t *testing.T, g *waggle.Gate) {
			for range 100 {
				go func() {
					defer func() {
						if got, _ := recover().(error); !errors.Is(got, want) {
							t.Errorf("recovered %v, want %v", got, want)
						}
					}()
					t.Error("Do returned", g.Do(background, func(context.Context) error {
						time.Sleep(ms)
						abort()
						return nil
					}))
				}()
			}
			time.Sleep(50 * ms)
			wantLoad(t, g, 0, 0)
			defer enter(background, t, g).Leave()
			defer enter(background, t, g).Leave()
		})
	}
}

func TestWhatTeachesALength(t *testing.T) {
	after := func(d time.Duration, err error) func(*waggle.Gate) {
		return func(g *waggle.Gate) {
			_ = g.Do(class("c"), func(ctx context.Context) error { return errors.Join(sleep(d)(ctx), err) })
		}
	}
	byPermit := func(d time.Duration, before func(*waggle.Permit, context.CancelFunc)) func(*waggle.Gate) {
		return func(g *waggle.Gate) {
			ctx, cancel := context.WithCancel(class("c"))
			defer cancel()
			p, _ := g.Enter(ctx)
			time.Sleep(d)
			before(p, cancel)
			p.Leave()
		}
	}
	cancelled := func(_ *waggle.Permit, cancel context.CancelFunc) { cancel() }
	for name, c := range map[string]struct {
		second func(*waggle.Gate)
		want   time.Duration
	}{
		"success":         {after(20*ms, nil), 60 * ms},
		"fast failure":    {after(ms, errBroken), 100 * ms},
		"slow failure":    {after(300*ms, errBroken), 200 * ms},
		"cancelled early": {byPermit(ms, cancelled), 100 * ms},
		"cancelled late":  {byPermit(300*ms, cancelled), 200 * ms},
		"IgnoreLength":    {byPermit(300*ms, func(p *waggle.Permit, _ context.CancelFunc) { p.IgnoreLength() }), 100 * ms},
	} {
		withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
			after(100*ms, nil)(g)
			c.second(g)
			if got := g.Stats().Classes[0].Length; got != c.want {
				t.Errorf("%s: learned %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestStatsCountEveryOutcome(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 2}, func(t *testing.T, g *waggle.Gate) {
		ctx, cancel := context.WithCancel(class("a"))
		visit(waggle.With(background, waggle.Work{Class: "b", Within: 40 * ms}), g, 40*ms)
		late, cancelled, refused := visit(waggle.With(class("a"), waggle.Work{Within: 10 * ms}), g, ms), visit(ctx, g, 0), visit(class("a"), g, 0)
		cancel()
		wantErr(t, <-late, nil)
		wantErr(t, <-cancelled, context.Canceled)
		wantErr(t, <-refused, waggle.ErrOverloaded)

		s := g.Stats()
		if want := (waggle.Counts{Arrived: 4, Accepted: 3, Admitted: 2, Finished: 2, Cancelled: 1, Refused: waggle.Refusals{RoomFull: 1}}); s.Counts != want || s.Late != 1 || s.Limit != 1 || s.Level != 1 {
			t.Errorf("got %+v, want limit and level 1, and %+v", s, want)
		}
		if a, b := s.Classes[0], s.Classes[1]; a.Name != "a" || a.Length != ms || a.Late != 1 || b.Length != 40*ms || b.Samples != 1 {
			t.Errorf("got classes %+v", s.Classes)
		}
	})
}

func TestTheZeroGateSaysHowToMakeOne(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "NewGate") {
			t.Errorf("it panics with %s", got)
		}
	}()
	_, _ = new(waggle.Gate).Enter(background)
}

func TestABadConfigNamesEveryField(t *testing.T) {
	for fields, c := range map[string]waggle.Config{
		"Limit Level Room MaxWait Order": {Limit: -1, Level: -1, Room: -1, MaxWait: -1, Order: 99},
		"Level":                          {Limit: 2, Level: 3},
		"MaxWait":                        {MaxWait: 30},
	} {
		func() {
			defer func() {
				got := fmt.Sprint(recover())
				for field := range strings.FieldsSeq(fields) {
					if !strings.Contains(got, "Config."+field) || got != c.Validate().Error() {
						t.Errorf("%+v panics with %q, want what Validate says, naming %s", c, got, field)
					}
				}
			}()
			waggle.NewGate(c)
		}()
	}
}

func TestAGateThatSamplesBriefWorkNoticesWhenItSlows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		do := func(ctx context.Context, times int, took time.Duration) {
			for range times {
				if err := gate.Do(ctx, func(context.Context) error { time.Sleep(took); return nil }); err != nil {
					t.Fatal(err)
				}
			}
		}
		do(t.Context(), 20_000, 0)
		time.Sleep(time.Hour) // an old reading of the clock must not make the next work look long
		do(t.Context(), 100, 0)
		if s := gate.Stats(); s.Late != 0 || s.Classes[0].Length > time.Microsecond || s.Classes[0].Samples > 11_000 {
			t.Fatalf("after brief work: %+v", s)
		}
		do(t.Context(), 100, 20*time.Millisecond)
		if s := gate.Stats(); s.Finished != 20_200 || s.Classes[0].Length < 19*time.Millisecond {
			t.Errorf("after slow work: %+v", s)
		}
	})
}
