// Package router is what the modules for Gin, Echo, chi and Connect share. It names
// a request by its router's own pattern, and runs it as wagglehttp does.
package router

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/exchange"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/pathclass"
	"github.com/waggle/waggle/internal/wire"
)

// noRoute is the class of every request that matched no pattern, so that clients cannot make classes.
const noRoute = "(no route)"

// Config is a module's Config, whose functions take a C.
type Config[C any] struct {
	Package string // for messages
	Syntax  Syntax
	Routes  func(C) []Route // those of the request's router, if that can be found; only Serve calls it

	Targets      map[string]time.Duration
	Classify     func(C) waggle.Work
	Bypass       func(C) bool
	TrustedPeers []netip.Prefix
	ServerTiming bool
}

// Validate returns every fault in c, or nil.
func (c Config[C]) Validate() error {
	_, err := c.check()
	return err
}

func (c Config[C]) check() (targets, error) {
	t, err := newTargets(c.Package, c.Syntax, c.Targets)
	if fault := wire.Peers(c.TrustedPeers).Validate(); fault != nil {
		err = errors.Join(err, fmt.Errorf("%s: Config.TrustedPeers%w", c.Package, fault))
	}
	return t, err
}

// A Middleware puts a gate in front of a router's handlers.
type Middleware[C any] struct {
	httpwork.Describer[C]
	runner  exchange.Runner
	targets targets
	plans   Memo[plan] // by class

	pkg     string
	routes  func(C) []Route
	checked atomic.Bool // the keys of the targets have been compared with the routes
}

// A plan is what follows from a request's method and pattern.
type plan struct {
	class httpwork.Class
	route httpwork.Route
}

// New returns a Middleware. It panics if c is not valid.
func New[C any](gate *waggle.Gate, c Config[C]) *Middleware[C] {
	if gate == nil {
		panic(c.Package + ": the gate is nil")
	}
	t, err := c.check()
	if err != nil {
		panic(err)
	}
	return &Middleware[C]{
		Describer: httpwork.Describer[C]{Classify: c.Classify, Bypass: c.Bypass, Trusted: slices.Clone(c.TrustedPeers)},
		runner:    exchange.Runner{Gate: gate, ServerTiming: c.ServerTiming},
		targets:   t,
		pkg:       c.Package,
		routes:    c.Routes,
	}
}

// Match returns what the Config says of a method and pattern.
func (m *Middleware[C]) Match(method, pattern string) httpwork.Route {
	return m.targets.find(method, pattern)
}

// Serve is [exchange.Runner.Run] for a request that its router matched to pattern,
// or to "" for none. If r skips the gate, next gets w and r themselves.
func (m *Middleware[C]) Serve(c C, w http.ResponseWriter, r *http.Request, pattern string, next exchange.Next) (refusal error) {
	p := m.plan(c, r.Method, pattern)
	route := p.route.MarkProbe(r)
	if done := m.Skip(c, route); done != nil {
		defer done()
		_, _ = next(w, r) // only a gate needs the result
		return nil
	}
	d := m.Describe(c, r, route)
	if d.Class.Name == "" {
		d.Class = p.class
	}
	return m.runner.Run(w, r, d, next)
}

func (m *Middleware[C]) plan(c C, method, pattern string) plan {
	if pattern == "" {
		return plan{httpwork.Class{Name: noRoute}, m.Match(method, pattern)}
	}
	key := append(append(append(make([]byte, 0, 128), method...), ' '), pattern...)
	p, known := m.plans.Load(key)
	if !known {
		p = plan{httpwork.RouteClass(method, pattern), m.Match(method, pattern)}
		// Clients could fill the memo with methods of their own.
		if pathclass.KnownMethod(method) == method && m.plans.Store(key, p) {
			m.checkTargets(c, pattern)
		}
	}
	return p
}

// checkTargets warns, once, of keys that match no route. It has to wait for a request,
// as middleware is made before the routes are added.
func (m *Middleware[C]) checkTargets(c C, pattern string) {
	if len(m.targets) == 0 || m.checked.Load() {
		return
	}
	routes := m.routes(c)
	// A list without the request's own route is not that of the router which has this middleware.
	if !slices.ContainsFunc(routes, func(r Route) bool { return r.Pattern == pattern }) || m.checked.Swap(true) {
		return
	}
	if keys := m.targets.unused(routes); len(keys) > 0 {
		slog.Warn(m.pkg+": some keys of Config.Targets match no route; write a route's whole pattern, or end a prefix in /*", "keys", keys)
	}
}
