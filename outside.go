package waggle

import (
	"context"
	"fmt"
)

// Outside gives back the slot that ctx holds while fn waits on something else,
// and takes a slot again before it returns fn's result. The time outside is no
// part of the work's length. Where ctx holds no slot, it only calls fn.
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
	p.pauseLocked()
	g.dispatchLocked()
	g.mu.Unlock()

	defer func() {
		g.lock()
		defer g.mu.Unlock()
		switch failed := p.resumeLocked(ctx); {
		case failed == nil:
		case err == nil:
			err = fmt.Errorf("waggle: the outside call succeeded, but got no slot after: %w", failed)
		default:
			err = fmt.Errorf("%w (and got no slot after: %w)", err, failed)
		}
	}()
	return fn(ctx)
}
