package dashboard

import (
	"cmp"
	"slices"

	"github.com/waggle/waggle"
)

// A report is what the page asks for each second. Durations are in seconds, unless they are millis.
type report struct {
	Time    millis         `json:"time"`
	Started millis         `json:"started"` // the process
	Sources []sourceReport `json:"sources"`
}

type sourceReport struct {
	Name      string     `json:"name"`
	IsRuntime bool       `json:"isRuntime"`
	Always    bool       `json:"always"` // it is recorded while no page is open
	Shadow    bool       `json:"shadow"`
	Now       verdict    `json:"now"`
	Points    []point    `json:"points"`
	Edges     []edge     `json:"edges"`
	Decisions []decision `json:"decisions"`

	// The rest is of the stretch that was asked for, widened to whole frames.
	From      millis        `json:"from"`
	To        millis        `json:"to"`
	Recorded  millis        `json:"recorded"`
	Verdict   verdict       `json:"verdict"`
	Total     tally         `json:"total"`
	State     state         `json:"state"`
	Classes   []classReport `json:"classes"`
	Stages    []stageReport `json:"stages"`
	Upstreams []upstreamRow `json:"upstreams"`
}

type classReport struct {
	Name      string `json:"name"`
	Unnamed   bool   `json:"unnamed,omitzero"`
	Forgotten bool   `json:"forgotten,omitzero"`
	tally
	progress
	P50    number `json:"p50,omitzero"`
	P99    number `json:"p99,omitzero"`
	Causes causes `json:"causes,omitempty"`

	// These are as of now.
	Length      number `json:"length,omitzero"`
	Target      number `json:"target,omitzero"`
	TargetIsSet bool   `json:"targetIsSet,omitzero"`
	Learned     string `json:"learned,omitzero"`
}

type stageReport struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	Partitions int    `json:"partitions"`
	Waiting    int    `json:"waiting"`
	HeldBack   bool   `json:"heldBack"`
	Ended      uint64 `json:"ended"`
	Failed     uint64 `json:"failed"`
	Wait       number `json:"wait"` // a sum
	Busy       number `json:"busy"` // likewise
	Cohort     number `json:"cohort"`
}

type edge struct {
	From int    `json:"from"`
	To   int    `json:"to"`
	Use  string `json:"use"`
}

type decision struct {
	Time  millis `json:"time"`
	Stage string `json:"stage"`
	Text  string `json:"text"`
}

// describeLocked returns a value that later snapshots do not change, so it can be encoded without the lock.
func (r *Recording) describeLocked(q question) sourceReport {
	latest, h := &r.sampler.last, &r.history
	if q.to == 0 {
		q.from, q.to = r.sampler.at-q.last, r.sampler.at
	}
	s := h.stretch(q.from, q.to, r.sampler.classes)
	first, _ := slices.BinarySearchFunc(h.points, q.after, func(p point, after millis) int { return cmp.Or(cmp.Compare(p.Time, after), -1) })
	out := sourceReport{
		Name: latest.Name, IsRuntime: latest.Stages != nil, Always: r.always, Shadow: latest.Shadow, Now: verdict{Findings: []finding{}},
		Points:    append([]point{}, h.points[first:]...),
		Edges:     convert(latest.Edges, func(e waggle.Edge) edge { return edge(e) }),
		Decisions: convert(latest.Decisions, func(d waggle.Decision) decision { return decision{millisOf(d.Time), d.Stage, d.Text} }),

		From: s.from, To: s.to, Recorded: s.recorded, Verdict: judge(s), Total: s.total, State: s.state,
		Classes: s.describeClasses(), Stages: s.describeStages(latest.Stages), Upstreams: append([]upstreamRow{}, s.upstreams...),
	}
	if n := len(h.frames); n > 0 && h.frames[n-1].to == r.sampler.at { // else a gap has only just ended
		out.Now = h.verdict
	}
	return out
}

// describeClasses has every name once, be its class idle in the stretch.
func (s stretch) describeClasses() []classReport {
	all, listed := make([]classReport, 0, len(s.classes)), map[string]bool{}
	add := func(c *class, r *row) {
		latencies := waggle.Histogram(r.latencies)
		r.causes.sort()
		out := classReport{
			Forgotten: c == nil, tally: r.tally, progress: r.progress, Causes: r.causes,
			P50: secondsOf(latencies.Quantile(0.5)), P99: secondsOf(latencies.Quantile(0.99)),
		}
		if c != nil {
			out.Name, out.Unnamed, out.Learned, listed[c.name] = c.name, c.unnamed, c.learned, true
			if !c.unnamed || c.targetIsSet { // one of several classes would not speak for the rest
				out.Target, out.TargetIsSet = secondsOf(c.target), c.targetIsSet
			}
			if !c.unnamed {
				out.Length = secondsOf(c.length)
			}
		}
		all = append(all, out)
	}
	for i := range s.rows {
		add(s.classes[s.rows[i].id], &s.rows[i])
	}
	for _, c := range s.classes {
		if !listed[c.name] {
			add(c, &row{})
		}
	}
	slices.SortFunc(all, func(a, b classReport) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (s stretch) describeStages(stages []waggle.StageStats) []stageReport {
	all := make([]stageReport, len(stages))
	for i, st := range stages {
		var r stageRow
		if i < len(s.stages) {
			r = s.stages[i]
		}
		all[i] = stageReport{
			Name: st.Name, Kind: st.Kind, Partitions: st.Partitions, Waiting: r.waiting, HeldBack: r.heldBack,
			Ended: r.Finished + r.Failed, Failed: r.Failed, Wait: number(r.WaitSeconds), Busy: number(r.BusySeconds),
			Cohort: number(r.Operations) / number(r.Cohorts),
		}
	}
	return all
}
