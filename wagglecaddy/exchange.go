package wagglecaddy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
)

// statusClientLeft is what Caddy logs for a client that did not wait for its answer.
const statusClientLeft = 499

// An exchange is one request on its way through a gate.
type exchange struct {
	backend      *backend
	abandonAfter time.Duration
	timed        bool // it has a Server-Timing header

	class  string
	grpc   bool
	tunnel bool      // a 2xx opens one, as for a WebSocket over HTTP/2
	queued time.Time // set only if timed

	slot     slot.Slot
	upload   upload
	response response

	client context.Context
	// call is the context of the handlers that follow. It outlives the client while the slot is held.
	call   context.Context
	cancel context.CancelFunc
	over   atomic.Bool // those handlers have returned
}

type exchangeKey struct{}

// hasSlot reports whether an earlier handler of ours has admitted r.
func hasSlot(r *http.Request) bool { return r.Context().Value(exchangeKey{}) != nil }

func (x *exchange) serve(w http.ResponseWriter, r *http.Request, d description, next caddyhttp.Handler) error {
	x.class, x.grpc, x.tunnel, x.client = d.class.Name, httpwork.IsGRPC(r), r.Method == http.MethodConnect, r.Context()
	work := d.with(x.client, httpwork.Body{Size: r.ContentLength}) // before any wait for the body, as the target counts from here
	defer x.upload.spool.Close()
	if err := x.upload.receive(x, r); err != nil {
		return err
	}
	if body := &x.upload.spool; body.Size() > 0 {
		work = d.with(work, httpwork.Body{Size: max(r.ContentLength, body.Size()), Start: body.Start()})
	}
	x.call, x.cancel = context.WithCancel(context.WithValue(context.WithoutCancel(x.client), exchangeKey{}, x))
	defer x.cancel()
	if x.timed {
		x.queued = time.Now()
	}
	x.slot.OnRelease = x.released
	if err := x.slot.Enter(work, x.backend.gate); err != nil {
		return x.refuse(w, r, err)
	}
	defer time.AfterFunc(x.abandonAfter, x.overdue).Stop()
	x.response.open(x, w)
	defer func() { // also after the panic that aborts a broken response
		x.slot.Abort()
		d.class.Answered(x.response.status)
		x.response.close()
	}()
	if x.grpc {
		x.watchForStream() // a subscription may not even send its header
	}
	admitted := r.WithContext(x.call)
	x.upload.attach(admitted)
	err := next.ServeHTTP(&x.response, admitted)
	x.finish(err)
	return err
}

// finish frees the slot. If there is an error, Caddy has yet to write its response.
func (x *exchange) finish(err error) {
	x.over.Store(true)
	if err != nil {
		status := http.StatusInternalServerError
		if known, ok := errors.AsType[caddyhttp.HandlerError](err); ok {
			status = cmp.Or(known.StatusCode, status)
		}
		x.slot.SetStatus(status)
		x.addTiming(x.response.Header())
	}
	x.slot.Finish(nil)
}

// refuse leaves the answer to Caddy, so that handle_errors can write it.
func (x *exchange) refuse(w http.ResponseWriter, r *http.Request, err error) error {
	if errors.Is(err, context.Canceled) {
		return caddyhttp.Error(statusClientLeft, err)
	}
	if x.timed {
		httpwork.AddTiming(w.Header(), time.Since(x.queued), 0)
	}
	if x.grpc {
		httpwork.Refuse(w, r, err)
		return nil
	}
	httpwork.SetRetryAfter(w.Header(), err)
	return caddyhttp.Error(http.StatusServiceUnavailable, err)
}

// answered takes the upstream's final header, and decides from it how long the slot is kept.
func (x *exchange) answered(status int, h http.Header) {
	x.addTiming(h)
	x.slot.SetStatus(status)
	switch {
	case status == http.StatusSwitchingProtocols, x.tunnel && status/100 == 2, httpwork.IsEventStream(h):
		x.slot.Detach()
	case x.grpc && httpwork.GRPCError(h) != nil:
		x.slot.SetError(httpwork.GRPCError(h))
		x.slot.IgnoreLength()
	case h["Content-Length"] == nil:
		x.watchForStream()
	}
}

// sent takes n bytes of the upstream's response.
func (x *exchange) sent(n int) {
	if x.slot.Sent(n); x.grpc && n > 0 {
		x.slot.Answered() // a unary call sends its message when its work is done
	}
}

func (x *exchange) watchForStream() { x.slot.WatchForStream(&x.backend.streams, x.class, nil) }

func (x *exchange) addTiming(h http.Header) {
	if x.timed {
		waited := x.slot.Waited()
		httpwork.AddTiming(h, waited, time.Since(x.queued)-waited)
	}
}

// released has a call that goes on without its slot end when its client leaves.
func (x *exchange) released() {
	if !x.over.Load() {
		context.AfterFunc(x.client, x.cancel)
	}
}

// overdue frees the slot itself, because the FastCGI transport does not heed its context.
func (x *exchange) overdue() { context.AfterFunc(x.client, func() { x.slot.Detach() }) }
