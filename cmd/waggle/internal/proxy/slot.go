package proxy

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

// While an exchange holds a slot, it counts towards its upstream's load, the
// upstream's silence is timed, and a client that leaves cancels nothing.

func (x *exchange) enter() error {
	x.slot.OnRelease = x.released
	x.record.queued = x.record.elapsed()
	err := x.slot.Enter(x.work, x.server.gate)
	x.record.admitted = x.record.elapsed()
	if err == nil {
		x.timeout = time.AfterFunc(x.server.config.Timeout, x.timedOut)
	}
	return err
}

// released runs before the next request gets the slot, so that it finds the free upstream.
func (x *exchange) released() {
	x.record.released.Store(int64(x.record.elapsed()))
	x.countAt(nil)
}

// countAt counts the slot as in use at u, or nowhere if u is nil.
func (x *exchange) countAt(u *upstream) {
	if u != nil {
		u.busy.Add(1)
	}
	if last := x.busyAt.Swap(u); last != nil {
		last.busy.Add(-1)
	}
	if u != nil && !x.slot.Held() { // checked last, as another goroutine may release it
		x.countAt(nil)
	}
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

// followClient ends the upstream call when the client leaves.
func (x *exchange) followClient() {
	context.AfterFunc(x.request.Context(), func() { x.cancel(nil) })
}

// failSlot gives up the slot of a call that broke.
func (x *exchange) failSlot(err error) {
	x.slot.SetError(err)
	x.slot.Detach()
}

// finishCall gives up the slot of a gRPC call whose response has ended.
func (x *exchange) finishCall(res *http.Response) {
	err := cmp.Or(grpcError(res.Header), grpcError(res.Trailer))
	if err != nil {
		x.slot.IgnoreLength()
	}
	x.slot.Finish(err)
}

func (x *exchange) timedOut() {
	if x.slot.Held() {
		x.cancel(errSilent)
	}
}

// resetTimeout gives the upstream its whole timeout again.
func (x *exchange) resetTimeout() {
	if x.slot.Held() {
		x.timeout.Reset(x.server.config.Timeout)
	}
}

// stopTimeout is for a wait on the client, which is not the upstream's silence.
func (x *exchange) stopTimeout() {
	if x.timeout != nil {
		x.timeout.Stop()
	}
}
