package waggle

import "context"

// Yield lets more urgent work use the slot that ctx holds, and returns when it
// is this work's turn again. Long work should call it every millisecond or so;
// it is cheap when nothing waits. Where ctx holds no slot, it returns nil.
//
// After an error the work may hold no slot, and should stop.
func Yield(ctx context.Context) error {
	p := innermostPermit(ctx)
	if p == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	g := p.gate
	g.lock()
	defer g.mu.Unlock()
	if g.admitter.Waiting() > 0 {
		if j := p.pauseLocked(); j != nil {
			g.admitter.Enqueue(j, g.now)
			g.dispatchLocked()
		}
	}
	return p.resumeLocked(ctx)
}
