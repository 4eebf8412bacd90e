package waggle

import (
	"context"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/work"
)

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
	holder.job.Owner.ran += p.gate.now - holder.job.Arrived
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
			g.totals.counts.Refused.add(admit.Stalled) // its class will count how the work ends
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
