package sim

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/waggle/waggle/sim/internal/trial"
)

// Traffic describes requests that arrive at random, as Poisson processes.
type Traffic struct {
	Classes  []Class
	Phases   []Phase // repeated until the end; none means a steady load of 1
	Duration time.Duration
	Replicas int // each request goes to one of this many, at random
}

// A Class is one kind of synthetic request. See [Request] for the fields that they share.
type Class struct {
	Name   string
	Rate   float64 // arrivals a second at load 1
	Steady bool    // it arrives at Rate whatever the phase

	Sleep, Work time.Duration // means
	Spread      Spread        // of both; nil for none

	Within, Timeout time.Duration
	Weight          float32
	Tenant          int32
}

// A Phase is a stretch of time in which every Rate is multiplied by Load.
type Phase struct {
	For  time.Duration // positive
	Load float64
}

// A Spread draws a factor whose mean is 1.
type Spread func(*rand.Rand) float64

// Exponential is the Spread of queueing theory's M.
func Exponential(random *rand.Rand) float64 { return random.ExpFloat64() }

// LogNormal returns the Spread whose logarithm has deviation sigma.
func LogNormal(sigma float64) Spread {
	return func(random *rand.Rand) float64 { return math.Exp(sigma*random.NormFloat64() - sigma*sigma/2) }
}

// Mix returns a web service's classes, at rates that just fill the capacity:
// 90% lookups of 1 ms, 9% searches of 10 ms and 1% reports of 120 ms, with
// targets of 20 ms, 100 ms and 1 s.
func Mix(capacity int, spread Spread) []Class {
	const ms = time.Millisecond
	rate := float64(capacity) / 0.003 // the mean request takes 3 ms
	return []Class{
		{Name: "lookup", Rate: 0.90 * rate, Work: ms, Spread: spread, Within: 20 * ms},
		{Name: "search", Rate: 0.09 * rate, Work: 10 * ms, Spread: spread, Within: 100 * ms},
		{Name: "report", Rate: 0.01 * rate, Work: 120 * ms, Spread: spread, Within: time.Second},
	}
}

// Bursts returns phases of load 0.5, with load 2 for one second in five.
func Bursts() []Phase { return []Phase{{4 * time.Second, 0.5}, {time.Second, 2}} }

// Names returns the classes' names, for a [Scenario].
func (t Traffic) Names() []string {
	names := make([]string, len(t.Classes))
	for i, c := range t.Classes {
		names[i] = c.Name
	}
	return names
}

// Requests returns the traffic that a seed stands for: the same at every iteration.
func (t Traffic) Requests(seed uint64) iter.Seq[Request] {
	phases := t.Phases
	if len(phases) == 0 {
		phases = []Phase{{t.Duration, 1}}
	}
	return func(yield func(Request) bool) {
		random := trial.Random(seed, 0)
		for i, from := 0, time.Duration(0); from < t.Duration; i++ {
			phase := phases[i%len(phases)]
			until := min(from+phase.For, t.Duration)
			rates := t.summedRates(phase.Load)
			total := rates[len(rates)-1]
			// Arrivals have no memory, so each phase may start afresh.
			for at := float64(from); total > 0; {
				if at += random.ExpFloat64() / total * float64(time.Second); at >= float64(until) {
					break
				}
				class, pick := 0, random.Float64()*total
				for rates[class] < pick {
					class++
				}
				if !yield(t.draw(class, time.Duration(at), random)) {
					return
				}
			}
			from = until
		}
	}
}

// summedRates returns, for each class, its rate and those of all before it.
func (t Traffic) summedRates(load float64) []float64 {
	rates, sum := make([]float64, len(t.Classes)), 0.0
	for i, c := range t.Classes {
		if c.Steady {
			sum += c.Rate
		} else {
			sum += c.Rate * load
		}
		rates[i] = sum
	}
	return rates
}

func (t Traffic) draw(class int, at time.Duration, random *rand.Rand) Request {
	c := &t.Classes[class]
	factor := 1.0
	if c.Spread != nil {
		factor = c.Spread(random)
	}
	r := Request{
		Arrival: at,
		Sleep:   time.Duration(factor * float64(c.Sleep)),
		Work:    time.Duration(factor * float64(c.Work)),
		Within:  c.Within,
		Timeout: c.Timeout,
		Weight:  c.Weight,
		Class:   int32(class),
		Tenant:  c.Tenant,
	}
	if t.Replicas > 1 {
		r.Replica = random.Int32N(int32(t.Replicas))
	}
	return r
}
