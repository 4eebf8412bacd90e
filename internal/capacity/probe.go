package capacity

import "time"

// A probe halves the crowd for a moment. Baselines that were learned in a
// crowd, as after a start in overload, make the capacity look too high; jobs
// that then run faster than their baselines put that right.
type probe struct {
	since    time.Duration // when it began, or else since when every window has held work back
	left     int           // windows of the present probe
	found    bool          // it has seen faster jobs
	failures uint          // probes in a row that found nothing
}

const (
	probeWindows = 3
	probeAfter   = 500 * time.Millisecond
	// probeRarity keeps probes a small part of the time, however long a window takes.
	probeRarity = 30
	maxFailures = 7
)

func (p *probe) probing() bool { return p.left > 0 }

// planProbe takes in a window of the given length, and reports whether it was part of a probe.
func (f *finder) planProbe(r reading, length, now time.Duration) bool {
	p := &f.probe
	held := r.held || now < f.pressedUntil
	switch {
	case p.probing():
		p.found = p.found || f.faster
		// Long jobs take a while to leave, and baselines to fall.
		if crowded := r.crowd > 0.75*f.capacity; !crowded && !f.faster || float64(now-p.since) > 8*f.longest {
			p.left--
		}
		if p.left == 0 || !held {
			p.left, p.since, p.failures = 0, 0, min(p.failures+1, maxFailures)
			if p.found {
				p.failures, f.done = 0, throughput{}
			}
		}
		return true
	case !held || f.capacity < 3 || r.baselineCrowd < 0.7*f.capacity || f.depthSuffices() && now >= f.pressedUntil:
		p.since = 0
	case p.since == 0:
		p.since = now
	case now-p.since > f.probeSpacing(length, now)<<p.failures:
		p.left, p.found, p.since = probeWindows, false, now
	}
	return false
}

// probeSpacing is short only while deadlines are missed. Otherwise a probe's idle
// capacity would be paid for by all that waits.
func (f *finder) probeSpacing(window, now time.Duration) time.Duration {
	if now < f.pressedUntil {
		return max(probeAfter, probeRarity*window)
	}
	return max(20*probeAfter, probeRarity*max(window, time.Duration(f.longest)))
}
