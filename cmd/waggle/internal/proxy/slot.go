package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/work"
)

// While an exchange holds a slot, it counts towards its upstream's load, the
// upstream's silence is timed, and a client that leaves cancels nothing.

func (x *exchange) enter() error {
	x.slot.OnRelease = x.released
	err := x.slot.Enter(x.work, x.server.gate)
	x.record.admitted = x.record.elapsed()
	if err == nil {
		x.timeout = time.AfterFunc(x.settings.Timeout, x.timedOut)
	}
	return err
}

// released runs before the next request gets the slot, so that it finds the free upstream.
func (x *exchange) released() {
	x.record.released.Store(int64(x.record.elapsed()))
	outcome := policy.Void
	if x.worked.Load() {
		outcome = policy.Finished
	}
	x.server.upstreams.release(&x.visit, outcome)
}

// detach gives up the slot of a call that goes on as a stream.
func (x *exchange) detach() {
	if x.slot.Detach() {
		x.followClient()
	}
}

func (x *exchange) watchForStream() {
	x.slot.WatchForStream(&x.server.streams, x.record.class, x.followClient)
}

// outside gives the slot back during wait, and returns an error if it gets none again.
func (x *exchange) outside(wait func()) error {
	x.stopTimeout()
	defer x.resetTimeout()
	if u := x.server.upstreams.release(&x.visit, policy.Void); u != nil {
		defer x.server.upstreams.assign(x.work, &x.visit, u)
	}
	return waggle.Outside(x.slot.Context(), func(context.Context) error {
		wait()
		return nil
	})
}

// awaitTrial holds back a call under a limit while earlier ones of its class, which
// have lost their slots for being silent, may still turn out to be slow work.
func (x *exchange) awaitTrial(closed <-chan struct{}) error {
	for x.slot.Limited() {
		over, left := x.server.streams.Trial(x.record.class)
		if over == nil {
			break
		}
		var stopped error
		err := x.outside(func() {
			select {
			case <-over:
			case <-time.After(left):
			case <-x.work.Done():
				stopped = x.work.Err()
			case <-closed:
				stopped = http.ErrBodyReadAfterClose
			}
		})
		if err = cmp.Or(err, stopped); err != nil {
			return err
		}
	}
	return nil
}

// followClient ends the upstream call when the client leaves.
func (x *exchange) followClient() {
	context.AfterFunc(x.request.Context(), func() { x.cancel(nil) })
}

// failSlot gives up the slot of a call that broke.
func (x *exchange) failSlot(err error) {
	cause := work.Cause("broken answer")
	if _, unreachable := errors.AsType[*dialError](err); unreachable {
		cause = "no connection"
	} else if errors.Is(context.Cause(x.call), errSilent) {
		cause = "timeout"
	} else if x.record.upstream == nil {
		cause = "every upstream full"
	} else if x.body.fault() != nil {
		cause = "bad request body"
	}
	x.slot.SetError(work.Blame(err, cause))
	x.slot.Detach()
}

// finishCall gives up the slot of a gRPC call whose response has ended.
func (x *exchange) finishCall(res *http.Response) {
	err := cmp.Or(httpwork.GRPCError(res.Header), httpwork.GRPCError(res.Trailer))
	if err != nil {
		x.slot.IgnoreLength()
	}
	x.slot.Finish(err)
}

func (x *exchange) timedOut() {
	if x.slot.Held() && !x.visit.standing.Load() {
		x.cancel(errSilent)
	}
}

// resetTimeout gives the upstream its whole timeout again.
func (x *exchange) resetTimeout() {
	if x.slot.Held() {
		x.timeout.Reset(x.settings.Timeout)
	}
}

// stopTimeout is for a wait on the client, which is not the upstream's silence.
func (x *exchange) stopTimeout() {
	if x.timeout != nil {
		x.timeout.Stop()
	}
}
