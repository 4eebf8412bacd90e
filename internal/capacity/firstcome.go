package capacity

import (
	"math"
	"time"
)

// This file tells a first-come back end from a sharing one, and counts its workers.

// vote weighs which kind the back end is. On a sharing one, a short job finishes
// before nearly all that started ahead of it.
func (f *finder) vote(r reading, now time.Duration) {
	// Workers that were all in service would get their number's worth done. Only
	// lasting overload by brief jobs makes that figure steady.
	most := 3*max(f.done.recent, f.done.usual) + 4
	if now < f.pressedUntil && f.longest < float64(recentSpan/5) {
		most = 1.5*f.done.recent + 1
	}
	tooDeep := f.done.age > 2*recentSpan && r.deepest > most
	if !tooDeep && (!r.surelySlower(2) || r.ahead < 4 || r.deepest == 0) {
		return
	}
	few := 0.6
	if f.variance < 0.1 {
		few = 0.4 // like jobs of so steady a length seldom pass each other anywhere
	}
	switch passed := r.deepest / r.ahead; {
	case tooDeep:
		f.votes -= 3
	case passed < few/2 && !r.draining:
		f.votes += 3
	case passed < few && !r.draining:
		f.votes++
	case passed > 0.9 && (!f.firstCome || r.ahead > f.capacity+1 || r.deepest > 16 && r.surelySlower(6)):
		f.votes--
	}
	f.votes = min(max(f.votes, -3), 6)
	f.firstCome = f.votes > 0
}

// workersShown returns how many workers a first-come back end has at least. Jobs
// of steady length finish in order, so their depth alone would say too few.
func (f *finder) workersShown(r reading) float64 {
	shown := max(r.deepest, 0.85*f.done.recent)
	if f.depthSuffices() && r.deepest > 0 {
		return shown
	}
	byTimes := r.crowd / math.Exp(max(r.slowdown, 0)+r.doubt/2)
	return max(shown, min(byTimes, 1.25*f.done.recent+1))
}

func (f *finder) depthSuffices() bool { return f.firstCome && f.variance >= 0.18 }

// serviceByWorkers returns how much of a job's time on a first-come back end was
// service, given how many were in it at the job's start.
func (f *finder) serviceByWorkers(p *Baseline, ahead int, elapsed, now time.Duration) time.Duration {
	switch {
	case float64(ahead) <= f.capacity:
		return elapsed
	case p.warm(now):
		return time.Duration(p.length) // its wait inside cannot be told from its service
	}
	return max(elapsed-time.Duration(f.delay), elapsed/4)
}
