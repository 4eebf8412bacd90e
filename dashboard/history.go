package dashboard

import (
	"slices"
	"time"

	"github.com/waggle/waggle"
)

const (
	window         = 10 * time.Second // the span of every figure that is not in a chart
	chartSpan      = 5 * time.Minute
	baselinePeriod = 2 * interval // a snapshot can take megabytes, so few are kept
)

// A history holds one source's recent snapshots and chart points.
type history struct {
	source    waggle.Source
	last      snapshot
	baselines []snapshot // within the window, oldest first; figures count from the first
	points    []figures  // within chartSpan, oldest first
	latest    sourceReport
}

// A snapshot is stamped with the handler's time, so that the charts of all sources line up.
type snapshot struct {
	waggle.Stats
	at time.Time
}

func (h *history) sample(now time.Time) {
	s := snapshot{h.source.Stats(), now}

	h.points = slices.DeleteFunc(h.points, func(p figures) bool {
		age := now.Sub(time.UnixMilli(p.Time))
		return age > chartSpan || age <= 0 // the clock may have been set back
	})
	if span := now.Sub(h.last.at); span <= window { // else nobody was looking, and the charts show a gap
		h.points = append(h.points, figuresOf(s.Since(h.last.Stats), now, span))
	}
	h.last = s

	h.baselines = slices.DeleteFunc(h.baselines, func(m snapshot) bool { return now.Sub(m.at) > window+interval })
	if len(h.baselines) == 0 || now.Sub(h.baselines[len(h.baselines)-1].at) >= baselinePeriod {
		h.baselines = append(h.baselines, s)
	}
	h.latest = describe(s, h.baselines[0])
}

// report returns a value that later samples do not change, so it can be encoded without the lock.
func (h *history) report(after int64) sourceReport {
	r := h.latest
	r.Points = []figures{}
	for _, p := range h.points {
		if p.Time > after {
			r.Points = append(r.Points, p)
		}
	}
	return r
}
