package waggle_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestReentryNeedsNoSecondSlot(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 1}, func(t *testing.T, g *waggle.Gate) {
		var descend func(ctx context.Context, depth int) error
		descend = func(ctx context.Context, depth int) error {
			if depth == 0 {
				return nil
			}
			return g.Do(ctx, func(ctx context.Context) error {
				return errors.Join(descend(ctx, depth-1), descend(ctx, depth-1), descend(ctx, depth-1))
			})
		}
		holder := enter(background, t, g)
		waiter := visit(background, g, 0)
		wantTook(t, 0, func() { wantErr(t, descend(holder.Context(), 4), nil) })
		holder.Leave()
		wantErr(t, <-waiter, nil)
		if n := g.Stats().Admitted; n != 2 {
			t.Errorf("counted %d admissions, want 2", n)
		}
	})
}

func TestReentryThroughAnotherGate(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, a *waggle.Gate) {
		b := waggle.NewGate(waggle.Config{Limit: 1})
		p := enter(background, t, a)
		defer p.Leave()
		for _, g := range []*waggle.Gate{b, a, b} {
			p = enter(waggle.With(p.Context(), waggle.Work{Class: "step"}), t, g)
			defer p.Leave()
		}
		wantLoad(t, a, 1, 0)
		wantLoad(t, b, 1, 0)
	})
}

func TestConcurrentReentriesTakeTurnsOrFreeSlots(t *testing.T) {
	for _, limit := range []int{1, 4} {
		withGate(t, waggle.Config{Limit: limit, Room: 1}, func(t *testing.T, g *waggle.Gate) {
			holder := enter(background, t, g)
			defer holder.Leave()
			wantTook(t, 100*time.Second/time.Duration(limit), func() {
				var all sync.WaitGroup
				for range 100 {
					all.Go(func() {
						if err := g.Do(holder.Context(), sleep(time.Second)); err != nil {
							t.Error(err)
						}
					})
				}
				all.Wait()
			})
		})
	}
}

func TestTheSlotIsFreeWhenHolderAndBorrowersHaveLeft(t *testing.T) {
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
			holder := enter(background, t, g)
			borrower := enter(holder.Context(), t, g)
			permits := []*waggle.Permit{holder, borrower, enter(borrower.Context(), t, g)}
			visit(background, g, 0)
			for _, i := range order {
				wantLoad(t, g, 1, 1)
				permits[i].Leave()
			}
		})
	}
}

func TestAContextLendsNothingOnceItsSlotIsFree(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		old := enter(background, t, g)
		old.Leave()
		wantErr(t, old.Context().Err(), nil)
		visit(background, g, time.Second)
		wantTook(t, time.Second, func() { wantErr(t, <-visit(old.Context(), g, 0), nil) })
	})
}

func TestTurnsOutliveTheBorrowerThatTheyWaitedFor(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		defer holder.Leave()
		borrower := enter(holder.Context(), t, g)
		visit(borrower.Context(), g, time.Second)
		turn := visit(borrower.Context(), g, 0)
		borrower.Leave()
		wantTook(t, time.Second, func() { wantErr(t, <-turn, nil) })
	})
}

func TestACancelledTurnPassesOn(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		defer holder.Leave()
		for range 1000 {
			borrower := enter(holder.Context(), t, g)
			ctx, cancel := context.WithCancel(holder.Context())
			racer, next := visit(ctx, g, 0), visit(holder.Context(), g, 0)
			go cancel()
			borrower.Leave()
			<-racer
			wantTook(t, 0, func() { wantErr(t, <-next, nil) })
		}
	})
}

// Each parent holds a slot and waits for a child that gave its own slot away.
func TestAChildThatTookAFreeSlotCanStillBorrow(t *testing.T) {
	for name, outside := range map[string]func(context.Context, *waggle.Gate) error{
		"to resume":        func(context.Context, *waggle.Gate) error { return nil },
		"for a grandchild": func(ctx context.Context, g *waggle.Gate) error { return g.Do(ctx, sleep(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			withGate(t, waggle.Config{Limit: 2}, func(t *testing.T, g *waggle.Gate) {
				parent := enter(background, t, g)
				defer parent.Leave()
				sibling, child := enter(parent.Context(), t, g), enter(parent.Context(), t, g)
				sibling.Leave()
				var other *waggle.Permit
				wantTook(t, 0, func() {
					wantErr(t, waggle.Outside(child.Context(), func(ctx context.Context) error {
						other = enter(background, t, g)
						return outside(ctx, g)
					}), nil)
				})
				defer other.Leave()
				visit(background, g, 0)
				child.Leave()
				wantLoad(t, g, 2, 1) // the parent has its slot back
			})
		})
	}
}

func TestATurnWaitsWhileBorrowersComeAndGo(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		defer holder.Leave()
		borrower := enter(holder.Context(), t, g)
		turn := visit(holder.Context(), g, 0)
		for range 5 {
			<-visit(borrower.Context(), g, 20*time.Second)
		}
		borrower.Leave()
		wantErr(t, <-turn, nil)
	})
}
