package capacity

import (
	"math"
	"time"
)

// A finder finds the level from the jobs themselves.
//
// It holds nothing back until jobs are slower than their classes' baselines.
// It then takes the back end to be one of two kinds:
//
//   - Sharing: n jobs that each run s times slower are getting n/s processors.
//     The level is a little above that, so that the slowdown, and with it the
//     estimate, stays in sight while the level holds work back.
//   - First come: jobs wait inside it, so none finishes while many older ones
//     run. The most that it was seen to serve at once is its workers, and the level.
//
// If a trial shows that the cause is elsewhere, it lets go.
type finder struct {
	on        bool
	capacity  float64 // in processors or workers; zero while nothing is held back
	level     int     // likewise
	firstCome bool
	votes     int // for firstCome
	rises     int // windows in a row that showed more capacity

	window     window
	meanLength float64 // of the last few hundred jobs
	steps      int     // what sample may still spend on depth

	// From the last window.
	slowed, faster            bool
	delay                     float64 // the mean time above the baseline, if slowed
	slowdown, crowd, variance float64
	longest                   float64 // baseline, slow to fall

	progressed   time.Duration // when a job last finished, or began to be held
	stalls       int           // how often the level has doubled since
	thawed       time.Duration // when the last stall ended
	overloaded   bool          // for longer than a burst, and work has waited ever since
	pressedUntil time.Duration // deadlines have lately been missed
	sharedUntil  time.Duration // several tenants have lately had work
	longEnded    time.Duration // when a job last finished that could itself have stranded others
	era          uint32        // advances when the baselines are to be learned again
	probe        probe
	trial        trial
	done         throughput
	release
}

const (
	// slowedAt is the least slowdown that counts.
	slowedAt = 1.16
	// headroom is how far above a sharing back end's capacity the level is.
	headroom = 1.25
	// leastCapacity keeps the level on a sharing back end at 3 or more.
	leastCapacity = 1.85
	// growth is how fast a level that holds work back, yet slows nothing, rises.
	growth = 1.2
)

func (f *finder) judge(now time.Duration) {
	w, r := f.window, f.window.read()
	n := float64(w.samples)
	f.window = window{since: now}
	f.slowed, f.faster = r.surelySlower(slowedAt), r.slowdown < -r.doubt
	f.crowd, f.variance, f.delay = r.crowd, w.variance/n, 0
	f.slowdown = r.slowdown
	f.done.add(w.done, now-w.since, f.slowed)
	f.longest = max(w.longest, f.longest*7/8)
	if f.slowed {
		f.delay = max(w.delay/n, 0)
	}
	switch {
	case f.isReleased(r, now), f.tries(r, now), f.planProbe(r, now-w.since, now):
	case f.slowed:
		f.vote(r, now)
		f.lower(r)
		if f.othersCrowdIt(r, now) {
			f.blameOthers(now)
		} else {
			f.planTrial(r, now)
		}
	case f.level > 0:
		f.raise(r, now)
	}
	const burst = 4 * time.Second
	f.overloaded = f.level > 0 && (f.overloaded && (r.held || r.crowd > float64(f.level)) ||
		r.crowd > CrowdPerSlot*float64(f.level) && now-f.calmAt > max(burst, time.Duration(20*r.longest)))
}

// lower moves the capacity towards what a slowed window shows.
func (f *finder) lower(r reading) {
	f.rises = 0
	shown := r.crowd / math.Exp(r.slowdown-r.doubt/2) // in doubt, high
	gain := 0.5
	if f.firstCome {
		// It is a lower bound, and workers seldom go.
		switch shown = f.workersShown(r); {
		case shown > f.capacity, shown < 0.7*f.capacity && r.deepest < r.ahead/2 && !r.draining:
			gain = 1
		case r.draining:
			gain = 0.05
		default:
			gain = 0.15
		}
	}
	if f.capacity == 0 {
		f.capacity = shown
	}
	f.capacity *= math.Pow(shown/f.capacity, gain)
	f.level = f.levelForCapacity()
}

// raise takes in a window that was not slowed: the back end had room for all that ran.
func (f *finder) raise(r reading, now time.Duration) {
	was := f.capacity
	f.capacity = max(f.capacity, f.capacityShown(r))
	step := growth
	if f.rises++; f.capacity < 1.1*was {
		f.rises = 0
	} else if f.rises > 1 && now >= f.pressedUntil {
		step = 2
	}
	binding := r.held && float64(f.level) < 2*r.crowd
	if f.level = f.levelForCapacity(); binding {
		f.level = max(f.level, int(math.Ceil(f.capacity*step)))
	}
}

func (f *finder) capacityShown(r reading) float64 {
	if f.firstCome {
		return f.workersShown(r)
	}
	return r.crowd / math.Exp(max(r.slowdown, 0))
}

// levelForCapacity leaves more room the less predictable the work is: a job
// that turns out long would otherwise keep short ones from its slot.
func (f *finder) levelForCapacity() int {
	if f.firstCome {
		return max(int(math.Round(f.capacity)), 1)
	}
	return int(math.Ceil(max(f.capacity, leastCapacity) * headroom * math.Exp(f.variance/2)))
}

// A mood is what the back end's state lets a job teach its class's baseline.
type mood uint8

const (
	calm mood = iota
	crowded
	outrun // so crowded that even a new class does better to wait for other evidence
	faster // the baselines are too high
)

func (f *finder) moodAt(crowd float64, counted bool) mood {
	switch {
	case f.faster && crowd <= 1.15*f.crowd+1:
		return faster
	case f.slowed, counted && f.capacity > 0 && crowd > max(f.capacity, 3):
		return crowded
	}
	return calm
}
