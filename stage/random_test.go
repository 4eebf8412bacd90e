package stage_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

var randomGraphs = flag.Int("graphs", 24, "how many random graphs to run at each GOMAXPROCS")
var firstGraph = flag.Uint64("seed", 0, "the seed of the first")

// TestRandomGraphs drives seeded random stage graphs through blocking,
// cancellation, panics, wrapped contexts, nested work and shutdown. It runs each
// under a fake clock, which finds hangs, and under the real one, which makes cohorts overlap.
func TestRandomGraphs(t *testing.T) {
	for _, procs := range []int{1, 2, 8, 32} {
		t.Run(fmt.Sprint("GOMAXPROCS=", procs), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
			for seed := range uint64(*randomGraphs) {
				seed += *firstGraph + uint64(procs)<<32
				stop := failIfHung(fmt.Sprintf("seed %#x", seed))
				synctest.Test(t, func(t *testing.T) { runRandomGraph(t, seed, time.Millisecond) })
				if seed%4 == 0 {
					runRandomGraph(t, seed, 20*time.Microsecond)
				}
				stop()
			}
		})
	}
}

// A parcel is the value that goes through a random graph.
type parcel struct {
	id     uint64
	key    int
	depth  int // how many handlers above it wait for it
	sender int // with number, its place among one goroutine's Sends to one flow
	number int
	isSend bool
	passed *atomic.Int32 // how many stages of its flow have finished with it
	ran    *atomic.Bool  // a handler was called for it
}

type randomGraph struct {
	t      *testing.T
	seed   uint64
	tick   time.Duration
	chaos  uint64 // one operation in this many meets each kind of trouble
	flows  []randomFlow
	unkept int // workers that no stage's MinWorkers has claimed

	rt         *stage.Runtime
	gate       *waggle.Gate
	givesUp    bool // Close has a timeout
	background sync.WaitGroup

	mu         sync.Mutex
	accepted   int
	outcomes   map[uint64]int
	toldNotRun map[*atomic.Bool]error
}

type randomFlow struct {
	stage.Flow[parcel, parcel]
	stages  int32
	ordered bool
}

var errRandom = errors.New("a random failure")

func runRandomGraph(t *testing.T, seed uint64, tick time.Duration) {
	r := rand.New(rand.NewPCG(seed, 1))
	g := &randomGraph{t: t, seed: seed, tick: tick, chaos: oneOf[uint64](r, 12, 50, 1000), outcomes: map[uint64]int{}}
	g.toldNotRun = map[*atomic.Bool]error{}
	g.gate = waggle.NewGate(waggle.Config{Limit: 1 + r.IntN(4), Room: 2, MaxWait: 10 * tick})
	closing := r.IntN(4)
	g.givesUp = closing == 0
	c := stage.RuntimeConfig{Workers: oneOf(r, 0, 0, 1, 2, 3, 5, 16), Room: oneOf(r, 0, 0, 1, 8)}
	if r.IntN(4) == 0 {
		c.Dance = stage.Dance{M: 0.5, Tm: tick, Group: 3}
	}
	g.unkept = cmp.Or(c.Workers, 1024)
	rt := stage.NewRuntime(c)
	g.rt = rt
	stages := make([]stage.Flow[parcel, parcel], 1+r.IntN(6))
	for i := range stages {
		stages[i] = g.newStage(rt, r, uint64(i))
	}
	for range 1 + r.IntN(3) {
		order := r.Perm(len(stages))[:1+r.IntN(len(stages))]
		f := randomFlow{Flow: stages[order[0]], stages: int32(len(order)), ordered: r.IntN(6) == 0}
		for _, i := range order[1:] {
			f.Flow = stage.Then(f.Flow, stages[i])
		}
		if f.ordered {
			f.Flow = stage.Ordered(f.Flow)
		}
		if seed%5 == 0 {
			f.Flow = stage.Keyed(f.Flow, func(p parcel) int { return p.key })
		}
		g.flows = append(g.flows, f)
	}

	var senders sync.WaitGroup
	for sender := range 1 + r.IntN(5) {
		senders.Go(func() { g.send(sender, g.flows[sender%len(g.flows)]) })
	}
	if seed%3 == 0 {
		senders.Go(func() { g.stream(firstStream, g.flows[0]) })
	}
	senders.Go(func() {
		for range 10 {
			time.Sleep(2 * tick)
			g.checkCounts(rt.Stats())
		}
	})
	ctx := context.Background()
	switch closing {
	case 0:
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.IntN(40))*tick)
		defer cancel()
		fallthrough
	case 1:
		time.Sleep(time.Duration(r.IntN(20)) * tick)
	default:
		senders.Wait()
	}
	if err := rt.Close(ctx); err != nil && ctx.Err() == nil {
		g.errorf("Close: %v", err)
	}
	senders.Wait()
	if err := rt.Close(context.Background()); err != nil { // waits for handlers that were given up on
		g.errorf("second Close: %v", err)
	}
	g.background.Wait()

	if len(g.outcomes) != g.accepted {
		g.errorf("%d operations were accepted, and %d had an outcome", g.accepted, len(g.outcomes))
	}
	for ran, err := range g.toldNotRun {
		if ran.Load() {
			g.errorf("an operation ran, and its caller was told %q", err)
		}
	}
	if s := rt.Stats(); s.InProgress != 0 || s.Waiting != 0 || s.Running != 0 || s.Workers != 0 || s.Accepted != s.Finished+s.Failed+s.Cancelled {
		g.errorf("left after Close: %+v", s)
	}
}

func (g *randomGraph) checkCounts(s waggle.Stats) {
	if s.Arrived != s.Accepted+s.Refused.RoomFull || s.Accepted != s.Finished+s.Failed+s.Cancelled+uint64(s.InProgress) ||
		s.Waiting < 0 || s.Waiting > s.InProgress {
		g.errorf("the counts do not add up: %+v, with %d in progress and %d waiting", s.Counts, s.InProgress, s.Waiting)
	}
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (g *randomGraph) errorf(format string, args ...any) {
	g.t.Errorf("seed %#x: %s", g.seed, fmt.Sprintf(format, args...))
}

func (g *randomGraph) send(sender int, f randomFlow) {
	r := rand.New(rand.NewPCG(g.seed, uint64(100+sender)))
	lastCalledBack := -1 // not guarded: an Ordered flow's callbacks must not overlap
	for number := range 150 {
		p := parcel{id: r.Uint64(), key: r.IntN(5), sender: sender, number: number, isSend: r.IntN(8) != 0}
		ctx := oneOf(r, context.Background(), g.t.Context())
		if r.IntN(3) == 0 {
			ctx = waggle.With(ctx, waggle.Work{
				Class: oneOf(r, "a", "b"), Tenant: oneOf(r, "", "x"), Within: time.Duration(r.IntN(50)) * g.tick,
			})
		}
		cancel := func() {}
		if r.Uint64N(g.chaos) < 3 {
			ctx, cancel = context.WithTimeout(ctx, time.Duration(r.IntN(10))*g.tick)
			if r.IntN(3) == 0 {
				ctx = g.custom(ctx, r)
			}
		}
		_ = g.submit(ctx, f, p, func() {
			cancel()
			if f.ordered && p.isSend {
				if number <= lastCalledBack {
					g.errorf("callback %d came after %d", number, lastCalledBack)
				}
				lastCalledBack = number
			}
		})
		if r.IntN(40) == 0 {
			time.Sleep(g.tick)
		}
	}
}

const firstStream = 9 // the senders from this one on are streams

// stream runs items through a flow until an error or a break, and then starts again.
func (g *randomGraph) stream(sender int, f randomFlow) {
	r := rand.New(rand.NewPCG(g.seed, uint64(100+sender)))
	for round := range 5 {
		items := make([]parcel, r.IntN(200))
		for number := range items {
			p := parcel{id: r.Uint64(), key: r.IntN(5), depth: 2 * r.IntN(2), sender: sender + round, number: number, isSend: true}
			p.passed, p.ran = new(atomic.Int32), new(atomic.Bool)
			items[number] = p
		}
		got, whole, stopAt := 0, true, r.IntN(400)
		for out, err := range f.Stream(context.Background(), slices.Values(items)) {
			if whole = err == nil && got != stopAt; !whole {
				break
			}
			if out.passed.Load() != f.stages || f.ordered && out.number != got {
				g.errorf("result %d of a stream is item %d, through %d of %d stages", got, out.number, out.passed.Load(), f.stages)
			}
			got++
		}
		if whole && got != len(items) {
			g.errorf("a stream of %d items gave %d results, and no error", len(items), got)
		}
	}
}

// submit calls or sends, and checks the outcome. It returns the error of Call or Send.
func (g *randomGraph) submit(ctx context.Context, f randomFlow, p parcel, then func()) error {
	p.passed, p.ran = new(atomic.Int32), new(atomic.Bool)
	call, send := f.Call, f.Send
	if p.id%7 == 0 {
		call, send = f.TryCall, f.TrySend
	}
	check := func(out parcel, err error) {
		if err == nil && (out.id != p.id || p.passed.Load() != f.stages) {
			g.errorf("operation %x came back as %x, through %d of %d stages", p.id, out.id, p.passed.Load(), f.stages)
		}
		g.noteOutcome(p, err)
		then()
	}
	if !p.isSend {
		out, err := call(ctx, p)
		check(out, err)
		return err
	}
	err := send(ctx, p, func(out parcel, err error) {
		check(out, err)
		g.mu.Lock()
		if g.outcomes[p.id]++; g.outcomes[p.id] > 1 {
			g.errorf("operation %x had a second outcome", p.id)
		}
		g.mu.Unlock()
		if p.id%g.chaos == 0 {
			time.Sleep(3 * g.tick)
		}
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.accepted++
	} else {
		g.toldNotRun[p.ran] = err
	}
	return err
}

// noteOutcome remembers an error that says that the operation did not run, and never will.
func (g *randomGraph) noteOutcome(p parcel, err error) {
	if errors.Is(err, waggle.ErrOverloaded) || !errors.Is(err, stage.ErrOutcomeUnknown) &&
		matchesAny(err, stage.ErrClosed, stage.ErrCycle, stage.ErrStopped, context.Canceled, context.DeadlineExceeded) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.toldNotRun[p.ran] = err
	}
}

// A state is what one partition's handler closes over. It has no lock, so the
// race detector sees any two operations that enter it together.
type state struct {
	serial, ordered bool
	entered         bool
	latest          map[[2]int]int // the last Send seen, by sender and key
	held            map[int]bool   // the keys of parents that wait

	limit  int32 // of a shared stage, or zero
	inside atomic.Int32
}

func (g *randomGraph) newStage(rt *stage.Runtime, r *rand.Rand, id uint64) stage.Flow[parcel, parcel] {
	kind, style := r.IntN(3), r.IntN(3)
	c := stage.Config{MaxCohort: oneOf(r, 0, 0, 1, 7), MixTenants: r.IntN(2) == 0}
	switch r.IntN(12) {
	case 0:
		c.Unordered = true
	case 1:
		c.Linger = 2 * g.tick
	case 2:
		c.Timeout = 4 * g.tick
	case 3:
		c.Processors = []int{0}
	case 4:
		c.NoBalance = true
	}
	if g.unkept > 1 && r.IntN(3) == 0 {
		c.MinWorkers = 1
		g.unkept--
	}
	handler := func(stage.Partition) stage.Handler[parcel, parcel] {
		s := &state{serial: kind != 0, ordered: !c.Unordered, latest: map[[2]int]int{}, held: map[int]bool{}}
		s.limit = int32(c.Limit)
		return g.newHandler(s, style, id)
	}
	name := fmt.Sprint("s", id)
	switch kind {
	case 0:
		c.Limit = oneOf(r, 0, 0, 2)
		return stage.Shared(rt, name, handler(stage.Partition{}), c)
	case 1:
		return stage.Exclusive(rt, name, handler(stage.Partition{}), c)
	}
	c.Partitions = oneOf(r, 0, 2, 3)
	return stage.Partitioned(rt, name, func(p parcel) int { return p.key }, handler, c)
}

func (g *randomGraph) newHandler(s *state, style int, id uint64) stage.Handler[parcel, parcel] {
	switch style {
	case 0:
		return stage.Each(func(ctx context.Context, p parcel) (parcel, error) { return p, g.work(ctx, s, id, p) })
	case 1:
		return stage.Batch(func(ctx context.Context, in []parcel, out []stage.Result[parcel]) error {
			for i, p := range in {
				out[i] = stage.Result[parcel]{Value: p, Err: g.work(ctx, s, id, p)}
			}
			return nil
		})
	}
	return stage.Steps(func(ctx context.Context, op *stage.Op[parcel], p parcel) stage.Next {
		r := rand.New(rand.NewPCG(p.id, id+50))
		if p.depth > 1 || r.IntN(3) != 0 {
			return op.Done(p, g.work(ctx, s, id, p))
		}
		g.enter(s, p)()
		children, inputs := make([]*stage.Child[parcel], 1+r.IntN(3)), make([]parcel, 3)
		for i := range children {
			inputs[i] = p.nested(r)
			children[i] = stage.Spawn(op, oneOf(r, g.flows...).Flow, inputs[i])
		}
		s.hold(p.key, true)
		return op.Join(func() stage.Next {
			s.hold(p.key, false)
			for i, c := range children {
				out, err := c.Result()
				if g.noteOutcome(inputs[i], err); err == nil && out.id != inputs[i].id {
					g.errorf("a child's result was %+v", out)
				} else if err != nil && r.IntN(3) == 0 {
					return op.Done(p, err)
				}
			}
			p := p
			p.isSend = false // its place in order was checked at its first step
			return op.Done(p, g.work(ctx, s, id, p))
		})
	})
}

func (s *state) hold(key int, held bool) {
	if s.serial {
		s.held[key] = held
	}
}

func (p parcel) nested(r *rand.Rand) parcel {
	return parcel{id: r.Uint64(), key: r.IntN(5), depth: p.depth + 1, sender: -1, passed: new(atomic.Int32), ran: new(atomic.Bool)}
}

// enter checks exclusion and order, and returns the way out.
func (g *randomGraph) enter(s *state, p parcel) (leave func()) {
	if p.ran.Store(true); !s.serial {
		if n := s.inside.Add(1); s.limit > 0 && n > s.limit {
			g.errorf("%d handlers run in a stage whose Limit is %d", n, s.limit)
		}
		return func() { s.inside.Add(-1) }
	}
	if s.entered || s.held[p.key] {
		g.errorf("entered twice (%v), or with its key held (%v)", s.entered, s.held[p.key])
	}
	if line := [2]int{p.sender, p.key}; s.ordered && p.sender >= 0 && (p.isSend || p.number > s.latest[line]) {
		if p.number < s.latest[line] {
			g.errorf("sender %d's operation %d ran after its %d", p.sender, p.number, s.latest[line])
		}
		s.latest[line] = p.number
	}
	s.entered = true
	return func() { s.entered = false }
}

// work is a handler's body, with trouble that depends only on the seed.
func (g *randomGraph) work(ctx context.Context, s *state, id uint64, p parcel) error {
	defer g.enter(s, p)()
	r := rand.New(rand.NewPCG(p.id, id))
	switch r.Uint64N(g.chaos) {
	case 0:
		time.Sleep(time.Duration(r.IntN(8)) * g.tick)
	case 1, 6:
		if err := g.wrap(ctx, r, func(ctx context.Context, follows bool) error { return g.watchContext(ctx, r, follows) }); err != nil {
			return err
		}
	case 2:
		if 0 <= p.sender && p.sender < firstStream && r.IntN(2) == 0 { // a stream would not show that it was skipped
			return stage.ErrSkip
		}
		return errRandom
	case 3:
		if r.IntN(2) == 0 {
			runtime.Goexit()
		}
		panic(errRandom)
	case 4, 5:
		if p.depth >= 2 {
			break
		}
		if err := g.wrap(ctx, r, func(ctx context.Context, _ bool) error { return g.fanOut(ctx, r, p) }); err != nil && r.IntN(2) == 0 {
			return err
		}
	default:
		if p.depth > 0 {
			ctx.Done()
		}
	}
	p.passed.Add(1)
	return nil
}
