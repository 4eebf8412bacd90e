package load

import (
	"math"
	"slices"
	"time"
)

// A Summary is the figures for some requests. Times are in milliseconds.
// Refused and failed requests count in every figure, and always as late.
type Summary struct {
	Requests      int     `json:"requests"`
	MeanTardiness float64 `json:"mean_tardiness_ms"`
	LateShare     float64 `json:"late_share"`
	P50           float64 `json:"p50_ms"`
	P99           float64 `json:"p99_ms"`
	Worst         float64 `json:"worst_ms"`
	Refused       int     `json:"refused"`
	Failed        int     `json:"failed"`
	LagP99        float64 `json:"sender_lag_p99_ms"`
}

// A Report is the figures for a run, overall and by route.
type Report struct {
	Summary
	Routes map[string]Summary `json:"routes"`
}

// Summarize reports on requests, given their outcomes in the same order.
func Summarize(requests []Request, outcomes []Outcome) Report {
	var all tally
	routes := map[string]*tally{}
	for i, r := range requests {
		if routes[r.Route] == nil {
			routes[r.Route] = new(tally)
		}
		routes[r.Route].add(r, outcomes[i])
		all.add(r, outcomes[i])
	}
	report := Report{Summary: all.summary(), Routes: map[string]Summary{}}
	for route, t := range routes {
		report.Routes[route] = t.summary()
	}
	return report
}

type tally struct {
	latencies, lags       []time.Duration
	tardiness             time.Duration
	late, refused, failed int
}

func (t *tally) add(r Request, o Outcome) {
	t.latencies, t.lags = append(t.latencies, o.Latency), append(t.lags, o.Lag)
	t.tardiness += max(o.Latency-r.Target, 0)
	if o.Latency > r.Target || o.Fault != "" {
		t.late++
	}
	if o.refused() {
		t.refused++
	} else if o.Failed() {
		t.failed++
	}
}

func (t *tally) summary() Summary {
	n := len(t.latencies)
	if n == 0 {
		return Summary{}
	}
	slices.Sort(t.latencies)
	slices.Sort(t.lags)
	rank := func(share float64) int { return int(math.Ceil(share*float64(n))) - 1 }
	return Summary{
		Requests:      n,
		MeanTardiness: milliseconds(t.tardiness) / float64(n),
		LateShare:     float64(t.late) / float64(n),
		P50:           milliseconds(t.latencies[rank(0.5)]),
		P99:           milliseconds(t.latencies[rank(0.99)]),
		Worst:         milliseconds(t.latencies[n-1]),
		Refused:       t.refused,
		Failed:        t.failed,
		LagP99:        milliseconds(t.lags[rank(0.99)]),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
