package waggle

import (
	"cmp"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/internal/simulator"
	"github.com/waggle/waggle/internal/watch"
)

// A Forecast is what a gate in shadow mode would change if it held work back.
type Forecast struct {
	// Verdict is "helps", "no_help", "harms" or "cannot_tell".
	Verdict string `json:"verdict"`
	// Summary gives the verdict in a sentence. Notes say why, how sure it is, what
	// counts as late and what to collect next. Their wording may change.
	Summary string   `json:"summary"`
	Notes   []string `json:"notes"`

	// These describe the traffic that was played.
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Requests int       `json:"requests"`
	// Backend is what it was played on, worded as in [Stats]. It is fitted to that traffic
	// as a whole, so it may be smaller than the generous one that the level goes by.
	Backend string `json:"backend"`

	// With "cannot_tell" there are no figures.
	Overall *Change       `json:"overall"`
	Classes []ClassChange `json:"classes"` // the busiest first, of those that Stats names
}

// A ClassChange is what would change for one class.
type ClassChange struct {
	Name     string `json:"name"` // a stranger may have chosen it
	Requests int    `json:"requests"`
	Change
}

// A Change sets what happened to some work beside what would have, had the gate held work back.
type Change struct {
	// Effect is "gains", "pays" or "same". It goes by the late share or, if that is about the same, by the mean latency.
	Effect string `json:"effect"`
	// Sure says that the effect is beyond chance, and holds on a somewhat smaller or larger back end.
	Sure    bool    `json:"sure"`
	Without Figures `json:"without"`
	With    Figures `json:"with"`
	// LateLow and LateHigh are the range of With.LateShare, allowing for both.
	LateLow  float64 `json:"late_share_low"`
	LateHigh float64 `json:"late_share_high"`
}

// Figures say how some work fared.
type Figures struct {
	LateShare            float64 `json:"late_share"` // from 0 to 1
	MeanTardinessSeconds float64 `json:"mean_tardiness_seconds"`
	MeanLatencySeconds   float64 `json:"mean_latency_seconds"`
}

func newForecast(t *forecast.Trace, p *forecast.Prediction, from time.Time) Forecast {
	f := Forecast{
		Verdict: string(p.Verdict), Summary: p.Summary(), Notes: p.Explain(t),
		From: from, To: from.Add(t.Span), Requests: t.Requests, Backend: watch.Backend(t.Backend),
	}
	if p.Verdict == forecast.CannotTell {
		return f
	}
	f.Overall, f.Notes = new(newChange(&p.Overall)), append(f.Notes, t.Lateness())
	for i, class := range t.Classes {
		f.Classes = append(f.Classes, ClassChange{class.Name, class.Requests, newChange(&p.ByClass[i])})
	}
	slices.SortFunc(f.Classes, func(a, b ClassChange) int { return cmp.Or(b.Requests-a.Requests, cmp.Compare(a.Name, b.Name)) })
	return f
}

func newChange(c *forecast.Change) Change {
	figures := func(t simulator.Tally) Figures {
		return Figures{t.LateShare(), t.MeanTardiness().Seconds(), t.MeanResponse().Seconds()}
	}
	return Change{string(c.Effect), c.Sure, figures(c.Without), figures(c.With), c.Low, c.High}
}

// showing returns a copy of f with only the classes that are in s.
func (f Forecast) showing(s *Stats) Forecast {
	all := f.Classes
	f.Notes, f.Classes = append([]string{}, f.Notes...), []ClassChange{}
	for _, c := range all {
		if _, shown := slices.BinarySearchFunc(s.Classes, c.Name, func(c ClassStats, name string) int { return cmp.Compare(c.Name, name) }); shown {
			f.Classes = append(f.Classes, c)
		}
	}
	if f.Overall != nil {
		f.Overall = new(*f.Overall)
	}
	return f
}
