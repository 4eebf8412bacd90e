package accesslog

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim/replay"
)

// An entry is a request as its log states it.
type entry struct {
	stamp        time.Duration // since the Unix epoch
	sinceStart   time.Duration // how long before the stamp the request began
	duration     time.Duration
	wait, target forecast.Micros // as waggle proxy logs them
	class        int32
	features     replay.QueryID
	step         uint8 // the resolution of the input's stamps, as an index into steps
}

var steps = [...]time.Duration{time.Minute, 1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1}

// measureSteps finds the resolution of one input's entries. It goes by values
// and not by digits, because exports pad whole seconds with zeros.
func (c *collector) measureSteps(entries []entry) {
	if len(entries) == 0 {
		return
	}
	var stampStep, durationStep uint8 = 0, 1
	for _, e := range entries {
		for e.stamp%steps[stampStep] != 0 {
			stampStep++
		}
		for e.duration%steps[durationStep] != 0 {
			durationStep++
		}
	}
	for i := range entries {
		entries[i].step = stampStep
	}
	c.stampStep = max(c.stampStep, steps[stampStep])
	c.durationStep = max(c.durationStep, steps[durationStep])
}

// timeline turns entries into requests in order of arrival.
//
// A stamp says only that something happened within one step. Left as they are,
// all the requests of a second would arrive in one burst; spaced evenly, they
// would never collide. So each gets a random place in its step, as independent
// clients would give it. The draw depends only on the stamp and on the entry's
// rank among those that share it, so neither the order of the rows nor their
// division into files can change it.
func timeline(entries []entry, queries *replay.Queries) (origin time.Time, requests []replay.Request) {
	slices.SortFunc(entries, func(a, b entry) int {
		if a.stamp != b.stamp {
			return cmp.Compare(a.stamp, b.stamp)
		}
		if order := cmp.Or(cmp.Compare(a.duration, b.duration), cmp.Compare(a.class, b.class),
			cmp.Compare(a.sinceStart, b.sinceStart), cmp.Compare(a.step, b.step), cmp.Compare(a.wait, b.wait), cmp.Compare(a.target, b.target)); order != 0 {
			return order
		}
		return queries.Compare(a.features, b.features)
	})
	requests = make([]replay.Request, len(entries))
	var source rand.PCG
	random := rand.New(&source)
	for i, e := range entries {
		follows := i > 0 && entries[i-1].stamp == e.stamp
		if !follows {
			source.Seed(uint64(e.stamp), uint64(e.stamp))
		}
		start := e.stamp - e.sinceStart
		shared := follows || i+1 < len(entries) && entries[i+1].stamp == e.stamp
		if step := steps[e.step]; shared || step >= time.Second {
			start += time.Duration(random.Int64N(int64(step)))
		}
		requests[i] = replay.Request{Start: start, Duration: e.duration, Wait: e.wait, Target: e.target, Class: e.class, Features: e.features}
	}
	slices.SortFunc(requests, func(a, b replay.Request) int { return cmp.Compare(a.Start, b.Start) })
	first := requests[0].Start
	for i := range requests {
		requests[i].Start -= first
	}
	return time.Unix(0, int64(first)).UTC(), requests
}
