package slot

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/work"
)

// hurryAfter is how long the level keeps work waiting after a call. Its author did not
// ask for that wait, and it may hold a lock for which those with the slots are waiting.
const hurryAfter = 250 * time.Millisecond

// A Holder is the admitted work that makes a call. The zero Holder holds nothing.
//
// It does not keep the call's context. A call may outlast its request, as the slower
// of two hedged ones does, and by then Gin has given its context to another request.
type Holder struct {
	permit   work.Permit
	deadline time.Time // of the call, or zero
}

// HolderOf returns the work that ctx belongs to.
func HolderOf(ctx context.Context) (h Holder) {
	if h.permit, _ = work.ScopeOf(ctx).(work.Permit); h.permit != nil {
		h.deadline, _ = ctx.Deadline()
	}
	return h
}

// Admitted reports whether a gate has admitted the work, and it has not left.
func (h Holder) Admitted() bool { return h.permit != nil && h.permit.Admitted() }

// Outside is [waggle.Outside] for an adapter, whose user cannot be told to stop. Work goes
// on after a call has timed out, so it waits for its slot even then. Only a stall ends that wait.
func (h Holder) Outside(call func() error) error {
	if h.permit == nil {
		return call()
	}
	back := &hurry{Holder: h}
	defer back.stop()
	return waggle.Outside(context.WithoutCancel(h.permit), func(context.Context) error {
		defer back.start()
		return call()
	})
}

// A hurry starts work above the level. A limit may be in the way, so it keeps trying.
type hurry struct {
	Holder
	timer   *time.Timer
	stopped atomic.Bool
}

// start leaves the work half of the time that it has, as a client's timeout also covers the response's body.
func (h *hurry) start() {
	wait := hurryAfter
	if !h.deadline.IsZero() {
		wait = max(min(wait, time.Until(h.deadline)/2), Grace)
	}
	h.timer = time.AfterFunc(wait, h.try)
}

func (h *hurry) try() {
	if !h.stopped.Load() {
		h.permit.Hurry()
		time.AfterFunc(hurryAfter, h.try)
	}
}

func (h *hurry) stop() {
	h.stopped.Store(true)
	h.timer.Stop()
}
