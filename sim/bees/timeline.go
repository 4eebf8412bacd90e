package bees

import (
	"context"
	"time"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

// A Moment is the dance's split at one time: a point of the paper's Figure 1.
type Moment struct {
	Seconds float64 `json:"seconds"`
	P       float64 `json:"p"`
	// These count the first stage's workers. The second has the rest.
	InProportion float64      `json:"in_proportion"` // to the two stages' loads
	Mean         sim.Estimate `json:"mean"`
	FirstRun     int          `json:"first_run"`
}

const (
	timelineRuns    = 100
	phaseRequests   = 1000 // about how many arrive between changes
	momentsPerPhase = 50
)

// timeline follows the dance's split through three changes of p.
func (c Config) timeline(ctx context.Context) ([]Moment, error) {
	s := c.Settings[0]
	p := schedule{[]float64{1, 0.25, 4, 1}, phaseRequests * c.Gap}
	moments, step := make([]Moment, len(p.p)*momentsPerPhase), p.every/momentsPerPhase
	runs, err := trial.Map(ctx, timelineRuns, nil, func(run int) []int {
		random := trial.Random(c.Seed, run)
		d := newDancing(c, random)
		t := newTandem(c, s, c.workload(s, p, draw((len(p.p)+1)*phaseRequests, c.Gap, s.CV, random)), d)
		workers := make([]int, len(moments))
		for i := range workers {
			t.playUntil(time.Duration(i) * step)
			workers[i] = d.pools[upstream].Quota()
		}
		return workers
	})
	if err != nil {
		return nil, err
	}
	samples := make([]float64, timelineRuns)
	for i := range moments {
		for run := range runs {
			samples[run] = float64(runs[run][i])
		}
		at := time.Duration(i) * step
		moments[i] = Moment{
			Seconds: at.Seconds(), P: p.p[i/momentsPerPhase],
			InProportion: float64(c.Workers) * p.share(upstream, at),
			Mean:         trial.Mean(samples), FirstRun: runs[0][i],
		}
	}
	return moments, nil
}
