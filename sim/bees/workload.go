package bees

import (
	"math/rand/v2"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/waggle/waggle/sim/internal/trial"
)

// A Workload is the requests of one run, at one p.
type Workload struct {
	requests []request
	schedule schedule
	service  float64 // the mean of both subtasks together, in nanoseconds
}

// Workload returns what a run plays at a [Point] with this P, so that a real
// server can be given the same. c must be valid.
func (c Config) Workload(s Setting, p float64, run int) Workload {
	return c.workload(s, c.schedule(p), draw(c.Requests, c.Gap, s.CV, trial.Random(c.Seed, run)))
}

func (c Config) workload(s Setting, p schedule, requests []request) Workload {
	return Workload{requests, p, s.Load * float64(c.Gap)}
}

// Arrival returns when a request comes, counted from the start of the run.
func (w Workload) Arrival(request int) time.Duration { return w.requests[request].arrival }

// Length returns the service time of a request at stage 0 or 1, if it begins there at the given time.
func (w Workload) Length(request, stage int, at time.Duration) time.Duration {
	return time.Duration(w.requests[request].size[stage] * w.service * w.schedule.share(stage, at))
}

// A request is drawn once, and scaled to each p.
type request struct {
	arrival time.Duration
	size    [2]float64 // of each subtask, as a multiple of its mean
}

func draw(n int, gap time.Duration, cv float64, random *rand.Rand) []request {
	size := random.ExpFloat64
	if cv != 1 {
		size = distuv.Gamma{Alpha: 1 / (cv * cv), Beta: 1 / (cv * cv), Src: random}.Rand
	}
	requests, at := make([]request, n), time.Duration(0)
	for i := range requests {
		at += time.Duration(random.ExpFloat64() * float64(gap))
		requests[i] = request{at, [2]float64{size(), size()}}
	}
	return requests
}

// A schedule is the values that p takes in turn, over and over.
type schedule struct {
	p     []float64
	every time.Duration
}

// schedule holds p steady or, if it is zero, flips it.
func (c Config) schedule(p float64) schedule {
	if p == 0 {
		return schedule{[]float64{0.25, 4}, c.Flip}
	}
	return schedule{p: []float64{p}}
}

// share returns a stage's part of the service time at that time.
func (s schedule) share(stage int, at time.Duration) float64 {
	p := s.p[0]
	if len(s.p) > 1 {
		p = s.p[int(at/s.every)%len(s.p)]
	}
	if stage == upstream {
		return 1 / (1 + p)
	}
	return p / (1 + p)
}
