package replay

import (
	"context"
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

const ms = time.Millisecond

// record returns the log that a back end with no gate would write, and the true work.
func record(traffic sim.Traffic, b sim.Backend, seed uint64) (*Log, time.Duration) {
	requests := slices.Collect(traffic.Requests(seed))
	log := &Log{Classes: traffic.Names(), Requests: make([]Request, len(requests))}
	var work time.Duration
	sim.Scenario{Classes: log.Classes, Backend: b, Observe: func(o sim.Outcome) {
		log.Requests[o.Index] = Request{Start: o.Arrival - requests[0].Arrival, Duration: o.Ended - o.Arrival, Class: o.Class}
		work += o.Work
	}}.Run(slices.Values(requests))
	return log, work
}

func mix(capacity int, load float64, requests int) sim.Traffic {
	span := time.Duration(float64(requests) / load / float64(capacity) * float64(3*ms))
	return sim.Traffic{Classes: sim.Mix(capacity, sim.LogNormal(0.5)), Phases: []sim.Phase{{For: span, Load: load}}, Duration: span}
}

func workers(n int, cores float64) sim.Backend {
	return sim.Backend{Kind: sim.FirstCome, Capacity: n, Cores: cores}
}

func play(t *testing.T, log *Log, c Config) *Result {
	t.Helper()
	r, err := Play(t.Context(), log, c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestUncrowdingRecoversTheWork(t *testing.T) {
	for c, b := range map[[2]int]sim.Backend{{3, 0}: {Capacity: 3}, {0, 3}: workers(3, 0), {3, 9}: workers(9, 3)} {
		log, want := record(sim.Traffic{Classes: sim.Mix(3, sim.LogNormal(1)), Phases: sim.Bursts(), Duration: 10 * time.Second}, b, 1)
		trace := forecast.NewTrace(log, Config{Cores: float64(c[0]), Workers: c[1]})
		logged, played := trace.AsLogged(t.Context()), trace.Play(t.Context(), nil, 1)
		if (trace.Work-want).Abs() > ms/10 || trace.Service < 5*want || (played.MeanResponse()-logged.MeanResponse()).Abs() > time.Microsecond {
			t.Errorf("%v: the work is %v, not %v; it plays in %v, and was logged in %v", b, trace.Work, want, played.MeanResponse(), logged.MeanResponse())
		}
	}
}

// blur leaves a log as it is read when its stamps are the whole second of each end.
func blur(log *Log) {
	random := trial.Random(1, 1)
	for i, r := range log.Requests {
		log.Requests[i].Start = (r.Start + r.Duration).Truncate(time.Second) + time.Duration(random.Int64N(1e9)) - r.Duration
	}
	slices.SortFunc(log.Requests, func(a, b Request) int { return int(a.Start - b.Start) })
	first := log.Requests[0].Start
	for i := range log.Requests {
		log.Requests[i].Start -= first
	}
	log.Resolution = time.Second
}

func TestWholeSecondStampsGiveAboutTheSameLimits(t *testing.T) {
	for b, c := range map[*sim.Backend]Config{{Capacity: 8}: {Cores: 8}, new(workers(8, 0)): {Workers: 8}} {
		traffic := mix(8, 0.5, 30_000)
		traffic.Phases = []sim.Phase{{For: traffic.Duration / 2, Load: 0.2}, {For: traffic.Duration / 2, Load: 0.9}}
		log, _ := record(traffic, *b, 1)
		want := play(t, log, c)
		blur(log)
		got := play(t, log, c)
		for _, p := range []Policy{NoQueue, Waggle} {
			if ratio := got.Limits[p].Rate / want.Limits[p].Rate; math.Abs(ratio-1) > 0.2 || got.Verdict == forecast.CannotTell {
				t.Errorf("%v, %v: the limit is %.2f times that from exact stamps; %v %v", got.Backend, p, ratio, got.Verdict, got.Reasons)
			}
		}
	}
}

// M/M/1 response times are exponential, so the load at which 1% pass a target is known.
func TestLimitMatchesTheory(t *testing.T) {
	const length, target = 10 * ms, 100 * ms
	traffic := sim.Traffic{Classes: []sim.Class{{Rate: 10, Work: length, Spread: sim.Exponential}}, Duration: 3000 * time.Second}
	log, _ := record(traffic, workers(1, 0), 1)
	r := play(t, log, Config{Workers: 1, Target: target})
	want := (1 + math.Log(LateLimit)*length.Seconds()/target.Seconds()) / 0.1
	if got := r.Limits[NoQueue].Rate; math.Abs(got/want-1) > 0.06 {
		t.Errorf("limit %.2f, want %.2f", got, want)
	}
	for _, rung := range r.Rungs {
		for p, run := range rung.Runs {
			if run.Requests != r.Requests || (run.LateShare() <= LateLimit) != (rung.Rate <= r.Limits[p].Rate) {
				t.Errorf("%v with limit %.2f has %d of %d late at %.2f", Policy(p), r.Limits[p].Rate, run.Late, run.Requests, rung.Rate)
			}
		}
	}
	// One class gives no gate anything to go by, unless it reads the future.
	for p, l := range r.Limits {
		if l.Rate > 1.05*want {
			t.Errorf("%v takes %.2f, where first come, first served takes %.2f", Policy(p), l.Rate, want)
		}
	}
}

func TestSameOnAnyNumberOfCores(t *testing.T) {
	log, _ := record(mix(2, 0.3, 3000), sim.Backend{Capacity: 2}, 1)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := play(t, log, Config{Cores: 2})
	runtime.GOMAXPROCS(7)
	if !reflect.DeepEqual(one, play(t, log, Config{Cores: 2})) {
		t.Error("1 core and 7 differ")
	}
}

func TestOneRequest(t *testing.T) {
	for _, took := range []time.Duration{0, ms, 24 * time.Hour} {
		r := play(t, &Log{Requests: []Request{{Duration: took}}, Classes: []string{"a"}}, Config{Cores: 8})
		if r.Verdict != forecast.CannotTell || r.Service != took || r.Without.Requests != 1 || r.Rungs != nil {
			t.Errorf("got %+v", r)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	log := func(r ...Request) *Log { return &Log{Requests: r, Classes: []string{"a"}} }
	for want, tt := range map[string]struct {
		log    *Log
		config Config
	}{
		"number of workers": {log(Request{}), Config{Workers: -1}},
		"the target must":   {log(Request{}), Config{Target: -1}},
		`class "b"`:         {log(Request{}), Config{Targets: map[string]time.Duration{"b": ms}}},
		"no requests":       {log(), Config{}},
		"--unit":            {log(Request{Duration: 60 * year}), Config{}},
		"--time-field":      {log(Request{}, Request{Start: 50 * year}), Config{}},
	} {
		if _, err := Play(t.Context(), tt.log, tt.config, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %q does not say %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Play(ctx, log(Request{}), Config{}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}
