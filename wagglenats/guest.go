package wagglenats

import (
	"bytes"
	"context"
	"errors"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A guest is one operation at a host.
type guest[I, O any] struct {
	door    *door[I, O]
	id      uint64
	tenure  *tenure[I, O] // nil in a shared stage
	asked   *scope        // what its caller can end, or nil
	key     uint64
	waiters []waiter
	stay    stage.Stay[O]

	// Until it starts.
	ctx context.Context
	in  I
}

// setContext gives a guest its context. Those that only the lease can end share their tenure's.
func (g *guest[I, O]) setContext(h *head, terms *terms) {
	values, work := context.Background(), terms.Work
	work.Within = h.target
	labelled := work != (waggle.Work{}) || len(terms.Values) > 0 || len(g.waiters) > 0 // a nested guest is known by a context of its own
	if labelled {
		values = waggle.With(g.door.host.node.config.Propagator.Extract(values, terms.Values), work)
	}
	g.ctx = values
	var lease *term
	if t := g.tenure; t != nil {
		if g.ctx, lease = t.scope, &t.term; labelled {
			g.ctx = t.scope.with(values)
		}
	}
	if h.flags&(isCancellable|hasDeadline) == 0 {
		return
	}
	if g.asked = newScope(values, lease); h.flags&hasDeadline != 0 {
		g.asked.endAfter(h.deadline)
	}
	if h.flags&runsRegardless != 0 {
		g.stay.Asked = g.asked
	} else {
		g.ctx = g.asked
	}
}

func (g *guest[I, O]) lostLease() bool { return g.tenure != nil && g.tenure.isLost() }

// Finish sends back the stage's outcome.
func (g *guest[I, O]) Finish(out O, err error, begun bool) {
	h := g.door.host
	kind, body := done, []byte(nil)
	switch {
	case err == nil:
		e, _ := h.encoders.Get().(*encoder[O])
		if e == nil {
			e = new(encoder[O])
		}
		defer h.release(e)
		e.value = out
		if err = encode(h.node.config.Codec, &e.buf, &e.value); err != nil {
			err = unknown(err) // it ran, and its result is lost
		}
		body = e.buf.Bytes()
	case g.tenure == nil: // begun is sure only for a context that can end, as a tenure's can
	case !begun && (g.lostLease() || errors.Is(err, stage.ErrClosed)):
		kind, err = refused, nil
	case g.lostLease() && errors.Is(err, context.Canceled):
		err = unknown(ErrLeaseLost)
	}
	if err != nil {
		kind, body = failed, encodeError(h.named(err))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	g.answerLocked(kind, body)
	if g.tenure != nil {
		h.seats[g.tenure.partition].inLane--
		h.settle(g.tenure.partition)
	}
	if kind == done && !g.stay.IsWaiter { // or a handler that Close gave up on, or a trip, may still refer to it
		*g = guest[I, O]{}
		h.spare.Put(g)
	}
}

func (g *guest[I, O]) answerLocked(kind recordKind, body []byte) {
	d := g.door
	var buf [16]byte
	d.link.write((&head{kind: kind, id: g.id}).append(buf[:0]), body)
	d.link.due.ring()
	if g.asked != nil {
		g.asked.stopTimer()
		delete(d.cancellable, g.id)
	}
	if d.host.guests--; d.host.isShut {
		d.host.idle.ring()
	}
}

// An encoder spares each result two allocations.
type encoder[O any] struct {
	value O
	buf   bytes.Buffer
}

func (h *host[I, O]) release(e *encoder[O]) {
	e.value = *new(O)
	recycle(&e.buf, keptBuffer)
	h.encoders.Put(e)
}

// maxWaiters bounds how far back a cycle is looked for.
const maxWaiters = 64

// lineage returns those who wait for the guest, and then the guest itself.
func (g *guest[I, O]) lineage(holds stage.Holds) []waiter {
	if g.tenure == nil {
		holds = stage.HoldsNothing
	}
	kept := g.waiters[max(len(g.waiters)+1-maxWaiters, 0):]
	return append(kept[:len(kept):len(kept)], waiter{g.door.host.name, g.stay.Partition, g.key, holds})
}
