// Package wagglehttp puts a [waggle.Gate] in front of an HTTP handler:
//
//	handler = wagglehttp.Handler(gate, mux)
//
// A request's class is its method and route pattern. It holds a slot while its
// handler works, and not while it waits on its client: streams, upgraded
// connections, slow uploads and slow readers hold none. A request that the gate
// refuses gets 503 Service Unavailable, with Retry-After. Health probes skip
// the gate, and [Transport] carries a request's target on to other services.
package wagglehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/wire"
)

// Config sets up a handler. The zero value is what [Handler] uses.
type Config struct {
	// Targets says how soon each route should answer, counting from the request's
	// arrival. Keys are [http.ServeMux] patterns, and match as they do there,
	// whichever router serves the request. Other routes get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a request. Fields left zero keep their defaults, which
	// are the route's class and target. Features are added to the request's own.
	Classify func(*http.Request) waggle.Work

	// Bypass picks requests that skip the gate. So do health probes at the usual
	// paths, such as /healthz, unless Targets spells out the path, up to 16 at once.
	Bypass func(*http.Request) bool

	// TrustedPeers are the callers whose targets are believed. By default none is.
	TrustedPeers []netip.Prefix

	// ServerTiming adds a Server-Timing header, which tells any client how long its
	// request waited at the gate, and how long it then ran until the header.
	ServerTiming bool
}

// Handler returns a handler that calls next once gate has admitted the request.
// It may wrap an [http.ServeMux], or be registered in one.
func Handler(gate *waggle.Gate, next http.Handler) http.Handler {
	return Config{}.Handler(gate, next)
}

// Middleware is [Handler] in the form that routers such as chi take.
func Middleware(gate *waggle.Gate) func(http.Handler) http.Handler { return Config{}.Middleware(gate) }

// Middleware is like the function [Middleware], with c's settings.
func (c Config) Middleware(gate *waggle.Gate) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return c.Handler(gate, next) }
}

// Handler is like the function [Handler], with c's settings. It panics if c is
// not valid.
func (c Config) Handler(gate *waggle.Gate, next http.Handler) http.Handler {
	if gate == nil {
		panic("wagglehttp: the gate is nil")
	}
	if next == nil {
		panic("wagglehttp: the handler is nil")
	}
	routes, err := c.check()
	if err != nil {
		panic(err)
	}
	return &handler{
		gate: gate, next: next, routes: routes,
		classify: c.Classify, bypass: c.Bypass, trusted: slices.Clone(c.TrustedPeers), timing: c.ServerTiming,
	}
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	_, err := c.check()
	return err
}

func (c Config) check() (httpwork.Routes, error) {
	routes, err := newRoutes(c.Targets)
	if fault := wire.Peers(c.TrustedPeers).Validate(); fault != nil {
		err = errors.Join(err, fmt.Errorf("wagglehttp: Config.TrustedPeers%w", fault))
	}
	return routes, err
}

type handler struct {
	gate     *waggle.Gate
	next     http.Handler
	classify func(*http.Request) waggle.Work
	bypass   func(*http.Request) bool
	trusted  wire.Peers
	timing   bool
	probes   httpwork.Probes
	routes   httpwork.Routes
	classes  httpwork.Classes
	streams  slot.Streams
}

// An exchange is all that one request needs, in one allocation.
type exchange struct {
	slot     slot.Slot
	io       clientIO
	body     body
	response response
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := h.routes.Match(r)
	if route.Probe && h.probes.Enter() {
		defer h.probes.Leave()
		route.Bypass = true
	}
	work, class, gated := h.describe(r, route)
	if !gated {
		h.next.ServeHTTP(w, r)
		return
	}

	ctx := r.Context()
	within, timeout := httpwork.Asked(r, h.trusted)
	work.Within = wire.Tighter(work.Within, within)
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}

	x := new(exchange)
	x.io.slot = &x.slot
	x.body = body{source: r.Body, io: &x.io}
	given := cmp.Or(work.Features, waggle.From(ctx).Features)
	work.Features = httpwork.Features(r, given, httpwork.Body{Size: r.ContentLength})
	ctx = class.With(ctx, work) // before any wait for the body, as the target counts from here
	if start := x.body.peek(r); len(start) > 0 {
		ctx = class.With(ctx, waggle.Work{Features: httpwork.Features(r, given, httpwork.Body{Size: r.ContentLength, Start: start})})
	}
	x.body.startReadAhead(w, r)
	var arrived time.Time
	if h.timing {
		arrived = time.Now()
	}
	err := x.slot.Enter(ctx, h.gate)
	x.body.stopReadAhead()
	if err != nil {
		if h.timing {
			httpwork.AddTiming(w.Header(), time.Since(arrived), 0)
		}
		httpwork.Refuse(w, r, err)
		return
	}
	x.response = response{ResponseWriter: w, slot: &x.slot, io: &x.io, body: &x.body, streams: &h.streams, class: class.Name, arrived: arrived}
	ctx, unshield := x.body.shield(x.slot.Context())
	defer unshield()
	admitted := r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		admitted.Body = &x.body
	}

	defer func() {
		x.slot.Abort()
		class.Answered(cmp.Or(x.response.status, http.StatusOK))
		// The server removes an upload's temporary files through its own request,
		// and outer middleware reads the pattern there.
		r.MultipartForm, r.Pattern = admitted.MultipartForm, admitted.Pattern
	}()
	h.next.ServeHTTP(&x.response, admitted)
	if x.response.status == 0 {
		x.response.addTiming() // net/http sends the header
	}
	x.slot.Finish(nil)
	if x.response.cut {
		panic(http.ErrAbortHandler) // or half a response would pass for a whole one
	}
}

// describe returns a request's work and class, and whether it needs a slot at all.
func (h *handler) describe(r *http.Request, route httpwork.Route) (work waggle.Work, class httpwork.Class, gated bool) {
	if route.Bypass || h.bypass != nil && h.bypass(r) {
		return work, class, false
	}
	pattern, routed := patternOf(h.next, r)
	if !routed {
		return work, class, false // the mux's own answer costs less than a wait
	}
	if h.classify != nil {
		work = h.classify(r)
	}
	work.Within = cmp.Or(work.Within, route.Within)
	if class.Name = cmp.Or(work.Class, waggle.From(r.Context()).Class); class.Name == "" {
		class = h.classes.Of(r, pattern, route.Pattern)
	}
	return work, class, true
}
