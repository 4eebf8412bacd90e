package waggle_test

import (
	"context"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestWithNoSlotThereIsNothingToGiveBack(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		old := enter(background, t, g)
		old.Leave()
		defer enter(background, t, g).Leave()
		visit(background, g, 0)
		for _, ctx := range []context.Context{background, old.Context()} {
			wantErr(t, waggle.Yield(ctx), nil)
			wantErr(t, waggle.Outside(ctx, func(context.Context) error {
				wantLoad(t, g, 1, 1)
				return errBroken
			}), errBroken)
		}
	})
}

func TestYieldLetsInOnlyMoreUrgentWork(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 2}, func(t *testing.T, g *waggle.Gate) {
		p := enter(work(100*ms, time.Second), t, g)
		defer p.Leave()
		visit(work(ms, time.Minute), g, 0)
		wantTook(t, 0, func() { wantErr(t, waggle.Yield(p.Context()), nil) })
		wantLoad(t, g, 1, 1)

		visit(work(ms, 10*ms), g, 5*ms) // and now the room is full
		wantTook(t, 5*ms, func() { wantErr(t, waggle.Yield(p.Context()), nil) })
		wantLoad(t, g, 1, 1)
	})
}

func TestOutsideLendsTheSlotAndTeachesNothing(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(class("a"), t, g)
		visit(class("b"), g, time.Second)
		time.Sleep(3 * ms)
		wantTook(t, time.Second, func() {
			wantErr(t, waggle.Outside(p.Context(), func(context.Context) error {
				wantLoad(t, g, 1, 0)
				visit(waggle.With(background, waggle.Work{Class: "b", Within: time.Hour}), g, 0) // fills the room
				return errBroken
			}), errBroken)
		})
		time.Sleep(4 * ms)
		if p.Leave(); g.Stats().Classes[0].Length != 7*ms {
			t.Errorf("learned %v, want the 7ms inside", g.Stats().Classes[0])
		}
	})
}

func TestOutsideGivesBackOnlyTheInnermostSlot(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, outer *waggle.Gate) {
		inner := waggle.NewGate(waggle.Config{})
		p := enter(background, t, outer)
		defer p.Leave()
		wantErr(t, waggle.Outside(enter(p.Context(), t, inner).Context(), func(context.Context) error {
			wantLoad(t, outer, 1, 0)
			wantLoad(t, inner, 0, 0)
			return nil
		}), nil)
	})
}

func TestReentryFromOutsideTakesASlotOfItsOwn(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(background, t, g)
		defer p.Leave()
		visit(background, g, time.Second)
		wantTook(t, time.Second, func() {
			wantErr(t, waggle.Outside(p.Context(), func(ctx context.Context) error { return g.Do(ctx, sleep(0)) }), nil)
		})
	})
}

func TestASlotThatIsLentIsNotGivenBack(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		defer holder.Leave()
		visit(holder.Context(), g, time.Second) // borrows at once
		turn := visit(holder.Context(), g, time.Second)
		visit(work(1, 1), g, 0)
		for _, waiting := range []int{2, 1} {
			wantTook(t, ms, func() {
				wantErr(t, waggle.Yield(holder.Context()), nil)
				wantErr(t, waggle.Outside(holder.Context(), sleep(ms)), nil)
			})
			wantLoad(t, g, 1, waiting)
			time.Sleep(time.Second)
		}
		wantErr(t, <-turn, nil)
	})
}

func TestResumingFailsOnlyByContextOrStall(t *testing.T) {
	outside := func(ctx context.Context) error { return waggle.Outside(ctx, sleep(0)) }
	for _, pause := range []func(context.Context) error{waggle.Yield, outside} {
		for _, c := range []struct {
			timeout, took time.Duration
			want          error
		}{{time.Second, time.Second, context.DeadlineExceeded}, {time.Hour, 30 * time.Second, waggle.ErrInterrupted}} {
			withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
				ctx, cancel := context.WithTimeout(work(time.Second, 0), c.timeout)
				defer cancel()
				p := enter(ctx, t, g)
				hog := visit(work(ms, 0), g, time.Minute)
				wantTook(t, c.took, func() { wantErr(t, pause(p.Context()), c.want) })
				p.Leave()
				wantLoad(t, g, 1, 0)
				<-hog
			})
		}
	}
}

func TestOutsideTakesItsSlotAgainAfterAPanic(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(background, t, g)
		defer p.Leave()
		defer func() {
			got, _ := recover().(error)
			wantErr(t, got, errBroken)
			wantLoad(t, g, 1, 0)
		}()
		_ = waggle.Outside(p.Context(), func(context.Context) error { panic(errBroken) })
	})
}

func TestLeavingWhileOutsideTakesNoSlotAgain(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(background, t, g)
		hog := visit(background, g, time.Second)
		resuming := start(func() error { return waggle.Outside(p.Context(), sleep(0)) })
		wantLoad(t, g, 1, 1)
		p.Leave()
		wantTook(t, 0, func() { wantErr(t, <-resuming, nil) })
		<-hog
	})
}

// A lender is told nothing of its borrower's troubles, so it goes on working.
func TestALenderHasItsSlotAfterItsBorrowerFailsToResume(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		defer holder.Leave()
		hog := visit(background, g, time.Second)
		ctx, cancel := context.WithTimeout(holder.Context(), ms)
		defer cancel()
		wantErr(t, g.Do(ctx, func(ctx context.Context) error { return waggle.Outside(ctx, sleep(0)) }), context.DeadlineExceeded)
		wantLoad(t, g, 1, 0)
		if len(hog) == 0 {
			t.Error("the lender went on beside other work, at limit 1")
		}
	})
}
