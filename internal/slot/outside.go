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

// Holds reports whether ctx is that of work which a gate has admitted, and which has not left.
func Holds(ctx context.Context) bool {
	p, ok := work.ScopeOf(ctx).(work.Permit)
	return ok && p.Admitted()
}

// Outside is [waggle.Outside] for an adapter, whose user cannot be told to stop. Work goes
// on after a call has timed out, so it waits for its slot even then. Only a stall ends that wait.
func Outside(ctx context.Context, call func() error) error {
	permit, ok := work.ScopeOf(ctx).(work.Permit)
	if !ok {
		return call()
	}
	h := &hurry{permit: permit}
	defer h.stop()
	return waggle.Outside(context.WithoutCancel(ctx), func(context.Context) error {
		defer h.start(ctx)
		return call()
	})
}

// A hurry starts work above the level. A limit may be in the way, so it keeps trying.
type hurry struct {
	permit  work.Permit
	timer   *time.Timer
	stopped atomic.Bool
}

// start leaves the work half of the time that it has, as a client's timeout also covers the response's body.
func (h *hurry) start(ctx context.Context) {
	wait := hurryAfter
	if deadline, ok := ctx.Deadline(); ok {
		wait = max(min(wait, time.Until(deadline)/2), Grace)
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
