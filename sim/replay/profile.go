package replay

import (
	"cmp"
	"math"
	"time"
)

// A Profile is what a log says before any of it is played.
type Profile struct {
	Requests int
	Classes  []Class
	Span     time.Duration // from the first start to the last end
	Service  time.Duration // the durations as logged, summed
	Work     time.Duration // the same without crowding
	Load     float64       // Work over what the back end could do in Span

	// Explained is the share of the variance of log length that lies between classes,
	// and between the parts into which their features split them.
	Explained float64
	// Crowding is the correlation, within classes, of a request's log length with
	// the log of the crowd that it found. With the right back end it is near zero.
	// It is positive if crowding is left in, and negative if too much came out.
	Crowding float64
	// Jumped is the share of requests that ended before a first-come back end
	// could have begun them.
	Jumped float64
	// Blurred says that the stamps are too coarse to show which requests overlapped.
	// Behind workers, a share of requests, Borrowed, then take their lengths from
	// calmer moments, in which the back end was on average Calmest full.
	Blurred           bool
	Borrowed, Calmest float64
	// Guessed is the share of Work that stands for durations logged as zero.
	Guessed float64
	// Hopeless is the share of requests that are late even on an idle back end.
	Hopeless float64
}

// A Class is one kind of request in a log.
type Class struct {
	Name     string
	Requests int
	Length   time.Duration // the mean, without crowding
	Target   time.Duration // zero if none was given
}

func newProfile(log *Log, u uncrowded, c Config) Profile {
	p := Profile{Requests: len(log.Requests), Classes: make([]Class, len(log.Classes))}
	var guessed time.Duration
	for i, r := range log.Requests {
		p.Span = max(p.Span, r.Start+duration(log, r))
		p.Service += r.Duration
		p.Work += u.work[i]
		p.Classes[r.Class].Requests++
		p.Classes[r.Class].Length += u.work[i]
		if r.Duration == 0 {
			guessed += u.work[i]
		}
	}
	for i, name := range log.Classes {
		class := &p.Classes[i]
		class.Name, class.Target = name, cmp.Or(c.Targets[name], c.Target)
		class.Length /= time.Duration(max(class.Requests, 1))
	}
	hopeless := 0
	for i, r := range log.Requests {
		if target := p.Classes[r.Class].Target; target != 0 && u.work[i] > target {
			hopeless++
		}
	}
	p.Load = float64(p.Work) / float64(p.Span) / float64(c.Capacity)
	p.Jumped = float64(u.jumped) / float64(p.Requests)
	p.Blurred = blurred(log)
	p.Borrowed, p.Calmest = float64(u.borrowed)/float64(p.Requests), u.lendersCrowd/float64(p.Requests)
	p.Guessed = float64(guessed) / float64(p.Work)
	p.Hopeless = float64(hopeless) / float64(p.Requests)
	p.Explained, p.Crowding = analyze(log, u)
	return p
}

// moments are running sums of squares and products about the means (Welford).
type moments struct{ n, x, y, xx, yy, xy float64 }

func (m *moments) add(x, y float64) {
	m.n++
	dx, dy := x-m.x, y-m.y
	m.x += dx / m.n
	m.y += dy / m.n
	m.xx += dx * (x - m.x)
	m.yy += dy * (y - m.y)
	m.xy += dx * (y - m.y)
}

func analyze(log *Log, u uncrowded) (explained, crowding float64) {
	var all, within moments
	classes := make([]moments, len(u.parts))
	for i := range log.Requests {
		length, crowd := math.Log(float64(max(u.work[i], time.Microsecond))), math.Log(float64(u.found[i]+1))
		all.add(length, crowd)
		classes[u.group(i)].add(length, crowd)
	}
	for _, m := range classes {
		within.xx += m.xx
		within.yy += m.yy
		within.xy += m.xy
	}
	if all.xx > 0 {
		explained = max(1-within.xx/all.xx, 0)
	}
	// Where lengths hardly vary, what is left of them is rounding, which can
	// correlate with anything. So a spread of 10% is always allowed for.
	if spread := (within.xx + 0.01*all.n) * within.yy; spread > 0 {
		crowding = within.xy / math.Sqrt(spread)
	}
	return explained, crowding
}
