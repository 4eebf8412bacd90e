package waggle

import "slices"

// Work that enters under a permit's context gets a slot from it in two ways.
//
// If the permit's slot is free to lend, the work joins its job. The permits of
// one job form a stack, and only the top one may lend. So work can re-enter to
// any depth, while many goroutines with one context do not share one slot.
//
// Otherwise the work gets a job of its own. Whenever that job waits, at first
// or after Yield or Outside, it also has a turn with every permit that it came
// under. The first of those that can lend moves its slot over, and gets one back
// when a job under it stops. Without that, slots held by parents that wait for
// their children could be all that there are.

// A turn is one wait of a job.
type turn struct {
	job  *job
	wake chan struct{} // tells this wait from the job's later ones
}

func (t turn) over() bool { return t.job.Owner.wake != t.wake }

func (p *Permit) canLendLocked() bool { return p.job.Owner.top == p && p.job.Running() }

// queueTurnLocked gives a waiting job a turn with p and the permits above it.
func (p *Permit) queueTurnLocked(j *job) {
	for t := (turn{j, j.Owner.wake}); p != nil && !t.over(); p = p.given {
		if !p.left.Load() {
			p.addTurnLocked(t)
			p.offerTurnLocked()
		}
	}
}

func (p *Permit) addTurnLocked(t turn) {
	if p.turns == nil {
		p.turns = new([]turn)
	}
	queue := *p.turns
	if len(queue) == cap(queue) {
		queue = slices.DeleteFunc(queue, turn.over)
		queue = slices.Grow(queue, len(queue)) // so that sweeps stay rare
	}
	*p.turns = append(queue, t)
}

// offerTurnLocked lends p's slot to the first job that still waits for it.
func (p *Permit) offerTurnLocked() {
	g := p.gate
	for p.turns != nil && len(*p.turns) > 0 && p.canLendLocked() {
		t := (*p.turns)[0]
		(*p.turns)[0], *p.turns = turn{}, (*p.turns)[1:]
		if !t.over() {
			g.admitter.Pause(p.job, g.now)
			p.job.Owner.lent = true
			g.admitter.Start(t.job, g.now)
			startedLocked(t.job)
		}
	}
}

// repayLocked gives a slot that a job under p has just freed to the nearest
// job that has lent its own, if there is one.
func (p *Permit) repayLocked() {
	for ; p != nil; p = p.given {
		if j := p.job; !p.left.Load() && j.Owner.lent {
			if j.Owner.lent = false; j.Owner.top.outside > 0 {
				continue // it takes a slot when its call ends
			}
			p.gate.admitter.Start(j, p.gate.now)
			startedLocked(j)
			return
		}
	}
}

// startedLocked tells those who wait for a job that it has a slot.
func startedLocked(j *job) {
	wake(j)
	if top := j.Owner.top; top != nil {
		top.offerTurnLocked()
	}
}
