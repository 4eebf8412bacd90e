package waggle

import (
	"context"
	"time"
)

// mostLeases is about as many connections as a database should get from one process.
const mostLeases = 32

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
// the gate's leases. While that is above zero, it is also the gate's limit, so
// that nothing waits a second time, in no order, for the resource itself. The
// gate then also runs at most 32 at once, or Config.Level or MinLevel if that is
// higher, unless some are idle.
func (g *Gate) Supply(n int) {
	g.lock()
	defer g.mu.Unlock()
	if g.supply += n; g.supply > 0 {
		g.admitter.SetLimit(g.supply)
	} else {
		g.admitter.SetLimit(g.config.Limit)
	}
	g.dispatchLocked()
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
