package proxy

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/wire"
)

// An exchange is one request on its way through the proxy.
type exchange struct {
	server   *Server
	request  *http.Request
	grpc     bool
	work     context.Context // the request's, with its labels and deadline
	proxy    httputil.ReverseProxy
	upload   upload
	download download
	response response
	record   record

	// call is the upstream call's context. It outlives the client while the
	// exchange holds a slot.
	call     context.Context
	cancel   context.CancelCauseFunc
	upstream atomic.Pointer[upstream] // where the slot is counted
	sends    sendCount

	permit  *waggle.Permit // nil on a bypassed route
	silence *time.Timer    // ends a call whose upstream says nothing
	holding atomic.Bool    // written under mu
	mu      sync.Mutex
}

var errSilent = errors.New("the upstream was silent for too long")

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	x := &exchange{server: s, request: r, grpc: httpwork.IsGRPC(r), work: r.Context()}
	x.response = response{ResponseWriter: w, stall: s.config.bounds.stall}
	x.record.start = time.Now()
	defer x.finish()
	if r.Method == http.MethodConnect {
		http.Error(&x.response, "This proxy does not accept CONNECT.", http.StatusMethodNotAllowed)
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
	if route.Bypass {
		x.followClient()
	} else if err := x.enter(); err != nil {
		x.record.fault = err
		httpwork.Refuse(&x.response, r, err)
		return
	}
	x.proxy = httputil.ReverseProxy{
		Rewrite:      x.rewrite,
		Transport:    x,
		BufferPool:   chunks,
		ErrorHandler: x.fail,
		ErrorLog:     s.config.Log,
	}
	x.proxy.ServeHTTP(&x.response, r)
}

func (x *exchange) enter() (err error) {
	x.record.queued = time.Since(x.record.start)
	x.permit, err = x.server.gate.Enter(x.work)
	x.record.admitted = time.Since(x.record.start)
	if err == nil {
		x.holding.Store(true)
		x.silence = time.AfterFunc(x.server.config.Timeout, func() { x.cancel(errSilent) })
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
		x.record.released = time.Since(x.record.start)
	}
	x.countAt(nil) // first, so that the next request finds the free upstream
	if !teaches {
		x.permit.Fail()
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
	context.AfterFunc(x.request.Context(), func() { x.cancel(nil) })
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

// RoundTrip sends the request to an upstream, and to another only if it could
// not connect to that one.
func (x *exchange) RoundTrip(out *http.Request) (res *http.Response, err error) {
	if x.grpc && x.holding.Load() {
		ended := x.watchSilence()
		defer func() { ended(err == nil) }()
	}
	// The trace is how ReverseProxy passes on informational responses.
	trace := httptrace.ContextClientTrace(out.Context())
	trace.WroteHeaders, x.sends.Context = x.sends.add, x.call
	out = out.WithContext(httptrace.WithClientTrace(&x.sends, trace))
	var tried []*upstream
	for {
		u := x.server.upstreams.pick(tried)
		x.record.upstream = u.name
		if x.holding.Load() {
			x.countAt(u)
		}
		x.upload.attach(out)
		res, err := u.roundTrip(out, x.grpc)
		if err == nil {
			u.answered()
			x.receive(res)
			return res, nil
		}
		if errors.Is(context.Cause(x.call), errSilent) {
			u.failed(errSilent)
		}
		if x.call.Err() != nil || x.upload.failed.Load() {
			return nil, err // it is no sign that the upstream is dead
		}
		u.failed(err)
		tried = append(tried, u)
		if _, unsent := errors.AsType[*dialError](err); !unsent || !x.upload.repeatable() || len(tried) == len(x.server.upstreams.all) {
			return nil, err
		}
		out = out.Clone(out.Context()) // the last transport may still be reading it
		if x.permit != nil {
			x.permit.Fail() // the failed attempt would count as work
		}
	}
}

// receive decides from its header how long a response keeps the slot.
func (x *exchange) receive(res *http.Response) {
	x.record.reached = true
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		x.letGo(false)
		x.record.stream, x.record.tunnel = true, true
		x.response.status = res.StatusCode
		x.server.tunnels.Add(1)
		return
	case httpwork.IsEventStream(res.Header):
		x.letGo(false)
		x.record.stream = true
		res.Body = untilDrain(x, res.Body)
		return
	case x.grpc:
		// A unary call sends its header when its work is done, and a failed one its status too.
		x.letGo(res.StatusCode == http.StatusOK && res.Header["Grpc-Status"] == nil)
	}
	x.download.open(x, res)
	res.Body = &x.download
}

func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	x.release(false)
	status := http.StatusBadGateway
	if cause := context.Cause(x.call); errors.Is(cause, errSilent) {
		status, err = http.StatusGatewayTimeout, cause
	}
	x.record.fault = err
	if x.upload.failed.Load() {
		x.rejectBody(err)
		return
	}
	http.Error(w, http.StatusText(status), status)
}

// finish runs on every way out, the panic that aborts a broken response included.
func (x *exchange) finish() {
	x.release(false)
	x.countAt(nil)
	if x.cancel != nil {
		x.cancel(nil)
	}
	x.upload.spool.close()
	x.server.access.write(x)
	if x.record.tunnel {
		x.server.tunnels.Done()
	} else {
		x.response.finish()
	}
}

// chunkSize is the most that one read or write of a body moves.
const chunkSize = 32 << 10

type chunkPool struct{ sync.Pool }

var chunks = &chunkPool{sync.Pool{New: func() any { return new([chunkSize]byte) }}}

func (p *chunkPool) Get() []byte      { return p.Pool.Get().(*[chunkSize]byte)[:] }
func (p *chunkPool) Put(chunk []byte) { p.Pool.Put((*[chunkSize]byte)(chunk)) }
