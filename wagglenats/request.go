package wagglenats

import (
	"bytes"
	"context"
	"errors"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

// A guest is one operation at a host.
type request[I, O any] struct {
	session   *session[I, O]
	id        uint64
	ownership *ownership[I, O] // nil in a shared stage
	callerCtx *requestContext  // what its caller can end, or nil
	key       uint64
	waiters   []waiter
	stay      stage.Stay[O]

	// Until it starts.
	ctx context.Context
	in  I
}

// setContext gives a guest its context. Those that only the lease can end share their tenure's.
func (g *request[I, O]) setContext(h *header, metadata *metadata) {
	values, work := context.Background(), metadata.Work
	work.Within = h.target
	labelled := work != (waggle.Work{}) || len(metadata.Values) > 0 || len(g.waiters) > 0 // a nested guest is known by a context of its own
	if labelled {
		values = waggle.With(g.session.host.node.config.Propagator.Extract(values, metadata.Values), work)
	}
	g.ctx = values
	var lease *expiry
	if t := g.ownership; t != nil {
		if g.ctx, lease = t.requestContext, &t.expiry; labelled {
			g.ctx = t.requestContext.with(values)
		}
	}
	if h.flags&(isCancellable|hasDeadline) == 0 {
		return
	}
	if g.callerCtx = newRequestContext(values, lease); h.flags&hasDeadline != 0 {
		g.callerCtx.endAfter(h.deadline)
	}
	if h.flags&runsRegardless != 0 {
		g.stay.Asked = g.callerCtx
	} else {
		g.ctx = g.callerCtx
	}
}

func (g *request[I, O]) lostLease() bool { return g.ownership != nil && g.ownership.isLost() }

// Finish sends back the stage's outcome.
func (g *request[I, O]) Finish(out O, err error, begun bool) {
	h := g.session.host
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
	case g.ownership == nil: // begun is sure only for a context that can end, as a tenure's can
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
	if g.ownership != nil {
		h.partitions[g.ownership.partition].inLane--
		h.settle(g.ownership.partition)
	}
	if kind == done && !g.stay.IsWaiter { // or a handler that Close gave up on, or a trip, may still refer to it
		*g = request[I, O]{}
		h.pool.Put(g)
	}
}

func (g *request[I, O]) answerLocked(kind recordKind, body []byte) {
	d := g.session
	var buf [16]byte
	d.link.write((&header{kind: kind, id: g.id}).append(buf[:0]), body)
	d.link.due.notify()
	if g.callerCtx != nil {
		g.callerCtx.stopTimer()
		delete(d.cancellable, g.id)
	}
	if d.host.requests--; d.host.isStopping {
		d.host.idle.notify()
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
func (g *request[I, O]) waitChain(holds stage.Holds) []waiter {
	if g.ownership == nil {
		holds = stage.HoldsNothing
	}
	kept := g.waiters[max(len(g.waiters)+1-maxWaiters, 0):]
	return append(kept[:len(kept):len(kept)], waiter{g.session.host.name, g.stay.Partition, g.key, holds})
}
