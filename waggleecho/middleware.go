// Package waggleecho puts a [waggle.Gate] in front of the handlers of Echo v4:
//
//	e.Use(waggleecho.Middleware(gate))
//
// A request's class is its method and route, such as "GET /products/:id". It holds a
// slot as it does under [github.com/waggle/waggle/wagglehttp], and its
// context carries the slot and the target.
//
// A refusal is returned as an [*echo.HTTPError] of 503 that wraps the gate's error,
// so the application's error handler writes it.
package waggleecho

import (
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/router"
)

// Config sets up the middleware. The zero value is what [Middleware] uses.
type Config struct {
	// Targets says how soon each route should answer. A key is a route's full path as
	// Echo has it, after an optional method, as in "GET /products/:id". One that ends
	// in "/*" covers a whole group. Other routes get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a request. Fields left zero keep the route's class and target.
	Classify func(echo.Context) waggle.Work

	// Bypass picks requests that skip the gate, as health probes at the usual paths do.
	Bypass func(echo.Context) bool

	// TrustedPeers are the callers whose targets are believed. By default none is.
	TrustedPeers []netip.Prefix

	// ServerTiming adds a Server-Timing header, with the wait at the gate and the time since.
	ServerTiming bool
}

// Middleware returns middleware that calls the next handler once gate has admitted
// the request. Add it with Use: what Pre adds runs before the route is known.
func Middleware(gate *waggle.Gate) echo.MiddlewareFunc { return Config{}.Middleware(gate) }

// Middleware is like the function [Middleware], with c's settings. It panics if c is not valid.
func (c Config) Middleware(gate *waggle.Gate) echo.MiddlewareFunc {
	m := router.New(gate, c.shared())
	return func(next echo.HandlerFunc) echo.HandlerFunc { // Echo calls this for each request
		return func(c echo.Context) error { return serve(m, c, next) }
	}
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error { return c.shared().Validate() }

func (c Config) shared() router.Config[echo.Context] {
	return router.Config[echo.Context]{
		Package: "waggleecho", Syntax: router.Colons, Routes: routes,
		Targets: c.Targets, Classify: c.Classify, Bypass: c.Bypass, TrustedPeers: c.TrustedPeers, ServerTiming: c.ServerTiming,
	}
}

// serve puts the gate's writer under Echo's Response, which so keeps its status, size and hooks.
func serve(m *router.Middleware[echo.Context], c echo.Context, next echo.HandlerFunc) (err error) {
	response := c.Response()
	own := response.Writer
	refusal := m.Serve(c, own, c.Request(), pattern(c), func(w http.ResponseWriter, r *http.Request) (int, error) {
		if r != c.Request() {
			c.SetRequest(r)
			response.Writer = w
			defer func() {
				if response.Writer == w { // or later middleware has left its own there
					response.Writer = own
				}
			}()
		}
		err = next(c)
		return statusOf(err), err
	})
	if refusal != nil {
		return echo.NewHTTPError(http.StatusServiceUnavailable, httpwork.RefusalMessage).SetInternal(refusal)
	}
	return err
}

// pattern returns the route's path, or "" if Echo has none for the path or the method.
func pattern(c echo.Context) string {
	if c.Get(echo.ContextKeyHeaderAllow) != nil {
		return ""
	}
	return c.Path()
}

// routes returns those of every host.
func routes(c echo.Context) (all []router.Route) {
	for _, host := range append(slices.Collect(maps.Values(c.Echo().Routers())), c.Echo().Router()) {
		for _, r := range host.Routes() {
			if r.Method != echo.RouteNotFound {
				all = append(all, router.Route{Method: r.Method, Pattern: r.Path})
			}
		}
	}
	return all
}

// statusOf returns the status that an error stands for.
func statusOf(err error) int {
	if err == nil {
		return 0
	}
	if httpErr, ok := errors.AsType[*echo.HTTPError](err); ok {
		return httpErr.Code
	}
	return http.StatusInternalServerError
}
