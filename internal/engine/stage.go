package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/recruit"
)

// Shared implements stage.Shared.
func Shared[I, O any](rt *Runtime, name string, h Handler[I, O], c Config) Flow[I, O] {
	return declare(newStage(rt, name, shared, c), func(Partition) Handler[I, O] { return h })
}

// Exclusive implements stage.Exclusive.
func Exclusive[I, O any](rt *Runtime, name string, h Handler[I, O], c Config) Flow[I, O] {
	return declare(newStage(rt, name, exclusive, c), func(Partition) Handler[I, O] { return h })
}

// Partitioned implements stage.Partitioned.
func Partitioned[I, O any, K Key](rt *Runtime, name string, key func(I) K, newHandler func(Partition) Handler[I, O], c Config) Flow[I, O] {
	s := newStage(rt, name, partitioned, c)
	s.keyer = newKeyer(key)
	return declare(s, newHandler)
}

// A Partition is stage.Partition, which documents its fields.
type Partition struct {
	Index, Count int
	Token        uint64
}

type kind uint8

const (
	shared kind = iota
	partitioned
	exclusive
)

func (k kind) String() string { return [...]string{"shared", "partitioned", "exclusive"}[k] }

type stage struct {
	rt        *Runtime
	id        int // its place in Runtime.stages
	name      string
	kind      kind
	config    Config // with defaults filled in
	style     style  // of the handler that it was declared with
	exit      bool   // it is a flow's last, hidden stage, which runs the callbacks
	uncounted bool   // it needs none of the Workers: it is an exit, or a port
	lanes     []*lane
	keyer     keyer // nil unless partitioned
	skipped   failure
	starter   func() // runStarter, made once

	inputs, outputs *allocator // the same if the types are

	// These are read without the lock.
	waiting atomic.Int64 // operations, in all its lanes
	lengths
	uses

	mu       sync.Mutex
	now      time.Duration
	ready    order.Queue[*lane] // those with work that may start
	guard    order.Guard        // between them
	starting bool               // a goroutine is on its way to take some
	wanting  bool               // it is counted in Runtime.wanting
	workers  policy.List[worker]
	running  int // how many those are
	blocked  int // operations that wait for a key here, or at the barrier after; only to be shown
	pool     *recruit.Pool
	resumers []resumer
	waits    map[*caller]*wait // what nested operations that run here wait for
	timed    []*lane           // to review when the timer fires
	timer    *time.Timer
	alarm    time.Duration // or Never
	counts   waggle.StageCounts
	accrued  time.Duration // when its sums of time were brought up to date

	// Guarded by the runtime's lock.
	told    news
	granted time.Duration // when dispatch last gave it a worker
	feeder  *stage        // the latest whose handlers were seen to use a flow that starts here
}

func newStage(rt *Runtime, name string, k kind, c Config) *stage {
	if err := c.Validate(); err != nil {
		panic(fmt.Errorf("%w (for %q)", err, name))
	}
	switch {
	case rt == nil:
		panic(fmt.Sprintf("stage: the runtime of %q is nil", name))
	case c.Partitions != 0 && k != partitioned:
		panic(fmt.Sprintf("stage: Config.Partitions is set, but %q is %v", name, k))
	case c.Limit != 0 && k != shared:
		panic(fmt.Sprintf("stage: Config.Limit is set, but %q is %v", name, k))
	case c.Level+c.MinLevel != 0 && k != shared:
		panic(fmt.Sprintf("stage: Config.Level or MinLevel is set, but %q is %v", name, k))
	case len(c.Processors) > 0 && slices.Max(c.Processors) >= len(rt.processors):
		panic(fmt.Sprintf("stage: Config.Processors of %q is %v, but the runtime has %d", name, c.Processors, len(rt.processors)))
	}
	c.Processors = slices.Clone(c.Processors)
	c.MaxCohort = cmp.Or(c.MaxCohort, max(defaultMaxCohort, c.MinCohort))
	c.SpareRecords = cmp.Or(c.SpareRecords, defaultSpareRecords)
	if c.Linger = c.linger(); c.Linger > 0 {
		c.MinCohort = cmp.Or(c.MinCohort, c.MaxCohort)
	}
	switch k {
	case shared:
		c.Partitions, c.Limit, c.NoBalance = 1, cmp.Or(c.Limit, unlimited), false
	case partitioned:
		c.Partitions, c.Limit, c.Level = cmp.Or(c.Partitions, defaultPartitions), 1, 1
	case exclusive:
		c.Partitions, c.Limit, c.Level = 1, 1, 1
	}
	if most := c.Partitions * c.Limit; c.MinWorkers > most {
		panic(fmt.Sprintf("stage: Config.MinWorkers is %d, but %q is %v and can use only %d", c.MinWorkers, name, k, most))
	}
	s := &stage{rt: rt, name: name, kind: k, config: c, alarm: policy.Never}
	s.skipped = failure{Failure: Failure{name, ErrSkip}, begun: true, skipped: true}
	s.starter = s.runStarter
	return s
}

func declare[I, O any](s *stage, newHandler func(Partition) Handler[I, O]) Flow[I, O] {
	rt, c := s.rt, &s.config
	s.inputs = newAllocator[I]()
	if _, same := s.inputs.newColumn(0).(*values[O]); same {
		s.outputs = s.inputs
	} else {
		s.outputs = newAllocator[O]()
	}
	for i := range c.Partitions {
		s.addLane(newHandler(Partition{Index: i, Count: c.Partitions}).must(s.name))
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if left := rt.config.Workers - 1 - int(rt.promised.Load()); c.MinWorkers > left {
		panic(fmt.Sprintf("stage: Config.MinWorkers of %q is %d, but only %d more of the runtime's %d Workers can be kept",
			s.name, c.MinWorkers, left, rt.config.Workers))
	}
	rt.promised.Add(int32(c.MinWorkers))
	s.pool, s.id = rt.recruiter.Add(c.MinWorkers, c.Partitions*c.Limit), len(rt.stages)
	rt.stages = append(rt.stages, s)
	return Flow[I, O]{rt.flowOf([]*stage{s})}
}

func (s *stage) serial() bool { return s.kind != shared }

func (s *stage) keepsOrder() bool { return s.serial() && !s.config.Unordered }

// keyOf returns the hash of an item's key here. An exclusive stage is all one key.
func (s *stage) keyOf(it *item) uint64 {
	if s.keyer == nil {
		return 0
	}
	return it.key
}

func (s *stage) laneOf(key uint64) *lane { return s.lanes[partitionOf(key, len(s.lanes))] }

// lock also advances now. The clock was read before, so the reading may be older than the last holder's.
func (s *stage) lock(now time.Duration) {
	s.mu.Lock()
	s.now = max(s.now, now)
}

// unlock sees that work which may start gets a worker, so that no event can forget to.
// Its caller must go on to Runtime.dispatch.
func (s *stage) unlock() {
	start := false
	switch hasWork := s.ready.Len()+len(s.resumers) > 0; {
	case !hasWork:
		s.setWanting(false)
	case s.starting || s.wanting:
	case s.uncounted || len(s.resumers) == 0 && s.rt.idle() > 0:
		s.starting, start = true, true
		s.rt.goroutines.Add(1)
	default:
		s.setWanting(true)
	}
	if s.mu.Unlock(); start {
		go s.starter()
	}
}

// reviewAt has a lane reviewed by a given time, though nothing else happens to it.
func (s *stage) reviewAt(l *lane, at time.Duration) {
	if !l.timed {
		l.timed, s.timed = true, append(s.timed, l)
	}
	if at < s.alarm {
		s.alarm = at
		s.rt.setTimer(&s.timer, at, s.ring)
	}
}

func (s *stage) ring() {
	s.lock(s.rt.clock.Now())
	timed := s.timed
	s.timed, s.alarm = nil, policy.Never
	for _, l := range timed {
		if l.timed = false; l.admitter != nil {
			l.admitter.Ring(s.now)
		}
		l.review()
	}
	s.unlock()
	s.rt.dispatch()
}

func (rt *Runtime) setTimer(t **time.Timer, at time.Duration, fire func()) {
	// Under synctest, a timer that is already due can crash the race detector.
	if wait := max(at-rt.clock.Now(), 1); *t == nil {
		*t = time.AfterFunc(wait, fire)
	} else {
		(*t).Reset(wait)
	}
}
