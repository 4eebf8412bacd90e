package capacity

import "time"

// A Decision is a change of the found level that is worth telling someone.
type Decision struct {
	At       time.Duration
	From, To int // levels; zero while nothing is held back
	Backend  Backend
}

// tell passes on a level that has come or gone, or whose back end has changed by half.
// It waits longer after each, so that a back end which no model fits well does not fill the log.
func (e *Estimator) tell(now time.Duration) {
	d := Decision{At: now, From: e.told.To, Backend: e.budget.Backend}
	size, last := d.Backend.Size(), e.told.Backend.Size()
	if max(size, last) <= 1.5*min(size, last) || now < e.quiet.until {
		return
	}
	if size > 0 {
		d.To = e.budget.Level
	}
	e.told = d
	e.quiet.wait(5*time.Second, now)
	e.config.OnDecision(d)
}
