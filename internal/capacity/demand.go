package capacity

import "time"

// A demand counts the jobs that have started, and knows how often they usually do.
type demand struct {
	jobs   float64
	at     time.Duration // when the last did
	recent float64       // the jobs of the recent span
	span   time.Duration
}

func (d *demand) add(now time.Duration) {
	if d.jobs > 0 {
		d.span += now - d.at
	}
	d.jobs, d.recent, d.at = d.jobs+1, d.recent+1, now
	if d.span > 2*baselineMemory && d.recent > 2*enough {
		d.span, d.recent = d.span/2, d.recent/2
	}
}

// surgeSince returns how many times more often than usual jobs have started since then.
func (d *demand) surgeSince(then demand, now time.Duration) float64 {
	return (d.jobs - then.jobs) / (then.recent*float64(now-then.at)/float64(max(then.span, 1)) + 1)
}
