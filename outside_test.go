package waggle_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func callOutside(p *waggle.Permit, d time.Duration) <-chan error {
	return start(func() error { return waggle.Outside(p.Context(), sleep(d)) })
}

func TestOnlyTheLastCallOutsideTakesTheSlotAgain(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(background, t, g)
		defer p.Leave()
		fast, slow := callOutside(p, ms), callOutside(p, time.Second)
		wantErr(t, <-fast, nil)
		wantLoad(t, g, 0, 0)
		wantErr(t, <-slow, nil)
		wantLoad(t, g, 1, 0)

		wantErr(t, waggle.Outside(p.Context(), func(ctx context.Context) error {
			defer wantLoad(t, g, 0, 0)
			return waggle.Outside(ctx, sleep(ms))
		}), nil)
		wantLoad(t, g, 1, 0)
	})
}

func TestACallThatBeginsWhileAnotherComesBackFreesTheSlot(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(background, t, g)
		defer p.Leave()
		visit(background, g, time.Second)
		first := callOutside(p, ms)
		time.Sleep(2 * ms)
		wantLoad(t, g, 1, 1)
		second := callOutside(p, time.Minute)
		wantErr(t, <-first, nil)
		wantLoad(t, g, 0, 0)
		wantErr(t, <-second, nil)
		wantLoad(t, g, 1, 0)
	})
}

func TestYieldBesideACallTakesNoSlot(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		p := enter(background, t, g)
		defer p.Leave()
		call := callOutside(p, time.Minute)
		wantErr(t, waggle.Yield(p.Context()), nil)
		wantLoad(t, g, 0, 0)
		wantErr(t, <-call, nil)
		wantLoad(t, g, 1, 0)
	})
}

func TestACallThatBeginsBesideBorrowersFreesTheSlotWhenTheyLeave(t *testing.T) {
	for _, borrowers := range []int{1, 2} { // the second has a job of its own, and is lent the slot
		withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
			p := enter(background, t, g)
			defer p.Leave()
			for range borrowers {
				visit(p.Context(), g, time.Second)
			}
			call := callOutside(p, time.Minute)
			time.Sleep(3 * time.Second)
			wantLoad(t, g, 0, 0)
			wantErr(t, <-call, nil)
			wantLoad(t, g, 1, 0)
		})
	}
}

func TestWorkHasItsSlotOnceAllItsCallsHaveReturned(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 1 + random.IntN(3)
		withGate(t, waggle.Config{Limit: limit}, func(t *testing.T, g *waggle.Gate) {
			c := &crowd{t: t, limit: int32(limit)}
			var requests sync.WaitGroup
			for range 8 {
				random := split(random)
				requests.Go(func() {
					p := enter(background, t, g)
					defer p.Leave()
					var calls sync.WaitGroup
					for range 4 {
						before, during, borrows := moment(random), moment(random), random.IntN(3) == 0
						calls.Go(func() {
							time.Sleep(before)
							if borrows {
								if err := g.Do(p.Context(), func(context.Context) error { c.use(during); return nil }); err != nil {
									t.Error(err)
								}
							} else if err := waggle.Outside(p.Context(), sleep(during)); err != nil {
								t.Error(err)
							}
						})
					}
					calls.Wait()
					c.use(ms)
				})
			}
			requests.Wait()
		})
	}
}
