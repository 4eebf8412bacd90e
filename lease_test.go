package waggle_test

import (
	"context"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// holdLease keeps a lease for a second.
func holdLease(ctx context.Context, g *waggle.Gate) error {
	lease, err := g.Lease(ctx)
	if err == nil {
		time.Sleep(time.Second)
		lease.Leave()
	}
	return err
}

func TestSupplyIsTheLimitWhileItLasts(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		g.Supply(40)
		for range 50 {
			start(func() error { return holdLease(background, g) })
		}
		wantLoad(t, g, 40, 10)
		g.SetShadow(true)
		wantLoad(t, g, 40, 10)
		g.SetShadow(false)
		time.Sleep(time.Minute)

		g.Supply(-40)
		for range 50 {
			visit(background, g, time.Second)
		}
		wantLoad(t, g, 50, 0)
		time.Sleep(time.Minute)
	})
}

func TestSupplyNeverLiftsTheLimit(t *testing.T) {
	withGate(t, waggle.Config{Limit: 3}, func(t *testing.T, g *waggle.Gate) {
		g.Supply(40)
		for range 10 {
			start(func() error { return holdLease(background, g) })
		}
		wantLoad(t, g, 3, 7)
		time.Sleep(time.Minute)
	})
}

// As when one gate is given to both a web handler and its database.
func TestPermitsThatFillAGateCanStillTakeItsLeases(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		g.Supply(2)
		var requests []<-chan error
		for range 4 {
			requests = append(requests, start(func() error {
				return g.Do(background, func(ctx context.Context) error {
					time.Sleep(time.Second)
					second := make(chan error)
					go func() { second <- holdLease(ctx, g) }()
					wantErr(t, holdLease(ctx, g), nil)
					return <-second
				})
			}))
		}
		time.Sleep(1500 * ms)
		wantLoad(t, g, 2, 4) // a second lease is still a second slot
		for _, done := range requests {
			wantErr(t, <-done, nil)
		}
	})
}
