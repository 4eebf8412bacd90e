package waggle

import (
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
)

// A sampler spares the clock where reading it twice would be a good part of the
// work. One timed piece of work that is not brief turns it off.
type sampler struct {
	on     atomic.Bool
	streak int // of brief work
	turn   uint
}

const (
	brief       = 10 * time.Microsecond
	briefStreak = 10_000
	timeOneIn   = 16
)

func (s *sampler) note(took time.Duration) {
	if s.streak++; took >= brief {
		s.streak = 0
	}
	if on := s.streak >= briefStreak; on != s.on.Load() {
		s.on.Store(on)
	}
}

// lockToAdmit is lock, but reports true and leaves now alone if nothing about
// this request depends on the time.
func (g *Gate) lockToAdmit(r *admit.Request, e *arrival) (untimed bool) {
	if !g.sampler.on.Load() || min(r.Target, r.Deadline) != policy.Never || e.nested || e.lease {
		g.lock()
		return false
	}
	g.mu.Lock()
	if g.sampler.turn++; g.sampler.turn%timeOneIn != 0 && g.admitter.HasRoomToSpare() {
		return true
	}
	g.now = max(g.now, g.clock.Now())
	return false
}

func (g *Gate) lockToLeave(p *Permit) {
	if !p.untimed {
		g.lock()
		return
	}
	if g.mu.Lock(); g.admitter.Waiting() > 0 {
		g.now = max(g.now, g.clock.Now())
	}
}
