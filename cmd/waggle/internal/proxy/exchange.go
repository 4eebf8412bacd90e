package proxy

import (
	"cmp"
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
	"github.com/waggle/waggle/internal/work"
)

// An exchange is one request on its way through the proxy.
type exchange struct {
	server   *Server
	client   *client
	settings *settings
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
	visit   visit
	worked  atomic.Bool // the slot's time was all the upstream's work
	timeout *time.Timer // ends a call whose upstream is silent; nil on a bypassed route
}

var errSilent = errors.New("the upstream was silent for too long")

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, client: clientOf(r), settings: s.settings.Load(), request: r, grpc: httpwork.IsGRPC(r), work: r.Context()}
	x.response = response{ResponseWriter: w, x: x, stall: s.bounds.stall}
	if conn := serving.Use(r); r.ProtoMajor == 1 {
		x.response.conn = conn
	}
	x.record.start, x.record.id = time.Now(), requestID(r.Header)
	if x.client.local {
		r.RemoteAddr = "127.0.0.1:0" // as --trust-forwarded takes it to be
	}
	x.call, x.cancel = context.WithCancelCause(context.Background())
	x.body, x.visit.slot = &x.upload, &x.slot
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

	if x.client.local && !r.ProtoAtLeast(1, 1) {
		x.refuseHTTP10()
		return
	}

	route := x.settings.routes.Match(r)
	within, timeout := httpwork.Asked(r, x.settings.TrustTargets)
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
	x.record.class, x.visit.class = class.Name, class.Name[:min(len(class.Name), maxClass)]
	x.record.features = httpwork.Features(r, "", httpwork.Body{Size: r.ContentLength})
	x.record.within = wire.Tighter(route.Within, within)
	x.work = class.With(x.work, waggle.Work{
		Features: x.record.features,
		Within:   x.record.within,
		Weight:   route.Weight,
		Tenant:   x.settings.tenant(r, route),
	})
	limits := cmp.Or(route.Limits, x.settings.limits)
	work.SetRoute(x.work, limits)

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
	if x.record.queued = x.record.elapsed(); route.Bypass {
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
	if limits != nil && limits.MaxWait > 0 {
		x.visit.waitUntil = x.record.start.Add(x.record.queued + limits.MaxWait)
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
	x.server.upstreams.broke(&x.visit, u, err)
	return true
}

func (x *exchange) answered(u *upstream) { x.server.upstreams.answered(&x.visit, u, nil) }

// refuseHTTP10 is for a Unix socket. HTTP/1.0 can mark a broken response only by a reset, and that has none.
func (x *exchange) refuseHTTP10() {
	const message = "On a Unix socket this proxy needs HTTP/1.1. In nginx, set proxy_http_version 1.1."
	x.server.refusedHTTP10.Do(func() { x.server.log.Warn("refusing HTTP/1.0", "cause", message) })
	http.Error(&x.response, message, http.StatusHTTPVersionNotSupported)
}

// respond passes on a response, and decides from its header how long it keeps the slot.
func (x *exchange) respond(u *upstream, res *http.Response) error {
	x.record.reached = true
	x.slot.SetStatus(res.StatusCode)
	if !u.protocol.http.Load() {
		u.protocol.http.Store(true)
	}
	if res.StatusCode >= http.StatusInternalServerError || x.grpc && grpcServerFailed(res.Header) {
		x.server.upstreams.answered(&x.visit, u, errStatus)
	}
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		x.answered(u)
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
		x.answered(u)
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
	if x.record.upstream == nil { // its time ran out while every upstream was full
		x.record.fault = err
		httpwork.Refuse(&x.response, x.request, err)
		return
	}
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
	x.count()
	x.server.access.write(x)
	if x.record.tunnel {
		x.server.connections.open.Add(-1)
		x.server.tunnels.Done()
	}
	x.response.finish()
}
