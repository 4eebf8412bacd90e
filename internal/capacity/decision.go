package capacity

import "time"

// A Decision is a change of the found level that is worth telling someone.
type Decision struct {
	At       time.Duration
	Why      Why
	From, To int           // levels; zero while nothing is held back
	Capacity float64       // the processors or workers that the back end is thought to have
	For      time.Duration // with OthersCrowd, how long nothing will be held back
}

// A Why is the evidence behind a Decision.
type Why uint8

// The reasons.
const (
	SlowsDown     Why = iota // jobs slow down together above the capacity
	QueuesInside             // jobs wait inside the back end above the capacity
	HasRoom                  // nothing was slow at the old level
	NothingEnds              // the jobs that fill the level have stopped finishing
	HoldingFails             // a smaller crowd was no faster, so the new times are taken as usual
	OthersCrowd              // other clients' work would only take the place of ours
	LongSlowsDown            // like SlowsDown, but From and To count long jobs alone
	LongHasRoom              // like HasRoom, likewise
)

// A teller spares its listener a level's constant small corrections.
type teller struct {
	level int
	at    time.Duration
}

// tell passes on d if the level has come or gone, or has moved by half and
// the last word was a while ago. It fills in From.
func (t *teller) tell(listen func(Decision), d Decision) {
	low, high := min(t.level, d.To), max(t.level, d.To)
	if listen == nil || low == high || low > 0 && (2*high < 3*low || d.At-t.at < 3*time.Second) {
		return
	}
	d.From, t.level, t.at = t.level, d.To, d.At
	listen(d)
}

// tellLevel follows each change that the finder makes.
func (e *Estimator) tellLevel(now time.Duration, stalled bool) {
	f := &e.finder
	d := Decision{At: now, Capacity: f.capacity}
	if f.level > 0 {
		d.To = min(max(f.level, e.config.MinLevel), e.limit)
	}
	switch {
	case d.To == 0 && f.until != 0:
		d.Why, d.For = OthersCrowd, f.until-now
	case d.To == 0:
		d.Why = HoldingFails
	case stalled:
		d.Why = NothingEnds
	case !f.slowed && d.To > e.told.level:
		d.Why = HasRoom
	case f.firstCome:
		d.Why = QueuesInside
	}
	e.told.tell(e.config.OnDecision, d)
}
