package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/recruit"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/internal/work"
)

// A Runtime is what a stage.Runtime is made of.
type Runtime struct {
	config     RuntimeConfig // with defaults filled in
	clock      work.Clock
	errorTypes ErrorTypes

	closing     context.Context // ends when Close is called
	closingDone <-chan struct{}
	beginStop   context.CancelFunc
	life        context.Context // ends when Close gives up
	endLife     context.CancelCauseFunc
	links       links
	journal     watch.Journal[waggle.Decision]

	_ [64]byte // what senders read is above; what workers write is below

	// mu guards what follows, and every stage, lane, barrier and worker. It is
	// taken once for each cohort, and never held around code that is not ours:
	// a handler, a callback, a cancel function, or a method of a context or an error.
	// The unexported methods of these types expect it to be held.
	mu     mutex
	now    time.Duration
	phase  phase
	live   int // operations collected and not yet retired
	ledger ledger

	stages       []*stage
	flows        map[string]*flow // by their stages' ids
	nextStageID  int
	hasPlacement bool          // some stage may not run on every processor
	changed      chan struct{} // closed and replaced when a handler first uses a flow

	// Work on its way. All but posted are empty whenever the lock is free.
	posted   []*flow // those that may have something in their inbox
	arrivals []*op   // past their barriers, and in no lane yet
	row      row
	touched  []*lane
	finished []*op

	// Work that waits.
	swept      order.Queue[*lane] // ready lanes that need a processor
	pooled     order.Queue[*lane] // ready lanes that need only a worker
	guard      order.Guard        // of both
	guardTurns uint               // that it has given
	ready      []*stage           // the stages of both, by id
	holding    []*stage           // those with lanes that the recruiter holds back
	turn       uint
	timed      map[*lane]struct{}    // to review when the timer fires
	barriers   map[*barrier]struct{} // those where something is parked
	calling    map[*op]*worker       // operations whose handlers wait in a Call

	// Who runs it.
	recruiter          *recruit.Recruiter
	processors         []processor
	idleProcessors     int
	workers, idle      []*worker
	busy               int      // workers that count against config.Workers
	callbacks          int      // cohorts of them that run, counted or not
	busyInCallbacks    int      // of those
	resuming           []*stage // those with resumers
	resumes            uint64   // how many resumers there have been
	recruiting         bool     // a worker is on its way to look for work
	givingWay          int      // workers that will look once the callers they woke have run
	answers            uint8    // wraps round
	toWake, lastToWake *sleeper

	timer          *time.Timer
	alarm, reapAt  time.Duration // or Never
	watching       bool
	mayNeedReaping bool

	drained, stopped chan struct{} // closed once no operation, and then no worker, is left

	spareInbox    []*op
	spareParcels  []*parcel
	spareCapacity int // of their slices
}

// NewRuntime implements stage.NewRuntime.
func NewRuntime(c RuntimeConfig, errorTypes ErrorTypes) *Runtime {
	if err := c.Validate(); err != nil {
		panic(err)
	}
	c.Workers = cmp.Or(c.Workers, defaultWorkers)
	c.Room = cmp.Or(c.Room, defaultRoom)
	c.Processors = cmp.Or(c.Processors, waggle.Cores())
	rt := &Runtime{
		config:         c,
		errorTypes:     errorTypes,
		clock:          work.NewClock(),
		journal:        watch.Journal[waggle.Decision]{Source: cmp.Or(c.Name, "runtime"), Logger: c.Logger},
		flows:          map[string]*flow{},
		changed:        make(chan struct{}),
		timed:          map[*lane]struct{}{},
		barriers:       map[*barrier]struct{}{},
		calling:        map[*op]*worker{},
		processors:     make([]processor, c.Processors),
		idleProcessors: c.Processors,
		recruiter:      recruit.New(c.Workers),
		alarm:          policy.Never,
		reapAt:         policy.Never,
		drained:        make(chan struct{}),
		stopped:        make(chan struct{}),
	}
	if c.Dance != (recruit.DanceConfig{}) {
		chance := rand.New(rand.NewPCG(1, 1)) // fixed, so that a run can be repeated
		rt.recruiter = recruit.NewDancing(c.Workers, c.Dance, chance)
	}
	rt.closing, rt.beginStop = context.WithCancel(context.Background())
	rt.closingDone = rt.closing.Done()
	rt.life, rt.endLife = context.WithCancelCause(context.Background())
	for i := range rt.processors {
		rt.processors[i].id = i
	}
	return rt
}

func (rt *Runtime) newStageID() int {
	rt.nextStageID++
	return rt.nextStageID
}

// lock takes the lock and advances now. The clock is read first, to keep the
// lock short, so the reading may be older than the last holder's.
func (rt *Runtime) lock() { rt.lockAt(rt.clock.Now()) }

func (rt *Runtime) lockAt(now time.Duration) {
	rt.mu.Lock()
	rt.now = max(rt.now, now)
}

func (rt *Runtime) readClock() { rt.now = max(rt.now, rt.clock.Now()) }

// unlock acts on all that changed under the lock, and lets go of it. So no
// event can forget to wake someone.
func (rt *Runtime) unlock() {
	if len(rt.posted) > 0 && rt.noWorkerIsDue() {
		rt.collect()
	}
	if len(rt.arrivals) > 0 {
		rt.lodgeArrivals()
	}
	if len(rt.finished) > 0 {
		rt.recycle()
	}
	if len(rt.resuming) > 0 {
		rt.resumeHandlers()
	}
	rt.reviewLanes()
	rt.recruit()
	rt.watchIfStuck()
	rt.planReaping()
	if rt.phase != open {
		rt.checkDrained()
	}
	s := rt.toWake
	if s != nil {
		rt.toWake, rt.lastToWake = nil, nil
	}
	rt.mu.Unlock()
	for s != nil {
		next := s.next
		s.next = nil
		s.wake <- struct{}{}
		s = next
	}
}
