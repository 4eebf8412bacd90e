package proxy

import (
	"container/list"
	"context"
	"time"

	"github.com/waggle/waggle/internal/work"
)

// Several upstreams with a queue each finish requests in no order that the gate could make
// sense of. So a request that would only queue at any of them waits here, first come, for
// whichever is free first. The gate then sees one back end with all their workers, and once it
// has found its level, the waiting is done in its own queue. The gate's limit bounds this one.

const (
	// The fitted sizes may be too small. So a request goes anyway once none has ended for
	// standbyLengths mean request times, or leastStandby if that is more, or after longestStandby.
	standbyLengths = 32
	leastStandby   = 2 * time.Second
	longestStandby = 30 * time.Second
	// lengthMemory is about how many requests that mean goes by.
	lengthMemory = 64
)

type standby struct {
	waiters list.List // of *waiter
	length  time.Duration
	ended   time.Duration // when a request last did
	workers int           // as the gate was last told
}

type waiter struct {
	visit  *visit
	chosen chan *upstream
}

func (s *standby) noteEnd(began, now time.Duration) {
	s.length, s.ended = s.length+(now-began-s.length)/lengthMemory, now
}

// overdue returns when a request that has waited since then goes anyway.
func (s *standby) overdue(since time.Duration) time.Duration {
	return min(max(since, s.ended)+max(standbyLengths*s.length, leastStandby), since+longestStandby)
}

// await lets go of the lock until v has an upstream. It returns nil if ctx ends, or v may wait no longer.
func (p *pool) await(ctx context.Context, v *visit) *upstream {
	if !v.waitUntil.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, v.waitUntil)
		defer cancel()
	}
	w, since := &waiter{v, make(chan *upstream, 1)}, p.now()
	place := p.standby.waiters.PushBack(w)
	v.standing.Store(true)
	for ctx.Err() == nil && p.now() < p.standby.overdue(since) {
		patience := p.standby.overdue(since) - p.now()
		p.mu.Unlock()
		select {
		case u := <-w.chosen:
			p.mu.Lock()
			return u
		case <-time.After(patience):
		case <-ctx.Done():
		}
		if p.mu.Lock(); len(w.chosen) > 0 {
			return <-w.chosen
		}
	}
	if p.standby.waiters.Remove(place); ctx.Err() != nil {
		return nil
	}
	u, _ := p.pick(v)
	p.place(v, u)
	return u
}

// tellGate passes on the sum of the workers, while each upstream in use has shown its own. The
// gate's own count would long remember the time before that, when requests finished in any order.
func (p *pool) tellGate(v *visit) {
	sum := 0
	for _, u := range p.all {
		if workers := u.workers(); u.usable() && !u.spare {
			if sum += workers; workers == 0 || len(p.all) == 1 {
				sum = 0
				break
			}
		}
	}
	if sum != p.standby.workers {
		p.standby.workers = sum
		v.slot.Context().(work.Permit).SetWorkers(sum)
	}
}

// serveStandby sends on the waiters for which there is room now.
func (p *pool) serveStandby() {
	for waiters := &p.standby.waiters; waiters.Len() > 0; {
		w := waiters.Front().Value.(*waiter)
		u, full := p.pick(w.visit)
		if full && !p.settings.Gate.Shadow {
			return
		}
		waiters.Remove(waiters.Front())
		p.place(w.visit, u)
		w.chosen <- u
	}
}
