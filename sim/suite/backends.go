package suite

import (
	"cmp"
	"math"
	"time"

	"github.com/waggle/waggle/sim"
)

// backendScenarios play one mix on every kind of back end.
func backendScenarios() []scenario {
	backends := []sim.Backend{
		cores(2), cores(8), {Capacity: 8, Favours: 100 * ms},
		workers(2, 0), workers(8, 0), workers(8, 2), workers(32, 8),
		{Kind: sim.Batching, Capacity: 32, Overhead: 20 * ms},
	}
	var gains, hands, fits []scenario
	for _, b := range backends {
		name := b.String()
		if b.Favours > 0 {
			name = "8 cores favouring short work"
		}
		if b.Kind == sim.FirstCome {
			gains = append(gains, scenario{Workers, "gain: " + name, b, withSlowMix(longBursts(), farUnderNoQueue)})
		}
		for _, load := range []struct {
			name   string
			phases []sim.Phase
		}{{", bursts", longBursts()}, {", 0.8", steady(0.8)}} {
			hands = append(hands, scenario{NearHand, "hand: " + name + load.name, b, withSlowMix(load.phases, nearAnyHand)})
			fits = append(fits, scenario{Fit, "fit: " + name + load.name, b, withSlowMix(load.phases, fitsQuietly)})
		}
	}
	return append(append(gains, hands...), fits...)
}

func cores(n int) sim.Backend { return sim.Backend{Capacity: n} }

func workers(n, cores int) sim.Backend {
	return sim.Backend{Kind: sim.FirstCome, Capacity: n, Cores: float64(cores)}
}

// size returns how many requests a back end serves at full speed.
func size(b sim.Backend) int { return cmp.Or(int(b.Cores), b.Capacity) }

// longBursts is load 0.5, and 2 for 5 s in every 25.
func longBursts() []sim.Phase {
	return []sim.Phase{{For: 20 * time.Second, Load: 0.5}, {For: 5 * time.Second, Load: 2}}
}

// slowMix is sim.Mix for an interpreted language: 5, 50 and 600 ms, with targets
// of 100 ms, 500 ms and 5 s. Its rates just fill the back end.
func slowMix(b sim.Backend) []sim.Class {
	const slower, mean = 5, 15 * ms
	classes := mix(0.5)(size(b))
	for i := range classes {
		c := &classes[i]
		c.Rate, c.Work, c.Within = c.Rate/slower, c.Work*slower, c.Within*slower
		if b.Kind == sim.Batching {
			// A full batch takes its overhead and two mean lengths.
			c.Work = 2 * c.Work / time.Duration(b.Capacity)
			c.Rate *= float64(mean) / float64(b.Overhead+2*mean)
		}
	}
	return classes
}

func withSlowMix(phases []sim.Phase, p play) play {
	return func(e experiment) []Check {
		e.traffic = sim.Traffic{Classes: slowMix(e.backend), Phases: phases, Duration: 110 * time.Second}
		return p(e)
	}
}

func farUnderNoQueue(e experiment) []Check {
	return []Check{tardiness(e.play(unset).Tally, 1.0/15, NoQueue, e.play(nil).Tally)}
}

// nearAnyHand tries levels around both the cores and the workers, each with
// every limit that might suit the kind.
func nearAnyHand(e experiment) []Check {
	levels, ceilings := []float64{0.5, 0.625, 0.75, 0.875, 1, 1.25, 1.5, 2, 3, 4}, []float64{0, 1, 2, 4}
	if e.backend.Kind == sim.FirstCome {
		ceilings = []float64{0, 1, 1.5}
	}
	if e.backend.Cores > 0 {
		core := e.backend.Cores / float64(e.backend.Capacity)
		for i := range levels {
			levels[i] *= core
		}
		ceilings = append(ceilings, 2*core)
	}
	var settings []setting
	for _, ceiling := range ceilings {
		for _, level := range levels {
			if ceiling == 0 || level <= ceiling {
				settings = append(settings, setting{level, ceiling})
			}
		}
	}
	c := e.nearBestOf(settings, e.play(unset).Tally, 1.25)
	c.Bound += Negligible.Seconds()
	return []Check{c}
}

// fitsQuietly judges the worst run's fit. Batches have no size at which they
// begin to slow, so only their decisions are counted.
func fitsQuietly(e experiment) []Check {
	e.traffic.Duration = 5 * time.Minute
	fit, decisions := Check{Measure: SizeError, Bound: 0.25}, Check{Measure: Decisions, Bound: 1}
	logged := 0
	for run := 0; run < e.runs && !e.isStopped(); run++ {
		r := e.playRun(unset, run)
		fit.Got = max(fit.Got, math.Abs(r.FittedSize/float64(size(e.backend))-1))
		logged += r.Decisions
	}
	decisions.Got = float64(logged) / (float64(e.runs) * e.traffic.Duration.Minutes())
	if e.backend.Kind == sim.Batching {
		return []Check{decisions}
	}
	return []Check{fit, decisions}
}
