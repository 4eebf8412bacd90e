// Package wagglechi puts a [waggle.Gate] in front of chi's handlers:
//
//	router.Use(wagglechi.Middleware(gate))
//
// A request's class is its method and chi's whole pattern, such as "GET /api/products/{id}",
// whether the middleware is on the top router, a sub-router, a group or one route. In all
// else it is like [wagglehttp.Middleware].
package wagglechi

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/router"
)

// Config sets up the middleware. The zero value is what [Middleware] uses.
type Config struct {
	// Targets says how soon each route should answer. A key is a route's whole pattern
	// as chi has it, after an optional method, as in "GET /products/{id}". One that ends
	// in "/*" covers a whole sub-router. Other routes get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a request. Fields left zero keep the route's class and target.
	Classify func(*http.Request) waggle.Work

	// Bypass picks requests that skip the gate, as health probes at the usual paths do.
	Bypass func(*http.Request) bool

	// Refuse writes the answer to a request that got no slot, in place of plain text.
	// Retry-After is already set, and the status is 503 unless Refuse writes another.
	// The error is a [*waggle.OverloadError], or the context's.
	Refuse func(http.ResponseWriter, *http.Request, error)

	// TrustedPeers are the callers whose targets are believed. By default none is.
	TrustedPeers []netip.Prefix

	// ServerTiming adds a Server-Timing header, with the wait at the gate and the time since.
	ServerTiming bool
}

// Middleware returns middleware that calls the next handler once gate has admitted the
// request. Add it after any that changes the route, such as StripSlashes and GetHead.
func Middleware(gate *waggle.Gate) func(http.Handler) http.Handler { return Config{}.Middleware(gate) }

// Middleware is like the function [Middleware], with c's settings. It panics if c is not valid.
func (c Config) Middleware(gate *waggle.Gate) func(http.Handler) http.Handler {
	m, patterns := router.New(gate, c.shared()), new(patterns)
	return func(next http.Handler) http.Handler {
		serve := func(w http.ResponseWriter, r *http.Request) (int, error) {
			next.ServeHTTP(w, r)
			return 0, nil
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if refusal := m.Serve(r, w, r, patterns.of(r), serve); refusal != nil {
				httpwork.RefuseWith(c.Refuse, w, r, refusal)
			}
		})
	}
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error { return c.shared().Validate() }

func (c Config) shared() router.Config[*http.Request] {
	return router.Config[*http.Request]{
		Package: "wagglechi", Syntax: syntax, Routes: routes,
		Targets: c.Targets, Classify: c.Classify, Bypass: c.Bypass, TrustedPeers: c.TrustedPeers, ServerTiming: c.ServerTiming,
	}
}
