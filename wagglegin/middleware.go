// Package wagglegin puts a [waggle.Gate] in front of Gin's handlers:
//
//	router.Use(wagglegin.Middleware(gate))
//
// A request's class is its method and route, such as "GET /products/:id". It holds a
// slot as it does under [github.com/waggle/waggle/wagglehttp]. Both the
// *gin.Context and its request's context carry the slot and the target.
//
// A refusal aborts the chain with the status 503 and is added to the context's Errors.
// It has no body, so that earlier middleware can write one.
package wagglegin

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/exchange"
	"github.com/waggle/waggle/internal/router"
	"github.com/waggle/waggle/internal/work"
)

// Config sets up the middleware. The zero value is what [Middleware] uses.
type Config struct {
	// Targets says how soon each route should answer. A key is a route's full path as
	// Gin has it, after an optional method, as in "GET /products/:id". One that ends
	// in "/*" covers a whole group. Other routes get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a request. Fields left zero keep the route's class and target.
	Classify func(*gin.Context) waggle.Work

	// Bypass picks requests that skip the gate, as health probes at the usual paths do.
	Bypass func(*gin.Context) bool

	// Refuse writes the answer to a request that got no slot. The status and Retry-After
	// are already set. The error is a [*waggle.OverloadError], or the context's.
	Refuse func(*gin.Context, error)

	// TrustedPeers are the callers whose targets are believed. By default none is.
	TrustedPeers []netip.Prefix

	// ServerTiming adds a Server-Timing header, with the wait at the gate and the time since.
	ServerTiming bool
}

// Middleware returns middleware that runs the rest of the chain once gate has admitted
// the request. Middleware that is added before it also runs for a refusal.
func Middleware(gate *waggle.Gate) gin.HandlerFunc { return Config{}.Middleware(gate) }

// Middleware is like the function [Middleware], with c's settings. It panics if c is not valid.
func (c Config) Middleware(gate *waggle.Gate) gin.HandlerFunc {
	m := &middleware{router.New(gate, c.shared()), c.Refuse, work.CarrierKey()}
	return m.handle
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error { return c.shared().Validate() }

func (c Config) shared() router.Config[*gin.Context] {
	return router.Config[*gin.Context]{
		Package: "wagglegin", Syntax: router.Colons, Routes: routes,
		Targets: c.Targets, Classify: c.Classify, Bypass: c.Bypass, TrustedPeers: c.TrustedPeers, ServerTiming: c.ServerTiming,
	}
}

// routes asks the server for the engine, which a Context does not show.
func routes(c *gin.Context) (all []router.Route) {
	if server, ok := c.Request.Context().Value(http.ServerContextKey).(*http.Server); ok {
		if engine, ok := server.Handler.(interface{ Routes() gin.RoutesInfo }); ok {
			for _, r := range engine.Routes() {
				all = append(all, router.Route{Method: r.Method, Pattern: r.Path})
			}
		}
	}
	return all
}

type middleware struct {
	*router.Middleware[*gin.Context]
	refuse     func(*gin.Context, error)
	contextKey string
}

func (m *middleware) handle(c *gin.Context) {
	m.leaveEarlierRoute(c)
	w := &writer{ResponseWriter: c.Writer, inner: inner{c.Writer}}
	refusal := m.Serve(c, &w.inner, c.Request, c.FullPath(), func(gated http.ResponseWriter, r *http.Request) (int, error) {
		if r == c.Request {
			c.Next()
			return 0, nil
		}
		w.admission = admission{r.Context(), (*admissionKey)(c), gated.(exchange.Detacher)}
		*r = *r.WithContext(&w.admission) // r is the gate's own copy
		w.gated, c.Writer, c.Request = gated, w, r
		defer w.remove(c)
		c.Set(m.contextKey, r.Context()) // without ContextWithFallback, c hides its request's context
		earlier := len(c.Errors)
		if c.Next(); len(c.Errors) > earlier {
			return c.Writer.Status(), c.Errors.Last().Err
		}
		return c.Writer.Status(), nil
	})
	if refusal == nil {
		return
	}
	c.Abort()
	c.Status(http.StatusServiceUnavailable) // Gin sends it last, if nobody writes another
	_ = c.Error(refusal)
	if m.refuse != nil {
		m.refuse(c, refusal)
	}
}
