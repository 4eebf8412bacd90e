package waggle_test

import (
	"context"
	"testing"
	"time"

	"github.com/waggle/waggle"
	labels "github.com/waggle/waggle/internal/work"
)

func TestLimitsChangeWhileWorkRunsAndWaits(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		for range 4 {
			visit(background, g, time.Second)
		}
		if g.SetLimits(waggle.Config{Limit: 2, Level: 3}) == nil {
			t.Error("a level above the limit was taken")
		}
		wantLoad(t, g, 1, 3)
		wantErr(t, g.SetLimits(waggle.Config{Limit: 3}), nil)
		wantLoad(t, g, 3, 1)
		wantErr(t, g.SetLimits(waggle.Config{Level: 1, MaxWait: 100 * time.Millisecond}), nil)
		wantLoad(t, g, 3, 1)
		time.Sleep(100 * time.Millisecond)
		wantLoad(t, g, 3, 0)
		time.Sleep(time.Second)
	})
}

func TestNewLimitsKeepAFoundLevel(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		level := findLevel(t, g)
		wantErr(t, g.SetLimits(waggle.Config{Limit: 1000}), nil)
		if got := g.Stats().Level; got != level {
			t.Errorf("level %d became %d", level, got)
		}
	})
}

func onRoute(name string, route labels.Route) context.Context {
	ctx := class(name)
	labels.SetRoute(ctx, &route)
	return ctx
}

func TestTheClassesOfARouteShareItsLimit(t *testing.T) {
	limit := func(n int) waggle.Config { return waggle.Config{ClassLimits: map[string]int{"reports": n}} }
	withGate(t, limit(1), func(t *testing.T, g *waggle.Gate) {
		for _, name := range []string{"a", "b", "c"} {
			visit(onRoute(name, labels.Route{Quota: "reports"}), g, time.Second)
		}
		wantLoad(t, g, 1, 2)
		wantErr(t, g.SetLimits(limit(2)), nil)
		wantLoad(t, g, 2, 1)
		wantErr(t, g.SetLimits(waggle.Config{}), nil)
		wantLoad(t, g, 3, 0)
		time.Sleep(time.Second)
	})
}

func TestARoutesLongestWaitIsARefusal(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		defer enter(background, t, g).Leave()
		wantTook(t, time.Second, func() {
			wantErr(t, <-visit(onRoute("a", labels.Route{MaxWait: time.Second}), g, 0), waggle.ErrWaitedTooLong)
		})
		if refused := g.Stats().Refused; refused.WaitedTooLong != 1 {
			t.Errorf("the refusals are %+v", refused)
		}
	})
}
