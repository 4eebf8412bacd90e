package policy

import "time"

// A probe halves the level for a moment. Baselines that were learned in a
// crowd, as after a start in overload, make the capacity look too high; jobs
// that then run faster than their baselines put that right.
type probe struct {
	heldSince time.Duration // since when every window has held work back, or zero
	left      int           // windows of the present probe
	found     bool          // it has seen faster jobs
	failures  uint          // probes in a row that found nothing
}

const (
	probeWindows = 4
	probeAfter   = time.Second
	// probeRarity keeps probes a small part of the time, however long a window takes.
	probeRarity = 60
	maxFailures = 6
)

func (p *probe) probing() bool { return p.left > 0 }

// planProbe takes in a window of the given length, and reports whether it was part of a probe.
func (f *finder) planProbe(r reading, length, now time.Duration) bool {
	p := &f.probe
	switch {
	case p.probing():
		p.found = p.found || f.faster
		if p.left--; p.left == 0 || !r.held {
			p.left = 0
			if p.heldSince, p.failures = 0, min(p.failures+1, maxFailures); p.found {
				p.failures = 0
			}
		}
		return true
	case !r.held || f.capacity < 3 || r.baselineCrowd < 0.7*f.capacity:
		p.heldSince = 0
	case p.heldSince == 0:
		p.heldSince = now
	case now-p.heldSince > max(probeAfter, probeRarity*length)<<p.failures:
		p.left, p.found = probeWindows, false
	}
	return false
}
