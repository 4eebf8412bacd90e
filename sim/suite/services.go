package suite

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/sim"
)

// A service is something that real ones do, and that they survive with no queue.
type service struct {
	name     string
	backend  sim.Backend
	classes  []sim.Class
	phases   []sim.Phase
	duration time.Duration
	deadline time.Duration // of every class, in the rows that have deadlines
}

const sec = time.Second

// The routes of these names share nothing with their service's trouble.
const (
	healthyName   = "healthy"
	unrelatedName = "unrelated"
)

// serviceScenarios play each service with and without tenants and deadlines.
func serviceScenarios() (all []scenario) {
	for _, s := range services() {
		for i, variant := range []string{"", ", tenants", ", deadlines", ", tenants, deadlines"} {
			all = append(all, scenario{Services, s.name + variant, s.backend, func(e experiment) []Check {
				s.set(&e, i&1 != 0, i&2 != 0)
				return e.unharmed(e.watch(unset), e.watch(nil))
			}})
		}
	}
	return all
}

func (s service) set(e *experiment, tenants, deadlines bool) {
	e.backend, e.bystanders = s.backend, []string{healthyName, unrelatedName}
	e.traffic = sim.Traffic{Classes: slices.Clone(s.classes), Phases: s.phases, Duration: s.duration}
	if tenants {
		e.nameTenants()
	}
	if deadlines {
		for i := range e.traffic.Classes {
			e.traffic.Classes[i].Timeout = s.deadline
		}
	}
}

// route returns a class whose target is ten times its length, and at least 50 ms.
func route(name string, rate float64, sleep, work time.Duration, episodes ...sim.Episode) sim.Class {
	return sim.Class{
		Name: name, Rate: rate, Sleep: sleep, Work: work, Episodes: episodes,
		Spread: sim.LogNormal(0.5), Within: max(10*(sleep+work), 50*ms),
	}
}

func each(classes []sim.Class, change func(*sim.Class)) []sim.Class {
	for i := range classes {
		change(&classes[i])
	}
	return classes
}

func services() []service {
	type routes = []sim.Class
	// One bystander uses cores that are nearly idle, and the other none at all.
	healthy, unrelated := route(healthyName, 100, 0, 2*ms), route(unrelatedName, 20, 20*ms, 0)
	unrelated.Steady = true
	usual := func(b sim.Backend) routes { return append(slowMix(b), unrelated) }
	warming := func(b sim.Backend) routes {
		return append(each(slowMix(b), func(c *sim.Class) {
			c.Episodes = []sim.Episode{{For: 20 * sec, Slowdown: 5, Fades: true}}
		}), unrelated)
	}
	pausing := func(b sim.Backend) sim.Backend {
		b.Changes = pauses(b.Capacity, 15*sec, sec, 90*sec)
		return b
	}
	scaling := func(b sim.Backend) sim.Backend {
		b.Autoscaler = sim.Autoscaler{Every: 5 * sec, Target: 0.6, Min: b.Capacity, Max: 8 * b.Capacity}
		return b
	}
	daily := []sim.Phase{{For: 20 * sec, Load: 0.5}, {For: 15 * sec, Load: 1.2}, {For: 25 * sec, Load: 2.5}, {For: 30 * sec, Load: 0.5}}
	surge := func(calm, peak float64) []sim.Phase {
		return []sim.Phase{{For: 20 * sec, Load: calm}, {For: 10 * sec, Load: peak}}
	}

	cold := sim.Episode{From: 20 * sec, For: 30 * sec, Sleep: 200 * ms, Fades: true}
	lost := sim.Episode{From: 20 * sec, For: 30 * sec, Sleep: 200 * ms, Spared: 0.1}
	stalls := sim.Episode{From: 20 * sec, For: 20 * sec, Sleep: 10*sec - 5*ms}
	partner := func(name string, rate float64, work time.Duration) sim.Class {
		c := route(name, rate, 5*ms, work, stalls)
		c.Spread = sim.LogNormal(0.1) // so that 10 s fits in the deadline
		return c
	}
	slower := sim.Episode{From: 30 * sec, For: time.Hour, Slowdown: 3}
	later := sim.Episode{From: 200 * sec, For: time.Hour, Slowdown: 3}

	hot := route("hot", 100, 0, ms/2) // at load 1 it just fills the lock
	hot.Locked, hot.Within = 10*ms, 200*ms
	stuck := route("hot", 50, 0, ms/2, sim.Episode{From: 20 * sec, For: 15 * sec, Slowdown: 8})
	stuck.Locked, stuck.Within = 4*ms, 200*ms
	commit, infer := route("commit", 1000, 0, ms/20), route("infer", 100, 0, 2*ms)
	commit.Within, infer.Within = 100*ms, 500*ms

	poll := route("poll", 1, sec, ms/5, sim.Episode{From: 20 * sec, For: 40 * sec, Sleep: 24 * sec})
	poll.Pool, poll.Spread, poll.Within = &sim.Pool{Clients: 500}, sim.LogNormal(0.2), time.Minute
	chatty := poll
	chatty.Sleep = 200 * ms
	page := route("page", 400, 0, 5*ms)
	page.Calls, page.Within = "api", 200*ms
	crowd := &sim.Pool{Clients: 200}
	closed := func(b sim.Backend) routes { return each(slowMix(b), func(c *sim.Class) { c.Pool = crowd }) }
	retrying := func(b sim.Backend) routes {
		return each(usual(b), func(c *sim.Class) { c.Retries, c.Backoff = 3, 100*ms })
	}
	cancelling := func(b sim.Backend) sim.Backend { b.Cancels = true; return b }

	return []service{
		{"workers on cores", workers(8, 2), usual(cores(2)), longBursts(), 110 * sec, 30 * sec},
		{"group commit", sim.Backend{Kind: sim.Batching, Capacity: 256, Overhead: 5 * ms}, routes{commit, unrelated}, surge(0.3, 4), 60 * sec, 2 * sec},
		{"group commit, rising", sim.Backend{Kind: sim.Batching, Capacity: 1024, Overhead: 10 * ms}, routes{commit}, surge(0.05, 5), 60 * sec, 2 * sec},
		{"batched inference", sim.Backend{Kind: sim.Batching, Capacity: 32, Overhead: 40 * ms}, routes{infer, unrelated}, surge(0.3, 2.5), 120 * sec, 5 * sec},
		{"hot row", cores(8), routes{hot, healthy, unrelated}, surge(0.4, 1.5), 90 * sec, 15 * sec},
		{"hot row, stuck", cores(8), routes{stuck, route(healthyName, 100, 0, 20*ms)}, nil, 70 * sec, 30 * sec},
		{"cold cache", cores(8), routes{route("get", 300, 0, ms, cold), healthy}, nil, 65 * sec, 2 * sec},
		{"lost cache", cores(8), routes{route("get", 480, 0, ms, lost)}, nil, 60 * sec, 2 * sec},
		{"one slow dependency", cores(8), routes{partner("partner", 50, ms), healthy}, nil, 70 * sec, 15 * sec},
		{"all dependencies slow", cores(8), routes{partner("read", 150, ms), partner("write", 30, 5*ms)}, nil, 70 * sec, 15 * sec},
		{"slower upstream", cores(sim.NoKnee), routes{route("read", 300, 0, 50*ms, slower), route("write", 30, 0, 300*ms, slower)}, nil, 90 * sec, 10 * sec},
		{"warm-up, cores", cores(8), warming(cores(8)), steady(0.3), 60 * sec, 60 * sec},
		{"warm-up, workers", workers(8, 0), warming(cores(8)), steady(0.3), 60 * sec, 30 * sec},
		{"pauses, cores", pausing(cores(8)), usual(cores(8)), steady(0.5), 90 * sec, 15 * sec},
		{"pauses, workers", pausing(workers(8, 0)), usual(cores(8)), steady(0.5), 90 * sec, 15 * sec},
		{"long polls", cores(8), routes{poll, healthy}, nil, 90 * sec, 90 * sec},
		{"long polls, chatty", cores(8), routes{chatty, healthy}, nil, 62 * sec, 90 * sec},
		{"calls itself", cores(4), routes{route("api", 0, 0, 5*ms), page, unrelated}, surge(0.4, 1.1), 90 * sec, 15 * sec},
		{"closed loop, workers", workers(4, 0), closed(cores(4)), nil, 120 * sec, 10 * sec},
		{"closed loop, cores", cores(4), closed(cores(4)), nil, 120 * sec, 180 * sec},
		{"retries, cores", cancelling(cores(8)), retrying(cores(8)), longBursts(), 85 * sec, 12 * sec},
		{"retries, workers", cancelling(workers(8, 0)), retrying(cores(8)), longBursts(), 85 * sec, 5 * sec},
		{"2 a second, workers", workers(8, 0), routes{route("export", 1.5, 0, 2*sec), route("import", 0.5, 0, 5*sec)}, nil, 20 * time.Minute, 60 * sec},
		{"2 a second, slower", cores(sim.NoKnee), routes{route("generate", 2, 0, 5*sec, later)}, nil, 10 * time.Minute, 120 * sec},
		{"500 routes, cores", cores(8), append(zipf(500, 8), unrelated), surge(0.5, 1.2), 90 * sec, 60 * sec},
		{"500 routes, workers", workers(8, 0), append(zipf(500, 8), unrelated), surge(0.5, 1.2), 90 * sec, 30 * sec},
		{"autoscaling, cores", scaling(cores(4)), usual(cores(4)), daily, 120 * sec, 60 * sec},
		{"autoscaling, workers", scaling(workers(4, 0)), usual(cores(4)), daily, 120 * sec, 30 * sec},
	}
}

// pauses stops a back end for a while at the end of every period.
func pauses(capacity int, every, lasting, until time.Duration) (changes []sim.Change) {
	for at := every; at < until; at += every {
		changes = append(changes, sim.Change{At: at, Capacity: capacity, Paused: true}, sim.Change{At: at + lasting, Capacity: capacity})
	}
	return changes
}

// zipf returns routes whose rates fall as 1/rank, and together fill the capacity.
// Lengths run from 1 to 100 ms, whatever the rank.
func zipf(n, capacity int) []sim.Class {
	classes, load := make([]sim.Class, n), 0.0
	for i := range classes {
		_, scattered := math.Modf(float64(i+1) * math.Phi)
		classes[i] = route(fmt.Sprint("route ", i+1), 1/float64(i+1), 0, inSeconds(0.001*math.Pow(100, scattered)))
		load += classes[i].Rate * classes[i].Work.Seconds()
	}
	return each(classes, func(c *sim.Class) { c.Rate *= float64(capacity) / load })
}
