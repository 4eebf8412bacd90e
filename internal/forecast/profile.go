package forecast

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
	Load     float64       // the share of the back end that was in use; zero if its size is not known
	Peak     int           // the most requests that the back end had at once

	Targeted int // requests that have a target
	Held     int // requests that waited in a gate
	Hopeless int // requests that are late even on an idle back end

	// Explained is the share of the variance of log length that lies between classes,
	// and between the parts into which their features split them.
	Explained float64
	// Blurred says that the stamps are too coarse to show which requests overlapped.
	// Behind workers, a share of requests, Borrowed, then take their lengths from
	// calmer moments, in which the back end was on average Calmest full.
	Blurred           bool
	Borrowed, Calmest float64
	// Guessed is the share of Work that stands for durations logged as zero.
	Guessed float64
}

// A Class is one kind of request in a log.
type Class struct {
	Name     string
	Requests int
	Service  time.Duration // its durations as logged, summed
	Length   time.Duration // the mean, without crowding
	Target   time.Duration // zero if the Config gave none
}

// leastWait is more than a request takes to pass a gate that does not hold it.
const leastWait = 10 * time.Millisecond

func (t *Trace) profile(u uncrowded) Profile {
	log := t.log
	p := Profile{Requests: len(log.Requests), Classes: make([]Class, len(log.Classes)), Blurred: blurred(log)}
	for i, name := range log.Classes {
		p.Classes[i] = Class{Name: name, Target: cmp.Or(t.config.Targets[name], t.config.Target)}
	}
	var guessed, used time.Duration
	var all moments
	groups := make([]moments, len(t.partition.parts))
	for i, r := range log.Requests {
		class, work := &p.Classes[r.Class], u.work[i]
		p.Span, p.Service, p.Work = max(p.Span, log.end(r)), p.Service+r.Duration, p.Work+work
		class.Requests, class.Service, class.Length = class.Requests+1, class.Service+r.Duration, class.Length+work
		if r.Duration == 0 {
			guessed += work
		}
		if !t.Unslowed[r.Class] {
			used += work
		}
		if r.Wait.Duration() > leastWait {
			p.Held++
		}
		if target := cmp.Or(class.Target, r.Target.Duration()); target > 0 {
			if p.Targeted++; work > target {
				p.Hopeless++
			}
		}
		length := math.Log(float64(max(work, time.Microsecond)))
		all.add(length, 0)
		groups[t.partition.group(i)].add(length, 0)
	}
	for i := range p.Classes {
		p.Classes[i].Length /= time.Duration(max(p.Classes[i].Requests, 1))
	}
	if size := t.Backend.Size(); size > 0 {
		p.Load = float64(used) / float64(p.Span) / size
	}
	var within float64
	for _, m := range groups {
		within += m.xx
	}
	if all.xx > 0 {
		p.Explained = max(1-within/all.xx, 0)
	}
	p.Peak, p.Guessed = log.peak(), float64(guessed)/float64(p.Work)
	p.Borrowed, p.Calmest = float64(u.borrowed)/float64(p.Requests), u.lendersCrowd/float64(p.Requests)
	return p
}

func (l *Log) peak() (peak int) {
	crowd := 0
	for s := range l.steps() {
		if crowd++; s.ends {
			crowd -= 2
		}
		peak = max(peak, crowd)
	}
	return peak
}

// moments are running means, and sums of squares and products about them (Welford).
type moments struct{ n, x, y, xx, xy float64 }

func (m *moments) add(x, y float64) {
	m.n++
	dx := x - m.x
	m.x += dx / m.n
	m.y += (y - m.y) / m.n
	m.xx += dx * (x - m.x)
	m.xy += dx * (y - m.y)
}
