package dashboard

import (
	"cmp"
	"slices"
)

// A tone is the colour of a verdict.
type tone uint8

const (
	idle tone = iota
	good
	warn
	bad
)

const (
	// fewest is how many requests it takes to judge a class by them.
	fewest = 3
	// fewestForRed keeps one unlucky request among a handful from making the page red.
	fewestForRed = 5
	maxFindings  = 4
)

// A verdict is what is wrong in a stretch, worst first. The page puts it in words.
type verdict struct {
	Tone     tone      `json:"tone"`
	Shares   shares    `json:"shares"`
	Findings []finding `json:"findings"`
}

// shares count the work that has ended, and the work in progress that is already late.
type shares struct {
	Of      uint64 `json:"of"`
	Late    uint64 `json:"late"`
	Failed  uint64 `json:"failed"`
	Refused uint64 `json:"refused"`
}

func sharesOf(t *tally, overdue int) shares {
	return shares{t.Ended + uint64(overdue), t.Late + uint64(overdue), t.Failed, t.Refused}
}

func (s shares) bad() uint64 { return s.Late + s.Failed + s.Refused }

func (s shares) tone() tone {
	switch wrong := s.bad(); {
	case s.Of == 0:
		return idle
	case 20*wrong >= s.Of && wrong >= fewestForRed:
		return bad
	case 100*wrong >= s.Of || s.Refused > 0:
		return warn
	}
	return good
}

type finding struct {
	Kind    kind   `json:"kind"`
	Tone    tone   `json:"tone"`
	Name    string `json:"name"`    // of a class, an upstream or a stage
	Unnamed bool   `json:"unnamed"` // other classes may read the same
	Count   uint64 `json:"count"`
	Seconds number `json:"seconds"`
	Shares  shares `json:"shares"`
	Cause   *cause `json:"cause"` // the most common

	rank int // among findings of one tone, lowest first
}

type kind string

const (
	backendDown    kind = "backendDown"
	backendHung    kind = "backendHung"
	runtimeStuck   kind = "runtimeStuck"
	stageStuck     kind = "stageStuck"
	upstreamDown   kind = "upstreamDown"
	upstreamHung   kind = "upstreamHung"
	classHung      kind = "classHung"
	classWrong     kind = "classWrong"     // most of it is late, fails or is refused
	classStreak    kind = "classStreak"    // likewise, but it is rare or has no row of its own
	classAbandoned kind = "classAbandoned" // most of its callers give up
	overall        kind = "overall"
)

// A finding that explains others comes before them.
const (
	ofBackend = iota
	ofMainCause
	ofAll
	ofPart
)

func judge(s stretch) verdict {
	v := verdict{Shares: sharesOf(&s.total, s.state.Overdue)}
	v.Tone = v.Shares.tone()
	v.Findings = slices.Concat(judgeBackend(s), judgeAll(s, v.Shares))
	// What is wrong with the whole back end is wrong with every class.
	if !slices.ContainsFunc(v.Findings, func(f finding) bool { return f.rank == ofBackend }) {
		for i := range s.rows {
			if f, ok := judgeClass(&s.rows[i], s.classes[s.rows[i].id], v.Shares); ok {
				v.Findings = append(v.Findings, f)
			}
		}
	}
	slices.SortFunc(v.Findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.Tone, a.Tone), cmp.Compare(a.rank, b.rank), cmp.Compare(b.Shares.bad(), a.Shares.bad()), cmp.Compare(a.Name, b.Name))
	})
	if v.Findings = append([]finding{}, v.Findings[:min(len(v.Findings), maxFindings)]...); len(v.Findings) > 0 {
		v.Tone = v.Findings[0].Tone
	}
	return v
}

func judgeAll(s stretch, all shares) []finding {
	if all.tone() <= good {
		return nil
	}
	return []finding{{Kind: overall, Tone: all.tone(), Shares: all, Cause: s.causes().main(), rank: ofAll}}
}

func judgeBackend(s stretch) (findings []finding) {
	var down int
	var hung number
	var several bool // classes are hung
	for i := range s.rows {
		if r := &s.rows[i]; r.Hung > 0 {
			c := s.classes[r.id]
			several, hung = hung > 0 || c == nil || c.unnamed, max(hung, r.Hung)
		}
	}
	for _, u := range s.upstreams {
		if !u.Up {
			down++
			findings = append(findings, finding{Kind: upstreamDown, Tone: warn, Name: u.Name, rank: ofMainCause})
		} else if u.Hung > 0 && len(s.upstreams) > 1 {
			findings = append(findings, finding{Kind: upstreamHung, Tone: bad, Name: u.Name, Count: uint64(u.InFlight), Seconds: u.Hung, rank: ofMainCause})
		}
	}
	for _, st := range s.stages {
		if st.silent >= hungAfter { // only amber, as a runtime does not say whether that work is late
			findings = append(findings, finding{Kind: stageStuck, Tone: warn, Name: st.name, Count: uint64(st.waiting), Seconds: st.silent, rank: ofMainCause})
		}
	}
	whole := finding{Tone: bad, rank: ofBackend}
	switch silent := s.state.Silent; {
	case down > 0 && down == len(s.upstreams):
		whole.Kind, whole.Name, whole.Count = backendDown, s.upstreams[0].Name, uint64(down)
	case silent >= hungAfter && several && isSurelyHung(s.state.Overdue, s.state.Running):
		whole.Kind, whole.Count, whole.Seconds = backendHung, uint64(s.state.Running), min(silent, hung)
	case silent >= hungAfter && len(s.stages) > 0 && s.state.Waiting > 0 && s.total.Failed == 0:
		whole.Kind, whole.Count, whole.Seconds = runtimeStuck, uint64(s.state.Waiting), silent
	default:
		return findings
	}
	return []finding{whole}
}

// isSurelyHung is for work that has long had no answer. One or two requests
// with no target may only be the first of a class of long work.
func isSurelyHung(overdue, running int) bool { return overdue > 0 || running >= fewest }

func judgeClass(r *row, c *class, all shares) (_ finding, ok bool) {
	if c == nil {
		return finding{}, false
	}
	own := sharesOf(&r.tally, r.Overdue)
	f := finding{Tone: warn, Name: c.name, Unnamed: c.unnamed, Shares: own, Cause: r.causes.main(), rank: ofPart}
	isMost := func(n uint64) bool { return n >= fewest && 2*n >= own.Of }
	switch {
	case r.Hung > 0:
		f.Kind, f.Count, f.Seconds, f.rank = classHung, uint64(r.Running), r.Hung, ofMainCause
		if isSurelyHung(r.Overdue, r.Running) {
			f.Tone = bad
		}
	case isMost(own.bad()):
		if f.Kind = classWrong; isMost(own.Failed) {
			f.Tone = bad
		}
		if 5*own.bad() >= 4*all.bad() {
			f.Tone, f.rank = max(f.Tone, all.tone()), ofMainCause
		} else if f.Tone < all.tone() {
			return f, false // it is one of many
		}
	case r.Streak > 0 && (2*own.bad() >= own.Of || c.unnamed): // healthy classes may share its row
		f.Kind, f.Count = classStreak, r.Streak
	case isMost(r.Cancelled):
		f.Kind, f.Count = classAbandoned, r.Cancelled
	default:
		return f, false
	}
	return f, true
}

func (s stretch) causes() (all causes) {
	for i := range s.rows {
		all.add(s.rows[i].causes)
	}
	return all
}

// main returns the most common cause, or nil.
func (cs causes) main() *cause {
	if len(cs) == 0 {
		return nil
	}
	return new(slices.MaxFunc(cs, func(a, b cause) int { return cmp.Compare(a.Count, b.Count) }))
}
