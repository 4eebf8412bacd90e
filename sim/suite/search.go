package suite

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

const (
	sleeperName = "sleeper"
	maxCases    = 1_000_000
	// A case has about caseRequests requests, and lasts between these times.
	caseRequests              = 250_000
	shortestCase, longestCase = 30 * time.Second, 10 * time.Minute
)

// A Case is one service drawn at random, played with no queue and behind gates
// with no settings. Its mean load is under 1, and any deadlines are long enough
// that with no queue every request is served.
type Case struct {
	Number   int // from 1
	Backend  sim.Backend
	Traffic  sim.Traffic
	Sigmas   []float64 // by class
	Alone    bool      // only the first replica has a gate, and only its requests are in the Tally
	Unstated bool      // the gates are told no targets
	Features []Feature

	Gated, Ungated sim.Result
	unharmed       []Check
}

// Ratio returns the tardiness behind the gates over that with no queue, with
// Negligible added to both.
func (c *Case) Ratio() float64 {
	return float64(c.Gated.MeanTardiness()+Negligible) / float64(c.Ungated.MeanTardiness()+Negligible)
}

// Checks returns the tests of the NoHarm rows, and then those of the Services rows.
func (c *Case) Checks() []Check {
	return append(harmless(c.Gated.Tally, c.Ungated.Tally), c.unharmed...)
}

// Harmed reports whether the case fails any of them.
func (c *Case) Harmed() bool {
	return slices.ContainsFunc(c.Checks(), func(c Check) bool { return !c.Met() })
}

// PlayCase plays one case of a seed's search by itself.
func PlayCase(seed uint64, number int) (Case, error) {
	if err := trial.Within("the case", 1, maxCases, number); err != nil {
		return Case{}, fmt.Errorf("suite: %w", err)
	}
	return playCase(seed, number), nil
}

// drawCase draws a back end, its classes and its load, but no features.
func drawCase(d dice, number int) Case {
	c := Case{Number: number, Unstated: d.chance(0.25)}
	c.Backend = sim.Backend{Kind: sim.Kind(d.IntN(2)), Capacity: int(d.scale(1, 65))}
	if c.Traffic.Replicas = 1; d.chance(0.4) {
		c.Traffic.Replicas, c.Alone = int(d.scale(2, 17)), d.chance(0.4)
	}
	c.drawClasses(d, c.drawPhases(d))
	return c
}

func (c *Case) experiment(d dice) experiment {
	each(c.Traffic.Classes, func(class *sim.Class) { class.Unstated = c.Unstated })
	return experiment{backend: c.Backend, traffic: c.Traffic, alone: c.Alone, runs: 1, seed: d.Uint64()}
}

func playCase(seed uint64, number int) Case {
	d := dice{trial.Random(seed, number)}
	c := drawCase(d, number)
	if d.chance(0.08) {
		c.drawFewLongRequests(d)
	}
	c.drawFeatures(d)
	e := c.experiment(d)
	e.bystanders = []string{sleeperName, unrelatedName}
	if d.chance(0.4) {
		e.nameTenants()
		c.note("tenants", "%d equal ones", len(e.tenants))
	}
	ungated := e.watch(nil)
	if d.chance(0.4) {
		c.drawDeadlines(d, ungated)
		e.backend, e.traffic.Classes = c.Backend, c.Traffic.Classes
	}
	gated := e.watch(unset)
	c.Traffic, c.Gated, c.Ungated, c.unharmed = e.traffic, gated.Result, ungated.Result, e.unharmed(gated, ungated)
	return c
}

// drawPhases draws a steady load or one with bursts, and returns its mean.
func (c *Case) drawPhases(d dice) float64 {
	if d.chance(0.3) {
		c.Traffic.Phases = steady(d.between(0.2, 0.95))
		return c.Traffic.Phases[0].Load
	}
	calm, peak := d.between(0.1, 0.7), d.between(1, 3)
	mean, period := d.between(calm+0.05, 0.9), d.scale(2, 15)
	burst := period * (mean - calm) / (peak - calm)
	c.Traffic.Phases = []sim.Phase{{For: inSeconds(period - burst), Load: calm}, {For: inSeconds(burst), Load: peak}}
	if d.chance(0.2) {
		slices.Reverse(c.Traffic.Phases)
	}
	return mean
}

func (c *Case) drawClasses(d dice, meanLoad float64) {
	n := 1 + d.IntN(6)
	lengths, shares := make([]float64, n), make([]float64, n)
	var total, rate float64
	for i := range n {
		lengths[i], shares[i] = d.scale(0.0005, 0.5), d.scale(1, 10)
		total += shares[i]
	}
	slices.Sort(lengths)
	for i := range n {
		shares[i] *= float64(c.Backend.Capacity) / total
		rate += meanLoad * shares[i] / lengths[i]
	}
	// Where even the shortest run would have too many requests, they get longer.
	stretch := max(rate*shortestCase.Seconds()/caseRequests, 1)
	c.Traffic.Duration = min(inSeconds(caseRequests*stretch/rate), longestCase).Round(time.Second)

	noise := d.between(0.1, 1.5)
	add := func(class sim.Class) {
		sigma := noise * d.between(0.7, 1.2)
		class.Within = max(inSeconds((class.Work+class.Sleep).Seconds()*d.scale(3, 30)), 10*ms)
		c.add(class, sigma)
	}
	for i, length := range lengths {
		add(sim.Class{Name: string(rune('a' + i)), Rate: shares[i] / (length * stretch), Work: inSeconds(length * stretch)})
	}
	if d.chance(0.25) {
		add(sim.Class{Name: sleeperName, Rate: rate / stretch * d.scale(0.005, 0.5), Steady: true, Sleep: inSeconds(d.scale(0.02, 2))})
	}
}

func inSeconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool             { return d.Float64() < p }
func (d dice) between(low, high float64) float64 { return low + d.Float64()*(high-low) }

// scale draws evenly among orders of magnitude.
func (d dice) scale(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }
