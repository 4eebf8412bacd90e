package trial

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
)

func TestMapKeepsOrderAndReportsProgress(t *testing.T) {
	var shares []float64
	progress := Progress(func(share float64) { shares = append(shares, share) })
	squares, err := Map(t.Context(), 4, progress.Part(0.5, 1), func(i int) int { return i * i })
	if err != nil || !slices.Equal(squares, []int{0, 1, 4, 9}) || !slices.Equal(shares, []float64{0.625, 0.75, 0.875, 1}) {
		t.Errorf("got %v, %v, with progress %v", squares, err, shares)
	}
}

func TestMapStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ran, err := Map(ctx, 100_000, nil, func(int) bool { cancel(); return true })
	if !errors.Is(err, context.Canceled) || ran[len(ran)-1] {
		t.Errorf("error %v; the last run was made: %v", err, ran[len(ran)-1])
	}
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	const trials = 2000
	var means, ratios float64
	for i := range trials {
		random := Random(1, i)
		over, under := make([]float64, 10), make([]float64, 10)
		for j := range over {
			under[j] = 10 + random.NormFloat64()
			over[j] = under[j]/2 + random.NormFloat64()
		}
		if e := Mean(under); math.Abs(e.Mean-10) <= e.Margin {
			means++
		}
		if e := Ratio(over, under); math.Abs(e.Mean-0.5) <= e.Margin {
			ratios++
		}
	}
	if math.Abs(means/trials-0.95) > 0.015 || math.Abs(ratios/trials-0.95) > 0.015 {
		t.Errorf("coverage is %v for means and %v for ratios, want 0.95", means/trials, ratios/trials)
	}
}
