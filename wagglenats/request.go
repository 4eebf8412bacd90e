package wagglenats

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// A request is one operation at a host.
type request[I, O any] struct {
	session    *session[I, O]
	id         uint64
	ownership  *ownership[I, O] // nil in a shared stage
	own        *requestContext  // nil unless it can be cancelled apart from other requests
	regardless bool             // its caller cannot cancel it
	key        uint64
	waiters    []waiter
	waiterID   atomic.Uint64 // set once it waits for a remote operation itself
	inbound    engine.Inbound[O]

	// These are kept until it is passed to the stage.
	ctx context.Context
	in  I
}

// setContext gives a request a context with the given values, which may be nil.
// Requests that only the lease can end share their ownership's context.
func (r *request[I, O]) setContext(values context.Context, hdr *header) {
	h, o := r.session.host, r.ownership
	mayDeadlock := slices.ContainsFunc(r.waiters, func(w waiter) bool { return w.Holds != engine.HoldsNothing })
	if r.ctx = values; values == nil {
		r.ctx = context.Background()
	}
	cancellable := !r.regardless && hdr.flags&(isCancellable|hasDeadline) != 0
	switch {
	case cancellable || mayDeadlock:
		var lease *expiry
		if o != nil {
			lease = o.expiry
		}
		if r.own = newRequestContext(r.ctx, lease); cancellable && hdr.flags&hasDeadline != 0 {
			r.own.endAfter(hdr.deadline)
		}
		r.ctx, r.session.cancellable[r.id] = r.own, r
	case o != nil && values != nil:
		r.ctx = o.ctx.with(values)
	case o != nil:
		r.ctx = o.ctx
	}
	if mayDeadlock {
		h.nested[r] = nestedWait{h.node.lastWaitID.Add(1), h.node.now()}
	}
}

func (r *request[I, O]) lostLease() bool { return r.ownership != nil && r.ownership.isLost() }

// Finish implements [engine.Responder]. It sends back the stage's outcome.
func (r *request[I, O]) Finish(out O, err error, begun bool) {
	h := r.session.host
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
	case !begun && r.own != nil && errors.Is(r.own.cause(), stage.ErrCycle):
		err = r.own.cause()
	case r.ownership == nil: // begun is reliable only if the context can end, as an ownership's can
	case !begun && (r.lostLease() || errors.Is(err, stage.ErrClosed)):
		kind, err = refused, nil
	case r.lostLease() && errors.Is(err, context.Canceled):
		err = unknown(ErrLeaseLost)
	}
	if err != nil {
		kind, body = failed, encodeError(inStage(h.name, err))
	}
	r.leaveStage(kind, body)
	if kind == done && !r.inbound.IsWaiter { // otherwise a handler that Close gave up on, or an outbound operation, may still refer to it
		*r = request[I, O]{}
		h.pool.Put(r)
	}
}

// leaveStage answers a request that makeReady was given.
func (r *request[I, O]) leaveStage(kind recordKind, body []byte) {
	h := r.session.host
	h.mu.Lock()
	defer h.unlock()
	r.answerLocked(kind, body)
	if o := r.ownership; o != nil {
		h.partitions[o.partition].inStage--
		h.advance(o.partition)
	}
}

func (r *request[I, O]) answerLocked(kind recordKind, body []byte) {
	s, h := r.session, r.session.host
	var buf [16]byte
	s.link.write((&header{kind: kind, id: r.id}).append(buf[:0]), body)
	s.link.due.notify()
	if r.own != nil {
		r.own.stopTimer()
		delete(s.cancellable, r.id)
		delete(h.nested, r)
	}
	if h.requests--; h.isStopping {
		h.idle.notify()
	}
}

// An encoder saves two allocations for each result.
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

// waitChain returns the operations that wait for the request, and then the request itself.
func (r *request[I, O]) waitChain(holds engine.Holds) []waiter {
	h := r.session.host
	if r.ownership == nil && (holds == engine.HoldsKey || h.stage.Limit() > maxAnnouncedWaits) {
		holds = engine.HoldsNothing // a shared stage has no keys, and no deadlock that fills such a Limit could be seen
	}
	r.waiterID.CompareAndSwap(0, h.node.lastWaitID.Add(1))
	kept := r.waiters[max(len(r.waiters)+1-maxWaiters, 0):]
	return append(slices.Clip(kept), waiter{h.name, r.inbound.Partition, r.key, holds, h.node.id, r.waiterID.Load()})
}
