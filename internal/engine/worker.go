package engine

import (
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/recruit"
)

// A worker is a goroutine that runs cohorts. One is started wherever work may start, and ends
// when it finds no more. So Go's scheduler runs another when a handler blocks.
type worker struct {
	router
	home   *stage // where it looks for more work
	source *flow  // whose inbox it looks in, if any
	born   time.Duration
	thread thread

	timer   *time.Timer   // rescues a cohort that runs too long
	armed   time.Duration // when that was set, or Never
	fired   atomic.Bool   // since then
	standby atomic.Bool   // a goroutine is ready to rescue its cohort

	// lane is nil between cohorts. Its stage's lock guards what follows.
	lane atomic.Pointer[lane]
	cohort
	link      policy.Link[worker]
	epoch     uint32             // tells this cohort from earlier ones
	slot      admit.Job[*parcel] // its claim on the lane's admitter
	processor int                // or none
	counted   bool               // against RuntimeConfig.Workers
	tenure    recruit.Claim      // in its stage's pool, while it is counted
}

const (
	noProcessor = -1
	// turn is how long a worker goes on taking fast cohorts. The next one starts at the back of Go's run queue.
	turn = 4 * cohortBudget
	// blockedAfter is how long a cohort runs before it is taken to have blocked.
	blockedAfter = 2 * cohortBudget
	// busyInbox is the cohort size from which its sender is likely to have left more.
	busyInbox = 32
)

// newWorker returns the worker for a goroutine that is already counted.
func (rt *Runtime) newWorker(home *stage) *worker {
	w, _ := rt.spareWorkers.Get().(*worker)
	if w == nil {
		w = &worker{armed: policy.Never, processor: noProcessor}
		w.rt, w.worker = rt, w
	}
	w.home, w.now = home, rt.clock.Now()
	w.born = w.now
	return w
}

// runStarter is the goroutine that a stage starts for its ready lanes.
func (s *stage) runStarter() {
	w := s.rt.newWorker(s)
	s.lock(w.now)
	s.starting = false
	s.start(w, false)
	s.unlock()
	s.rt.dispatch()
	w.work()
}

// work runs cohorts until there are none for this worker.
func (w *worker) work() {
	for w.lane.Load() != nil {
		w.prepare()
		w.finishCohort()
	}
	rt := w.rt
	if w.armed != policy.Never {
		w.timer.Stop()
	}
	w.thread.follow(noProcessor)
	w.home, w.source, w.armed, w.thread.pinned = nil, nil, policy.Never, false
	rt.spareWorkers.Put(w)
	rt.goroutines.Add(-1)
	rt.checkDrained()
}

// prepare sees that the rest of a cohort can go on if a handler blocks.
func (w *worker) prepare() {
	if w.rt.config.Pin {
		w.thread.follow(w.pinTo)
	}
	if w.began = w.started; w.slow { // its wait for the lock must not keep a stage slow
		w.began = w.rt.clock.Now()
	}
	if !w.watched {
		return
	}
	if w.armed == policy.Never || w.now-w.armed > cohortBudget/2 || w.fired.Load() {
		w.armed = w.now
		w.fired.Store(false)
		if wait := blockedAfter + cohortBudget/2; w.timer == nil {
			w.timer = time.AfterFunc(wait, func() {
				w.fired.Store(true)
				w.rescue(true)
			})
		} else {
			w.timer.Reset(wait)
		}
	}
	// Go runs the goroutine that was started last as soon as this one blocks.
	if w.mayBlock && !w.standby.Swap(true) {
		go func() {
			w.standby.Store(false)
			w.rescue(false)
		}()
	}
}

// finishCohort runs the rest of the cohort, sends its results on, and looks for the next.
func (w *worker) finishCohort() {
	for !w.run() { //nolint:revive // a panic cut it short
	}
	n := w.size
	w.now = w.rt.clock.Now()
	w.settle()
	w.flush()
	if w.lane.Load() != nil || w.now-w.born > turn {
		return
	}
	if w.source != nil && n >= busyInbox {
		w.collect(w.source, false)
		w.flush()
	}
	if s := w.home; w.lane.Load() == nil && s.waiting.Load() > 0 {
		s.lock(w.now)
		s.start(w, false)
		s.unlock()
		w.rt.dispatch()
	}
}

// run calls the handler for the rest of the cohort. It returns false if a
// panic cut that short, once the operations to blame have their error.
func (w *worker) run() (finished bool) {
	defer func() {
		if finished {
			return
		}
		value := recover()
		if w.runner.crashed(w, w.rt.panicError(value)); value == nil { // runtime.Goexit, which nothing can stop
			w.thread = thread{}
			go func() {
				w.finishCohort()
				w.work()
			}()
		}
	}()
	w.runner.run(w)
	return true
}

// lock locks the stage at which the worker runs a cohort, and returns its lane. That is nil between cohorts.
func (w *worker) lock(now time.Duration) *lane {
	for {
		l := w.lane.Load()
		if l == nil {
			return nil
		}
		if l.stage.lock(now); w.lane.Load() == l {
			return l
		}
		l.stage.mu.Unlock()
	}
}

// rescue frees what a handler that may have blocked holds and others need.
func (w *worker) rescue(overdue bool) {
	if w.lane.Load() == nil {
		return
	}
	r := w.rt.newRouter()
	l := w.lock(r.now)
	if l == nil {
		return
	}
	if w.watched && (overdue || w.mayBlock) {
		if l.seize(r, w); overdue {
			l.stage.suspectBlocking()
		}
	}
	l.stage.unlock()
	r.flush()
}
