package waggle

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/internal/work"
)

// A Gate decides which callers use a scarce thing now, and which wait. It has
// no goroutine of its own, and needs no closing.
type Gate struct {
	config  policy.Config
	limited bool // Config.Limit was set
	clock   work.Clock
	tracer  Tracer
	journal watch.Journal[Decision]

	// mu guards what follows, and all of the gate's seats and permits. It is
	// held around every method whose name ends in Locked, and never around a
	// call to a context or to the user's function.
	mu       sync.Mutex
	now      time.Duration
	admitter *policy.Admitter[occupants]
	spare    []*seat
	timer    *time.Timer
	alarm    time.Duration // when timer fires, or Never
	ledger   ledger
	supply   int // of real resources; zero if unknown
	sampler  sampler
}

// A seat is one piece of work's claim on a slot, from Enter to the last Leave.
// It is Marked while its slot is with a seat that came under it.
type seat = policy.Job[occupants]

type occupants struct {
	top  *Permit       // the last borrower in, or else the holder
	wake chan struct{} // closed when the seat stops waiting
}

const maxSpareSeats = 256

// NewGate returns a gate. It panics if c is not valid.
func NewGate(c Config) *Gate {
	if err := c.Validate(); err != nil {
		panic(err)
	}
	config := c.withDefaults()
	g := &Gate{
		config:   config,
		limited:  c.Limit > 0,
		clock:    work.NewClock(),
		admitter: policy.NewAdmitter[occupants](config),
		alarm:    policy.Never,
		tracer:   c.Tracer,
		journal:  watch.Journal[Decision]{Source: cmp.Or(c.Name, "gate"), Logger: c.Logger},
	}
	g.admitter.OnDecision = g.decidedLocked
	g.admitter.SetShadow(c.Shadow)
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
	return g.enter(ctx, &entrant{})
}

func (g *Gate) enter(ctx context.Context, e *entrant) (*Permit, error) {
	if g.tracer != nil && !e.traced {
		return g.tracedEnter(ctx, e)
	}
	if p, err := g.arrive(ctx, e); e.seat == nil {
		return p, err
	}
	// Few frames lie under the wait, so that it fits a new goroutine's stack.
	select {
	case <-e.wake:
	case <-ctx.Done():
	}
	return g.settle(ctx, e)
}

// An entrant is one call of Enter.
type entrant struct {
	given    *Permit // this gate's innermost permit in the context
	lease    bool
	nested   bool // the context came from some gate or stage
	untimed  bool
	traced   bool // it is inside tracedEnter
	deadline time.Duration
	arrived  time.Duration
	seat     *seat // set if it has to wait
	wake     <-chan struct{}
}

// arrive admits e, or refuses it, or makes it wait.
func (g *Gate) arrive(ctx context.Context, e *entrant) (*Permit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	labels, scoped := work.Read(ctx)
	e.deadline = g.clock.Deadline(ctx)
	request := policy.Request{Target: g.clock.Target(labels), Deadline: e.deadline}
	request.Class, request.Length = labels.Kind()
	request.Tenant, request.Weight = labels.Tenant(), labels.Weight()
	if scoped {
		scope := work.ScopeOf(ctx)
		e.nested, request.Begun = true, scope.Admitted()
		if outer, ok := scope.(*permitContext); ok && request.Target == policy.Never {
			request.Target = outer.Target(&g.clock)
		}
		e.given, _ = ctx.Value((*permitKey)(g)).(*Permit)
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
		return g.permitLocked(ctx, e, lender.seat), nil
	}
	s := g.newSeatLocked()
	g.admitter.Plan(s, request, g.now)
	if refusal := g.admitter.Arrive(s, g.now); refusal != policy.NotRefused {
		g.ledger.counts.Arrived++
		return nil, g.refuseLocked(s, refusal)
	}
	g.ledger.inProgress++
	g.ledger.counts.Accepted++
	if s.Running() {
		return g.permitLocked(ctx, e, s), nil
	}
	e.seat, e.wake = s, g.watchLocked(s, e.given)
	return nil, nil
}

// settle ends e's wait, once its seat has stopped waiting or ctx has ended.
func (g *Gate) settle(ctx context.Context, e *entrant) (*Permit, error) {
	err := ctx.Err()
	g.lock()
	defer g.mu.Unlock()
	if err == nil && g.now >= e.deadline {
		err = context.DeadlineExceeded
	}
	if err == nil && e.seat.Running() {
		return g.permitLocked(ctx, e, e.seat), nil
	}
	g.ledger.time(e.seat.Class, g.now-e.arrived, g.now-e.arrived, g.now-e.seat.Target, 1)
	if err != nil {
		// A slot that came with the cancellation passes to the next waiter.
		g.ledger.end(cancelled)
		g.vacateLocked(e.seat, e.given, policy.Void)
		return nil, err
	}
	g.ledger.end(failed)
	return nil, g.refuseLocked(e.seat, e.seat.Refusal())
}

// watchLocked returns a channel that is closed when s, which came under the
// permit given, stops waiting.
func (g *Gate) watchLocked(s *seat, given *Permit) <-chan struct{} {
	if s.Owner.wake != nil {
		return s.Owner.wake
	}
	wake := make(chan struct{})
	s.Owner.wake = wake
	if given != nil {
		given.queueTurnLocked(s)
		g.dispatchLocked()
	}
	g.setAlarmLocked()
	return wake
}

func wake(s *seat) {
	if s.Owner.wake != nil {
		close(s.Owner.wake)
		s.Owner.wake = nil
	}
}

func (g *Gate) newSeatLocked() *seat {
	n := len(g.spare)
	if n == 0 {
		return new(seat)
	}
	s := g.spare[n-1]
	g.spare = g.spare[:n-1]
	return s
}

// vacateLocked ends a seat in whatever state, and passes on its slot.
func (g *Gate) vacateLocked(s *seat, given *Permit, o policy.Outcome) {
	hadSlot := s.Running()
	if s.Waiting() {
		g.admitter.Withdraw(s)
		wake(s)
	}
	g.admitter.Leave(s, g.now, o)
	s.Owner, s.Marked = occupants{}, false
	if hadSlot && given != nil {
		given.repayLocked()
	}
	if len(g.spare) < maxSpareSeats {
		g.spare = append(g.spare, s)
	}
	g.dispatchLocked()
}

func (g *Gate) refuseLocked(s *seat, why policy.Refusal) error {
	g.ledger.refuse(why)
	g.vacateLocked(s, nil, policy.Void)
	return &OverloadError{Reason: reasons[why], RetryAfter: g.admitter.Backlog()}
}

// dispatchLocked starts everything that may start. It follows every event.
func (g *Gate) dispatchLocked() {
	if g.admitter.Waiting() == 0 && g.alarm == policy.Never {
		return
	}
	for s := g.admitter.Next(g.now); s != nil; s = g.admitter.Next(g.now) {
		startedLocked(s)
	}
	g.setAlarmLocked()
}

// setAlarmLocked makes the gate's one timer fire no later than it is needed,
// and not at all once nothing waits.
func (g *Gate) setAlarmLocked() {
	switch at := g.admitter.Wake(); {
	case at < g.alarm && g.timer == nil:
		g.alarm, g.timer = at, time.AfterFunc(at-g.now, g.ring)
	case at < g.alarm:
		g.alarm = at
		g.timer.Reset(at - g.now)
	case at == policy.Never && g.alarm != policy.Never:
		g.alarm = at
		g.timer.Stop()
	}
}

func (g *Gate) ring() {
	g.lock()
	defer g.mu.Unlock()
	g.alarm = policy.Never
	for s := g.admitter.Expire(g.now); s != nil; s = g.admitter.Expire(g.now) {
		wake(s)
	}
	g.dispatchLocked()
}
