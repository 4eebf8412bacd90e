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

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/internal/trial"
)

const ms = time.Millisecond

// record returns the log that a back end with no gate would write, and the true work.
func record(traffic sim.Traffic, b sim.Backend) (*Log, []time.Duration) {
	requests := slices.Collect(traffic.Requests(1))
	log := &Log{Classes: traffic.Names(), Requests: make([]Request, len(requests))}
	work := make([]time.Duration, len(requests))
	sim.Scenario{Classes: log.Classes, Backend: b, Observe: func(o sim.Outcome) {
		log.Requests[o.Index] = Request{Start: o.Arrival - requests[0].Arrival, Duration: o.Ended - o.Arrival, Class: o.Class}
		work[o.Index] = o.Work
	}}.Run(slices.Values(requests))
	return log, work
}

func mix(capacity int, load float64, requests int) sim.Traffic {
	span := time.Duration(float64(requests) / load / float64(capacity) * float64(3*ms))
	return sim.Traffic{Classes: sim.Mix(capacity, sim.LogNormal(0.5)), Phases: []sim.Phase{{For: span, Load: load}}, Duration: span}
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
	for _, kind := range []sim.Kind{sim.Sharing, sim.FirstCome} {
		b := sim.Backend{Kind: kind, Capacity: 3}
		log, want := record(sim.Traffic{Classes: sim.Mix(3, sim.LogNormal(1)), Phases: sim.Bursts(), Duration: 20 * time.Second}, b)
		u := uncrowd(log, b)
		for i, got := range u.work {
			if (got - want[i]).Abs() > 10 {
				t.Fatalf("%v: request %d, logged as %v, has work %v, want %v", b, i, log.Requests[i].Duration, got, want[i])
			}
		}
		if p := newProfile(log, u, Config{Capacity: 3}); p.Service < 5*p.Work || math.Abs(p.Crowding) > 0.03 || p.Jumped > 0 {
			t.Errorf("%v: %+v", b, p)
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
	for _, kind := range []sim.Kind{sim.Sharing, sim.FirstCome} {
		traffic := mix(8, 0.5, 30_000)
		traffic.Phases = []sim.Phase{{For: traffic.Duration / 2, Load: 0.2}, {For: traffic.Duration / 2, Load: 0.9}}
		log, _ := record(traffic, sim.Backend{Kind: kind, Capacity: 8})
		want := play(t, log, Config{Kind: kind, Capacity: 8})
		blur(log)
		got := play(t, log, Config{Kind: kind, Capacity: 8})
		for _, p := range []Policy{NoQueue, Waggle} {
			if ratio := got.Limits[p].Rate / want.Limits[p].Rate; math.Abs(ratio-1) > 0.2 || got.Verdict == CannotTell {
				t.Errorf("%v, %v: the limit is %.2f times that from exact stamps; %v %v", got.Backend, p, ratio, got.Verdict, got.Reasons)
			}
		}
	}
}

// M/M/1 response times are exponential, so the load at which 1% pass a target is known.
func TestLimitMatchesTheory(t *testing.T) {
	const length, target = 10 * ms, 100 * ms
	traffic := sim.Traffic{Classes: []sim.Class{{Rate: 10, Work: length, Spread: sim.Exponential}}, Duration: 3000 * time.Second}
	log, _ := record(traffic, sim.Backend{Kind: sim.FirstCome, Capacity: 1})
	r := play(t, log, Config{Kind: sim.FirstCome, Capacity: 1, Target: target})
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

func TestVerdicts(t *testing.T) {
	cores, workers := Config{Capacity: 4}, Config{Kind: sim.FirstCome, Capacity: 4}
	oneClass := func(sigma float64) sim.Traffic {
		return sim.Traffic{Classes: []sim.Class{{Rate: 100, Work: 10 * ms, Spread: sim.LogNormal(sigma)}}, Duration: 40 * time.Second}
	}
	targets := workers
	targets.Targets = map[string]time.Duration{"lookup": 20 * ms, "search": 100 * ms, "report": time.Second}
	oneBurst := mix(4, 0.02, 8000)
	oneBurst.Phases = []sim.Phase{{For: 140 * time.Second, Load: 0.02}, {For: time.Second / 2, Load: 0.3}, {For: time.Hour, Load: 0.02}}
	for _, tt := range []struct {
		name       string
		traffic    sim.Traffic
		real, said Config
		alter      func(*Log)
		verdict    Verdict
		reason     Reason
	}{
		{"a mix on workers", mix(4, 0.2, 20_000), workers, targets, nil, Helps, ""},
		{"one class", oneClass(0.3), workers, workers, nil, NoHelp, ClassesAreAlike},
		{"loose targets", oneClass(0.3), cores, Config{Capacity: 4, Target: time.Minute}, nil, NoHelp, AlreadyFull},
		{"a short log", mix(4, 0.2, 500), cores, cores, nil, CannotTell, TooFewRequests},
		{"one burst", oneBurst, workers, workers, nil, CannotTell, TooFewBursts},
		{"too few cores", mix(32, 0.3, 3000), Config{Capacity: 32}, Config{Capacity: 2}, nil, CannotTell, BackendLarger},
		{"too few workers", mix(32, 0.3, 3000), Config{Kind: sim.FirstCome, Capacity: 32}, workers, nil, CannotTell, BackendLarger},
		{"too many cores", mix(2, 0.8, 5000), Config{Capacity: 2}, Config{Capacity: 32}, nil, CannotTell, BackendSmaller},
		{"coarse stamps, always crowded", mix(4, 0.9, 6000), workers, workers, blur, CannotTell, NeverCalm},
		{"tight targets", oneClass(0.3), cores, Config{Capacity: 4, Target: 10 * ms}, nil, CannotTell, TargetTooTight},
		{"durations in seconds", mix(4, 0.001, 2000), cores, cores, func(log *Log) {
			log.DurationResolution = time.Second
			for i := range log.Requests {
				log.Requests[i].Duration = 0
			}
		}, CannotTell, CoarseDurations},
		{"everything at once", mix(4, 0.2, 2000), workers, workers, func(log *Log) {
			for i := range log.Requests {
				log.Requests[i] = Request{Duration: time.Duration(1+i/4) * ms}
			}
		}, CannotTell, LateAtEveryRate},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			log, _ := record(tt.traffic, sim.Backend{Kind: tt.real.Kind, Capacity: tt.real.Capacity})
			if tt.alter != nil {
				tt.alter(log)
			}
			r := play(t, log, tt.said)
			if r.Verdict != tt.verdict || tt.reason != "" && !slices.Contains(r.Reasons, tt.reason) {
				t.Errorf("got %v %v, with limits %+v and crowding %.2f", r.Verdict, r.Reasons, r.Limits, r.Crowding)
			}
			if tt.verdict == Helps && r.Limits[ByHand].Rate < Worthwhile*r.Limits[NoQueue].Rate {
				t.Errorf("by hand it takes %v, and with no queue %v", r.Limits[ByHand].Rate, r.Limits[NoQueue].Rate)
			}
			if tt.verdict == Helps && (r.Effect(0) != Wins || r.Effect(2) == Wins) {
				t.Errorf("lookups: %v; reports: %v", r.Effect(0), r.Effect(2))
			}
		})
	}
}

func TestHarmIsCalledHarm(t *testing.T) {
	r := &Result{Profile: Profile{Requests: 10_000, Explained: 0.9}}
	r.Limits[NoQueue].Rate, r.Limits[Waggle].Rate = 3, 2
	for i := range batches {
		r.Compare.Runs[NoQueue].late[i], r.Compare.Runs[Waggle].late[i] = 5, float64(20+i)
	}
	if r.judge(); r.Verdict != Harms {
		t.Errorf("got %v %v", r.Verdict, r.Reasons)
	}
}

func TestSameOnAnyNumberOfCores(t *testing.T) {
	log, _ := record(mix(2, 0.3, 3000), sim.Backend{Capacity: 2})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := play(t, log, Config{Capacity: 2})
	runtime.GOMAXPROCS(7)
	if !reflect.DeepEqual(one, play(t, log, Config{Capacity: 2})) {
		t.Error("1 core and 7 differ")
	}
}

func TestOneRequest(t *testing.T) {
	for _, took := range []time.Duration{0, ms, 24 * time.Hour} {
		r := play(t, &Log{Requests: []Request{{Duration: took}}, Classes: []string{"a"}}, Config{Capacity: 8})
		if r.Verdict != CannotTell || r.Service != took || r.Compare.Runs[Waggle].Requests != 1 {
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
		"cores or workers": {log(Request{}), Config{}},
		"the target must":  {log(Request{}), Config{Capacity: 1, Target: -1}},
		`class "b"`:        {log(Request{}), Config{Capacity: 1, Targets: map[string]time.Duration{"b": ms}}},
		"no requests":      {log(), Config{Capacity: 1}},
		"--unit":           {log(Request{Duration: 60 * year}), Config{Capacity: 1}},
		"--time-field":     {log(Request{}, Request{Start: 50 * year}), Config{Capacity: 1}},
	} {
		if _, err := Play(t.Context(), tt.log, tt.config, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %q does not say %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Play(ctx, log(Request{}), Config{Capacity: 1}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}
