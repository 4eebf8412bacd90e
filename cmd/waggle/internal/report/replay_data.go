package report

import (
	"strconv"
	"strings"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

type replayJSON struct {
	Inputs        []string          `json:"inputs"`
	Requests      int               `json:"requests"`
	Classes       int               `json:"classes"`
	TotalService  float64           `json:"total_service_seconds"`
	Uncrowded     float64           `json:"uncrowded_service_seconds"`
	Span          float64           `json:"span_seconds"`
	Load          float64           `json:"load,omitempty"`
	ClassExplains float64           `json:"class_explains"`
	Formats       []string          `json:"formats"`
	SkippedLines  int               `json:"skipped_lines"`
	Cores         float64           `json:"cores,omitempty"`
	Workers       int               `json:"workers,omitempty"`
	Verdict       forecast.Verdict  `json:"verdict"`
	Reasons       []forecast.Reason `json:"reasons"`
	Summary       []string          `json:"summary"`
	Advice        string            `json:"advice,omitempty"`
	Assumptions   []string          `json:"assumptions"`
	Overall       *changeJSON       `json:"overall,omitempty"`
	Limits        []limitJSON       `json:"limits"`
	Runs          []runJSON         `json:"runs"`
	ByClass       []classJSON       `json:"by_class"`
}

type limitJSON struct {
	Policy string  `json:"policy"`
	Rate   float64 `json:"rate"`
	Level  int     `json:"level,omitempty"`
	Full   bool    `json:"back_end_full"`
}

type runJSON struct {
	Rate      float64      `json:"rate"`
	Policy    string       `json:"policy"`
	Late      sim.Estimate `json:"late_share"`
	Tardiness sim.Estimate `json:"mean_tardiness_seconds"`
	Response  float64      `json:"mean_response_seconds"`
	Refused   int          `json:"refused"`
}

type classJSON struct {
	Name     string  `json:"name"`
	Requests int     `json:"requests"`
	Length   float64 `json:"length_seconds"`
	*changeJSON

	SplitBy       []string `json:"split_by"`
	Unpredictable bool     `json:"unpredictable"`
}

type changeJSON struct {
	Effect   forecast.Effect `json:"with_waggle"`
	Sure     bool            `json:"sure"`
	Late     pairJSON        `json:"late_share"`
	LateLow  float64         `json:"late_share_low"`
	LateHigh float64         `json:"late_share_high"`
	Response pairJSON        `json:"mean_response_seconds"`
}

type pairJSON struct {
	NoQueue float64 `json:"no_queue"`
	Waggle  float64 `json:"waggle"`
}

func newChangeJSON(c *forecast.Change) *changeJSON {
	return &changeJSON{
		c.Effect, c.Sure, pairJSON{c.Without.LateShare(), c.With.LateShare()}, c.Low, c.High,
		pairJSON{c.Without.MeanResponse().Seconds(), c.With.MeanResponse().Seconds()},
	}
}

func policyKey(p int) string {
	return strings.ReplaceAll(strings.ToLower(replay.Policy(p).String()), " ", "_")
}

func replayData(log *replay.Log, r *replay.Result, summary, assumptions []string, advice string) replayJSON {
	data := replayJSON{
		Inputs: log.Inputs, Requests: r.Requests, Classes: len(r.Classes), TotalService: r.Service.Seconds(), Uncrowded: r.Work.Seconds(),
		Span: r.Span.Seconds(), Load: r.Load, ClassExplains: r.Explained, Formats: log.Formats, SkippedLines: log.SkippedLines(),
		Cores: r.Backend.Cores, Workers: r.Backend.Workers, Verdict: r.Verdict, Reasons: append([]forecast.Reason{}, r.Reasons...),
		Summary: summary, Advice: advice, Assumptions: assumptions, Limits: []limitJSON{}, Runs: replayRuns(r),
	}
	if r.Verdict != forecast.CannotTell {
		data.Overall = newChangeJSON(&r.Overall)
	}
	for p, l := range r.Limits {
		limit := limitJSON{Policy: policyKey(p), Rate: l.Rate, Full: l.Full}
		if l.Gate != nil {
			limit.Level = l.Gate.Level
		}
		if r.Rungs != nil {
			data.Limits = append(data.Limits, limit)
		}
	}
	for _, i := range classOrder(r) {
		c := r.Classes[i]
		class := classJSON{Name: c.Name, Requests: c.Requests, Length: c.Length.Seconds(), SplitBy: []string{}}
		if data.Overall != nil {
			l := r.With.Learned[i]
			class.changeJSON, class.SplitBy, class.Unpredictable = newChangeJSON(&r.ByClass[i]), append(class.SplitBy, l.SplitBy...), l.Unpredictable
		}
		data.ByClass = append(data.ByClass, class)
	}
	return data
}

// replayRuns returns every run that was made, but for those of the search for limits.
func replayRuns(r *replay.Result) []runJSON {
	rungs, runs := r.Rungs, []runJSON{}
	if rungs == nil && r.Verdict != forecast.CannotTell {
		rungs = []replay.Rung{{Rate: 1, Runs: [replay.Policies]replay.Run{replay.NoQueue: r.Without, replay.ByHand: r.ByHand, replay.Waggle: r.With}}}
	}
	for _, rung := range rungs {
		for p, run := range rung.Runs {
			if run.Requests > 0 {
				runs = append(runs, runJSON{rung.Rate, policyKey(p), lateShare(&run), meanTardiness(&run), run.MeanResponse().Seconds(), run.Refused})
			}
		}
	}
	return runs
}

func replayRows(r *replay.Result) [][]string {
	rows := [][]string{{"rate", "load", "policy", "late_share", "mean_tardiness_seconds", "mean_response_seconds", "refused"}}
	for _, run := range replayRuns(r) {
		var load string
		if r.Load > 0 {
			load = significant(run.Rate*r.Load, 5)
		}
		rows = append(rows, []string{
			significant(run.Rate, 5), load, run.Policy,
			significant(run.Late.Mean, 5), significant(run.Tardiness.Mean, 5), significant(run.Response, 5), strconv.Itoa(run.Refused),
		})
	}
	return rows
}
