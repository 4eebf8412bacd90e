package waggle

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/capacity"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/internal/work"
)

// A driver is a Gate as its admitter's [admit.Driver]. The gate's lock is held
// around each call, except to ring.
type driver Gate

func (g *driver) Offer(j *job) {
	g.admitter.Start(j, g.now)
	startedLocked(j)
}

func (g *driver) Refused(j *job, why admit.Refusal) {
	j.Owner.refusal = why
	wake(j)
}

// SetAlarm sets the gate's one timer, which runs only while something waits.
func (g *driver) SetAlarm(at time.Duration) {
	wait := max(at-g.now, 1) // under synctest, a timer that is already due can crash the race detector
	switch {
	case at == policy.Never:
		g.timer.Stop()
	case g.timer == nil:
		g.timer = time.AfterFunc(wait, g.ring)
	default:
		g.timer.Reset(wait)
	}
}

func (g *driver) ring() {
	(*Gate)(g).lock()
	defer g.mu.Unlock()
	g.admitter.Ring(g.now)
}

func (g *driver) Decided(d capacity.Decision) {
	text := watch.Words(d, "requests")
	if g.admitter.Shadow() {
		text += " (in shadow, so not applied)"
	}
	g.journal.Add(g.clock.Time(d.At), "", text)
}

func (g *driver) split(class string, by []string) {
	if c := g.admitter.Lengths.Find(class); c != nil {
		masker := c.Masker()
		g.journal.AddChanging(g.clock.Time(g.now), "", func() string { return watch.SplitWords(work.Masked(class, masker), by) })
	}
}
