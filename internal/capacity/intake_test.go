package capacity

import (
	"math"
	"testing"
	"time"
)

// A crowd of 20 jobs of 10 ms is kept up for 5 s, on a back end that finishes 400 a second.
func TestAnIntakeBoundsTheSizeOnlyByWorkThatFinishes(t *testing.T) {
	const crowd, size, every = 20, 16, 2500 * time.Microsecond
	work := amount{mean: float64(10 * time.Millisecond)}
	for _, finishes := range []bool{true, false} {
		var i intake
		for n := range crowd {
			i.start(work, float64(n), size, 0)
		}
		var now time.Duration
		for now < 5*time.Second {
			now += every
			if i.stop(work, crowd-1); finishes {
				i.done.add(work, 1)
			}
			i.start(work, crowd-1, size, now)
		}
		if most := i.most(crowd, now); finishes && (most < 4 || most > 5) || !finishes && !math.IsInf(most, 1) {
			t.Errorf("where jobs finish is %v, the size is at most %v", finishes, most)
		}
	}
}
