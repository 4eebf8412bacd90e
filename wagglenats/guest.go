package wagglenats

import (
	"context"
	"errors"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A guest is one operation at a host, and is its own context.
type guest[I, O any] struct {
	scope
	asked *scope // what its caller can end: its own scope or, if it runs regardless, its children's

	door    *door[I, O]
	id      uint64
	tenure  *tenure[I, O] // nil in a shared stage
	key     uint64
	waiters []waiter
	in      I // until it starts
	visit   stage.Visit[O]
}

func newGuest[I, O any](d *door[I, O], h *head, terms *terms) *guest[I, O] {
	g := &guest[I, O]{door: d, id: h.id, key: h.key, waiters: terms.Waiters}
	g.values, g.asked = context.Background(), &g.scope
	g.visit.Guest, g.visit.IsSend, g.visit.Partition = g, h.flags&isSend != 0, -1
	work := terms.Work
	if work.Within = h.within; work != (waggle.Work{}) {
		g.values = waggle.With(g.values, work)
	}
	if len(d.host.seats) > 0 {
		g.visit.Partition = h.partition
		g.mayEnd()
	}
	if h.flags&(isCancellable|hasDeadline) == 0 {
		return g
	}
	if h.flags&runsRegardless != 0 {
		g.asked = &scope{values: g.values}
		g.visit.Asked = g.asked
	}
	if g.asked.mayEnd(); h.flags&hasDeadline != 0 {
		g.asked.endAfter(h.deadline)
	}
	return g
}

// Err is what the stage asks just before it calls a handler.
func (g *guest[I, O]) Err() error {
	if g.lostLease() {
		g.cancel(ErrLeaseLost)
	}
	return g.scope.Err()
}

func (g *guest[I, O]) lostLease() bool { return g.tenure != nil && g.tenure.isLost(g.door.host.node) }

// Finish sends back the stage's outcome.
func (g *guest[I, O]) Finish(out O, err error, begun bool) {
	h := g.door.host
	kind, body := done, []byte(nil)
	switch {
	case err == nil:
		if body, err = encode(h.node.config.Codec, &out); err != nil {
			err = unknown(err) // it ran, and its result is lost
		}
	case !g.lostLease():
	case !begun:
		kind, err = refused, nil
	case errors.Is(err, context.Canceled):
		err = unknown(ErrLeaseLost)
	}
	if err != nil {
		kind, body = failed, encodeError(h.named(err))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	g.answerLocked(kind, body)
	if g.tenure != nil {
		s := &h.seats[g.tenure.partition]
		s.inLane--
		h.settle(s)
	}
}

func (g *guest[I, O]) answerLocked(kind recordKind, body []byte) {
	d := g.door
	var buf [16]byte
	d.link.write((&head{kind: kind, id: g.id}).append(buf[:0]), body)
	d.link.due.ring()
	if g.asked.timer != nil {
		g.asked.timer.Stop()
	}
	delete(d.cancellable, g.id)
	if delete(d.host.guests, g); d.host.isShut {
		d.host.idle.ring()
	}
}

// maxWaiters bounds how far back a cycle is looked for.
const maxWaiters = 64

// lineage returns those who wait for the guest, and then the guest itself.
func (g *guest[I, O]) lineage(holds stage.Holds) []waiter {
	if g.tenure == nil {
		holds = stage.HoldsNothing
	}
	kept := g.waiters[max(len(g.waiters)+1-maxWaiters, 0):]
	return append(kept[:len(kept):len(kept)], waiter{g.door.host.name, g.visit.Partition, g.key, holds})
}
