package dashboard

import (
	"cmp"
	"slices"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/watch"
)

// A frame is what a source did between two snapshots, and its state at the second.
// Frames add up, so any stretch is the sum of those in it.
type frame struct {
	from, to millis
	recorded millis // less than that span if it has gaps
	arrived  uint64
	total    tally
	state    state

	rows      []row // of the classes that did anything
	stages    []stageRow
	upstreams []upstreamRow
}

// A tally counts work that has ended. No piece is more than one of late, failed and refused.
type tally struct {
	Ended     uint64 `json:"ended,omitzero"` // refusals included
	Late      uint64 `json:"late,omitzero"`
	Failed    uint64 `json:"failed,omitzero"`
	Refused   uint64 `json:"refused,omitzero"`
	Cancelled uint64 `json:"cancelled,omitzero"` // some of which may be late

	// These are sums in seconds, over the work that was timed.
	Timed   uint64 `json:"timed,omitzero"`
	Latency number `json:"latency,omitzero"`
	Wait    number `json:"wait,omitzero"`
	Crowd   number `json:"crowd,omitzero"` // in the back end beyond its length; noise can make it negative
}

func (t *tally) add(u *tally) {
	t.Ended += u.Ended
	t.Late += u.Late
	t.Failed += u.Failed
	t.Refused += u.Refused
	t.Cancelled += u.Cancelled
	t.Timed += u.Timed
	t.Latency += u.Latency
	t.Wait += u.Wait
	t.Crowd += u.Crowd
}

func (t *tally) bad() uint64 { return t.Late + t.Failed + t.Refused }

type state struct {
	Shadow  bool   `json:"shadow,omitzero"`
	Backend string `json:"backend,omitzero"` // the last that was fitted in the frame
	Limit   int    `json:"limit"`
	Level   int    `json:"level,omitzero"` // likewise; zero if it was too high to matter
	Running int    `json:"running,omitzero"`
	Waiting int    `json:"waiting,omitzero"`
	Overdue int    `json:"overdue,omitzero"`
	Silent  number `json:"silent,omitzero"` // for how long there has been work, and none has finished
}

// A row is one class's part of a frame.
type row struct {
	id uint64 // zero for all that the source has forgotten
	tally
	progress
	latencies watch.Histogram
	causes    causes
}

// progress is a class's state.
type progress struct {
	Running int    `json:"running,omitzero"`
	Waiting int    `json:"waiting,omitzero"`
	Overdue int    `json:"overdue,omitzero"`
	Hung    number `json:"hung,omitzero"`   // for how long it has not answered, once that is too long
	Streak  uint64 `json:"streak,omitzero"` // how many went wrong in a row, in a class too rare to judge by a window
}

func (p *progress) add(q progress) {
	*p = progress{p.Running + q.Running, p.Waiting + q.Waiting, p.Overdue + q.Overdue, max(p.Hung, q.Hung), max(p.Streak, q.Streak)}
}

// add takes in u's totals, but not its state. It keeps none of u's memory.
func (r *row) add(u *row) {
	r.tally.add(&u.tally)
	r.latencies.Add(u.latencies, 1)
	r.causes.add(u.causes)
}

type cause struct {
	Text    string `json:"text"`
	Refusal bool   `json:"refusal,omitzero"`
	Count   uint64 `json:"count"`
}

type causes []cause

// maxCauses bounds the causes that one row tells apart.
const maxCauses = 16

func (cs *causes) add(more causes) {
	for _, c := range more {
		same := func(d cause) bool { return d.Text == c.Text && d.Refusal == c.Refusal }
		if len(*cs) >= maxCauses && !c.Refusal && !slices.ContainsFunc(*cs, same) {
			c.Text = "other"
		}
		if i := slices.IndexFunc(*cs, same); i >= 0 {
			(*cs)[i].Count += c.Count
		} else {
			*cs = append(*cs, c)
		}
	}
}

func (cs causes) sort() {
	slices.SortStableFunc(cs, func(a, b cause) int { return cmp.Compare(b.Count, a.Count) })
}

type stageRow struct {
	waggle.StageCounts
	name     string
	waiting  int
	heldBack bool
	silent   number // for how long work has waited behind a handler that has not returned
}

type upstreamRow struct {
	Name     string `json:"name"`
	Answered uint64 `json:"answered"`
	Failures uint64 `json:"failures"`
	Down     number `json:"down"` // for how long it was

	Up       bool   `json:"up"`
	InFlight int    `json:"inFlight"`
	Capacity number `json:"capacity"`
	Hung     number `json:"hung"` // as in progress
}

// sum returns the frames as one, which shares no memory with them. They are in order,
// and there is at least one. Rows go together if key gives them the same ID.
func sum(frames []*frame, key func(id uint64) uint64) *frame {
	last := frames[len(frames)-1]
	s := &frame{from: frames[0].from, to: last.to, state: last.state, stages: slices.Clone(last.stages), upstreams: slices.Clone(last.upstreams)}
	places := make(map[uint64]int, len(last.rows))
	for _, f := range slices.Backward(frames) {
		s.recorded += f.recorded
		s.arrived += f.arrived
		s.total.add(&f.total)
		s.state.Backend = cmp.Or(s.state.Backend, f.state.Backend)
		s.state.Level = cmp.Or(s.state.Level, f.state.Level)
		for i := range f.rows {
			id := key(f.rows[i].id)
			place, ok := places[id]
			if !ok {
				place = len(s.rows)
				places[id], s.rows = place, append(s.rows, row{id: id})
			}
			if s.rows[place].add(&f.rows[i]); f == last {
				s.rows[place].progress.add(f.rows[i].progress)
			}
		}
		if f != last {
			s.addParts(f)
		}
	}
	return s
}

// addParts adds the totals of an earlier frame's stages and upstreams.
func (f *frame) addParts(earlier *frame) {
	for i, e := range earlier.stages[:min(len(earlier.stages), len(f.stages))] {
		s := &f.stages[i]
		s.Cohorts += e.Cohorts
		s.Operations += e.Operations
		s.Finished += e.Finished
		s.Failed += e.Failed
		s.WaitSeconds += e.WaitSeconds
		s.BusySeconds += e.BusySeconds
	}
	for i, e := range earlier.upstreams {
		if i >= len(f.upstreams) || f.upstreams[i].Name != e.Name {
			i = slices.IndexFunc(f.upstreams, func(u upstreamRow) bool { return u.Name == e.Name })
		}
		if i >= 0 {
			u := &f.upstreams[i]
			u.Answered += e.Answered
			u.Failures += e.Failures
			u.Down += e.Down
		}
	}
}
