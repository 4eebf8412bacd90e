package waggle

import "slices"

// Work that enters under a permit's context gets a slot from it in two ways.
//
// If the permit's slot is free to lend, the work joins its seat. The permits of
// one seat form a stack, and only the top one may lend. So work can re-enter to
// any depth, while many goroutines with one context do not share one slot.
//
// Otherwise the work gets a seat of its own. Whenever that seat waits, at first
// or after Yield or Outside, it also has a turn with every permit that it came
// under. The first of those that can lend moves its slot over, and gets one back
// when a seat under it stops. Without that, slots held by parents that wait for
// their children could be all that there are.

// A turn is one wait of a seat.
type turn struct {
	seat *seat
	wake chan struct{} // tells this wait from the seat's later ones
}

func (t turn) over() bool { return t.seat.Owner.wake != t.wake }

func (p *Permit) canLendLocked() bool { return p.seat.Owner.top == p && p.seat.Running() }

// queueTurnLocked gives a waiting seat a turn with p and the permits above it.
func (p *Permit) queueTurnLocked(s *seat) {
	for t := (turn{s, s.Owner.wake}); p != nil && !t.over(); p = p.given {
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

// offerTurnLocked lends p's slot to the first seat that still waits for it.
func (p *Permit) offerTurnLocked() {
	g := p.gate
	for p.turns != nil && len(*p.turns) > 0 && p.canLendLocked() {
		t := (*p.turns)[0]
		(*p.turns)[0], *p.turns = turn{}, (*p.turns)[1:]
		if !t.over() {
			g.admitter.Pause(p.seat, g.now)
			p.seat.Marked = true
			g.admitter.Start(t.seat, g.now)
			startedLocked(t.seat)
		}
	}
}

// repayLocked gives a slot that a seat under p has just freed to the nearest
// seat that has lent its own, if there is one.
func (p *Permit) repayLocked() {
	for ; p != nil; p = p.given {
		if s := p.seat; !p.left.Load() && s.Marked {
			s.Marked = false
			p.gate.admitter.Start(s, p.gate.now)
			startedLocked(s)
			return
		}
	}
}

// startedLocked tells those who wait for a seat that it has a slot.
func startedLocked(s *seat) {
	wake(s)
	if top := s.Owner.top; top != nil {
		top.offerTurnLocked()
	}
}
