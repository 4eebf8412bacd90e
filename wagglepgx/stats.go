package wagglepgx

import (
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// waits are the totals of what happened in the gate, which pgxpool does not see.
type waits struct{ count, duration, failed atomic.Int64 }

func (w *waits) add(waited time.Duration) {
	if waited > 0 {
		w.count.Add(1)
		w.duration.Add(int64(waited))
	}
}

// Stat is [pgxpool.Pool.Stat]. It leaves out waits in the gate, which [Pool.Stats] has.
func (p *Pool) Stat() *pgxpool.Stat { return p.inner.Stat() }

// Stats is [Pool.Stat] with the waits in the gate added.
func (p *Pool) Stats() Stats {
	return Stats{p.inner.Stat(), p.waits.count.Load(), p.waits.failed.Load(), time.Duration(p.waits.duration.Load())}
}

// Stats has the methods of a [pgxpool.Stat], and counts a wait in the gate as a
// wait for a connection.
type Stats struct {
	*pgxpool.Stat
	waits, failed int64
	waited        time.Duration
}

// AcquireDuration is the total time that successful calls took to get a connection.
func (s Stats) AcquireDuration() time.Duration { return s.Stat.AcquireDuration() + s.waited }

// EmptyAcquireCount is how often successful calls waited. One that waited in the
// gate and then for a dial counts twice.
func (s Stats) EmptyAcquireCount() int64 { return s.Stat.EmptyAcquireCount() + s.waits }

// EmptyAcquireWaitTime is the total time of those waits.
func (s Stats) EmptyAcquireWaitTime() time.Duration { return s.Stat.EmptyAcquireWaitTime() + s.waited }

// CanceledAcquireCount is how many calls got no connection, because their context
// ended or the gate refused them.
func (s Stats) CanceledAcquireCount() int64 { return s.Stat.CanceledAcquireCount() + s.failed }
