package capacity

import (
	"math"
	"testing"
)

func TestAKneeIsToldFromAShift(t *testing.T) {
	const length = 1e8
	for name, tt := range map[string]struct {
		slowdown func(crowd float64) float64
		knee     float64 // zero for none
	}{
		"never slow":        {func(float64) float64 { return 1 }, 0},
		"slow in any crowd": {func(float64) float64 { return 3 }, 0},
		"eight processors":  {func(crowd float64) float64 { return max(crowd/8, 1) }, 8},
	} {
		p := &Baseline{mean: math.Log(length), samples: 100, spreads: 100, variance: 0.04}
		var m misfit
		for i := range 40 {
			crowd := float64(int(2) << (i % 5))
			ran := length * tt.slowdown(crowd)
			m.add(p, ran, ran/crowd, true)
			m.forgive()
		}
		if got, _ := m.knee(); got < 0.99*tt.knee || got > 1.2*tt.knee {
			t.Errorf("%s: the knee is %.1f, want %v", name, got, tt.knee)
		}
	}
}
