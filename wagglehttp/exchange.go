package wagglehttp

import (
	"cmp"
	"net/http"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
)

// An exchanger runs requests under a gate, whichever router they came through.
type exchanger struct {
	gate    *waggle.Gate
	timing  bool
	streams slot.Streams
}

// An exchange is all that one request needs, in one allocation.
type exchange struct {
	slot     slot.Slot
	io       clientIO
	body     body
	response response
}

// Exchange makes it an [httpwork.Exchanger].
func (e *exchanger) Exchange(w http.ResponseWriter, r *http.Request, d httpwork.Description, next httpwork.Next) error {
	ctx, work, class := d.Context, d.Work, d.Class
	x := new(exchange)
	x.body = body{source: r.Body, io: &x.io}
	given := work.Features
	work.Features = httpwork.Features(r, given, httpwork.Body{Size: r.ContentLength})
	ctx = class.With(ctx, work) // before any wait for the body, as the target counts from here
	if start := x.body.peek(r); len(start) > 0 {
		ctx = class.With(ctx, waggle.Work{Features: httpwork.Features(r, given, httpwork.Body{Size: r.ContentLength, Start: start})})
	}
	x.body.startReadAhead(w, r)
	var arrived time.Time
	if e.timing {
		arrived = time.Now()
	}
	err := x.slot.Enter(ctx, e.gate)
	x.body.stopReadAhead()
	if err != nil {
		if e.timing {
			httpwork.AddTiming(w.Header(), time.Since(arrived), 0)
		}
		httpwork.SetRetryAfter(w.Header(), err)
		return err
	}
	x.io.Calls = slot.Calls{Context: x.slot.Context(), Own: &x.slot}
	x.response = response{ResponseWriter: w, slot: &x.slot, io: &x.io, body: &x.body, streams: &e.streams, class: class.Name, arrived: arrived}
	ctx, unshield := x.body.shield(x.slot.Context())
	admitted := r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		admitted.Body = &x.body
	}

	defer func() {
		x.slot.Abort()
		if x.body.interrupted.Load() { // otherwise the server ends the context, which a router's error handler still needs
			unshield()
		}
		class.Answered(cmp.Or(x.response.status, http.StatusOK))
		// The server removes an upload's temporary files through its own request,
		// and outer middleware reads the pattern there.
		r.MultipartForm, r.Pattern = admitted.MultipartForm, admitted.Pattern
	}()
	status, err := next(&x.response, admitted)
	x.response.start(cmp.Or(status, http.StatusOK)) // the router or net/http sends the header
	if x.response.status/100 == 4 {
		err = nil // the client's fault is no failure, however the handler reports it
	}
	x.slot.Finish(err)
	if x.response.cut {
		abort(w)
	}
	return nil
}

// abort keeps half a response from passing for a whole one. The deadline does so
// where middleware recovers from every panic, as Gin's does.
func abort(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
	panic(http.ErrAbortHandler)
}
