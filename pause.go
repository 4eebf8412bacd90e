package waggle

import (
	"context"
	"fmt"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/work"
)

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

func innermostPermit(ctx context.Context) *Permit {
	c, _ := work.ScopeOf(ctx).(*permitContext)
	return (*Permit)(c)
}

// pauseLocked frees p's slot and returns its job, unless a borrower is using it.
func (p *Permit) pauseLocked() *job {
	holder := p.holderLocked()
	if holder == nil || !holder.canLendLocked() {
		return nil
	}
	p.gate.admitter.Pause(holder.job, p.gate.now)
	holder.given.repayLocked()
	return holder.job
}

// resumeLocked waits until p's job has a slot, or p has left. Goroutines that
// share p may be here together, so a caller that gives up leaves the job queued.
func (p *Permit) resumeLocked(ctx context.Context) error {
	g := p.gate
	since := g.now
	for {
		holder := p.holderLocked()
		if holder == nil || holder.job.Running() || holder.job.Owner.lent {
			return nil
		}
		j := holder.job
		switch {
		case j.Waiting():
			if err := holder.sleepLocked(ctx); err != nil {
				// A lender goes on working whatever becomes of its borrower,
				// so it must have its slot back, unless its context ends too.
				if lender := holder.lender.holderLocked(); lender != nil {
					_ = lender.resumeLocked(lender.parent)
				}
				return err
			}
		case g.now-since >= g.config.MaxWait:
			g.totals.refuse(admit.Stalled)
			return &interruptedError{ErrStalled}
		default:
			g.admitter.Arrive(j, g.now)
			if j.Running() {
				startedLocked(j)
				g.dispatchLocked()
			}
		}
	}
}

// sleepLocked lets go of the lock until p's job stops waiting or ctx ends,
// and returns the context's error.
func (p *Permit) sleepLocked(ctx context.Context) error {
	g := p.gate
	wake := g.wakeChannelLocked(p.job, p.given)
	g.mu.Unlock()
	defer g.lock()
	select {
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}
