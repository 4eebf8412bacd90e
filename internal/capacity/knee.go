package capacity

import (
	"math"
	"slices"
)

// A misfit scores rival accounts of one class's times, each by its negative log
// likelihood: first that the jobs share so many processors, and then that they
// are so much slower than their baseline in any crowd.
type misfit [knees + shifts]float64

const (
	// Knees run from one processor to 2,000 in steps of 19%, and shifts from none to 32 times.
	knees, kneeStep   = 45, math.Ln2 / 4
	shifts, shiftStep = 11, math.Ln2 / 2

	// convinced is how much better a knee must fit than any shift.
	convinced = 3
	// shiftDoubt settles ties for the knee: in a steady crowd, some shift fits as well.
	shiftDoubt = 4
	// No account falls further behind than forgiven, so the fit can follow a change.
	forgiven = 10
	// outlier is the most that one job counts against an account. It may be hung.
	outlier = 4
)

// add scores one job by how long it ran, and how much of one processor it would
// have had. Until it has finished, it can only be too long for an account.
func (m *misfit) add(p *Baseline, ran, share float64, finished bool) {
	const priorVariance, priorSamples = 0.1, 3
	n := float64(p.spreads)
	variance := max((n*p.variance+priorSamples*priorVariance)/(n+priorSamples), leastVariance)
	tolerance := 0.05 + math.Sqrt(variance/float64(p.samples)) // of the baseline itself
	slowdown, onOne := math.Log(max(ran, 1))-p.mean, math.Log(max(share, 1))-p.mean
	for i := range m {
		residual := min(slowdown, onOne+float64(i)*kneeStep)
		if i >= knees {
			residual = slowdown - float64(i-knees)*shiftStep
		}
		if finished {
			residual = math.Abs(residual)
		}
		residual = max(residual-tolerance, 0)
		m[i] += min(residual*residual/(2*variance), outlier)
	}
}

func (m *misfit) forgive() {
	best := slices.Min(m[:])
	for i := range m {
		m[i] = min(m[i]-best, forgiven)
	}
}

// knee returns the most processors that fit well, unless a shift fits about as well.
func (m *misfit) knee() (processors float64, ok bool) {
	best := slices.Min(m[:knees])
	if best+convinced > min(m[knees], slices.Min(m[knees+1:])+shiftDoubt) {
		return 0, false
	}
	i := knees - 1
	for m[i] > best+1 {
		i--
	}
	return math.Exp(float64(i) * kneeStep), true
}
