package dashboard

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waggle/waggle"
)

// maxClasses is how many of a source's classes a report includes.
const maxClasses = 200

// A report is what the page asks for each second. Times are in Unix
// milliseconds, durations in seconds, and rates per second.
type report struct {
	Time    int64          `json:"time"`
	Sources []sourceReport `json:"sources"`
}

type sourceReport struct {
	Name       string     `json:"name"`
	IsRuntime  bool       `json:"isRuntime"`
	Shadow     bool       `json:"shadow"`
	Limit      int        `json:"limit"`
	Recent     figures    `json:"recent"` // over the window, as are stages and classes
	Points     []figures  `json:"points"`
	Stages     []stageRow `json:"stages"`
	Edges      []edge     `json:"edges"`
	Classes    []classRow `json:"classes"`
	AllClasses int        `json:"allClasses"`
	Decisions  []decision `json:"decisions"`
}

// figures describe a source over the Span that ends at Time.
type figures struct {
	Time    int64  `json:"time"`
	Span    number `json:"span"`
	Level   int    `json:"level"`
	Running int    `json:"running"`
	Waiting int    `json:"waiting"`

	Arrived number            `json:"arrived"`
	Failed  number            `json:"failed"`
	Refused map[string]number `json:"refused"` // by reason, if not zero
	timing

	// Means for each stage.
	Queues  []number `json:"queues"`
	Workers []number `json:"workers"`
}

// timing describes the work that ended.
type timing struct {
	Ended     number `json:"ended"`
	Late      number `json:"late"` // a share
	Tardiness number `json:"tardiness"`
	Wait      number `json:"wait"`
}

type stageRow struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	Partitions int    `json:"partitions"`
	Waiting    int    `json:"waiting"`
	HeldBack   bool   `json:"heldBack"`
	Ended      number `json:"ended"`
	Wait       number `json:"wait"`
	Cohort     number `json:"cohort"`
}

type edge struct {
	From int    `json:"from"`
	To   int    `json:"to"`
	Use  string `json:"use"`
}

type classRow struct {
	Name    string `json:"name"`
	Length  number `json:"length"`
	P50     number `json:"p50"`
	P99     number `json:"p99"`
	Learned string `json:"learned"`
	timing
}

type decision struct {
	Time  int64  `json:"time"`
	Stage string `json:"stage"`
	Text  string `json:"text"`
}

// A number is null in JSON if it is undefined, such as the mean of no samples.
type number float64

var unknown = number(math.NaN())

func (n number) MarshalJSON() ([]byte, error) {
	if f := float64(n); !math.IsNaN(f) && !math.IsInf(f, 0) {
		return strconv.AppendFloat(nil, f, 'g', 5, 64), nil
	}
	return []byte("null"), nil
}

func per[A, B uint64 | float64](a A, b B) number { return number(float64(a) / float64(b)) }

// describe reports on the time between two snapshots, which may be the same.
func describe(now, earlier snapshot) sourceReport {
	s, span := now.Since(earlier.Stats), now.at.Sub(earlier.at)
	r := sourceReport{
		Name: s.Name, IsRuntime: now.Stages != nil, Shadow: s.Shadow, Limit: s.Limit,
		Recent: figuresOf(s, now.at, span), AllClasses: len(s.Classes),
	}
	r.Stages = convert(s.Stages, func(st waggle.StageStats) stageRow {
		ended := st.Finished + st.Failed
		return stageRow{
			Name: st.Name, Kind: st.Kind, Partitions: st.Partitions, Waiting: st.Waiting, HeldBack: st.HeldBack,
			Ended: per(ended, span.Seconds()), Wait: per(st.WaitSeconds, ended), Cohort: per(st.Operations, st.Cohorts),
		}
	})
	r.Edges = convert(s.Edges, func(e waggle.Edge) edge { return edge(e) })
	r.Classes = convert(topClasses(s.Classes), func(c waggle.ClassStats) classRow { return classRowOf(c, span) })
	r.Decisions = convert(now.Decisions, func(d waggle.Decision) decision { return decision{d.Time.UnixMilli(), d.Stage, d.Text} })
	return r
}

func figuresOf(s waggle.Stats, end time.Time, span time.Duration) figures {
	seconds := span.Seconds()
	f := figures{
		Time: end.UnixMilli(), Span: number(seconds), Level: s.Level, Running: s.Running, Waiting: s.Waiting,
		Arrived: per(s.Arrived, seconds), Failed: per(s.Failed, seconds), Refused: map[string]number{}, timing: timingOf(s.Timing, span),
		Queues:  convert(s.Stages, func(st waggle.StageStats) number { return per(st.WaitSeconds, seconds) }),
		Workers: convert(s.Stages, func(st waggle.StageStats) number { return per(st.BusySeconds, seconds) }),
	}
	for reason, n := range s.Refused.All() {
		if n > 0 {
			f.Refused[reason] = per(n, seconds)
		}
	}
	return f
}

func timingOf(t waggle.Timing, span time.Duration) timing {
	n := t.Latency.Count()
	return timing{Ended: per(n, span.Seconds()), Late: per(t.Late, n), Tardiness: per(t.TardySeconds, n), Wait: per(t.WaitSeconds, n)}
}

func classRowOf(c waggle.ClassStats, span time.Duration) classRow {
	row := classRow{Name: c.Name, Length: unknown, P50: unknown, P99: unknown, Learned: learnedOf(&c), timing: timingOf(c.Timing, span)}
	if c.Samples > 0 {
		row.Length = number(c.Length.Seconds())
	}
	if c.Latency.Count() > 0 {
		row.P50, row.P99 = number(c.Latency.Quantile(0.5).Seconds()), number(c.Latency.Quantile(0.99).Seconds())
	}
	return row
}

// learnedOf says what explains a class's lengths, and whether they still vary as if at random.
func learnedOf(c *waggle.ClassStats) string {
	var findings []string
	if len(c.SplitBy) > 0 {
		findings = append(findings, "split by "+strings.Join(c.SplitBy, ", "))
	}
	if c.Unpredictable() {
		findings = append(findings, "unpredictable")
	}
	return strings.Join(findings, "; ")
}

// topClasses returns the classes that were late most often, and then those that took the most time.
func topClasses(classes []waggle.ClassStats) []waggle.ClassStats {
	slices.SortFunc(classes, func(a, b waggle.ClassStats) int {
		return cmp.Or(cmp.Compare(b.Late, a.Late), cmp.Compare(b.Latency.Seconds, a.Latency.Seconds), cmp.Compare(b.Samples, a.Samples))
	})
	return classes[:min(len(classes), maxClasses)]
}

// convert never returns nil, which would be null in JSON.
func convert[A, B any](from []A, f func(A) B) []B {
	to := make([]B, len(from))
	for i, a := range from {
		to[i] = f(a)
	}
	return to
}
