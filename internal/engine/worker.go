package engine

import (
	"cmp"
	"log/slog"
	"runtime"
	"sync/atomic"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/recruit"
)

// A worker is a goroutine that runs cohorts. But for its cohort, it is guarded
// by the runtime's lock.
type worker struct {
	cohort
	sleeper *sleeper
	listed  int // its index in Runtime.workers

	processor     *processor
	lastProcessor int
	thread        thread // the goroutine's own

	slot      admit.Job[*parcel] // its claim on its lane
	mine      []*op              // those of its cohort that it must settle
	carries   int                // how many cohorts in a row it has carried
	wasSeized bool
	seizedAt  int           // the index of the operation that it kept
	counted   bool          // against RuntimeConfig.Workers
	tenure    recruit.Claim // in its stage's pool, while it is counted

	door  atomic.Pointer[flow] // the full flow that its callback waits to enter
	waits int                  // how many Calls and Sends its handler waits in
	calls []*caller            // the Calls among them
}

// A sleeper is a goroutine that the runtime wakes once it has let go of its lock.
type sleeper struct {
	wake chan struct{}
	next *sleeper
}

func newSleeper() *sleeper { return &sleeper{wake: make(chan struct{}, 1)} }

func (rt *Runtime) wake(s *sleeper) {
	if rt.lastToWake == nil {
		rt.toWake = s
	} else {
		rt.lastToWake.next = s
	}
	rt.lastToWake = s
}

// recruit sends for a worker if there is work for one. Only one is on its way
// at a time; it sends for the next, so no more start than find work.
func (rt *Runtime) recruit() {
	if rt.recruiting || !rt.mayStartWorker() || !rt.hasUnclaimedWork() {
		return
	}
	rt.recruiting = true
	if n := len(rt.idle); n > 0 {
		rt.wake(rt.idle[n-1].sleeper)
		rt.idle[n-1], rt.idle = nil, rt.idle[:n-1]
		return
	}
	w := &worker{sleeper: newSleeper(), listed: len(rt.workers)}
	w.rt, w.worker = rt, w
	rt.workers = append(rt.workers, w)
	go w.work(false)
}

func (rt *Runtime) hasUnclaimedWork() bool {
	switch {
	case rt.pooled.Len() > 0:
		return true
	case rt.idleProcessors == 0:
		return false
	case len(rt.posted) > 0 && rt.givingWay == 0:
		return true
	}
	return rt.swept.Len() > 0 && (!rt.hasPlacement || rt.idleProcessorWithWork() != nil)
}

// work runs cohorts until the worker is not needed. It starts in mid-cohort if
// it takes over from a goroutine that a handler ended.
func (w *worker) work(midCohort bool) {
	rt := w.rt
	for {
		if midCohort {
			for finished := false; !finished; {
				finished = w.run()
			}
		}
		now := rt.clock.Now()
		w.took = now - w.began
		rt.lockAt(now)
		if midCohort {
			if rt.settle(w); rt.shouldGiveWay() {
				rt.giveWay(w)
			}
		} else {
			rt.recruiting = false
		}
		if midCohort = rt.assign(w); midCohort {
			processor := w.processor
			rt.unlock()
			if rt.config.Pin {
				w.thread.follow(processor)
			}
			// Were the wait for the lock to count, contention would make a stage
			// look slow, and a slow stage takes the lock for every operation.
			if w.began = w.started; processor == nil {
				w.began = rt.clock.Now()
			}
			continue
		}
		if !rt.restAndUnlock(w) {
			return
		}
	}
}

// shouldGiveWay reports whether a worker has just answered several Calls, and
// has nothing to do but what has been posted since. Now and then one Call will
// do, as a caller and a worker that wake each other shut out other callers.
func (rt *Runtime) shouldGiveWay() bool {
	if rt.toWake == nil || len(rt.arrivals)+len(rt.touched)+len(rt.ready) > 0 {
		return false
	}
	rt.answers++
	return rt.toWake != rt.lastToWake || rt.answers == 0
}

// giveWay lets the callers that a worker has answered run before it looks for
// work. Their next Calls then make one cohort. Were each to wake a worker, every
// cohort would have one operation, and cross between CPUs twice.
func (rt *Runtime) giveWay(w *worker) {
	rt.releaseProcessor(w)
	rt.givingWay++
	rt.unlock()
	runtime.Gosched()
	rt.lock()
	rt.givingWay--
}

// restAndUnlock waits to be recruited, or reports that the worker should end.
func (rt *Runtime) restAndUnlock(w *worker) bool {
	if rt.phase == open && len(rt.idle) < max(2*len(rt.processors), 16) {
		rt.idle = append(rt.idle, w)
		rt.unlock()
		_, recruited := <-w.sleeper.wake
		return recruited
	}
	rt.dismiss(w)
	rt.unlock()
	return false
}

func (rt *Runtime) dismiss(w *worker) {
	n := len(rt.workers) - 1
	last := rt.workers[n]
	rt.workers[w.listed], last.listed = last, w.listed
	rt.workers[n], rt.workers = nil, rt.workers[:n]
}

// run calls the lane's handler for the rest of the cohort. It returns false if
// a panic cut that short, once the operation to blame has its error.
func (w *worker) run() (finished bool) {
	defer func() {
		if finished {
			return
		}
		value := recover()
		w.crashed(w.rt.panicError(value))
		if value == nil { // runtime.Goexit, which nothing can stop
			w.thread = thread{}
			w.goroutine.Store(0)
			go w.work(true)
		}
	}()
	w.lane.runner.run(&w.cohort)
	return true
}

func (w *worker) crashed(err error) {
	if s := w.lane.stage; !s.exit && w.ops[w.at].receiver == nil {
		w.rt.logUntoldPanic(s.name, err)
	}
	w.lane.runner.crashed(&w.cohort, err)
}

func (rt *Runtime) logUntoldPanic(stage string, err error) {
	rt.logger().Error("waggle: a handler panicked, and its Send has no callback to tell", "stage", stage, "error", err)
}

// logger returns where panics go that nobody else hears of.
func (rt *Runtime) logger() *slog.Logger { return cmp.Or(rt.config.Logger, slog.Default()) }
