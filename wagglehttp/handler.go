// Package wagglehttp puts a [waggle.Gate] in front of an HTTP handler:
//
//	handler = wagglehttp.Handler(gate, mux)
//
// A request's class is its method and route pattern. It holds a slot while its
// handler works, and not while it waits on its client: streams, upgraded
// connections, slow uploads and slow readers hold none. A request that the gate
// refuses gets 503 Service Unavailable, with Retry-After. Health probes skip
// the gate. [Transport] carries a request's target on to other services, and
// [OutsideTransport] frees its slot while it waits for them.
package wagglehttp

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/exchange"
	"github.com/waggle/waggle/internal/httpwork"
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

	// Refuse writes the answer to a request that got no slot, in place of plain text.
	// Retry-After is already set, and the status is 503 unless Refuse writes another.
	// The error is a [*waggle.OverloadError], or the context's. gRPC calls never come here.
	Refuse func(http.ResponseWriter, *http.Request, error)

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

// Middleware is [Handler] in the form that routers take. All that it wraps shares
// one state, so a router may call it for each route, or for each request.
func Middleware(gate *waggle.Gate) func(http.Handler) http.Handler { return Config{}.Middleware(gate) }

// Middleware is like the function [Middleware], with c's settings. It panics if c is
// not valid.
func (c Config) Middleware(gate *waggle.Gate) func(http.Handler) http.Handler {
	if gate == nil {
		panic("wagglehttp: the gate is nil")
	}
	routes, err := c.check()
	if err != nil {
		panic(err)
	}
	m := &middleware{
		runner:    exchange.Runner{Gate: gate, ServerTiming: c.ServerTiming},
		describer: httpwork.Describer[*http.Request]{Classify: c.Classify, Bypass: c.Bypass, Trusted: slices.Clone(c.TrustedPeers)},
		routes:    routes,
		refuse:    c.Refuse,
	}
	return func(next http.Handler) http.Handler {
		if next == nil {
			panic("wagglehttp: the handler is nil")
		}
		return &handler{m, next}
	}
}

// Handler is like the function [Handler], with c's settings. It panics if c is
// not valid.
func (c Config) Handler(gate *waggle.Gate, next http.Handler) http.Handler {
	return c.Middleware(gate)(next)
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

// A middleware is what the handlers from one call of Middleware share.
type middleware struct {
	runner    exchange.Runner
	describer httpwork.Describer[*http.Request]
	routes    httpwork.Routes
	classes   httpwork.Classes
	refuse    func(http.ResponseWriter, *http.Request, error)
}

type handler struct {
	*middleware
	next http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := h.routes.Match(r)
	if done := h.describer.Skip(r, route); done != nil {
		defer done()
		h.next.ServeHTTP(w, r)
		return
	}
	pattern, routed := patternOf(h.next, r)
	if !routed {
		h.next.ServeHTTP(w, r) // the mux's own answer costs less than a wait
		return
	}
	d := h.describer.Describe(r, r, route)
	if d.Class.Name == "" {
		d.Class = h.classes.Of(r, pattern, route.Pattern)
	}
	err := h.runner.Run(w, r, d, func(w http.ResponseWriter, r *http.Request) (int, error) {
		h.next.ServeHTTP(w, r)
		return 0, nil
	})
	if err != nil {
		httpwork.RefuseWith(h.refuse, w, r, err)
	}
}
