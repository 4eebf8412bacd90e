// Package router is what the modules for Gin, Echo, chi and Connect share. It names
// a request by its router's own pattern, and runs it as wagglehttp does.
package router

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/wire"
	"github.com/waggle/waggle/wagglehttp"
)

// noRoute is the class of every request that matched no pattern, so that clients cannot make classes.
const noRoute = "(no route)"

// Config is a module's Config, whose functions take a C.
type Config[C any] struct {
	Package string // for messages
	Syntax  Syntax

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
	targets   targets
	exchanger httpwork.Exchanger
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
		targets:   t,
		exchanger: wagglehttp.Config{ServerTiming: c.ServerTiming}.Handler(gate, http.NotFoundHandler()).(httpwork.Exchanger),
	}
}

// Match returns what the Config says of r, which its router matched to pattern.
func (m *Middleware[C]) Match(r *http.Request, pattern string) httpwork.Route {
	return m.targets.find(r.Method, pattern).MarkProbe(r)
}

// Serve is [httpwork.Exchanger.Exchange] for a request that its router matched to
// pattern, or to "" for none. If r skips the gate, next gets w and r themselves.
func (m *Middleware[C]) Serve(c C, w http.ResponseWriter, r *http.Request, pattern string, next httpwork.Next) (refusal error) {
	route := m.Match(r, pattern)
	if done := m.Skip(c, route); done != nil {
		defer done()
		_, _ = next(w, r) // only a gate needs the result
		return nil
	}
	d := m.Describe(c, r, route)
	switch {
	case d.Class.Name != "":
	case pattern == "":
		d.Class.Name = noRoute
	default:
		d.Class = httpwork.RouteClass(r.Method, pattern)
	}
	return m.exchanger.Exchange(w, r, d, next)
}
