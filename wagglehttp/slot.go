package wagglehttp

import (
	"context"
	"sync"
	"time"

	"github.com/waggle/waggle"
)

// grace is how long a call to the client may keep the slot.
const grace = time.Millisecond

// comeback is how long a request waits for its slot after a call to the client.
// It may hold a lock for which those with the slots are waiting.
const comeback = 250 * time.Millisecond

// A slot is a request's permit, given back while the request waits on its client.
//
// Whether a read or write will block cannot be known beforehand, and giving the
// slot back around each would send a busy server's requests through the queue
// many times. So a timer looks in on them. If it finds one in progress, its
// goroutine goes [waggle.Outside] until a call returns, and that call then waits
// until the slot is back.
type slot struct {
	permit *waggle.Permit

	mu       sync.Mutex
	calls    int // to the client, in progress
	timer    *time.Timer
	watching bool     // timer is set, or its function is running
	away     *absence // nil while the slot is held
	stalled  bool     // the client has kept the request waiting before
	left     bool
}

// An absence is one spell without the slot.
type absence struct {
	recall chan struct{} // takes one signal: the slot is wanted again
	over   chan struct{} // closed once err is set
	err    error
}

func (a *absence) end() {
	select {
	case a.recall <- struct{}{}:
	default:
	}
}

// begin starts a call that may block on the client. The call gets its grace, or
// graceIfSlow from a client that has stalled before.
func (s *slot) begin(graceIfSlow time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if s.watching || s.left {
		return
	}
	wait := grace
	if s.stalled {
		wait = graceIfSlow
	}
	if s.watching = true; s.timer == nil {
		s.timer = time.AfterFunc(wait, s.look)
	} else {
		s.timer.Reset(wait)
	}
}

// end ends such a call, whose result was err. It returns once the request has
// its slot, or has given it up for good: the gate never makes a call fail.
func (s *slot) end(err error) error {
	s.mu.Lock()
	s.calls--
	away := s.away
	s.mu.Unlock()
	if away == nil {
		return err
	}
	away.end()
	select {
	case <-away.over:
		if away.err == nil {
			return err
		}
	case <-time.After(comeback):
	}
	s.leave(false)
	return err
}

func (s *slot) look() {
	s.mu.Lock()
	if s.calls == 0 || s.left {
		s.watching = false
		s.mu.Unlock()
		return
	}
	away := &absence{recall: make(chan struct{}, 1), over: make(chan struct{})}
	s.away = away
	s.mu.Unlock()

	var stalled bool
	away.err = waggle.Outside(s.permit.Context(), func(context.Context) error {
		since := time.Now()
		<-away.recall
		// The timer may only have caught a quick call in the act.
		if stalled = time.Since(since) > grace; stalled {
			s.permit.Fail() // the grace would count as work
		}
		return nil
	})

	s.mu.Lock()
	s.away, s.stalled = nil, s.stalled || stalled
	// A read and a write can be in progress together.
	if s.watching = s.calls > 0 && !s.left; s.watching {
		s.timer.Reset(grace)
	}
	s.mu.Unlock()
	close(away.over)
}

// leave gives up the slot for good. Only the first call counts.
func (s *slot) leave(teaches bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.left {
		return
	}
	s.left = true
	if !teaches {
		s.permit.Fail()
	}
	s.permit.Leave()
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.away != nil {
		s.away.end()
	}
}
