// Package exchange runs an HTTP request under a gate, whichever router it came through.
// The request holds a slot while its handler works, and not while it waits on its client.
package exchange

import (
	"cmp"
	"net/http"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
)

// A Runner runs the requests of one middleware.
type Runner struct {
	Gate         *waggle.Gate
	ServerTiming bool

	streams slot.Streams
}

// Next serves an admitted request. A router may leave the response unwritten for its
// error handler. It then returns the status to expect, and any error that its handler gave.
type Next func(http.ResponseWriter, *http.Request) (status int, err error)

// A Detacher is the writer that Next is given.
type Detacher interface {
	// Detach frees the request's slot for good. Its class learns nothing from it.
	Detach()
}

// Run calls next once the gate has admitted r. Otherwise it returns the gate's
// error, having set the headers of a refusal and written nothing.
func (e *Runner) Run(w http.ResponseWriter, r *http.Request, d httpwork.Description, next Next) error {
	x := &response{ResponseWriter: w, streams: &e.streams, class: d.Class.Name}
	x.body = newBody(r, &x.calls)
	if err := e.enter(x, r, &d); err != nil {
		if e.ServerTiming {
			httpwork.AddTiming(w.Header(), time.Since(x.arrived), 0)
		}
		httpwork.SetRetryAfter(w.Header(), err)
		return err
	}
	ctx, unshield := x.body.shield(x.slot.Context())
	admitted := r.WithContext(ctx)
	if x.body != nil {
		admitted.Body = x.body
	}

	defer func() {
		x.slot.Abort()
		unshield()
		d.Class.Answered(cmp.Or(x.status, http.StatusOK))
		// The server removes an upload's temporary files through its own request,
		// and outer middleware reads the pattern there.
		r.MultipartForm, r.Pattern = admitted.MultipartForm, admitted.Pattern
	}()
	status, err := next(x, admitted)
	x.start(cmp.Or(status, http.StatusOK)) // the router or net/http sends the header
	if x.status/100 == 4 {
		err = nil // the client's fault is no failure, however the handler reports it
	}
	x.slot.Finish(err)
	if x.cut {
		abort(w)
	}
	return nil
}

// enter waits for a slot, and reads the body ahead meanwhile.
func (e *Runner) enter(x *response, r *http.Request, d *httpwork.Description) error {
	work := d.Work
	work.Features = httpwork.Features(r, d.Work.Features, httpwork.Body{Size: r.ContentLength})
	ctx := d.Class.With(d.Context, work) // before any wait for the body, as the target counts from here
	if start := x.body.peek(r); len(start) > 0 {
		ctx = d.Class.With(ctx, waggle.Work{Features: httpwork.Features(r, d.Work.Features, httpwork.Body{Size: r.ContentLength, Start: start})})
	}
	x.body.startReadAhead(x.ResponseWriter, r)
	if e.ServerTiming {
		x.arrived = time.Now()
	}
	err := x.slot.Enter(ctx, e.Gate)
	if err == nil {
		x.calls.Holder, x.calls.Own = slot.HolderOf(x.slot.Context()), &x.slot
	}
	if lost := x.body.stopReadAhead(); lost != nil {
		return &waggle.OverloadError{Reason: waggle.ErrStalled} // nothing has run yet
	}
	return err
}

// abort keeps half a response from passing for a whole one. The deadline does so
// where middleware recovers from every panic, as Gin's does.
func abort(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
	panic(http.ErrAbortHandler)
}
