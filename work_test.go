package waggle_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

var fullWork = waggle.Work{Class: "search", Within: time.Second, Length: ms, Weight: 2, Tenant: "acme"}

func wantWork(ctx context.Context, t *testing.T, want waggle.Work) {
	t.Helper()
	if got := waggle.From(ctx); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWithKeepsWhatIsLeftZero(t *testing.T) {
	wantWork(background, t, waggle.Work{})
	first := waggle.With(background, fullWork)
	changed := fullWork
	changed.Tenant = "other"
	wantWork(waggle.With(first, waggle.Work{Tenant: "other"}), t, changed)
	wantWork(first, t, fullWork)
}

func TestWithinCountsFromWithAndOnlyTightens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, ok := waggle.Target(class("search")); ok {
			t.Error("a target came from nowhere")
		}
		start, ctx := time.Now(), work(0, 100*ms)
		time.Sleep(60 * ms)
		for within, want := range map[time.Duration]time.Duration{
			0: 100 * ms, 50 * ms: 100 * ms, 10 * ms: 70 * ms, -ms: 59 * ms, math.MaxInt64: 100 * ms,
		} {
			if got, _ := waggle.Target(waggle.With(ctx, waggle.Work{Within: within})); got.Sub(start) != want {
				t.Errorf("Within %v gives a target at %v, want %v", within, got.Sub(start), want)
			}
		}
		time.Sleep(time.Hour)
		wantErr(t, ctx.Err(), nil)
	})
}

func TestExtremeTargetsKeepTheirOrder(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		visit(background, g, ms)
		last, first := visit(work(math.MaxInt64, math.MaxInt64), g, ms), visit(work(ms, math.MinInt64), g, ms)
		wantTook(t, 2*ms, func() { <-first })
		<-last
	})
}

func TestClassAndLengthStopAtTheFirstGate(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		p := enter(waggle.With(background, fullWork), t, g)
		defer p.Leave()
		nested := waggle.Work{Within: time.Second, Weight: 2, Tenant: "acme"}
		wantWork(p.Context(), t, nested)
		wantWork(waggle.With(p.Context(), waggle.Work{}), t, nested)
		nested.Class = "query"
		wantWork(waggle.With(p.Context(), waggle.Work{Class: "query"}), t, nested)
	})
}

func TestAPermitsContextFollowsItsParent(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		type key struct{}
		deadline := time.Now().Add(time.Second)
		parent, cancel := context.WithDeadline(context.WithValue(background, key{}, "kept"), deadline)
		defer cancel()
		p := enter(parent, t, g)
		p.Leave()
		for range 1000 { // a kept context is never reused
			enter(background, t, g).Leave()
		}
		child, cancel := context.WithCancel(p.Context())
		defer cancel()
		if got, _ := child.Deadline(); !got.Equal(deadline) || child.Value(key{}) != "kept" {
			t.Errorf("got deadline %v and value %v", got, child.Value(key{}))
		}
		wantTook(t, time.Second, func() { <-child.Done() })
		wantErr(t, p.Context().Err(), context.DeadlineExceeded)
	})
}
