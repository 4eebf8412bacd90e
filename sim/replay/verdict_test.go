package replay

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
)

// shop is two minutes of traffic for a back end of some size, with a burst of 2 s in every 10.
func shop(size, calm, burst float64) sim.Traffic {
	rate := size / 0.054
	return sim.Traffic{Duration: 2 * time.Minute, Phases: []sim.Phase{{For: 8 * time.Second, Load: calm}, {For: 2 * time.Second, Load: burst}}, Classes: []sim.Class{
		{Name: "page", Rate: 0.7 * rate, Work: 20 * ms, Within: 200 * ms, Spread: sim.LogNormal(0.5)},
		{Name: "search", Rate: 0.25 * rate, Work: 80 * ms, Within: 800 * ms, Spread: sim.LogNormal(0.5)},
		{Name: "report", Rate: 0.05 * rate, Work: 400 * ms, Within: 4000 * ms, Spread: sim.LogNormal(0.5)},
	}}
}

func targetsOf(traffic sim.Traffic) map[string]time.Duration {
	targets := map[string]time.Duration{}
	for _, c := range traffic.Classes {
		targets[c.Name] = c.Within
	}
	return targets
}

func predict(t *testing.T, log *Log, c Config) (*forecast.Trace, forecast.Prediction) {
	trace := forecast.NewTrace(log, c)
	return trace, trace.Predict(t.Context(), new(sim.Gate), trace.AsLogged(t.Context()))
}

func TestFitsTheBackEndAndPredictsTheLateShare(t *testing.T) {
	for want, b := range map[capacity.Backend]sim.Backend{
		{Cores: 2}: {Capacity: 2}, {Cores: 7}: {Capacity: 7}, {Workers: 5}: workers(5, 0), {Cores: 2, Workers: 8}: workers(8, 2), {Cores: 4, Workers: 21}: workers(21, 4),
	} {
		t.Run(b.String(), func(t *testing.T) {
			t.Parallel()
			traffic := shop(want.Size(), 0.5, 2)
			log, _ := record(traffic, b, 11)
			trace, p := predict(t, log, Config{Targets: targetsOf(traffic)})
			truth := sim.Scenario{Classes: traffic.Names(), Gates: []*sim.Gate{{}}, Backend: b}.Run(traffic.Requests(11)).LateShare()
			got := p.Overall.With.LateShare()
			if trace.Backend != want || math.Abs(got-truth) > max(truth/3, 0.03) || truth < p.Overall.Low || truth > p.Overall.High {
				t.Errorf("fitted %+v, and predicted %.3f (%.3f to %.3f) where %.3f are late", trace.Backend, got, p.Overall.Low, p.Overall.High, truth)
			}
			if page := p.ByClass[0]; p.Verdict != forecast.Helps || !p.Overall.Sure || page.Effect != forecast.Gains || !page.Sure {
				t.Errorf("%v %v, and for pages %+v", p.Verdict, p.Reasons, page)
			}
		})
	}
}

func TestASizeThatIsGivenWinsAndTheRestIsFitted(t *testing.T) {
	log, _ := record(shop(2, 0.5, 2), workers(8, 2), 12)
	truth := capacity.Backend{Cores: 2, Workers: 8}
	for _, tt := range []struct {
		given          Config
		want, likelier capacity.Backend
	}{
		{given: Config{Cores: 2}, want: truth},
		{given: Config{Workers: 8}, want: truth},
		{given: Config{Cores: 2, Workers: 8}, want: truth},
		{Config{Cores: 16, Workers: 32}, capacity.Backend{Cores: 16, Workers: 32}, truth},
	} {
		if got := forecast.NewTrace(log, tt.given).Fit; got.Backend != tt.want || got.Likelier != tt.likelier {
			t.Errorf("given %+v, got %+v", tt.given, got)
		}
	}
}

func TestAClassThatWaitsOnAPartnerUsesNoneOfTheBackEnd(t *testing.T) {
	traffic := shop(2, 0.5, 2)
	traffic.Classes = append(traffic.Classes, sim.Class{Name: "quote", Rate: 20, Steady: true, Sleep: 500 * ms, Within: 2 * time.Second, Spread: sim.LogNormal(0.2)})
	log, _ := record(traffic, sim.Backend{Capacity: 2}, 13)
	if got := forecast.NewTrace(log, Config{}).Fit; got.Backend != (capacity.Backend{Cores: 2}) || !slices.Equal(got.Unslowed, []bool{false, false, false, true}) {
		t.Errorf("got %+v", got)
	}
}

func TestALogFromBehindAGateGivesBackItsTargetsAndItsBaseline(t *testing.T) {
	traffic, b := shop(2, 0.5, 2), sim.Backend{Capacity: 2}
	traffic.Duration = 30 * time.Second
	requests := slices.Collect(traffic.Requests(14))
	log := &Log{Classes: traffic.Names(), Requests: make([]Request, len(requests))}
	sim.Scenario{Classes: log.Classes, Gates: []*sim.Gate{{Level: 4}}, Backend: b, Observe: func(o sim.Outcome) {
		log.Requests[o.Index] = Request{
			Start: o.Arrival, Duration: o.Ended - o.Admitted, Class: o.Class, Wait: forecast.ToMicros(o.Admitted - o.Arrival), Target: forecast.ToMicros(o.Within),
		}
	}}.Run(slices.Values(requests))
	want := sim.Scenario{Classes: log.Classes, Backend: b}.Run(slices.Values(requests)).LateShare()
	if r := play(t, log, Config{Cores: 2}); !r.Gated || math.Abs(r.Without.LateShare()-want) > 0.01 || r.Verdict != forecast.Helps {
		t.Errorf("%v, with %.3f late with no gate; want %.3f", r.Verdict, r.Without.LateShare(), want)
	}
}

func TestVerdicts(t *testing.T) {
	cores, unbounded := sim.Backend{Capacity: 2}, sim.Backend{Capacity: sim.NoKnee}
	with := func(traffic sim.Traffic, change func(*sim.Traffic)) sim.Traffic {
		change(&traffic)
		return traffic
	}
	coldCache := with(shop(2, 1, 1), func(t *sim.Traffic) {
		t.Classes[0].Episodes = []sim.Episode{{From: time.Minute, For: 20 * time.Second, Sleep: 400 * ms}}
	})
	for _, tt := range []struct {
		name    string
		traffic sim.Traffic
		backend sim.Backend
		alter   func(*Log)
		verdict forecast.Verdict
		reason  forecast.Reason
	}{
		{"calm", shop(2, 0.3, 0.3), cores, nil, forecast.NoHelp, forecast.NothingLate},
		{"bursts with room to spare", shop(2, 0.5, 4), unbounded, nil, forecast.NoHelp, forecast.NothingLate},
		{"a cold cache", coldCache, unbounded, nil, forecast.NoHelp, forecast.NoCrowding},
		{"one class of wild lengths", with(shop(2, 0.5, 2), func(t *sim.Traffic) {
			t.Classes = []sim.Class{{Name: "all", Rate: 40, Work: 50 * ms, Within: 500 * ms, Spread: sim.LogNormal(1.2)}}
		}), cores, nil, forecast.NoHelp, forecast.ClassesAreAlike},
		{"tight targets", with(shop(2, 0.5, 0.5), func(t *sim.Traffic) { t.Classes[0].Within = ms }), cores, nil, forecast.NoHelp, forecast.TargetTooTight},
		{"one burst", with(shop(2, 0.2, 3), func(t *sim.Traffic) { t.Phases = append(t.Phases, sim.Phase{For: time.Hour, Load: 0.5}) }),
			cores, nil, forecast.Helps, forecast.TooFewBursts},
		{"a short log", with(shop(2, 0.5, 2), func(t *sim.Traffic) { t.Duration = 3 * time.Second }), cores, nil, forecast.CannotTell, forecast.TooFewRequests},
		{"coarse stamps", shop(4, 0.3, 2), workers(4, 0), blur, forecast.Helps, forecast.CoarseStamps},
		{"coarse stamps, always crowded", shop(2, 0.9, 0.9), workers(2, 0), blur, forecast.CannotTell, forecast.NeverCalm},
		{"durations in seconds", shop(2, 0.1, 0.1), cores, func(log *Log) {
			log.DurationResolution = time.Second
			for i := range log.Requests {
				log.Requests[i].Duration = 0
			}
		}, forecast.CannotTell, forecast.CoarseDurations},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			log, _ := record(tt.traffic, tt.backend, 15)
			if tt.alter != nil {
				tt.alter(log)
			}
			trace, p := predict(t, log, Config{Targets: targetsOf(tt.traffic)})
			if p.Verdict != tt.verdict || !slices.Contains(p.Reasons, tt.reason) || p.Verdict == forecast.Helps && p.Overall.Sure {
				t.Errorf("got %v on %+v: %s", p.Reasons, trace.Backend, p.Summary())
			}
		})
	}
}

func TestHarmIsCalledHarm(t *testing.T) {
	traffic := shop(4, 0.5, 0.5)
	log, _ := record(traffic, sim.Backend{Capacity: 16}, 16)
	trace := forecast.NewTrace(log, Config{Targets: targetsOf(traffic)})
	if p := trace.Predict(t.Context(), &sim.Gate{Limit: 2}, trace.AsLogged(t.Context())); p.Verdict != forecast.Harms || p.ByClass[2].Effect != forecast.Pays {
		t.Errorf("a limit of 2 before 16 cores: %s", p.Summary())
	}
}
