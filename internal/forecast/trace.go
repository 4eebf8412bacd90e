package forecast

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/simulator"
)

const (
	// backendRoom is where a back end with no gate runs out of connections. It
	// is a gate's default room, so that neither has the advantage.
	backendRoom = 65_536
	// Batches is how many stretches a run is cut into, for confidence intervals. Lateness comes
	// in bursts, so requests are not independent, but long stretches of them nearly are.
	Batches = 20
	// warmUp is how many requests, the busiest in a row, a gate learns from before it is judged.
	warmUp = 1 << 13
	// afterWarmUp is time enough for their queue to end.
	afterWarmUp = time.Minute
)

// Config says what a log cannot.
type Config struct {
	// Cores and Workers are the back end's. One that is zero is fitted.
	Cores   float64
	Workers int
	// Target is how soon every request should be answered, and Targets overrides it by
	// class. Both override the log's own targets, and gates are told all of these. A request
	// with none is late after four times its own length or the mean of those like it, and no
	// less than 10 ms. Gates are not told that, since it would give the length away.
	Target  time.Duration
	Targets map[string]time.Duration
}

// A Trace is a log that is ready to play. Runs share it, and only read it.
type Trace struct {
	Profile
	Fit

	config    Config
	log       *Log
	partition partition
	means     []time.Duration // of the work, by group
	work      []time.Duration // by request
	// judge is the trace whose lengths set the default targets, so that all runs have the same ones.
	judge *Trace
}

// NewTrace fits a back end to a log, and takes the crowding out.
func NewTrace(log *Log, c Config) *Trace {
	t := &Trace{config: c, log: log}
	t.judge, t.partition = t, newPartition(log, func(i int) time.Duration { return log.duration(log.Requests[i]) })
	t.Fit = fit(log, &t.partition, capacity.Backend{Cores: c.Cores, Workers: c.Workers})
	u := t.uncrowd()
	if !t.borrows() { // lengths show a split more clearly than durations do
		t.partition = newPartition(log, func(i int) time.Duration { return u.work[i] })
	}
	t.work, t.means = u.work, u.means(&t.partition)
	t.Profile = t.profile(u)
	return t
}

func (t *Trace) borrows() bool { return t.Backend.Workers > 0 && blurred(t.log) }

func (t *Trace) uncrowd() uncrowded {
	u := uncrowd(t.log, t.log.steps(), t.Backend, t.Unslowed)
	if u.fillIn(t.log, &t.partition); t.borrows() {
		u.borrowFromCalm(t.log, &t.partition, t.Fit)
	}
	return u
}

// on returns the trace that the log would give if its back end were b.
func (t Trace) on(b capacity.Backend) *Trace {
	t.Backend = b
	t.work = t.uncrowd().work
	return &t
}

// Model returns the back end as the simulator takes it.
func (f Fit) Model() simulator.Backend {
	return simulator.Backend{Kind: simulator.FirstCome, Capacity: cmp.Or(f.Backend.Workers, simulator.NoKnee), Cores: f.Backend.Cores, Room: backendRoom}
}

// target returns what a request is judged by, and whether its gate is told.
func (t *Trace) target(request int) (within time.Duration, stated bool) {
	r := &t.log.Requests[request]
	if given := cmp.Or(t.Classes[r.Class].Target, r.Target.Duration()); given > 0 {
		return given, true
	}
	return policy.Allowance(max(t.judge.work[request], t.means[t.partition.group(request)])), false
}

// A Run is the outcome of playing a trace once.
type Run struct {
	simulator.Result
	Stretches Stretches
	byClass   []Stretches
}

// Stretches holds sums over each batch of a run's requests. Times are in seconds.
type Stretches struct{ Late, Tardiness, Latency [Batches]float64 }

func (s *Stretches) add(batch int, o *simulator.Outcome) {
	if s.Latency[batch] += (o.Ended - o.Arrival).Seconds(); o.Late() {
		s.Late[batch]++
		s.Tardiness[batch] += o.Tardiness().Seconds()
	}
}

// Batch returns the bounds of one batch of so many requests.
func Batch(i, requests int) (from, to int) {
	return (i*requests + Batches - 1) / Batches, ((i+1)*requests + Batches - 1) / Batches
}

// Play runs the trace at a multiple of its rate, through a gate that may be nil. The gate
// first learns from the busiest requests, at their own rate.
func (t *Trace) Play(ctx context.Context, gate *simulator.Gate, rate float64) Run {
	return t.playWork(ctx, gate, rate, math.MaxInt, make([]Stretches, len(t.Classes)))
}

// PlayUntil is Play, but stops once more than giveUp are late. Its run cannot go to Predict.
func (t *Trace) PlayUntil(ctx context.Context, gate *simulator.Gate, rate float64, giveUp int) Run {
	return t.playWork(ctx, gate, rate, giveUp, nil)
}

func (t *Trace) playWork(ctx context.Context, gate *simulator.Gate, rate float64, giveUp int, byClass []Stretches) Run {
	return t.play(ctx, gate, rate, giveUp, byClass, func(i int, r *simulator.Request) {
		if r.Work = t.work[i]; t.Unslowed[t.log.Requests[i].Class] {
			r.Work, r.Sleep = 0, r.Work
		}
	})
}

// AsLogged returns the run in which each request takes as long as it did.
func (t *Trace) AsLogged(ctx context.Context) Run {
	unbounded := *t
	unbounded.Backend = capacity.Backend{}
	return unbounded.play(ctx, nil, 1, math.MaxInt, make([]Stretches, len(t.Classes)), func(i int, r *simulator.Request) {
		r.Sleep = t.log.end(t.log.Requests[i]) - t.log.Requests[i].Start
	})
}

func (t *Trace) play(ctx context.Context, gate *simulator.Gate, rate float64, giveUp int, byClass []Stretches, setLength func(int, *simulator.Request)) Run {
	var from, to, late int
	if gate != nil {
		from, to = t.log.busiest(warmUp)
	}
	run, classes := Run{byClass: byClass}, len(t.log.Classes)
	result := simulator.Scenario{
		Classes: slices.Repeat(t.log.Classes, 2), // the second half is the warm-up's, so that it is tallied apart
		Gates:   []*simulator.Gate{gate},
		Backend: t.Model(),
		Observe: func(o simulator.Outcome) {
			if int(o.Class) >= classes {
				return
			}
			batch := (o.Index - (to - from)) * Batches / len(t.log.Requests)
			if run.Stretches.add(batch, &o); run.byClass != nil {
				run.byClass[o.Class].add(batch, &o)
			}
			if o.Late() {
				late++
			}
		},
	}.Run(func(yield func(simulator.Request) bool) {
		send := func(i int, at time.Duration, class int32) bool {
			within, stated := t.target(i)
			r := simulator.Request{Arrival: at, Within: within, Unstated: !stated, Class: class, Features: t.partition.parts[t.partition.of[i]].features}
			setLength(i, &r)
			return late <= giveUp && (i%(1<<16) != 0 || ctx.Err() == nil) && yield(r)
		}
		var begin time.Duration
		for i, r := range t.log.Requests[from:to] {
			if begin = max(begin, t.log.end(r)+afterWarmUp); !send(from+i, r.Start, r.Class+int32(classes)) {
				return
			}
		}
		for i, r := range t.log.Requests {
			if !send(i, begin+time.Duration(float64(r.Start)/rate), r.Class) {
				return
			}
		}
	})
	run.Classes, run.Learned = result.Classes[:classes], result.Learned
	for _, tally := range run.Classes {
		run.Merge(tally)
	}
	return run
}
