package report

import (
	"strconv"
	"strings"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

type replayJSON struct {
	Requests      int             `json:"requests"`
	Classes       int             `json:"classes"`
	TotalService  float64         `json:"total_service_seconds"`
	Uncrowded     float64         `json:"uncrowded_service_seconds"`
	Span          float64         `json:"span_seconds"`
	Load          float64         `json:"load"`
	ClassExplains float64         `json:"class_explains"`
	Formats       []string        `json:"formats"`
	SkippedLines  int             `json:"skipped_lines"`
	Cores         int             `json:"cores,omitempty"`
	Workers       int             `json:"workers,omitempty"`
	Verdict       replay.Verdict  `json:"verdict"`
	Reasons       []replay.Reason `json:"reasons"`
	Summary       []string        `json:"summary"`
	Assumptions   []string        `json:"assumptions"`
	Limits        []limitJSON     `json:"limits"`
	Runs          []runJSON       `json:"runs"`
	ClassesAt     float64         `json:"by_class_rate"`
	ByClass       []classJSON     `json:"by_class"`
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
	Name     string             `json:"name"`
	Requests int                `json:"requests"`
	Length   float64            `json:"length_seconds"`
	Effect   replay.Effect      `json:"with_waggle"`
	Late     map[string]float64 `json:"late_share"`
	Response map[string]float64 `json:"mean_response_seconds"`

	SplitBy       []string `json:"split_by"`
	Unpredictable bool     `json:"unpredictable"`
}

func policyKey(p int) string {
	return strings.ReplaceAll(strings.ToLower(replay.Policy(p).String()), " ", "_")
}

func replayData(log *replay.Log, r *replay.Result, summary, assumptions []string) replayJSON {
	data := replayJSON{
		Requests: r.Requests, Classes: len(r.Classes), TotalService: r.Service.Seconds(), Uncrowded: r.Work.Seconds(),
		Span: r.Span.Seconds(), Load: r.Load, ClassExplains: r.Explained, Formats: log.Formats, SkippedLines: log.SkippedLines(),
		Verdict: r.Verdict, Reasons: append([]replay.Reason{}, r.Reasons...), Summary: summary, Assumptions: assumptions,
		Runs: replayRuns(r), ClassesAt: r.Compare.Rate,
	}
	if r.Backend.Kind == sim.FirstCome {
		data.Workers = r.Backend.Capacity
	} else {
		data.Cores = r.Backend.Capacity
	}
	for p, l := range r.Limits {
		limit := limitJSON{Policy: policyKey(p), Rate: l.Rate, Full: l.Full}
		if l.Gate != nil {
			limit.Level = l.Gate.Level
		}
		data.Limits = append(data.Limits, limit)
	}
	for _, i := range classOrder(r) {
		c, l := r.Classes[i], r.Compare.Runs[replay.Waggle].Learned[i]
		class := classJSON{c.Name, c.Requests, c.Length.Seconds(), r.Effect(i), map[string]float64{}, map[string]float64{}, append([]string{}, l.SplitBy...), l.Unpredictable}
		for p, run := range r.Compare.Runs {
			class.Late[policyKey(p)], class.Response[policyKey(p)] = run.Classes[i].LateShare(), run.Classes[i].MeanResponse().Seconds()
		}
		data.ByClass = append(data.ByClass, class)
	}
	return data
}

func replayRuns(r *replay.Result) (runs []runJSON) {
	for _, rung := range r.Rungs {
		for p, run := range rung.Runs {
			runs = append(runs, runJSON{rung.Rate, policyKey(p), run.LateShares, run.Tardiness, run.MeanResponse().Seconds(), run.Refused})
		}
	}
	return runs
}

func replayRows(r *replay.Result) [][]string {
	rows := [][]string{{"rate", "load", "policy", "late_share", "mean_tardiness_seconds", "mean_response_seconds", "refused"}}
	for _, run := range replayRuns(r) {
		rows = append(rows, []string{
			significant(run.Rate, 5), significant(run.Rate*r.Load, 5), run.Policy,
			significant(run.Late.Mean, 5), significant(run.Tardiness.Mean, 5), significant(run.Response, 5), strconv.Itoa(run.Refused),
		})
	}
	return rows
}
