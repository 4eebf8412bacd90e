package waggle

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// A Permit is the right to one of a gate's slots. Its methods may be called
// from any goroutine.
type Permit struct {
	parent  context.Context
	gate    *Gate
	job     *job          // reused for other work once this permit has left
	target  time.Duration // its job's, for nested work
	arrived time.Duration
	turns   *[]turn // who waits to borrow from this permit
	given   *Permit // the gate's innermost permit in parent
	lender  *Permit // the one below it on the job; nil for the first holder
	waited  time.Duration
	outside int32 // calls of Outside in progress

	left    atomic.Bool    // written under the gate's lock
	untimed bool           // see sampler
	guessed bool           // its job's target is, for nested work
	outcome policy.Outcome // the worst reported so far
	result  result         // likewise
	traced  bool           // parent is a *tracedContext
}

// permitLocked returns a permit on top of the job's others. A caller may keep
// its context for ever, so a permit is never reused and shares no memory.
func (g *Gate) permitLocked(ctx context.Context, e *arrival, j *job) *Permit {
	p := &Permit{
		parent: ctx, gate: g, job: j, given: e.given, lender: j.Owner.top,
		target: j.Target, arrived: e.arrived, waited: g.now - e.arrived, guessed: j.Owner.stopwatch.guessed,
	}
	if j.Owner.top = p; e.untimed {
		p.untimed, p.outcome = true, policy.Void
	}
	if p.lender == nil {
		g.totals.counts.Admitted++
	}
	return p
}

// Context returns the context for the admitted work. It ends when the context
// given to Enter does, and not at Leave.
func (p *Permit) Context() context.Context { return (*permitContext)(p) }

// Waited returns how long Enter waited for the slot.
func (p *Permit) Waited() time.Duration { return p.waited }

// IgnoreLength keeps the work's class from learning how long it took, as suits a
// stream. It does not change how the work is counted. Call it before Leave.
func (p *Permit) IgnoreLength() { p.report(ending{outcome: policy.Void}) }

// SetError says that the work ended with err, if that is not nil: it is counted
// as Failed, and would have taken at least as long as it did. Call it before Leave.
func (p *Permit) SetError(err error) {
	if err != nil {
		p.report(p.endingWith(err))
	}
}

// An ending is what work teaches, how it is counted, and what a Tracer is told.
type ending struct {
	outcome policy.Outcome
	result  result
	err     error
	cause   string // of a failure
}

var panicked = ending{policy.Void, failed, errors.New("waggle: the work panicked"), "panic"}

func (p *Permit) endingWith(err error) ending {
	if p.parent.Err() != nil {
		return ending{policy.CutOff, cancelled, err, ""}
	}
	return ending{policy.CutOff, failed, err, causeOf(err)}
}

func (p *Permit) endingByContext() ending {
	if err := p.parent.Err(); err != nil {
		return ending{policy.CutOff, cancelled, err, ""}
	}
	return ending{}
}

func (p *Permit) report(e ending) {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	if !p.left.Load() {
		p.noteLocked(e)
	}
}

// noteLocked keeps the worst outcome, and the first error.
func (p *Permit) noteLocked(e ending) {
	if p.outcome = max(p.outcome, e.outcome); e.result == finished || p.result != finished {
		return
	}
	if p.lender == nil {
		p.job.Owner.cause = e.cause
	}
	if p.result = e.result; p.traced {
		p.parent.(*tracedContext).err = e.err
	}
}

// Leave gives up the permit. The slot is free once its holder and all its
// borrowers have left. Calling Leave again does nothing.
func (p *Permit) Leave() { p.leave(p.endingByContext()) }

func (p *Permit) leave(e ending) {
	p.gate.lockToLeave(p)
	first := !p.left.Swap(true)
	if first {
		p.noteLocked(e)
		p.leaveLocked()
	}
	watch := p.gate.watchIsDueLocked()
	p.gate.mu.Unlock()
	if first && p.traced {
		traced := p.parent.(*tracedContext)
		traced.end(traced.err)
	}
	if watch {
		p.gate.watchScheduler()
	}
}

func (p *Permit) leaveLocked() {
	p.turns = nil
	g, j := p.gate, p.job
	if j.Owner.top != p {
		return // the last borrower out will finish
	}
	for p.lender != nil && p.left.Load() {
		p = p.lender
	}
	if !p.left.Load() {
		j.Owner.top = p
		g.admitter.Moved(g.now)
		p.offerTurnLocked()
		if p.outside > 0 { // a call began while the slot was borrowed
			p.pauseLocked()
		}
		g.dispatchLocked()
		return
	}
	g.totals.end(j, p.result)
	if !p.untimed {
		g.sampler.note(g.now - j.Arrived)
	}
	if p.untimed || g.sampler.on.Load() && p.waited == 0 && g.now <= j.Target {
		g.totals.countBrief(j.Class)
	} else {
		g.totals.time(j, p.result, g.now, p.waited)
	}
	if g.shadow != nil && j.Running() {
		g.shadow.add(p, g.now)
	}
	g.releaseLocked(j, p.given, p.outcome)
}

// holderLocked returns the permit that p's context stands for: p, or its
// nearest lender that has not left. It returns nil if there is none.
func (p *Permit) holderLocked() *Permit {
	for p != nil && p.left.Load() {
		p = p.lender
	}
	return p
}

// A permitKey finds one gate's innermost permit in a context.
type permitKey Gate

type permitContext Permit

func (c *permitContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *permitContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *permitContext) Err() error                  { return c.parent.Err() }
func (c *permitContext) Admitted() bool              { return !c.left.Load() }

// Limited, Hurry, SetWorkers and Target make it a work.Permit.

func (c *permitContext) Limited() bool {
	g := c.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	return !c.left.Load() && (g.limited || c.job.HasOwnLimit())
}

func (c *permitContext) Hurry() {
	g := c.gate
	g.lock()
	defer g.mu.Unlock()
	if p := (*Permit)(c).holderLocked(); p != nil && p.job.Waiting() && g.admitter.WithinLimits(p.job) {
		g.admitter.Start(p.job, g.now)
		startedLocked(p.job)
		g.dispatchLocked()
	}
}

func (c *permitContext) SetWorkers(n int) {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.gate.admitter.SetWorkers(n)
}

func (c *permitContext) Target(clock *work.Clock) time.Duration {
	if c.untimed || c.left.Load() {
		return policy.Never
	}
	return clock.From(&c.gate.clock, c.target)
}

// String keeps fmt from reading the permit's fields without the lock.
func (c *permitContext) String() string { return "waggle.Permit.Context" }

func (c *permitContext) Value(key any) any {
	if key == (*permitKey)(c.gate) {
		return (*Permit)(c)
	}
	return work.ScopeValue(c, c.parent, key)
}
