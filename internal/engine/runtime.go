package engine

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/recruit"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/internal/work"
)

// A Runtime is what a stage.Runtime is made of.
//
// Locks are taken in the order step, runtime, stage, flow. Only a holder of the runtime's lock
// takes several stages' at once. None is held around code that is not ours: a handler, a
// callback, a key function, or a method of a context or an error.
type Runtime struct {
	config     RuntimeConfig // with defaults filled in
	clock      work.Clock
	errorTypes ErrorTypes
	recruiter  *recruit.Recruiter
	processors []atomic.Bool // which are taken
	bounded    bool          // Go's scheduler alone would not keep fast work to them
	stamps     bool          // items note when they were queued

	closing, life context.Context // they end when Close is called, and when it gives up
	beginStop     context.CancelFunc
	endLife       context.CancelCauseFunc
	lifeDone      <-chan struct{}
	phase         atomic.Uint32

	changed  atomic.Pointer[chan struct{}] // closed and replaced when the graph or the phase changes
	cyclic   atomic.Bool                   // the graph has a cycle of waits
	promised atomic.Int32                  // the sum of the stages' MinWorkers
	wanting  atomic.Int32                  // stages that wait for dispatch to give them a worker
	reaping  atomic.Bool                   // the reaper's timer is set

	waits                               *allocator
	spareWorkers, spareParcels, wakeUps sync.Pool // per runtime, as a timer or a channel may not leave its synctest bubble

	_ [64]byte // what follows changes with every cohort

	busy             atomic.Int32 // workers that count against config.Workers
	goroutines       atomic.Int32 // workers, and those on their way to being one
	dispatches       atomic.Int32 // calls of dispatch that have not been served
	callbacks        atomic.Int32 // cohorts of them that run
	blockedCallbacks atomic.Int32 // of those, the ones that wait for a flow whose callbacks are all busy

	_ [64]byte

	links   links
	journal watch.Journal[waggle.Decision]
	timings timings

	// mu is for what is rare: changes to the graph, a shortage of workers, cycles, Stats and Close.
	mu      sync.Mutex
	stages  []*stage
	flows   map[string]*flow   // the plain ones, by their stages' ids
	active  map[*flow]struct{} // all that may have operations
	sweepAt int                // the size of active at which to drop the idle ones
	counts  waggle.Counts      // of the flows that were dropped
	guard   order.Guard        // between stages
	bids    []bid              // scratch
	retry   *time.Timer        // for when the reserve lapses
	feeders map[*flow]struct{} // the flows whose callbacks have submitted work since Close

	drained, stopped chan struct{} // closed once no operation, and then no worker, is left
}

// NewRuntime implements stage.NewRuntime.
func NewRuntime(c RuntimeConfig, errorTypes ErrorTypes) *Runtime {
	if err := c.Validate(); err != nil {
		panic(err)
	}
	bounded := c.Processors > 0 || c.Pin || waggle.Cores() < runtime.GOMAXPROCS(0)
	c.Workers = cmp.Or(c.Workers, defaultWorkers)
	c.Processors = cmp.Or(c.Processors, waggle.Cores())
	rt := &Runtime{
		config:     c,
		clock:      work.NewClock(),
		errorTypes: errorTypes,
		recruiter:  recruit.New(c.Workers),
		processors: make([]atomic.Bool, c.Processors),
		bounded:    bounded,
		waits:      newAllocator[*wait](),
		journal:    watch.Journal[waggle.Decision]{Source: cmp.Or(c.Name, "runtime"), Logger: c.Logger},
		flows:      map[string]*flow{},
		active:     map[*flow]struct{}{},
		feeders:    map[*flow]struct{}{},
		drained:    make(chan struct{}),
		stopped:    make(chan struct{}),
	}
	if c.Dance != (recruit.DanceConfig{}) {
		chance := rand.New(rand.NewPCG(1, 1)) // fixed, so that a run can be repeated
		rt.recruiter = recruit.NewDancing(c.Workers, c.Dance, chance)
	}
	rt.stamps = c.Tracer != nil || rt.recruiter.Dances()
	rt.closing, rt.beginStop = context.WithCancel(context.Background())
	rt.life, rt.endLife = context.WithCancelCause(context.Background())
	rt.lifeDone = rt.life.Done()
	rt.changed.Store(new(make(chan struct{})))
	return rt
}

// Closing returns a context that ends when Close is called.
func (rt *Runtime) Closing() context.Context { return rt.closing }

// Logger returns where panics go that nobody else hears of.
func (rt *Runtime) Logger() *slog.Logger { return cmp.Or(rt.config.Logger, slog.Default()) }

func (rt *Runtime) announceChange() { close(*rt.changed.Swap(new(make(chan struct{})))) }

// activate lists a flow that is about to take an operation, and locks it. The caller holds the runtime's lock.
func (rt *Runtime) activate(f *flow) {
	if len(rt.active) >= rt.sweepAt {
		for g := range rt.active {
			if g.mu.Lock(); g.live == 0 {
				g.open = false
				g.report(&rt.counts)
				g.counts = waggle.Counts{}
				delete(rt.active, g)
			}
			g.mu.Unlock()
		}
		rt.sweepAt = 2*len(rt.active) + 64
	}
	rt.active[f] = struct{}{}
	f.mu.Lock()
	f.open = rt.phase.Load() == open
}
