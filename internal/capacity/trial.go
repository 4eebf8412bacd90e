package capacity

import "time"

// A level keeps the crowd small, and so hides what a larger one would do: the back end
// may batch, or have grown. So now and then, while many jobs wait, twice as many run.

// A trial is such a spell, and the wait for the next.
type trial struct {
	samples int           // that began in a wide crowd
	level   int           // before it
	waiting int           // the most jobs that have waited at the start of one
	queued  time.Duration // when the queue formed
	ended   time.Duration
	next    backoff
}

func wide(level int) int { return max(2*level+2, enough/4) }

// due reports whether to begin one. It lets long work in, so a burst is left to pass, unless it
// is huge or the back end batches. The longer the queue, the more depends on the level.
func (t *trial) due(level, waiting int, needed, batches bool, now time.Duration) bool {
	brief := !batches && waiting < 4*enough*level && now < t.queued+baselineMemory
	if waiting < wide(level) || !needed && (brief || now < t.next.until && waiting < 8*t.waiting) {
		return false
	}
	t.samples, t.waiting = 0, max(t.waiting, waiting)
	return true
}

// observe counts a sample that began in a wide crowd, and reports whether that is enough.
// A back end that has grown is tried again at once.
func (t *trial) observe(level int, now time.Duration) (over bool) {
	if t.samples++; t.samples < enough/4 {
		return false
	}
	if t.ended = now; level > t.level {
		t.next = backoff{}
	} else {
		t.next.wait(time.Minute, now)
	}
	return true
}
