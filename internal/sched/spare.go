// Package sched deals with Go's scheduler, which is a queue in front of every gate.
//
// A goroutine needs one of GOMAXPROCS processors, the Ps, to run. A P polls the
// network only when it has nothing else to run. So while long work holds every P,
// a new request is noticed only by the runtime's monitor, every 10 ms or more, and
// then waits behind all that is runnable. [Poll] and [Spare] are two ways past that,
// and [Delayed] says when one is needed.
//
// The scheduler belongs to the process, so this package's state is global. None
// of it is a channel or a timer, which a synctest bubble would claim, but for Spare's.
package sched

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// procsPerCore leaves a P to poll beside all that a gate lets run: a found level is up
	// to twice the cores, and overtaking may bring that to four times as much. More would
	// only help the garbage collector, which marks on every idle P, to crowd out requests.
	procsPerCore = 8
	// recountEvery is how often the cores are counted. Each count stops the world twice.
	recountEvery = 10 * time.Second
)

var spare struct {
	cores atomic.Int64 // zero while there are no spare Ps

	mu    sync.Mutex
	users int
	given int // the program's own GOMAXPROCS, or zero if it had Go's default
	procs int // what GOMAXPROCS was last set to
	timer *time.Timer
}

// Cores returns GOMAXPROCS, less any spare Ps.
func Cores() int {
	if n := spare.cores.Load(); n > 0 {
		return int(n)
	}
	return runtime.GOMAXPROCS(0)
}

// Spare keeps GOMAXPROCS at a multiple of the cores, until every caller has called stop.
func Spare() (stop func()) {
	spare.mu.Lock()
	defer spare.mu.Unlock()
	if spare.users++; spare.users == 1 {
		before, available := runtime.GOMAXPROCS(0), defaultProcs()
		if spare.given = 0; before != available || os.Getenv("GOMAXPROCS") != "" {
			spare.given = before
		}
		setProcsLocked(available)
		spare.timer = time.AfterFunc(recountEvery, recount)
	}
	return sync.OnceFunc(stopSparing)
}

// defaultProcs returns how many cores the machine, the affinity mask and the
// cgroup's limit allow now. The runtime tells that only by setting GOMAXPROCS to it.
func defaultProcs() int {
	runtime.SetDefaultGOMAXPROCS()
	return runtime.GOMAXPROCS(0)
}

func setProcsLocked(cores int) {
	if spare.given > 0 {
		cores = min(cores, spare.given)
	}
	spare.cores.Store(int64(cores))
	runtime.GOMAXPROCS(max(procsPerCore*cores, spare.given))
	spare.procs = runtime.GOMAXPROCS(0) // WebAssembly keeps it at 1
}

// recount does what the runtime stops doing once GOMAXPROCS is set.
func recount() {
	spare.mu.Lock()
	defer spare.mu.Unlock()
	if inChargeLocked() {
		setProcsLocked(defaultProcs())
		spare.timer.Reset(recountEvery)
	} else {
		spare.cores.Store(0)
	}
}

// inChargeLocked reports whether the Ps are spared, and the program has not set GOMAXPROCS since.
func inChargeLocked() bool { return spare.cores.Load() > 0 && runtime.GOMAXPROCS(0) == spare.procs }

func stopSparing() {
	spare.mu.Lock()
	defer spare.mu.Unlock()
	if spare.users--; spare.users > 0 {
		return
	}
	spare.timer.Stop()
	switch {
	case !inChargeLocked():
	case spare.given > 0:
		runtime.GOMAXPROCS(spare.given)
	default:
		runtime.SetDefaultGOMAXPROCS()
	}
	spare.cores.Store(0)
}
