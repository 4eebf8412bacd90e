package proxy

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/wire"
)

// An exchange is one request on its way through the proxy.
type exchange struct {
	server   *Server
	request  *http.Request
	grpc     bool
	work     context.Context // the request's, with its labels and deadline
	out      http.Request
	url      url.URL // of out
	trip     trip
	upload   upload
	download download
	response response
	record   record

	// call is the upstream call's context. It outlives the client while the
	// exchange holds a slot.
	call     context.Context
	cancel   context.CancelCauseFunc
	upstream atomic.Pointer[upstream] // where the slot is counted

	permit  *waggle.Permit // nil on a bypassed route
	silence *time.Timer    // ends a call whose upstream says nothing
	holding atomic.Bool    // written under mu
	mu      sync.Mutex
}

var errSilent = errors.New("the upstream was silent for too long")

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, request: r, grpc: httpwork.IsGRPC(r), work: r.Context()}
	x.response = response{ResponseWriter: w, stall: s.config.bounds.stall}
	if conn := serving.Use(r); r.ProtoMajor == 1 {
		x.response.conn = conn
	}
	x.record.start = time.Now()
	defer x.finish()
	if r.Method == http.MethodConnect {
		http.Error(&x.response, "This proxy does not accept CONNECT.", http.StatusMethodNotAllowed)
		return
	}
	// HTTP/2 can carry these, and in an HTTP/1 request line they would mean something else.
	if !httpguts.ValidHeaderFieldName(r.Method) || strings.Contains(r.RequestURI, " ") {
		http.Error(&x.response, "The request's method or path is malformed.", http.StatusBadRequest)
		return
	}

	rules := s.rules.Load()
	route := rules.routes.Match(r)
	within, timeout := httpwork.Asked(r, s.config.TrustTargets)
	if x.grpc {
		timeout = wire.Tighter(timeout, grpcTimeout(r.Header))
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		x.work, cancel = context.WithTimeout(x.work, timeout)
		defer cancel()
	}
	x.record.class = s.classes.Name(r, route.Pattern)
	x.work = waggle.With(x.work, waggle.Work{
		Class:  x.record.class,
		Within: wire.Tighter(route.Within, within),
		Weight: route.Weight,
		Tenant: rules.tenant(r, route),
	})

	if err := x.upload.receive(x); err != nil {
		x.record.fault = err
		x.rejectBody(err)
		return
	}
	x.call, x.cancel = context.WithCancelCause(context.WithoutCancel(r.Context()))
	if route.Probe && s.probes.Enter() {
		defer s.probes.Leave()
		route.Bypass = true
	}
	if route.Bypass {
		x.followClient()
	} else if err := x.enter(); err != nil {
		x.record.fault = err
		x.addTiming(w.Header())
		httpwork.Refuse(&x.response, r, err)
		return
	}
	x.rewrite()
	res, from, err := x.roundTrip() //nolint:bodyclose // receive does
	if err == nil {
		err = x.receive(from, res)
	}
	if err != nil {
		x.fail(err)
	}
}

func (x *exchange) enter() (err error) {
	x.record.queued = x.record.elapsed()
	x.permit, err = x.server.gate.Enter(x.work)
	x.record.admitted = x.record.elapsed()
	if err == nil {
		x.holding.Store(true)
		x.silence = time.AfterFunc(x.server.config.Timeout, func() { x.abort(errSilent) })
	}
	return err
}

// release gives up the slot. Only the first call counts.
func (x *exchange) release(teaches bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.holding.Swap(false) {
		return
	}
	x.silence.Stop()
	if x.server.access != nil {
		x.record.released = x.record.elapsed()
	}
	x.countAt(nil) // first, so that the next request finds the free upstream
	if !teaches {
		x.permit.IgnoreLength()
	}
	x.permit.Leave()
}

// letGo gives up the slot of a call that goes on, at its client's pace.
func (x *exchange) letGo(teaches bool) {
	if x.holding.Load() {
		x.release(teaches)
		x.followClient()
	}
}

func (x *exchange) followClient() {
	context.AfterFunc(x.request.Context(), func() { x.abort(nil) })
}

// heard notes that the upstream is alive.
func (x *exchange) heard() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holding.Load() {
		x.silence.Reset(x.server.config.Timeout)
	}
}

func (x *exchange) countAt(u *upstream) {
	if u != nil {
		u.busy.Add(1)
	}
	if last := x.upstream.Swap(u); last != nil {
		last.busy.Add(-1)
	}
}

// abort ends the upstream call, from any goroutine.
func (x *exchange) abort(cause error) {
	x.cancel(cause)
	x.trip.interrupt()
}

// roundTrip sends the request to an upstream, and to another only if it could
// not connect to that one.
func (x *exchange) roundTrip() (res *http.Response, from *upstream, err error) {
	if x.grpc && x.holding.Load() {
		ended := x.watchSilence()
		defer func() { ended(err == nil) }()
	}
	var tried []*upstream
	for out := &x.out; ; {
		u := x.server.upstreams.pick(tried)
		x.record.upstream = u.name
		if x.holding.Load() {
			x.countAt(u)
		}
		x.upload.attach(out)
		if res, err = x.send(u, out); err == nil || !x.blame(u, err) {
			return res, u, err
		}
		tried = append(tried, u)
		if _, unsent := errors.AsType[*dialError](err); !unsent || !x.upload.repeatable() || len(tried) == len(x.server.upstreams.all) {
			return nil, u, err
		}
		out = out.Clone(x.call) // the last transport may still be reading it
		if x.permit != nil {
			x.permit.IgnoreLength() // the failed attempt would count as work
		}
	}
}

// blame counts err against u, unless it was the doing of the client or the proxy.
// It reports whether it did.
func (x *exchange) blame(u *upstream, err error) bool {
	if cause := context.Cause(x.call); errors.Is(cause, errSilent) {
		err = cause
	} else if cause != nil || x.upload.fault() != nil {
		return false
	} else if x.grpc && x.work.Err() != nil { // a server resets the stream at its deadline
		return false
	}
	u.broke(err)
	return true
}

// receive passes on a response, and decides from its header how long it keeps the slot.
func (x *exchange) receive(u *upstream, res *http.Response) error {
	x.record.reached = true
	grpcFailed := x.grpc && res.Header["Grpc-Status"] != nil && res.Header.Get("Grpc-Status") != "0"
	if res.StatusCode >= http.StatusInternalServerError || grpcFailed {
		x.countAsFailed(httpwork.ErrStatus)
	}
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		u.answered()
		x.letGo(false)
		x.record.stream = true
		return x.switchProtocols(res)
	case httpwork.IsEventStream(res.Header):
		x.letGo(false)
		x.record.stream = true
		x.relay(res, untilDrain(x, u, res.Body))
		return nil
	case x.grpc:
		// A unary call sends its header when its work is done, and a failed one its status too.
		u.answered()
		x.letGo(res.StatusCode == http.StatusOK && !grpcFailed)
	}
	x.download.open(x, u, res)
	x.relay(res, &x.download)
	return nil
}

func (x *exchange) countAsFailed(err error) {
	if x.holding.Load() {
		x.permit.SetError(err)
	}
}

func (x *exchange) fail(err error) {
	x.countAsFailed(err)
	x.release(false)
	x.addTiming(x.response.Header())
	status := http.StatusBadGateway
	if cause := context.Cause(x.call); errors.Is(cause, errSilent) {
		status, err = http.StatusGatewayTimeout, cause
	}
	x.record.fault = err
	if fault := x.upload.fault(); fault != nil {
		x.record.fault = fault
		x.rejectBody(fault)
		return
	}
	http.Error(&x.response, http.StatusText(status), status)
}

// finish runs on every way out, the panic that aborts a broken response included.
func (x *exchange) finish() {
	x.release(false)
	x.countAt(nil)
	if x.cancel != nil {
		x.abort(nil)
	}
	x.upload.spool.close()
	x.server.access.write(x)
	if x.record.tunnel {
		x.server.connections.open.Add(-1)
		x.server.tunnels.Done()
	}
	x.response.finish()
}
