package proxy

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/slot"
)

// maxUpstreams bounds the addresses of all names together.
const maxUpstreams = 256

// A pool is the upstreams, and the choice among them.
type pool struct {
	log     *slog.Logger
	backoff time.Duration // for which a failed upstream is first avoided
	began   time.Time

	discovery discovery
	checks    chan struct{} // says that the next active check should not wait

	mu       sync.Mutex
	settings *settings
	all      []*upstream // replaced whole, so it may be read after the lock is released
	turn     int
	standby  standby
	suspects map[string]suspect // by class
}

func newPool(log *slog.Logger, backoff time.Duration) *pool {
	return &pool{log: log, backoff: backoff, began: time.Now(), checks: make(chan struct{}, 1), suspects: map[string]suspect{}}
}

func (p *pool) now() time.Duration { return time.Since(p.began) }

// A visit is one request's time at an upstream. The pool's lock guards it.
type visit struct {
	class     string
	slot      *slot.Slot
	tried     []*upstream // that it could not connect to
	at        *upstream   // where its slot is counted, or nil
	trial     bool        // it was sent to an upstream that is out
	judged    bool        // its answer has been counted
	waitUntil time.Time   // the end of its max_wait; zero for none
	standing  atomic.Bool // it waits for an upstream, or has only just got one
	stint
}

// The ranks of upstreams for one request, best first. Load decides within a rank.
const (
	sound = iota
	soundButFull
	doubted
	spare
	down
	spareDown
)

// pick returns the upstream with the most room that is not in v.tried, taking turns among
// equals, or nil. It returns one that is out only for a trial, or if there is no other.
func (p *pool) pick(v *visit) (best *upstream, full bool) {
	if len(p.all) == 1 && v.tried == nil {
		return p.all[0], false
	}
	p.turn = (p.turn + 1) % len(p.all)
	now, usual := p.now(), largest(p.all)
	suspect := p.suspects[v.class]
	var bestRank int
	for i := range p.all {
		u, rank := p.all[(p.turn+i)%len(p.all)], sound
		switch usable := u.usable(); {
		case slices.Contains(v.tried, u):
			continue
		case !usable && u.spare:
			rank = spareDown
		case u.spare:
			rank = spare
		case !usable && p.due(u, now):
			return u, false
		case !usable:
			rank = down
		// An upstream that fails fast is always the least busy, so it gets no more than its turn.
		case u.inARow > 1 && i > 0, u == suspect.upstream && now < suspect.until:
			rank = doubted
		case u.full(v.class), u.stalled(usual):
			rank = soundButFull
		}
		if best == nil || rank < bestRank || rank == bestRank && u.fullness(usual) < best.fullness(usual) {
			best, bestRank = u, rank
		}
	}
	return best, bestRank == soundButFull && p.standby.workers > 0
}

// assign chooses an upstream for v, unless it must have a certain one, and counts its slot there.
// It returns nil if all have been tried, or if its time runs out while all are full.
func (p *pool) assign(ctx context.Context, v *visit, u *upstream) *upstream {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leave(v, policy.Void)
	if u == nil {
		var full bool
		if u, full = p.pick(v); full && v.slot.Held() && !p.settings.Gate.Shadow {
			return p.await(ctx, v)
		}
	}
	p.place(v, u)
	return u
}

// place does nothing with a nil upstream.
func (p *pool) place(v *visit, u *upstream) {
	// A slot is no longer held before its release takes the lock, so no count is left behind.
	if v.trial = u != nil && u.out; u != nil && v.slot.Held() {
		v.at = u
		u.start(v, len(p.all) > 1, p.now)
		p.tellGate(v)
	}
}

// release stops counting v's slot, and returns where that was, or nil.
func (p *pool) release(v *visit, o policy.Outcome) *upstream {
	p.mu.Lock()
	defer p.mu.Unlock()
	u := v.at
	if u != nil && v.followed {
		p.standby.noteEnd(v.began, p.now())
	}
	p.leave(v, o)
	p.serveStandby()
	return u
}

func (p *pool) leave(v *visit, o policy.Outcome) {
	if v.at != nil {
		v.at.end(v, o, p.now)
		v.at = nil
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range p.all {
		u.closeIdle()
	}
}
