package waggle

import (
	"cmp"
	"log/slog"

	"github.com/waggle/waggle/internal/sched"
)

// SpareProcs raises GOMAXPROCS to eight times the cores, so that a new request
// reaches its gate at once although long work keeps every core busy. Call it at
// the start of main, in a server whose handlers compute for milliseconds without
// calling [Yield]. A gate logs a warning, once, if it sees that need. Nothing else
// in Waggle changes GOMAXPROCS.
//
// It holds nothing back itself: each gate still finds its own level, so work that
// only waits for I/O is not kept to the number of cores.
//
// The cores are what Go would use by default, which follows a container's CPU
// limit. They are counted again every 10 s. If the program has set a lower
// GOMAXPROCS, that is taken as the cores, and if it sets one later, that stands.
//
// Once every caller has called stop, GOMAXPROCS is as it was. A server need not call it.
func SpareProcs() (stop func()) { return sched.Spare() }

// Cores returns GOMAXPROCS, less what [SpareProcs] has added. Use it to size pools of workers that compute.
func Cores() int { return sched.Cores() }

const delayWarning = "waggle: goroutines wait 10 ms or more in Go's scheduler, where no gate can put requests in order; " +
	"call waggle.SpareProcs at the start of main, or waggle.Yield in long work"

// watchIsDueLocked reports whether the caller should call watchScheduler, once it has let go of the lock.
func (g *Gate) watchIsDueLocked() bool {
	if g.now < g.watchAt {
		return false
	}
	g.watchAt = g.now + sched.WatchEvery
	return true
}

// watchScheduler warns, once in a process, if work waits for a P before it can wait at a gate.
func (g *Gate) watchScheduler() {
	if sched.Delayed() {
		logger := cmp.Or(g.journal.Logger, slog.Default())
		go logger.Warn(delayWarning, "name", g.journal.Source, "gomaxprocs", Cores()) // a slow logger holds up no work
	}
}
