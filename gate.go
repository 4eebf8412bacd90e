package waggle

import (
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// A Gate decides which callers use a scarce thing now, and which wait. It has
// no goroutine of its own, and needs no closing.
type Gate struct {
	config policy.Config
	clock  work.Clock

	// mu guards what follows, and all of the gate's seats and permits. It is
	// held around every method whose name ends in Locked, and never around a
	// call to a context or to the user's function.
	mu       sync.Mutex
	now      time.Duration
	admitter *policy.Admitter[occupants]
	permits  []Permit // the rest of the current slab
	spare    []*seat
	timer    *time.Timer
	alarm    time.Duration // when timer fires, or Never
	counts   Counts
}

// A seat is one piece of work's claim on a slot, from Enter to the last Leave.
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
	return &Gate{
		config:   config,
		clock:    work.NewClock(),
		admitter: policy.NewAdmitter[occupants](config),
		alarm:    policy.Never,
	}
}

// Do waits for a slot, calls fn, and returns its result. The slot is freed
// even if fn panics.
func (g *Gate) Do(ctx context.Context, fn func(context.Context) error) error {
	p, err := g.Enter(ctx)
	if err != nil {
		return err
	}
	outcome := policy.Void
	defer func() { p.leave(outcome) }()
	if err = fn(p.Context()); err != nil {
		outcome = policy.CutOff
		return err
	}
	outcome = p.outcomeByContext()
	return nil
}

// Enter waits for a slot. The caller must Leave the permit, and should pass on
// its Context. An error is the context's or an [*OverloadError], and means that
// nothing is held.
//
// Entering with a context that this gate gave borrows that context's slot.
// Several borrowers take it in turn, or take free slots.
func (g *Gate) Enter(ctx context.Context) (*Permit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	labels := work.From(ctx)
	request := policy.Request{Target: g.clock.Target(labels), Deadline: g.clock.Deadline(ctx)}
	request.Class, request.Length = labels.Kind()
	var given *Permit
	if scope := work.ScopeOf(ctx); scope != nil {
		given, _ = ctx.Value((*permitKey)(g)).(*Permit)
		request.Begun = scope.Admitted()
	}

	g.lock()
	if g.now >= request.Deadline { // the context's own timer can lag
		g.mu.Unlock()
		return nil, context.DeadlineExceeded
	}
	lender := given.holderLocked()
	if lender != nil && lender.canLendLocked() {
		p := g.permitLocked(ctx, lender.seat)
		g.mu.Unlock()
		return p, nil
	}
	s := g.newSeatLocked()
	g.admitter.Plan(s, request, g.now)
	g.admitter.Arrive(s, g.now)
	if !s.Running() {
		return g.waitAndUnlock(ctx, s, lender, request.Deadline)
	}
	p := g.permitLocked(ctx, s)
	g.mu.Unlock()
	return p, nil
}

// waitAndUnlock finishes an Enter that found no slot free.
func (g *Gate) waitAndUnlock(ctx context.Context, s *seat, lender *Permit, deadline time.Duration) (*Permit, error) {
	defer g.mu.Unlock()
	if !s.Waiting() {
		return nil, g.refuseLocked(s, ErrRoomFull)
	}
	var t *turn
	if lender != nil {
		t = lender.queueTurnLocked(ctx, s)
	}
	err := g.sleepLocked(ctx, s)
	if err == nil && g.now >= deadline {
		err = context.DeadlineExceeded
	}
	borrowed := t.end()

	switch {
	case err != nil:
		// A slot that came with the cancellation passes to the next waiter.
		if borrowed != nil {
			borrowed.leaveLocked(policy.Void)
		}
		g.counts.Cancelled++
		g.vacateLocked(s, policy.Void)
		return nil, err
	case borrowed != nil:
		g.vacateLocked(s, policy.Void)
		return borrowed, nil
	case s.Running():
		return g.permitLocked(ctx, s), nil
	case s.Patience == policy.Begun:
		return nil, g.refuseLocked(s, ErrStalled)
	}
	return nil, g.refuseLocked(s, ErrWaitedTooLong)
}

// sleepLocked lets go of the lock until s stops waiting or ctx ends, and
// returns the context's error.
func (g *Gate) sleepLocked(ctx context.Context, s *seat) error {
	if s.Owner.wake == nil {
		s.Owner.wake = make(chan struct{})
	}
	wake := s.Owner.wake
	g.setAlarmLocked()
	g.mu.Unlock()
	defer g.lock()
	select {
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func wake(s *seat) {
	if s.Owner.wake != nil {
		close(s.Owner.wake)
		s.Owner.wake = nil
	}
}

// lock takes the lock and advances now. The clock is read first, to keep the
// lock short, so the reading may be older than the last holder's.
func (g *Gate) lock() {
	now := g.clock.Now()
	g.mu.Lock()
	g.now = max(g.now, now)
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
func (g *Gate) vacateLocked(s *seat, o policy.Outcome) {
	if s.Waiting() {
		g.admitter.Withdraw(s)
		wake(s)
	}
	g.admitter.Leave(s, g.now, o)
	if len(g.spare) < maxSpareSeats {
		g.spare = append(g.spare, s)
	}
	g.dispatchLocked()
}

func (g *Gate) refuseLocked(s *seat, reason error) error {
	g.counts.Refused++
	g.vacateLocked(s, policy.Void)
	return &OverloadError{Reason: reason, RetryAfter: g.admitter.Backlog()}
}

// dispatchLocked starts everything that may start. It follows every event.
func (g *Gate) dispatchLocked() {
	if g.admitter.Waiting() == 0 && g.alarm == policy.Never {
		return
	}
	for s := g.admitter.Next(g.now); s != nil; s = g.admitter.Next(g.now) {
		wake(s)
		if p := s.Owner.top; p != nil { // back from Yield or Outside
			p.offerTurnLocked()
		}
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
