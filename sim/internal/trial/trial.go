// Package trial repeats a simulation on every core, and sums up the runs.
package trial

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Progress is told what share of a job is done, by one goroutine at a time.
// It may be nil.
type Progress func(share float64)

// Part returns the Progress of the stretch of p's job between two shares.
func (p Progress) Part(from, to float64) Progress {
	if p == nil {
		return nil
	}
	return func(share float64) { p(from + share*(to-from)) }
}

// Map returns run(0) to run(n-1), computed on every core. Each result has its
// own place, so what is made of them does not depend on how many cores there are.
func Map[T any](ctx context.Context, n int, progress Progress, run func(i int) T) ([]T, error) {
	results := make([]T, n)
	var (
		workers    sync.WaitGroup
		mu         sync.Mutex
		next, done int
	)
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next < n && ctx.Err() == nil {
				i := next
				next++
				mu.Unlock()
				results[i] = run(i)
				mu.Lock()
				if done++; progress != nil {
					progress(float64(done) / float64(n))
				}
			}
		})
	}
	workers.Wait()
	return results, ctx.Err()
}

// Random returns the random numbers of one run. Runs and seeds that are close
// give unrelated numbers.
func Random(seed uint64, run int) *rand.Rand {
	mixer := rand.NewPCG(seed, uint64(run))
	return rand.New(rand.NewPCG(mixer.Uint64(), mixer.Uint64()))
}

// An Estimate is a mean, and the half-width of its 95% confidence interval.
// One sample gives no interval, and a Margin of zero.
type Estimate struct {
	Mean   float64 `json:"mean"`
	Margin float64 `json:"margin"`
}

// Mean estimates the mean of independent samples, by Student's t.
func Mean(samples []float64) Estimate {
	if len(samples) == 1 {
		return Estimate{Mean: samples[0]}
	}
	n := float64(len(samples))
	mean, deviation := stat.MeanStdDev(samples, nil)
	t := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975)
	return Estimate{mean, t * deviation / math.Sqrt(n)}
}

// Ratio estimates sum(over)/sum(under) from paired samples, by the delta
// method. Where under sums to zero there is nothing to compare, and it is 1.
func Ratio(over, under []float64) Estimate {
	base := stat.Mean(under, nil)
	if base == 0 {
		return Estimate{Mean: 1}
	}
	ratio := stat.Mean(over, nil) / base
	residuals := make([]float64, len(over))
	for i := range over {
		residuals[i] = over[i] - ratio*under[i]
	}
	return Estimate{ratio, Mean(residuals).Margin / base}
}
