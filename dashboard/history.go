package dashboard

import (
	"math"
	"slices"
)

const (
	kept   millis = 3_600_000
	window millis = 10_000 // that the present verdict goes by

	// Past either of these, two frames become one. No count is lost, but a
	// stretch cannot begin or end inside a frame.
	maxFrames = 360
	maxRows   = 50_000
)

// A history is one source's last hour, oldest first.
type history struct {
	points  []point
	frames  []*frame
	rows    int     // in those
	verdict verdict // on the last window
}

// A point is one frame's totals, for the charts. Points are never merged.
type point struct {
	Time    millis `json:"time"`
	Span    millis `json:"span"`
	Tone    tone   `json:"tone,omitzero"` // of the verdict at the time
	Arrived uint64 `json:"arrived,omitzero"`
	tally
	Fitted  bool `json:"fitted,omitzero"` // Crowd is known
	Level   int  `json:"level,omitzero"`
	Running int  `json:"running,omitzero"`
	Waiting int  `json:"waiting,omitzero"`
	Overdue int  `json:"overdue,omitzero"`

	// Means for each stage.
	Queues  []number `json:"queues,omitempty"`
	Workers []number `json:"workers,omitempty"`
}

func (h *history) add(f *frame, known classes) {
	// What seems to be in the future is from before the clock was set back.
	isOut := func(end millis) bool { return end <= f.to-kept || end > f.from }
	for len(h.points) > 0 && isOut(h.points[len(h.points)-1].Time) {
		h.points = h.points[:len(h.points)-1]
	}
	for len(h.points) > 0 && isOut(h.points[0].Time) {
		h.points = h.points[1:]
	}
	h.frames = append(slices.DeleteFunc(h.frames, func(old *frame) bool { return isOut(old.to) }), f)
	h.rows = 0
	for _, f := range h.frames {
		h.rows += len(f.rows)
	}
	for len(h.frames) > maxFrames || h.rows > maxRows && len(h.frames) > 2 {
		h.merge(known)
	}

	h.verdict = judge(h.stretch(f.to-window, f.to, known))
	perSecond := func(seconds float64) number { return number(seconds) / f.recorded.seconds() }
	h.points = append(h.points, point{
		Time: f.to, Span: f.recorded, Tone: h.verdict.Tone, Arrived: f.arrived, tally: f.total, Fitted: f.state.Backend != "",
		Level: f.state.Level, Running: f.state.Running, Waiting: f.state.Waiting, Overdue: f.state.Overdue,
		Queues:  convert(f.stages, func(s stageRow) number { return perSecond(s.WaitSeconds) }),
		Workers: convert(f.stages, func(s stageRow) number { return perSecond(s.BusySeconds) }),
	})
}

// merge joins the two neighbours that are shortest for their age, so that detail fades evenly.
func (h *history) merge(known classes) {
	now, best, least := h.frames[len(h.frames)-1].to, 0, math.Inf(1)
	for i := range len(h.frames) - 2 {
		from, to := h.frames[i].from, h.frames[i+1].to
		if share := float64(to-from) / float64(now-to); share < least {
			best, least = i, share
		}
	}
	pair := h.frames[best : best+2]
	both := sum(pair, func(id uint64) uint64 {
		if known[id] == nil {
			return 0
		}
		return id
	})
	both.rows = slices.Clone(both.rows) // without room to grow
	h.rows += len(both.rows) - len(pair[0].rows) - len(pair[1].rows)
	h.frames = slices.Replace(h.frames, best, best+2, both)
}

// A stretch is the sum of some frames, with one row for each name. A row's ID is that of a class with the name.
type stretch struct {
	*frame
	classes classes
}

// stretch sums the frames that are in the span given, even in part.
func (h *history) stretch(from, to millis, known classes) stretch {
	// Snapshots are not taken on the dot, so a sliver of a frame does not count. A whole frame may be as short.
	slack := func(f *frame) millis { return min(250, (f.to-f.from)/2) }
	frames := h.frames
	for len(frames) > 0 && frames[0].to <= from+slack(frames[0]) {
		frames = frames[1:]
	}
	for len(frames) > 0 && frames[len(frames)-1].from >= to-slack(frames[len(frames)-1]) {
		frames = frames[:len(frames)-1]
	}
	if len(frames) == 0 {
		return stretch{&frame{from: from, to: to}, known}
	}
	ids := map[string]uint64{}
	return stretch{sum(frames, func(id uint64) uint64 {
		c := known[id]
		if c == nil {
			return 0
		}
		first, ok := ids[c.name]
		if !ok {
			first, ids[c.name] = id, id
		}
		return first
	}), known}
}
