package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/length"
)

// Shared implements stage.Shared.
func Shared[I, O any](rt *Runtime, name string, h Handler[I, O], c Config) Flow[I, O] {
	return declare(rt, newStage(rt, name, shared, c), func(Partition) Handler[I, O] { return h })
}

// Exclusive implements stage.Exclusive.
func Exclusive[I, O any](rt *Runtime, name string, h Handler[I, O], c Config) Flow[I, O] {
	return declare(rt, newStage(rt, name, exclusive, c), func(Partition) Handler[I, O] { return h })
}

// Partitioned implements stage.Partitioned.
func Partitioned[I, O any, K Key](rt *Runtime, name string, key func(I) K, newHandler func(Partition) Handler[I, O], c Config) Flow[I, O] {
	s := newStage(rt, name, partitioned, c)
	s.keyer = newKeyer(key)
	return declare(rt, s, newHandler)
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
	id     int // its place in the sweep
	name   string
	kind   kind
	config Config // with defaults filled in
	exit   bool   // it is a flow's last, hidden stage, which runs the callbacks
	lanes  []*lane
	keyer  keyer // nil unless partitioned

	newInputs, newOutputs func() anyColumn

	// Guarded by the runtime's lock.
	perCall     length.Mean // how long one call to the handler takes
	waiting     int         // operations, in all its lanes
	blocked     int         // operations that wait for a key here, or at the barrier after; only to be shown
	running     int         // cohorts
	cohortLimit int         // doubles as cohorts finish, and falls to 1 when one blocks
	ready       []*lane
	uses        map[*flow]use // the flows that its handlers were seen to use
	counts      waggle.StageCounts
	accrued     time.Duration // when its sums of time were brought up to date
	told        news
	share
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
	if c.MinCohort > 0 || c.Linger > 0 {
		c.MinCohort, c.Linger = cmp.Or(c.MinCohort, c.MaxCohort), cmp.Or(c.Linger, defaultLinger)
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
	return &stage{name: name, kind: k, config: c, cohortLimit: 1}
}

func declare[I, O any](rt *Runtime, s *stage, newHandler func(Partition) Handler[I, O]) Flow[I, O] {
	s.newInputs, s.newOutputs = newColumn[I], newColumn[O]
	for i := range s.config.Partitions {
		h := newHandler(Partition{Index: i, Count: s.config.Partitions})
		if h.runner == nil {
			panic(fmt.Sprintf("stage: the handler of %q was not made by Each, Batch or Steps", s.name))
		}
		s.lanes = append(s.lanes, newLane(rt, s, h.runner))
	}
	rt.mu.Lock()
	defer rt.unlock()
	c := &s.config
	if c.MinWorkers > 0 {
		if left := rt.config.Workers - 1 - rt.recruiter.Promised(); c.MinWorkers > left {
			panic(fmt.Sprintf("stage: Config.MinWorkers of %q is %d, but only %d more of the runtime's %d Workers can be kept",
				s.name, c.MinWorkers, left, rt.config.Workers))
		}
	}
	s.pool = rt.recruiter.Add(c.MinWorkers, c.Partitions*c.Limit)
	s.id = rt.newStageID()
	rt.stages = append(rt.stages, s)
	rt.hasPlacement = rt.hasPlacement || s.placed()
	return Flow[I, O]{rt.flowOf([]*stage{s})}
}

func (s *stage) serial() bool { return s.kind != shared }

func (s *stage) keepsOrder() bool { return s.serial() && !s.config.Unordered }

func (s *stage) placed() bool { return len(s.config.Processors) > 0 || s.config.NoBalance }

func (s *stage) fail(err error) *Failure { return &Failure{s.name, err} }

// fastBelow is about where running an operation starts to outweigh handing it
// to another goroutine.
const fastBelow = 50 * time.Microsecond

// fast reports whether the stage's operations run in cohorts. Otherwise each
// gets a worker, and the stage is a worker pool.
func (s *stage) fast() bool { return s.perCall.Samples() > 0 && s.perCall.Value() < fastBelow }

// swept reports whether the stage runs only on a worker that holds a processor.
func (s *stage) swept() bool { return s.fast() || s.placed() }

// class returns what the stage has learned of a class. All its lanes share the first's table.
func (s *stage) class(name string) *admit.Class { return s.lanes[0].admitter.Lengths.Class(name) }

// length returns how long an operation of this class is expected to take here.
func (s *stage) length(class string) time.Duration {
	c := s.class(class)
	if !c.Measured() && s.perCall.Samples() > 0 {
		return s.perCall.Value()
	}
	return c.Length()
}
