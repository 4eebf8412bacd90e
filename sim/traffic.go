package sim

import (
	"cmp"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waggle/waggle/sim/internal/trial"
)

// Traffic describes requests that arrive at random, as Poisson processes, or
// that a [Pool] of clients sends.
type Traffic struct {
	Classes  []Class
	Phases   []Phase // repeated until the end; none means a steady load of 1
	Duration time.Duration
	Replicas int // each request goes to one of this many, at random
	// Tenants, if set, spreads the requests evenly over that many, in place of
	// each class's Tenant. It changes nothing else about them.
	Tenants int
}

// A Class is one kind of synthetic request. See [Request] for the fields that they share.
type Class struct {
	Name   string
	Rate   float64 // arrivals a second at load 1
	Steady bool    // it arrives at Rate whatever the phase
	// Pool, if set, sends the class's requests. Rate is then only its share among
	// the classes of that pool.
	Pool *Pool

	Sleep, Locked, Work time.Duration // means
	Spread              Spread        // of all three; nil for none
	Episodes            []Episode
	// Calls names an earlier class, of which each request calls one. See [Script].
	Calls string

	Within, Timeout time.Duration
	Weight          float32
	Tenant          int32
	Unstated        bool

	Retries int
	Backoff time.Duration
}

// An Episode changes the lengths of a class's requests that arrive during it: a
// cache goes cold, a dependency slows, or the service warms up.
type Episode struct {
	From, For time.Duration
	Slowdown  float64       // multiplies every length; zero means 1
	Sleep     time.Duration // is added to the mean Sleep
	Spared    float64       // the share of requests that it leaves alone, such as a cache's hits
	Fades     bool          // the share that it affects falls evenly to none
}

func (e *Episode) affects(at time.Duration, random *rand.Rand) bool {
	if at < e.From || at-e.From >= e.For {
		return false
	}
	share := 1 - e.Spared
	if e.Fades {
		share *= 1 - float64(at-e.From)/float64(e.For)
	}
	return random.Float64() < share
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
		random, source := trial.Random(seed, 0), newSource(t)
		firsts := source.firstsOfPools(seed)
		yieldFirsts := func(until time.Duration) bool {
			for ; len(firsts) > 0 && firsts[0].Arrival <= until; firsts = firsts[1:] {
				if !yield(firsts[0]) {
					return false
				}
			}
			return true
		}
		for i, from := 0, time.Duration(0); from < t.Duration; i++ {
			phase := phases[i%len(phases)]
			until := min(from+phase.For, t.Duration)
			rates := t.summedRates(nil, phase.Load)
			total := rates[len(rates)-1]
			// Arrivals have no memory, so each phase may start afresh.
			for at := float64(from); total > 0; {
				if at += random.ExpFloat64() / total * float64(time.Second); at >= float64(until) {
					break
				}
				// The nanoseconds of an arrival are as good as random.
				r := source.draw(pick(rates, random), time.Duration(at), int64(at), random)
				if len(firsts) > 0 && !yieldFirsts(r.Arrival) || !yield(r) {
					return
				}
			}
			from = until
		}
		yieldFirsts(t.Duration)
	}
}

// summedRates returns, for each class, its rate and those of all before it. Only
// the classes of the given pool, or of none, count.
func (t Traffic) summedRates(pool *Pool, load float64) []float64 {
	rates, sum := make([]float64, len(t.Classes)), 0.0
	for i, c := range t.Classes {
		switch {
		case c.Pool != pool:
		case c.Steady:
			sum += c.Rate
		default:
			sum += c.Rate * load
		}
		rates[i] = sum
	}
	return rates
}

func pick(summedRates []float64, random *rand.Rand) int {
	class, _ := slices.BinarySearch(summedRates, random.Float64()*summedRates[len(summedRates)-1])
	return class
}

// A source draws a Traffic's requests.
type source struct {
	Traffic
	callees []int // by class: the index of its Calls
}

func newSource(t Traffic) *source {
	s := &source{t, make([]int, len(t.Classes))}
	for i, c := range t.Classes {
		if c.Calls == "" {
			continue
		}
		if s.callees[i] = slices.Index(t.Names()[:i], c.Calls); s.callees[i] < 0 {
			panic("sim: a Class's Calls names no earlier class")
		}
	}
	return s
}

// draw returns a request. Its user decides its tenant, if the Traffic has Tenants.
func (s *source) draw(class int, at time.Duration, user int64, random *rand.Rand) Request {
	c := &s.Classes[class]
	factor, sleep := 1.0, c.Sleep
	if c.Spread != nil {
		factor = c.Spread(random)
	}
	for i := range c.Episodes {
		if e := &c.Episodes[i]; e.affects(at, random) {
			factor, sleep = factor*cmp.Or(e.Slowdown, 1), sleep+e.Sleep
		}
	}
	r := Request{
		Arrival:  at,
		Sleep:    time.Duration(factor * float64(sleep)),
		Work:     time.Duration(factor * float64(c.Work)),
		Within:   c.Within,
		Timeout:  c.Timeout,
		Weight:   c.Weight,
		Class:    int32(class),
		Tenant:   c.Tenant,
		Unstated: c.Unstated,
	}
	if s.Replicas > 1 {
		r.Replica = random.Int32N(int32(s.Replicas))
	}
	if s.Tenants > 0 {
		r.Tenant = int32(user % int64(s.Tenants))
	}
	if c.Locked > 0 || c.Calls != "" || c.Retries > 0 || c.Pool != nil {
		r.Script = &Script{Locked: time.Duration(factor * float64(c.Locked)), Retries: c.Retries, Backoff: c.Backoff}
	}
	if c.Calls != "" {
		r.Script.Call = new(s.draw(s.callees[class], at, user, random))
	}
	return r
}
