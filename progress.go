package waggle

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
)

// A stopwatch has what it takes to say whether a job is late, at any time until it ends.
type stopwatch struct {
	arrived  time.Duration
	deadline time.Duration
	within   time.Duration // as its caller set it; zero for the default
	guessed  bool          // its target comes from a length that nobody knew
	live     bool          // it has been accepted
}

// due returns when a job becomes late, and how long that is from its arrival. A target
// that was a guess serves only the order, so such a job has none until its class is measured.
func due(j *job) (at, allowed time.Duration) {
	w := &j.Owner.stopwatch
	switch {
	case w.within != 0:
		return j.Due(), w.within
	case !w.guessed:
		at = j.Due()
	case j.Class.Measured():
		at = min(w.arrived+policy.Allowance(j.Class.Length()), w.deadline)
	case w.deadline != policy.Never:
		at = w.deadline
	default:
		return policy.Never, 0
	}
	return at, at - w.arrived
}

// startStopwatch is for a job that has just been planned from r, whose labels allow it within.
func startStopwatch(j *job, r *admit.Request, e *arrival, within time.Duration) {
	j.Owner.stopwatch = stopwatch{
		arrived: e.arrived, deadline: e.deadline, within: within,
		guessed: e.guessed || r.Target == policy.Never && r.Length <= 0 && !j.Class.Measured(),
	}
}

// A jobTable has every job of a gate, in use or spare. Jobs are reused, so it
// costs Enter and Leave nothing to be able to find those in progress.
type jobTable []*job

func (t *jobTable) add(j *job) {
	j.Owner.place = len(*t)
	*t = append(*t, j)
}

func (t *jobTable) remove(j *job) {
	all, last := *t, len(*t)-1
	all[j.Owner.place], all[last].Owner.place = all[last], j.Owner.place
	if all[last], *t = nil, all[:last]; last < cap(all)/4 {
		*t = append(jobTable(nil), *t...)
	}
}

// progressLocked returns the work in progress by the ID of its class, and how much of it all is late.
func (g *Gate) progressLocked() (classes map[uint64]*Progress, overdue int) {
	classes = map[uint64]*Progress{}
	for _, j := range g.jobs {
		if !j.Owner.stopwatch.live {
			continue
		}
		p := classes[j.Class.ID()]
		at, allowed := due(j)
		if p == nil {
			p = new(Progress)
			classes[j.Class.ID()] = p
			if row := g.totals.classes.Row(j.Class); row != nil && row.Target == 0 {
				row.Target, row.TargetIsSet = allowed, j.Owner.stopwatch.within != 0
			}
		}
		if g.now > at {
			p.Overdue++
			overdue++
		}
		if j.Waiting() {
			p.Waiting++
			continue
		}
		if p.Running++; g.now > at || at == policy.Never {
			p.Unanswered = max(p.Unanswered, g.now-j.Arrived)
		}
	}
	return classes, overdue
}
