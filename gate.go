package waggle

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/internal/work"
)

// A Gate decides which callers use a scarce thing now, and which wait. It has
// no goroutine of its own, and needs no closing.
type Gate struct {
	config  admit.Config
	limited bool // Config.Limit was set
	clock   work.Clock
	tracer  Tracer
	journal watch.Journal[Decision]

	// mu guards what follows, and all of the gate's jobs and permits. It is
	// held around every method whose name ends in Locked, and never around a
	// call to a context or to the user's function.
	mu       sync.Mutex
	now      time.Duration
	admitter *admit.Admitter[jobState]
	jobs     jobTable
	spare    []*job
	timer    *time.Timer
	totals   totals
	supply   int // of real resources; zero if unknown
	sampler  sampler
	shadow   *shadow       // nil unless in shadow mode
	watchAt  time.Duration // when next to look at Go's scheduler
}

// A job is one piece of work's claim on a slot, from Enter to the last Leave.
type job = admit.Job[jobState]

type jobState struct {
	// Only shadow mode needs these two.
	ran      time.Duration // in the slots that it has given back
	targeted bool          // its caller gave it a target

	top     *Permit       // the last borrower in, or else the holder
	wake    chan struct{} // closed when the job stops waiting
	pollAt  time.Duration // when Yield next polls the network; zero before its first call
	refusal admit.Refusal // why it stopped without a slot
	lent    bool          // its slot is with a job that came under it

	place     int // in the gate's jobs
	stopwatch stopwatch
	cause     string // of its holder's failure
}

const maxSpareJobs = 256

// NewGate returns a gate. It panics if c is not valid.
func NewGate(c Config) *Gate {
	if err := c.Validate(); err != nil {
		panic(err)
	}
	config := c.settings().WithDefaults()
	g := &Gate{
		config:  config,
		limited: c.Limit > 0,
		clock:   work.NewClock(),
		tracer:  c.Tracer,
		journal: watch.Journal[Decision]{Source: cmp.Or(c.Name, "gate"), Logger: c.Logger},
	}
	g.admitter = admit.New(c.settings(), (*driver)(g))
	g.setShadowLocked(c.Shadow)
	g.admitter.Lengths.OnSplit = (*driver)(g).split
	return g
}

// Do waits for a slot, calls fn, and returns its result. The slot is freed
// even if fn panics. An error matches [ErrOverloaded] only if fn was not called:
// see [Interrupted].
func (g *Gate) Do(ctx context.Context, fn func(context.Context) error) error {
	p, err := g.Enter(ctx)
	if err != nil {
		return err
	}
	end := panicked
	defer func() { p.leave(end) }()
	if err = Interrupted(fn(p.Context())); err != nil {
		end = p.endingWith(err)
		return err
	}
	end = ending{outcome: p.endingByContext().outcome}
	return nil
}

// Enter waits for a slot. The caller must Leave the permit, and should pass on
// its Context. An error is the context's or an [*OverloadError], and means that
// nothing is held.
//
// Entering with a context that this gate gave borrows that context's slot.
// Several borrowers take it in turn, or take free slots.
func (g *Gate) Enter(ctx context.Context) (*Permit, error) {
	return g.enter(ctx, &arrival{})
}

func (g *Gate) enter(ctx context.Context, e *arrival) (*Permit, error) {
	if g.tracer != nil && !e.traced {
		return g.tracedEnter(ctx, e)
	}
	if p, err := g.arrive(ctx, e); e.job == nil {
		return p, err
	}
	// Few frames lie under the wait, so that it fits a new goroutine's stack.
	var expired <-chan time.Time
	if e.maxWait > 0 {
		expired = time.After(e.maxWait)
	}
	select {
	case <-e.wake:
	case <-expired:
	case <-ctx.Done():
	}
	return g.endWait(ctx, e)
}

// An arrival is one call of Enter.
type arrival struct {
	given    *Permit // this gate's innermost permit in the context
	lease    bool
	nested   bool // the context came from some gate or stage
	untimed  bool
	guessed  bool // its target is an outer gate's guess
	traced   bool // it is inside tracedEnter
	deadline time.Duration
	maxWait  time.Duration // its route's, or zero
	arrived  time.Duration
	job      *job // set if it has to wait
	wake     <-chan struct{}
}

// arrive admits e, or refuses it, or makes it wait.
func (g *Gate) arrive(ctx context.Context, e *arrival) (*Permit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	labels, scoped := work.Read(ctx)
	e.deadline = g.clock.Deadline(ctx)
	request := admit.Request{Features: labels.Features(), Target: g.clock.Target(labels), Deadline: e.deadline}
	request.Class, request.Length = labels.Kind()
	request.Tenant, request.Weight = labels.Tenant(), labels.Weight()
	if route := labels.Route(); route != nil {
		request.Quota, e.maxWait = route.Quota, route.MaxWait
	}
	var scope work.Scope
	if scoped {
		scope = work.ScopeOf(ctx) // a carrier has none once its request is over
	}
	if scope != nil {
		e.nested, request.Begun = true, scope.Admitted()
		if outer, ok := scope.(*permitContext); ok && request.Target == policy.Never {
			request.Target, e.guessed = outer.Target(&g.clock), outer.guessed
		}
		e.given, _ = work.Value(ctx, (*permitKey)(g)).(*Permit)
	}

	e.untimed = g.lockToAdmit(&request, e)
	defer g.mu.Unlock()
	if g.now >= e.deadline { // the context's own timer can lag
		if g.admitter == nil { // the zero clock is past every deadline
			panic("waggle: a Gate must be made by NewGate")
		}
		return nil, context.DeadlineExceeded
	}
	e.arrived = g.now
	if lender := e.given.holderLocked(); lender != nil && !e.lease && lender.canLendLocked() {
		return g.permitLocked(ctx, e, lender.job), nil
	}
	j := g.newJobLocked()
	j.Owner.targeted = request.Target != policy.Never
	g.admitter.Plan(j, request, g.now)
	j.Class.NamedBy(g.maskerOf(labels))
	startStopwatch(j, &request, e, labels.Within())
	if refusal := g.admitter.Arrive(j, g.now); refusal != admit.NotRefused {
		g.totals.counts.Arrived++
		return nil, g.refuseLocked(j, refusal)
	}
	j.Owner.stopwatch.live = true
	g.totals.inProgress++
	g.totals.counts.Accepted++
	if j.Running() {
		return g.permitLocked(ctx, e, j), nil
	}
	e.job, e.wake = j, g.wakeChannelLocked(j, e.given)
	return nil, nil
}

// endWait ends e's wait, once its job has stopped waiting or ctx has ended.
func (g *Gate) endWait(ctx context.Context, e *arrival) (*Permit, error) {
	err := ctx.Err()
	g.lock()
	defer g.mu.Unlock()
	if err == nil && g.now >= e.deadline {
		err = context.DeadlineExceeded
	}
	if err == nil && e.job.Running() {
		return g.permitLocked(ctx, e, e.job), nil
	}
	if err != nil {
		// A slot that came with the cancellation passes to the next waiter.
		g.totals.end(e.job, cancelled)
		g.totals.time(e.job, cancelled, g.now, g.now-e.arrived)
		g.releaseLocked(e.job, e.given, policy.Void)
		return nil, err
	}
	g.totals.end(e.job, failed)
	if g.totals.time(e.job, failed, g.now, g.now-e.arrived); e.job.Waiting() { // its route's MaxWait has passed
		e.job.Owner.refusal = admit.WaitedTooLong
	}
	return nil, g.refuseLocked(e.job, e.job.Owner.refusal)
}

// wakeChannelLocked returns a channel that is closed when j, which came under the
// permit given, stops waiting.
func (g *Gate) wakeChannelLocked(j *job, given *Permit) <-chan struct{} {
	if j.Owner.wake != nil {
		return j.Owner.wake
	}
	wake := make(chan struct{})
	j.Owner.wake = wake
	if given != nil {
		given.queueTurnLocked(j)
		g.dispatchLocked()
	}
	return wake
}

func wake(j *job) {
	if j.Owner.wake != nil {
		close(j.Owner.wake)
		j.Owner.wake = nil
	}
}

func (g *Gate) newJobLocked() *job {
	n := len(g.spare)
	if n == 0 {
		j := new(job)
		g.jobs.add(j)
		return j
	}
	j := g.spare[n-1]
	g.spare = g.spare[:n-1]
	return j
}

// releaseLocked ends a job in whatever state, and passes on its slot.
func (g *Gate) releaseLocked(j *job, given *Permit, o policy.Outcome) {
	hadSlot := j.Running()
	if j.Waiting() {
		g.admitter.Withdraw(j)
		wake(j)
	}
	g.admitter.Leave(j, g.now, o)
	j.Owner = jobState{place: j.Owner.place}
	if hadSlot && given != nil {
		given.repayLocked()
	}
	if len(g.spare) < maxSpareJobs {
		g.spare = append(g.spare, j)
	} else {
		g.jobs.remove(j)
	}
	g.dispatchLocked()
}

func (g *Gate) refuseLocked(j *job, why admit.Refusal) error {
	g.totals.refuse(j.Class, why)
	g.releaseLocked(j, nil, policy.Void)
	return &OverloadError{Reason: reasons[why], RetryAfter: g.admitter.Backlog()}
}

// dispatchLocked starts everything that may start. It follows every event.
func (g *Gate) dispatchLocked() { g.admitter.Dispatch(g.now) }

// lock takes the lock and advances now. The clock is read first, to keep the
// lock short, so the reading may be older than the last holder's.
func (g *Gate) lock() {
	now := g.clock.Now()
	g.mu.Lock()
	g.now = max(g.now, now)
}
