package waggle

import (
	"context"
	"time"

	"github.com/waggle/waggle/internal/admit"
)

// A Lease is a slot that stands for a real resource, such as a connection. It
// is for adapters. Unlike a [Permit] it has no context, so it is never lent, and
// neither Yield nor Outside gives it back.
type Lease Permit

// Lease waits for a slot as Enter does, but never shares one. Under a permit of
// the same gate it may take over that permit's slot, until it leaves.
func (g *Gate) Lease(ctx context.Context) (*Lease, error) {
	p, err := g.enter(ctx, &arrival{lease: true})
	return (*Lease)(p), err
}

// Supply adds n, which may be negative, to the number of real resources behind
// the gate's leases. While that number is above zero, the gate runs no more work
// than that, so nothing waits a second time for the resource itself. It never
// raises the gate's limit above Config.Limit.
func (g *Gate) Supply(n int) {
	g.lock()
	defer g.mu.Unlock()
	g.supply += n
	g.limitToSupplyLocked()
}

func (g *Gate) limitToSupplyLocked() {
	limit := g.config.Limit
	if g.supply > 0 {
		limit = min(limit, g.supply)
	}
	g.admitter.SetLimit(limit)
	g.dispatchLocked()
}

// Settings returns what an adapter needs to size its pool: Config.Limit, or zero
// if that is the default; Config.Level or MinLevel, whichever is set; and whether
// the gate is in shadow mode now.
func (g *Gate) Settings() (limit, level int, shadow bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.config.Limit != admit.DefaultLimit {
		limit = g.config.Limit
	}
	return limit, max(g.config.Level, g.config.MinLevel), g.admitter.Shadow()
}

// SetIdle says whether the holder keeps the resource without using it, as in
// open rows or between the statements of a transaction. An idle holder may be
// waiting for a waiter, so one starts above the level, but never above the
// limit, when all holders are idle, or some are and nothing has moved for 50 ms.
func (l *Lease) SetIdle(idle bool) {
	g := l.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.left.Load() {
		return
	}
	g.admitter.SetBlocked(l.job, idle)
	if g.admitter.Waiting() > 0 {
		g.now = max(g.now, g.clock.Now())
		g.admitter.Moved(g.now)
		g.dispatchLocked()
	}
}

// IgnoreLength is [Permit.IgnoreLength].
func (l *Lease) IgnoreLength() { (*Permit)(l).IgnoreLength() }

// SetError is [Permit.SetError].
func (l *Lease) SetError(err error) { (*Permit)(l).SetError(err) }

// Waited returns how long Lease waited for the slot.
func (l *Lease) Waited() time.Duration { return l.waited }

// Leave frees the slot. Calling it again does nothing.
func (l *Lease) Leave() { (*Permit)(l).Leave() }
