package waggle

import (
	"context"
	"slices"
)

// The permits of one seat form a stack, and only the top one may lend. So work
// can re-enter to any depth, while many goroutines with one context still run
// one at a time on its slot.

// A turn is a re-entry that found the slot already lent. Its seat waits in the
// gate's queue too, and takes whichever slot comes first.
type turn struct {
	ctx      context.Context
	seat     *seat   // nil once the waiter has woken
	borrowed *Permit // set if the lender's slot came first
}

type turns []*turn

// end returns the permit that the turn won, if any.
func (t *turn) end() *Permit {
	if t == nil {
		return nil
	}
	t.seat = nil
	return t.borrowed
}

func (t *turn) over() bool { return t.seat == nil || !t.seat.Waiting() }

func (p *Permit) canLendLocked() bool { return p.seat.Owner.top == p && p.seat.Running() }

func (p *Permit) queueTurnLocked(ctx context.Context, s *seat) *turn {
	t := &turn{ctx: ctx, seat: s}
	p.addTurnsLocked(t)
	return t
}

func (p *Permit) addTurnsLocked(more ...*turn) {
	if p.turns == nil {
		p.turns = new(turns)
	}
	queue := *p.turns
	if len(queue) == cap(queue) {
		queue = slices.DeleteFunc(queue, (*turn).over)
		queue = slices.Grow(queue, len(queue)) // so that sweeps stay rare
	}
	*p.turns = append(queue, more...)
}

// bequeathTurnsLocked passes the turns of a borrower that left to its lender.
func (p *Permit) bequeathTurnsLocked() {
	if p.turns != nil {
		p.lender.addTurnsLocked(*p.turns...)
		p.turns = nil
	}
}

// offerTurnLocked lends p's slot to the first re-entry that still waits for it.
func (p *Permit) offerTurnLocked() {
	g := p.gate
	g.admitter.Moved(g.now)
	for p.turns != nil && len(*p.turns) > 0 && p.canLendLocked() {
		t := (*p.turns)[0]
		(*p.turns)[0], *p.turns = nil, (*p.turns)[1:]
		if !t.over() {
			g.admitter.Withdraw(t.seat)
			t.borrowed = g.permitLocked(t.ctx, p.seat)
			wake(t.seat)
		}
	}
}
