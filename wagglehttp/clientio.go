package wagglehttp

import (
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/slot"
)

// grace is how long a call to the client may keep the slot.
const grace = time.Millisecond

// hurryAfter is how long the level keeps a request waiting after a call to the
// client. The handler may hold a lock for which those with the slots are waiting.
const hurryAfter = 250 * time.Millisecond

// clientIO gives back a request's slot while a read or write waits on the client.
//
// Whether a call will block cannot be known beforehand, and giving the slot back
// around each would send a busy server's requests through the queue many times.
// So a timer looks in on them. If it finds one in progress, its goroutine goes
// [waggle.Outside] until a call returns, and that call then waits until the slot
// is back. If the gate stalls first, that call and all later ones fail.
type clientIO struct {
	slot *slot.Slot

	mu       sync.Mutex
	calls    int // in progress
	timer    *time.Timer
	watching bool   // timer is set, or its function is running
	pause    *pause // nil while the slot is held
	slow     bool   // the client has kept the request waiting before
	lost     error  // why the slot did not come back
}

// A pause is one spell without the slot.
type pause struct {
	resume chan struct{} // takes one signal: the slot is wanted again
	over   chan struct{} // closed once the slot is back, or lost
}

// begin starts a call that may block on the client. The call gets its grace, or
// graceIfSlow from a client that has been slow before.
func (c *clientIO) begin(graceIfSlow time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	if c.watching || !c.slot.Held() {
		return
	}
	wait := grace
	if c.slow {
		wait = max(graceIfSlow, 1) // under synctest, a timer that is already due can crash the race detector
	}
	if c.watching = true; c.timer == nil {
		c.timer = time.AfterFunc(wait, c.look)
	} else {
		c.timer.Reset(wait)
	}
}

// end ends such a call. It returns once the request has its slot, or else says why it has none.
func (c *clientIO) end() error {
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
	for {
		select {
		case <-p.over:
			return c.err()
		case <-time.After(hurryAfter):
			c.slot.Hurry()
		}
	}
}

// err returns why the request lost its slot, or nil.
func (c *clientIO) err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost
}

func (c *clientIO) look() {
	c.mu.Lock()
	if c.calls == 0 || !c.slot.Held() {
		c.watching = false
		c.mu.Unlock()
		return
	}
	p := &pause{resume: make(chan struct{}, 1), over: make(chan struct{})}
	c.pause = p
	c.mu.Unlock()

	// A handler goes on after its context has ended, so it needs its slot even then.
	var slow bool
	lost := waggle.Outside(context.WithoutCancel(c.slot.Context()), func(context.Context) error {
		since := time.Now()
		<-p.resume
		// The timer may only have caught a quick call in the act.
		if slow = time.Since(since) > grace; slow {
			c.slot.IgnoreLength() // the grace would count as work
		}
		return nil
	})
	if lost != nil {
		c.slot.SetError(lost)
		c.slot.Detach()
	}

	c.mu.Lock()
	c.pause, c.slow, c.lost = nil, c.slow || slow, lost
	// A read and a write can be in progress together.
	if c.watching = c.calls > 0 && c.slot.Held(); c.watching {
		c.timer.Reset(grace)
	}
	c.mu.Unlock()
	close(p.over)
}
