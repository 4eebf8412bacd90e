package dashboard

import (
	"slices"
	"time"

	"github.com/waggle/waggle"
)

const (
	window     = 10 * time.Second // what "now" means, outside the charts
	chartSpan  = 5 * time.Minute
	markPeriod = 2 * interval // a snapshot can take megabytes, so few are kept
)

// A watch is what is remembered of one source.
type watch struct {
	source waggle.Source
	last   snapshot
	marks  []snapshot // within the window, oldest first
	points []figures  // within chartSpan, oldest first
	latest sourceReport
}

// A snapshot has the handler's time, which all its sources share.
type snapshot struct {
	waggle.Stats
	at time.Time
}

func (w *watch) sample(now time.Time) {
	s := snapshot{w.source.Stats(), now}

	w.points = slices.DeleteFunc(w.points, func(p figures) bool {
		age := now.Sub(time.UnixMilli(p.Time))
		return age > chartSpan || age <= 0 // the clock may have been set back
	})
	if span := now.Sub(w.last.at); span <= window { // else nobody was looking, and the charts show a gap
		w.points = append(w.points, figuresOf(s.Since(w.last.Stats), now, span))
	}
	w.last = s

	w.marks = slices.DeleteFunc(w.marks, func(m snapshot) bool { return now.Sub(m.at) > window+interval })
	if len(w.marks) == 0 || now.Sub(w.marks[len(w.marks)-1].at) >= markPeriod {
		w.marks = append(w.marks, s)
	}
	w.latest = describe(s, w.marks[0])
}

// report shares nothing that a later sample changes.
func (w *watch) report(after int64) sourceReport {
	r := w.latest
	r.Points = []figures{}
	for _, p := range w.points {
		if p.Time > after {
			r.Points = append(r.Points, p)
		}
	}
	return r
}
