package waggle_test

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

// serveBursts sends a minute of bursts through g to four first-come workers, and returns the share
// that was late. One request in ten is long, which shows in its class or else in its features.
func serveBursts(t *testing.T, g *waggle.Gate, inFeatures bool) (lateShare float64) {
	random, workers := rand.New(rand.NewPCG(5, 5)), make(chan struct{}, 4)
	before := g.Stats()
	var requests sync.WaitGroup
	for at := time.Duration(0); at < time.Minute; {
		rate := 50.0
		if at%(10*time.Second) > 8*time.Second {
			rate = 200
		}
		gap := time.Duration(random.ExpFloat64() / rate * float64(time.Second))
		at += gap
		time.Sleep(gap)
		class, length := "short", 10*time.Millisecond
		if random.IntN(10) == 0 {
			class, length = "long", 300*time.Millisecond
		}
		w := waggle.Work{Class: class, Within: 10 * length}
		if inFeatures {
			w.Class, w.Features = "either", "kind=secret-"+class
		}
		length = time.Duration(float64(length) * math.Exp(0.3*random.NormFloat64()))
		requests.Go(func() {
			if err := g.Do(waggle.With(t.Context(), w), func(context.Context) error {
				workers <- struct{}{}
				time.Sleep(length)
				<-workers
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	requests.Wait()
	s := g.Stats().Since(before)
	return float64(s.Late) / float64(s.Latency.Count())
}

func TestAForecastSaysWhatLeavingShadowModeThenDoes(t *testing.T) {
	for _, inFeatures := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			g, began := waggle.NewGate(waggle.Config{Shadow: true}), time.Now()
			without := serveBursts(t, g, inFeatures)
			f, ok := g.Forecast()
			if !ok || f.Verdict != "helps" || f.Backend != "about 4 workers" || f.From.Sub(began) > time.Second || time.Since(f.To) > time.Millisecond {
				t.Fatalf("got %+v", f)
			}
			g.SetShadow(false)
			with := serveBursts(t, g, inFeatures)
			if c := f.Overall; math.Abs(c.Without.LateShare-without) > 0.001 || math.Abs(c.With.LateShare-with) > max(with/3, 0.03) {
				t.Errorf("forecast %+v, but %.3f were late in shadow mode, and %.3f after", c, without, with)
			}
			if c := f.Classes[0]; c.Effect != "gains" || !c.Sure || !inFeatures && (c.Name != "short" || f.Classes[1].Effect == "gains") {
				t.Errorf("got %+v", f.Classes)
			}
			if text, err := json.Marshal(f); err != nil || strings.Contains(string(text), "secret") {
				t.Errorf("%s, %v", text, err)
			}
			if _, ok := g.Forecast(); ok {
				t.Error("a gate that is not in shadow mode has a forecast")
			}
		})
	}
}

func TestAForecastIsKeptAndItsTrafficIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := waggle.NewGate(waggle.Config{Shadow: true})
		serve := func(requests int) {
			for range requests {
				_ = g.Do(t.Context(), func(context.Context) error {
					time.Sleep(time.Millisecond)
					return nil
				})
			}
		}
		f, _ := g.Forecast()
		if _, err := json.Marshal(f); err != nil || f.Verdict != "cannot_tell" || f.Overall != nil || !strings.Contains(f.Notes[0], "at least 100 requests") {
			t.Errorf("with no traffic: %+v, %v", f, err)
		}
		serve(500)
		if f, _ := g.Forecast(); f.Requests != 0 {
			t.Errorf("half a second later it has been made again, from %d requests", f.Requests)
		}
		var readers sync.WaitGroup
		readers.Go(func() {
			time.Sleep(time.Second)
			if f, _ := g.Forecast(); f.Verdict != "no_help" {
				t.Errorf("beside the traffic: %+v", f)
			}
		})
		serve(33_000)
		readers.Wait()
		if f, _ := g.Forecast(); f.Requests != 32_768 || f.Verdict != "no_help" || f.To.Sub(f.From) != 32_768*time.Millisecond {
			t.Errorf("got %+v", f)
		}
	})
}

func TestAForecastLeavesOutStreamsAndTimeOutside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := waggle.NewGate(waggle.Config{Shadow: true})
		for i := range 200 {
			p, _ := g.Enter(t.Context())
			time.Sleep(time.Millisecond)
			_ = waggle.Outside(p.Context(), func(context.Context) error {
				time.Sleep(time.Second)
				return nil
			})
			if time.Sleep(2 * time.Millisecond); i%2 == 0 {
				p.IgnoreLength()
			}
			p.Leave()
		}
		if f, _ := g.Forecast(); f.Requests != 100 || f.Overall.Without.MeanLatencySeconds != 0.003 {
			t.Errorf("got %+v, with %+v", f, f.Overall)
		}
	})
}
