// Package slot holds a gate's slot for one request, and tells the gate how the
// request ended. The HTTP, gRPC and SQL adapters and the proxy all use it.
package slot

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/work"
)

// These are not taken from net/http, which the SQL adapters would then link.
const (
	firstError       = 400
	firstServerError = 500
)

var errAborted = work.Blame(errors.New("the handler panicked"), "panic")

// A Slot is one request's hold on a gate. Its methods may be called from any
// goroutine once Enter or Lease has returned. The zero Slot holds nothing, and
// stands for a request that skips the gate.
//
// The usual use is Enter, a deferred Abort, and Finish when the work returns.
type Slot struct {
	// OnRelease, if set, is called once, just before the slot goes to other work.
	OnRelease func()

	permit   *waggle.Permit
	held     atomic.Bool
	answered atomic.Bool
	status   atomic.Int32 // of the HTTP response, or zero
	sent     atomic.Int64 // bytes of the response since the watch last looked

	mu    sync.Mutex
	watch *watch // nil until WatchForStream
}

// Enter waits for a slot, as [waggle.Gate.Enter] does.
func (s *Slot) Enter(ctx context.Context, gate *waggle.Gate) (err error) {
	s.permit, err = gate.Enter(ctx)
	s.held.Store(err == nil)
	return err
}

// Lease waits for a slot, as [waggle.Gate.Lease] does.
func (s *Slot) Lease(ctx context.Context, gate *waggle.Gate) error {
	lease, err := gate.Lease(ctx)
	s.permit = (*waggle.Permit)(lease)
	s.held.Store(err == nil)
	return err
}

// Held reports whether the slot has been taken and not yet released.
func (s *Slot) Held() bool { return s.held.Load() }

// Context returns the context for the work that Enter admitted.
func (s *Slot) Context() context.Context { return s.permit.Context() }

// Waited returns how long the request waited for the slot that it got.
func (s *Slot) Waited() time.Duration { return s.permit.Waited() }

// Limited reports whether the slot is held, and counts against a limit that the user set.
func (s *Slot) Limited() bool { return s.Held() && s.Context().(work.Permit).Limited() }

// SetIdle is [waggle.Lease.SetIdle].
func (s *Slot) SetIdle(idle bool) { (*waggle.Lease)(s.permit).SetIdle(idle) }

// SetError has the request counted as failed, unless err is nil.
func (s *Slot) SetError(err error) {
	if err != nil && s.Held() {
		s.permit.SetError(err)
	}
}

// SetStatus takes the final status of an HTTP response. From 400 up it teaches
// no length, and from 500 up it counts as failed.
func (s *Slot) SetStatus(status int) {
	if s.status.Store(int32(status)); status >= firstServerError {
		s.SetError(work.Cause("status " + strconv.Itoa(status)))
	}
}

func (s *Slot) statusIsError() bool { return s.status.Load() >= firstError }

// IgnoreLength says that the time for which the slot is held was not all work.
func (s *Slot) IgnoreLength() {
	if s.Held() {
		s.permit.IgnoreLength()
	}
}

// Release gives up the slot, and has the class learn the time so far as its
// length. It reports whether the slot was still held.
func (s *Slot) Release() bool {
	// A request that was cut off says how long it takes at least, whatever its status.
	if s.Held() && s.statusIsError() && s.Context().Err() == nil {
		s.IgnoreLength()
	}
	if !s.held.Swap(false) {
		return false
	}
	if s.OnRelease != nil {
		s.OnRelease()
	}
	s.permit.Leave()
	return true
}

// Detach is Release for a request that goes on as a stream, and so teaches nothing.
func (s *Slot) Detach() bool {
	s.IgnoreLength()
	return s.Release()
}

// Finish ends a request whose work has returned err.
func (s *Slot) Finish(err error) {
	if w := s.stopWatch(); w != nil && err == nil && !s.statusIsError() && s.Context().Err() == nil {
		w.finished(s.sent.Load())
	}
	s.SetError(err)
	s.Release()
}

// Abort ends a request whose work panicked. After Finish it does nothing.
func (s *Slot) Abort() {
	s.stopWatch()
	s.SetError(errAborted)
	s.Detach()
}
