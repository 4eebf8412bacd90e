package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/wire"
)

// An exchange is one request on its way through the proxy.
type exchange struct {
	server   *Server
	client   *client
	rules    *rules
	request  *http.Request
	grpc     bool
	work     context.Context // the request's, with its labels and deadline
	body     requestBody     // upload, or a grpcUpload
	upload   upload
	download download
	response response
	record   record

	path         string   // as the client sent it
	upgrades     []string // the protocols that the upstream is offered
	ownLogin     *login   // for this request alone
	upstreamConn net.Conn // of the response, if that is HTTP/1
	repeated     bool     // it was sent again though the upstream may have seen it

	// call is the upstream call's context. It outlives the client while the
	// exchange holds a slot.
	call   context.Context
	cancel context.CancelCauseFunc

	slot    slot.Slot
	busyAt  atomic.Pointer[upstream] // where the slot is counted
	timeout *time.Timer              // ends a call whose upstream is silent; nil on a bypassed route
}

var errSilent = errors.New("the upstream was silent for too long")

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, client: clientOf(r), rules: s.rules.Load(), request: r, grpc: httpwork.IsGRPC(r), work: r.Context()}
	x.response = response{ResponseWriter: w, stall: s.config.bounds.stall}
	if conn := serving.Use(r); r.ProtoMajor == 1 {
		x.response.conn = conn
	}
	if s.access != nil || s.config.ServerTiming {
		x.record.start = time.Now()
	}
	x.call, x.cancel = context.WithCancelCause(context.Background())
	x.body = &x.upload
	defer x.finish()
	x.path = keepEscapes(r.URL)
	if r.Method == http.MethodConnect {
		http.Error(&x.response, "This proxy does not accept CONNECT.", http.StatusMethodNotAllowed)
		return
	}
	// HTTP/2 can carry spaces, which would split an HTTP/1 request line. An opaque URL has no path.
	if !httpguts.ValidHeaderFieldName(r.Method) || strings.Contains(r.RequestURI, " ") || r.URL.Opaque != "" {
		http.Error(&x.response, "The request's method or path is malformed.", http.StatusBadRequest)
		return
	}

	route := x.rules.routes.Match(r)
	within, timeout := httpwork.Asked(r, s.config.TrustTargets)
	var call *grpcUpload
	if x.grpc {
		call = new(grpcUpload)
		x.body, timeout = call, wire.Tighter(timeout, grpcTimeout(r.Header))
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		x.work, cancel = context.WithTimeout(x.work, timeout)
		defer cancel()
	}
	class := httpwork.Class{Name: route.Class}
	if class.Name == "" {
		class = s.classes.Of(r, route.Pattern)
	}
	defer func() { class.Answered(x.response.status) }()
	x.record.class = class.Name
	x.record.features = httpwork.Features(r, "", httpwork.Body{Size: r.ContentLength})
	x.work = class.With(x.work, waggle.Work{
		Features: x.record.features,
		Within:   wire.Tighter(route.Within, within),
		Weight:   route.Weight,
		Tenant:   x.rules.tenant(r, route),
	})

	if err := x.body.receive(x); err != nil {
		x.record.fault = err
		x.rejectBody(err)
		return
	}
	if body := &x.upload.spool; body.Size() > 0 {
		x.record.features = httpwork.Features(r, "", httpwork.Body{Size: max(r.ContentLength, body.Size()), Start: body.Start()})
		x.work = class.With(x.work, waggle.Work{Features: x.record.features})
	}
	if route.Probe && s.probes.Enter() {
		defer s.probes.Leave()
		route.Bypass = true
	}
	var err error
	if route.Bypass {
		x.followClient()
	} else if err = x.enter(); err == nil && x.grpc {
		err = call.classify(nil)
		x.record.admitted = x.record.elapsed()
	}
	if err != nil {
		x.record.fault = err
		x.addTiming(w.Header())
		httpwork.Refuse(&x.response, r, err)
		return
	}
	x.rewrite()
	res, from, err := x.roundTrip() //nolint:bodyclose // respond does
	if err == nil {
		if x.grpc {
			call.answered.Store(true)
		}
		err = x.respond(from, res)
	}
	if err != nil {
		x.fail(err)
	}
}

// blame counts err against u, unless it was the doing of the client or the proxy.
// It reports whether it did.
func (x *exchange) blame(u *upstream, err error) bool {
	if cause := context.Cause(x.call); errors.Is(cause, errSilent) {
		err = cause
	} else if cause != nil || x.body.fault() != nil {
		return false
	} else if x.grpc && x.work.Err() != nil { // a server resets the stream at its deadline
		return false
	}
	u.broke(err)
	return true
}

// respond passes on a response, and decides from its header how long it keeps the slot.
func (x *exchange) respond(u *upstream, res *http.Response) error {
	x.record.reached = true
	x.slot.SetStatus(res.StatusCode)
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		u.answered()
		x.detach()
		x.record.stream = true
		return x.switchProtocols(res)
	case httpwork.IsEventStream(res.Header):
		x.detach()
		x.record.stream = true
		if x.request.Method == http.MethodGet {
			defer x.abortAtDrain()()
		}
	case res.ContentLength < 0:
		x.watchForStream()
	}
	if x.grpc {
		u.answered()
	}
	if res.ContentLength != 0 {
		x.resetTimeout()
	}
	x.download.open(x, u, res)
	x.relay(res, &x.download)
	return nil
}

// fail answers a request that got no response from an upstream.
func (x *exchange) fail(err error) {
	x.failSlot(err)
	x.addTiming(x.response.Header())
	status := http.StatusBadGateway
	if cause := context.Cause(x.call); errors.Is(cause, errSilent) {
		status, err = http.StatusGatewayTimeout, cause
	}
	x.record.fault = err
	switch fault := x.body.fault(); {
	case errors.Is(fault, waggle.ErrInterrupted): // a gRPC call got no slot for its first message
		x.record.fault, status = fault, http.StatusServiceUnavailable
	case fault != nil:
		x.record.fault = fault
		x.rejectBody(fault)
		return
	}
	http.Error(&x.response, http.StatusText(status), status)
}

// finish runs on every way out, including the panic that aborts a broken response.
func (x *exchange) finish() {
	x.cancel(nil)
	x.slot.Detach()
	x.slot.Abort() // only to stop its watch
	x.body.close()
	x.stopTimeout()
	if x.ownLogin != nil {
		x.ownLogin.close()
	}
	x.server.access.write(x)
	if x.record.tunnel {
		x.server.connections.open.Add(-1)
		x.server.tunnels.Done()
	}
	x.response.finish()
}
