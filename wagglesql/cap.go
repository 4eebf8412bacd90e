package wagglesql

import (
	"context"
	"database/sql"
)

const (
	// database/sql is given liftedBase plus the user's cap, which it never reaches.
	// The cap can be read back from that number, so saving and restoring it works.
	liftedBase = 1_000_000_000
	// maxCap keeps the lifted number, and a gate's total supply, within 32 bits.
	maxCap = 10_000_000
)

// capOf returns the user's cap, lifted or not. Zero means none.
func capOf(stats sql.DBStats) int {
	if n := stats.MaxOpenConnections - liftedBase; n >= 0 && n <= maxCap {
		return n
	}
	return stats.MaxOpenConnections
}

// readSettings brings the pool and the gate up to date with the sql.DB, which
// tells a driver nothing of its settings. It takes database/sql's lock, so it must
// not be called from a Close method, which may run under that lock or be awaited there.
func (c *connector) readSettings() sql.DBStats {
	stats := c.db.Stats()
	c.pool.expiries.Store(stats.MaxLifetimeClosed)
	if stats.MaxOpenConnections != liftedBase+c.supply.userCap() && c.liftCap() {
		// Raising the cap wakes nobody. Dropping a handle makes one for each waiter.
		c.dropEmptyHandle()
	}
	return stats
}

// liftCap moves the user's cap from database/sql to the gate. It reports whether
// callers have queued inside database/sql since the last time.
func (c *connector) liftCap() (queued bool) {
	c.lifting.Lock()
	defer c.lifting.Unlock()
	stats := c.db.Stats()
	n := min(capOf(stats), maxCap)
	if stats.WaitCount > c.released {
		c.pool.noteWoken()
	}
	if stats.MaxOpenConnections != liftedBase+n {
		c.db.SetMaxOpenConns(liftedBase + n)
	}
	c.supply.setCap(n)
	c.pool.notify()
	waits := c.db.Stats().WaitCount
	if queued, c.released = waits > c.released, waits; queued {
		c.pool.noteWoken() // some may have come only now
	}
	return queued
}

// dropEmptyHandle takes a handle from database/sql and gives it back unused, which
// closes it unless it owns a connection.
func (c *connector) dropEmptyHandle() {
	// This waits only if the user has just set the cap again, perhaps for our own caller's handle.
	ctx, cancel := context.WithTimeout(context.Background(), stallTime)
	defer cancel()
	if conn, err := c.db.Conn(housekeeping{ctx}); err == nil {
		_ = conn.Close() // it fails only if called twice
	}
}

// housekeeping marks the context of dropEmptyHandle, for which nothing is dialled or reset.
type housekeeping struct{ context.Context }

func isHousekeeping(ctx context.Context) bool {
	_, ok := ctx.(housekeeping)
	return ok
}
