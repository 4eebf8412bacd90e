package waggle_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func with(w waggle.Work) context.Context { return waggle.With(background, w) }

func TestWeightScalesHowMuchLatenessMatters(t *testing.T) {
	for weight, want := range map[float64]string{0: "light", 1.9: "light", 2.1: "heavy"} {
		withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
			holder := enter(background, t, g)
			started := make(chan string, 2)
			for name, w := range map[string]waggle.Work{
				"light": {Length: 10 * ms, Within: ms},
				"heavy": {Length: 20 * ms, Within: ms, Weight: weight},
			} {
				start(func() error {
					return g.Do(with(w), func(context.Context) error { started <- name; return nil })
				})
			}
			holder.Leave()
			if first := <-started; first != want {
				t.Errorf("at weight %v the %s work went first", weight, first)
			}
		})
	}
}

// A client keeps so many pieces of work at a gate, from one time to another.
type client struct {
	work     waggle.Work
	callers  int
	from, to time.Duration
}

// serviceTimes returns the seconds of service that each client had from a time on.
func serviceTimes(t *testing.T, g *waggle.Gate, since time.Duration, clients ...client) []float64 {
	var (
		all    sync.WaitGroup
		mu     sync.Mutex
		served = make([]float64, len(clients))
		began  = time.Now()
	)
	for i, c := range clients {
		for range c.callers {
			all.Go(func() {
				for time.Sleep(c.from); time.Since(began) < c.to; {
					if err := g.Do(with(c.work), sleep(c.work.Length)); err != nil {
						t.Error(err)
						return
					}
					if now := time.Since(began); since < now && now <= c.to {
						mu.Lock()
						served[i] += c.work.Length.Seconds()
						mu.Unlock()
					}
				}
			})
		}
	}
	all.Wait()
	return served
}

func wantNear(t *testing.T, got []float64, within float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return max(a-b, b-a) <= within }) {
		t.Errorf("got %.2f, want %v to within %v", got, want, within)
	}
}

func TestAFloodOfTightTargetsTakesOnlyItsShare(t *testing.T) {
	withGate(t, waggle.Config{Limit: 3}, func(t *testing.T, g *waggle.Gate) {
		const end = 20 * time.Second
		served := serviceTimes(t, g, 0,
			client{waggle.Work{Tenant: "flood", Length: 5 * ms, Within: ms, Weight: 1000}, 200, 0, end},
			client{waggle.Work{Tenant: "short", Length: 5 * ms, Within: time.Minute}, 10, 0, end},
			client{waggle.Work{Tenant: "long", Length: 8 * ms, Within: time.Minute}, 10, 0, end})
		wantNear(t, served, 1, 20, 20, 20)
	})
}

func TestAnIdleTenantsShareIsLentAndBuildsNoCredit(t *testing.T) {
	const wakes, end = time.Minute, time.Minute + 10*time.Second
	busy, idle := waggle.Work{Tenant: "busy", Length: 20 * ms}, waggle.Work{Tenant: "idle", Length: 20 * ms}
	withGate(t, waggle.Config{Limit: 2}, func(t *testing.T, g *waggle.Gate) {
		wantNear(t, serviceTimes(t, g, 0, client{busy, 10, 0, wakes}, client{idle, 1, 0, 30 * ms}), 0.1, 120, 0)
	})
	withGate(t, waggle.Config{Limit: 2}, func(t *testing.T, g *waggle.Gate) {
		wantNear(t, serviceTimes(t, g, wakes, client{busy, 10, 0, end}, client{idle, 1, 0, 30 * ms}, client{idle, 10, wakes, end}), 1, 10, 0, 10)
	})
}

func TestWithinATenantsShareTheMostUrgentGoesFirst(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1}, func(t *testing.T, g *waggle.Gate) {
		holder := enter(background, t, g)
		order := map[string][]int{}
		var last <-chan error
		for _, seconds := range []int{3, 1, 2, 4} {
			for _, tenant := range []string{"a", "b"} {
				last = start(func() error {
					return g.Do(with(waggle.Work{Tenant: tenant, Within: time.Duration(seconds) * time.Second}), func(context.Context) error {
						order[tenant] = append(order[tenant], seconds)
						return nil
					})
				})
			}
		}
		holder.Leave()
		wantErr(t, <-last, nil)
		wantLoad(t, g, 0, 0)
		if got := fmt.Sprint(order); got != "map[a:[1 2 3 4] b:[1 2 3 4]]" {
			t.Error(got)
		}
	})
}

func TestAFullRoomHasPlaceForAnotherTenant(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, Room: 4}, func(t *testing.T, g *waggle.Gate) {
		defer enter(background, t, g).Leave()
		flood := with(waggle.Work{Tenant: "flood"})
		for range 4 {
			visit(flood, g, 0)
		}
		wantErr(t, <-visit(flood, g, 0), waggle.ErrRoomFull)
		visit(with(waggle.Work{Tenant: "other"}), g, 0)
		wantLoad(t, g, 1, 5)
	})
}

func TestALimitOfItsOwnHoldsOnlyThatClassOrTenant(t *testing.T) {
	for name, tt := range map[string]struct {
		config         waggle.Config
		limited, other waggle.Work
	}{
		"class":  {waggle.Config{ClassLimits: map[string]int{"export": 2}}, waggle.Work{Class: "export"}, waggle.Work{Class: "search"}},
		"tenant": {waggle.Config{TenantLimits: map[string]int{"trial": 2}}, waggle.Work{Tenant: "trial"}, waggle.Work{Tenant: "paid"}},
	} {
		t.Run(name, func(t *testing.T) {
			withGate(t, tt.config, func(t *testing.T, g *waggle.Gate) {
				var results []<-chan error
				for range 6 {
					results = append(results, visit(with(tt.limited), g, 10*time.Second))
				}
				wantLoad(t, g, 2, 4)
				wantTook(t, ms, func() { wantErr(t, g.Do(with(tt.other), sleep(ms)), nil) })
				// Neither the guard against starvation nor the escape from a stall passes it.
				wantTook(t, 30*time.Second-ms, func() {
					for _, result := range results {
						wantErr(t, <-result, nil)
					}
				})
			})
		})
	}
}

func TestAClassLimitIsOneForAllTenantsAndWeights(t *testing.T) {
	withGate(t, waggle.Config{ClassLimits: map[string]int{"export": 2}}, func(t *testing.T, g *waggle.Gate) {
		for i := range 5 {
			visit(with(waggle.Work{Class: "export", Tenant: strconv.Itoa(i), Weight: float64(i)}), g, time.Second)
		}
		wantLoad(t, g, 2, 3)
		time.Sleep(time.Second)
		wantLoad(t, g, 2, 1)
		time.Sleep(2 * time.Second)
	})
}

func TestAGateKeepsItsOwnCopyOfTheLimits(t *testing.T) {
	limits := map[string]int{"a": 1}
	withGate(t, waggle.Config{ClassLimits: limits, TenantLimits: limits}, func(t *testing.T, g *waggle.Gate) {
		limits["a"] = 5
		for _, w := range []waggle.Work{{Class: "a"}, {Class: "a"}, {Tenant: "a"}, {Tenant: "a"}} {
			visit(with(w), g, ms)
		}
		wantLoad(t, g, 2, 2)
		time.Sleep(2 * ms)
	})
}

func TestValidateNamesBadFloorsAndLimits(t *testing.T) {
	for want, c := range map[string]waggle.Config{
		"MinLevel is negative (-1)":                {MinLevel: -1},
		"MinLevel (3) is above Limit (2)":          {MinLevel: 3, Limit: 2},
		"MinLevel (70000) is above Limit (65536)":  {MinLevel: 70_000},
		"MinLevel and Level are both set":          {MinLevel: 1, Level: 2},
		`ClassLimits["b"] is not positive (0)`:     {ClassLimits: map[string]int{"a": 1, "b": 0}},
		`TenantLimits["a\n"] is not positive (-2)`: {TenantLimits: map[string]int{"a\n": -2}},
	} {
		if err := c.Validate(); err == nil || strings.TrimPrefix(err.Error(), "waggle: Config.") != want {
			t.Errorf("got %v, want only %s", err, want)
		}
	}
	good := waggle.Config{Limit: 2, MinLevel: 2, ClassLimits: map[string]int{"": 9}, TenantLimits: map[string]int{"a": 1}}
	wantErr(t, good.Validate(), nil)
}
