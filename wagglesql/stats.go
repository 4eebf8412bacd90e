package wagglesql

import (
	"database/sql"
	"sync"
	"time"
)

// connectors maps each open *sql.DB from OpenDB to its *connector.
var connectors sync.Map

// Stats returns what db.Stats would without a gate: the cap that was set, the real
// connections, and the waits for them, which now happen in the gate. A wait is
// counted when it ends. For any other sql.DB, Stats returns db.Stats().
func Stats(db *sql.DB) sql.DBStats {
	stats := db.Stats()
	stats.MaxOpenConnections = capOf(stats)
	found, ok := connectors.Load(db)
	if !ok {
		return stats
	}
	p := found.(*connector).pool
	stats.OpenConnections, stats.Idle = p.count()
	stats.InUse = stats.OpenConnections - stats.Idle
	stats.WaitCount += p.waitCount.Load()
	stats.WaitDuration += time.Duration(p.waitDuration.Load())
	return stats
}
