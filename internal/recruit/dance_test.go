package recruit

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

func TestDanceOddsAreProbabilities(t *testing.T) {
	const tm = 100 * time.Millisecond
	for _, m := range []float64{0.5, math.Nextafter(0.5, 1), 0.500001, 0.6, 0.85, 0.999, 1} {
		for _, w := range []time.Duration{0, tm / 3, tm, 3 * tm} {
			c := DanceConfig{M: m, Tm: tm, W: w}
			delays := []time.Duration{tm - 1, tm + 1, 2*tm - 1, 2*tm + 1, policy.Never}
			for d := time.Duration(0); d <= 3*tm; d += tm / 1000 {
				delays = append(delays, d)
			}
			for _, d := range delays {
				waggle, rest, tremble := c.Odds(d)
				inRange := min(waggle, rest, tremble) >= 0 && max(waggle, rest, tremble) <= 1
				if !inRange || math.Abs(waggle+rest+tremble-1) > 1e-12 {
					t.Fatalf("%+v: Odds(%v) = %v, %v, %v", c, d, waggle, rest, tremble)
				}
			}
		}
	}
}

func TestDanceOddsFollowTheEquations(t *testing.T) {
	const ms = time.Millisecond
	for _, tt := range []struct {
		m                     float64
		w, delay              time.Duration
		waggle, rest, tremble float64
	}{
		{0.75, 0, 0, 1, 0, 0},
		{0.75, 0, 40 * ms, 0.7, 0.3, 0},
		{0.75, 0, 80 * ms, 0.35, 0.6, 0.05},
		{0.75, 0, 100 * ms, 0.125, 0.75, 0.125},
		{0.75, 0, 120 * ms, 0.05, 0.6, 0.35},
		{0.75, 0, 160 * ms, 0, 0.3, 0.7},
		{0.75, 0, 250 * ms, 0, 0, 1},
		{0.75, 40 * ms, 0, 0.7, 0.3, 0},
		{0.5, 0, 100 * ms, 0.5, 0.5, 0},
		{0.5, 0, 120 * ms, 0, 0.4, 0.6},
	} {
		waggle, rest, tremble := DanceConfig{M: tt.m, Tm: 100 * ms, W: tt.w}.Odds(tt.delay)
		if math.Abs(waggle-tt.waggle)+math.Abs(rest-tt.rest)+math.Abs(tremble-tt.tremble) > 1e-9 {
			t.Errorf("%+v: got %v, %v, %v", tt, waggle, rest, tremble)
		}
	}
}

func TestDanceStepsOncePerGroupByTheMeanDelay(t *testing.T) {
	d := Dance{Config: DanceConfig{M: 0.75, Tm: 100 * time.Millisecond, Group: 2}}
	chance := rand.New(rand.NewPCG(1, 2))
	const groups = 20_000
	var steps [3]float64
	for range groups {
		if step := d.Observe(240*time.Millisecond, chance); step != Rest {
			t.Fatalf("step %v in the middle of a group", step)
		}
		steps[d.Observe(0, chance)] += 1.0 / groups
	}
	for step, want := range [...]float64{Waggle: 0.05, Rest: 0.6, Tremble: 0.35} {
		if math.Abs(steps[step]-want) > 0.01 {
			t.Errorf("step %d has share %.3f, want %v", step, steps[step], want)
		}
	}
}

func TestDanceConfigNamesEachFault(t *testing.T) {
	if err := PublishedDance().Validate(); err != nil {
		t.Error(err)
	}
	err := DanceConfig{M: math.NaN(), W: -1}.Validate()
	for _, name := range []string{"'s M", "'s Tm", "'s W", "group size"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("error %q does not name %q", err, name)
		}
	}
}
