package waggle_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/waggle/waggle"
)

func TestAFreeSlotCostsOneAllocation(t *testing.T) {
	labelled, cancel := context.WithTimeout(waggle.With(background, fullWork), time.Hour)
	defer cancel()
	g, nothing := waggle.NewGate(waggle.Config{}), sleep(0)
	held := enter(background, t, g)
	defer held.Leave()
	for name, c := range map[string]struct {
		op   func()
		want float64
	}{
		"Enter":          {func() { enter(background, t, g).Leave() }, 1},
		"Enter labelled": {func() { enter(labelled, t, g).Leave() }, 1},
		"Do":             {func() { _ = g.Do(labelled, nothing) }, 1},
		"Yield":          {func() { _ = waggle.Yield(held.Context()) }, 0},
		"Outside":        {func() { _ = waggle.Outside(held.Context(), nothing) }, 0},
	} {
		if n := testing.AllocsPerRun(1000, c.op); n > c.want {
			t.Errorf("%s makes %v allocations, want %v", name, n, c.want)
		}
	}
}

func TestWaitersAddNoGoroutine(t *testing.T) {
	const waiters = 5000 // the benchmarks have 100,000, which is too many for the race detector
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		defer enter(background, t, g).Leave()
		ctx, cancel := context.WithCancel(background)
		defer cancel()
		before := runtime.NumGoroutine()
		for range waiters {
			go func() { _ = g.Do(ctx, sleep(0)) }()
		}
		wantLoad(t, g, 1, waiters)
		if extra := runtime.NumGoroutine() - before - waiters; extra > 0 {
			t.Errorf("the gate added %d goroutines", extra)
		}
	})
}

// A pending timer would keep the gate alive.
func TestAnIdleGateHasNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := waggle.NewGate(waggle.Config{Limit: 1})
		wantTook(t, 2*ms, func() {
			visit(background, g, ms)
			wantErr(t, <-visit(background, g, ms), nil)
		})
		gate := weak.Make(g)
		time.Sleep(ms) // lets the runtime drop stopped timers
		if runtime.GC(); gate.Value() != nil {
			t.Error("something still refers to the gate")
		}
	})
}

func TestAKeptContextKeepsOnlyItsOwnValues(t *testing.T) {
	type key struct{}
	g := waggle.NewGate(waggle.Config{})
	var kept []context.Context
	var others []weak.Pointer[[64]byte]
	for i := range 1000 {
		body := new([64]byte)
		p := enter(context.WithValue(background, key{}, body), t, g)
		if p.Leave(); i%50 == 0 {
			kept = append(kept, p.Context())
		} else {
			others = append(others, weak.Make(body))
		}
	}
	runtime.GC()
	for i, body := range others {
		if body.Value() != nil {
			t.Fatalf("request %d is kept alive by another's context, or by the idle gate", i)
		}
	}
	runtime.KeepAlive(kept)
	runtime.KeepAlive(g)
}

func TestOldRequestsAreForgotten(t *testing.T) {
	a, b := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})
	for name, inner := range map[string][2]*waggle.Gate{"re-entry": {a, b}, "two gates, both ways": {b, a}} {
		type key struct{}
		body := new([64]byte)
		first := weak.Make(body)
		ctx := context.WithValue(background, key{}, body)
		held := [2]*waggle.Permit{enter(ctx, t, a), enter(ctx, t, b)}
		for range 1000 {
			next := [2]*waggle.Permit{enter(background, t, a), enter(background, t, b)}
			for i, p := range held {
				enter(p.Context(), t, inner[i]).Leave()
				p.Leave()
			}
			held = next
		}
		if runtime.GC(); first.Value() != nil {
			t.Errorf("%s: the first request's context is still kept", name)
		}
		held[0].Leave()
		held[1].Leave()
	}
}
