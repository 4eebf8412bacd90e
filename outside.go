package waggle

import (
	"context"
	"fmt"
)

// Outside gives back the slot that ctx holds while fn waits on something else,
// and takes a slot again before it returns fn's result. The time outside is no
// part of the work's length. Where ctx holds no slot, it only calls fn.
//
// Calls on one slot may nest, or run side by side. The first gives the slot back,
// and only the last to end takes it again.
//
// If ctx ends before a slot comes free, or the gate stalls, the error says so.
// The work then holds no slot, and should stop. So set a timeout for fn alone
// inside fn. Work on a borrowed slot waits on for its lender, while the
// lender's context lasts.
func Outside(ctx context.Context, fn func(context.Context) error) (err error) {
	p := innermostPermit(ctx)
	if p == nil {
		return fn(ctx)
	}
	g := p.gate
	g.lock()
	holder := p.holderLocked()
	if holder == nil {
		g.mu.Unlock()
		return fn(ctx)
	}
	holder.outside++
	holder.pauseLocked()
	g.dispatchLocked()
	g.mu.Unlock()

	defer func() {
		g.lock()
		defer g.mu.Unlock()
		switch failed := holder.comeBackLocked(ctx); {
		case failed == nil:
		case err == nil:
			err = fmt.Errorf("waggle: the outside call succeeded, but got no slot after: %w", failed)
		default:
			err = fmt.Errorf("%w (and got no slot after: %w)", err, failed)
		}
	}()
	return fn(ctx)
}

// comeBackLocked ends one call of Outside, and takes a slot again unless another goes on.
func (p *Permit) comeBackLocked(ctx context.Context) error {
	p.outside--
	return p.resumeUnlessOutsideLocked(ctx)
}

// resumeUnlessOutsideLocked leaves the slot to the last call of Outside, if any is in progress.
func (p *Permit) resumeUnlessOutsideLocked(ctx context.Context) error {
	if p.isOutsideLocked() {
		return nil
	}
	err := p.resumeLocked(ctx)
	if p.isOutsideLocked() { // a call began during the wait, and found no slot to give back
		p.pauseLocked()
		p.gate.dispatchLocked()
	}
	return err
}

func (p *Permit) isOutsideLocked() bool {
	holder := p.holderLocked()
	return holder != nil && holder.outside > 0
}
