package slot

import (
	"sync"
	"time"
)

// Grace is how long a read or write may keep the slot.
const Grace = time.Millisecond

// Calls gives back a request's slot while a read or write waits on a client or another service.
//
// Whether a call will block cannot be known beforehand, and giving the slot back
// around each would send a busy server's requests through the queue many times.
// So a timer looks in on them. If it finds one in progress, its goroutine goes
// [Holder.Outside] until a call returns, and that call then waits until the slot
// is back. If the gate stalls first, that call and all later ones fail.
type Calls struct {
	// Holder is the work that makes the calls.
	Holder Holder
	// Own is the request's slot if the calls are to its own client, and otherwise nil.
	Own *Slot

	mu       sync.Mutex
	calls    int // in progress
	timer    *time.Timer
	watching bool   // timer is set, or its function is running
	pause    *pause // nil while the slot is held
	slow     bool   // the other end has kept the request waiting before
	lost     error  // why the slot did not come back
}

// A pause is one spell without the slot.
type pause struct {
	resume chan struct{} // takes one signal: the slot is wanted again
	over   chan struct{} // closed once the slot is back, or lost
}

// Begin starts a call that may block. The call gets its grace, or graceIfSlow
// if the other end has been slow before.
func (c *Calls) Begin(graceIfSlow time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	if c.watching || !c.watchable() {
		return
	}
	wait := Grace
	if c.slow {
		wait = max(graceIfSlow, 1) // under synctest, a timer that is already due can crash the race detector
	}
	if c.watching = true; c.timer == nil {
		c.timer = time.AfterFunc(wait, c.look)
	} else {
		c.timer.Reset(wait)
	}
}

// End ends such a call. It returns once the request has its slot, or else says why it has none.
func (c *Calls) End() error {
	c.mu.Lock()
	c.calls--
	p, lost := c.pause, c.lost
	c.mu.Unlock()
	if p == nil {
		return lost
	}
	select {
	case p.resume <- struct{}{}:
	default:
	}
	<-p.over
	return c.Err()
}

// Err returns why the request lost its slot, or nil.
func (c *Calls) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost
}

func (c *Calls) watchable() bool { return c.lost == nil && c.Holder.Admitted() }

func (c *Calls) look() {
	c.mu.Lock()
	if c.calls == 0 || !c.watchable() {
		c.watching = false
		c.mu.Unlock()
		return
	}
	p := &pause{resume: make(chan struct{}, 1), over: make(chan struct{})}
	c.pause = p
	c.mu.Unlock()

	var slow bool
	lost := c.Holder.Outside(func() error {
		since := time.Now()
		<-p.resume
		// The timer may only have caught a quick call in the act.
		if slow = time.Since(since) > Grace; slow && c.Own != nil {
			c.Own.IgnoreLength() // the grace would count as work
		}
		return nil
	})
	if lost != nil && c.Own != nil {
		c.Own.SetError(lost)
		c.Own.Detach()
	}

	c.mu.Lock()
	c.pause, c.slow, c.lost = nil, c.slow || slow, lost
	// A read and a write can be in progress together.
	if c.watching = c.calls > 0 && c.watchable(); c.watching {
		c.timer.Reset(Grace)
	}
	c.mu.Unlock()
	close(p.over)
}
