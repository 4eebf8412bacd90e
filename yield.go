package waggle

import (
	"context"
	"time"

	"github.com/waggle/waggle/internal/sched"
)

// The least and the most that work runs between polls of the network. A poll takes a few microseconds.
const pollEvery, pollAtLeastEvery = 500 * time.Microsecond, 50 * time.Millisecond

// Yield lets more urgent work use the slot that ctx holds, and returns when it
// is this work's turn again. While all of Go's processors are busy it also lets
// the network be polled, so that new requests reach the gate. Long work should
// call it every millisecond or so, and more often is cheap. Where ctx holds no
// slot, as during a call of [Outside], it returns nil.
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
	p.pollLocked()
	if g.admitter.Waiting() > 0 && !p.isOutsideLocked() {
		if j := p.pauseLocked(); j != nil {
			g.admitter.Enqueue(j, g.now)
			g.dispatchLocked()
		}
	}
	return p.resumeUnlessOutsideLocked(ctx)
}

// pollLocked lets go of the lock while the network is polled, if p's job has run long enough.
func (p *Permit) pollLocked() {
	g, holder := p.gate, p.holderLocked()
	if holder == nil || g.admitter.Shadow() {
		return
	}
	state := &holder.job.Owner
	if state.pollAt == 0 {
		state.pollAt = holder.job.Arrived + pollEvery
	}
	if g.now < state.pollAt {
		return
	}
	since := g.now
	g.mu.Unlock()
	callers := sched.Poll()
	g.lock()
	if p.holderLocked() == nil {
		return // it left meanwhile, and the job may be other work's
	}
	// Beside goroutines that never yield, a poll costs whole time slices. The work
	// then runs for as long itself, or yielding would cost it its share of the cores.
	away := (g.now - since) / time.Duration(max(callers, 1))
	state.pollAt = g.now + min(max(away, pollEvery), pollAtLeastEvery)
}
