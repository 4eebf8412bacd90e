// Package wagglecaddy is a Caddy module that puts a [waggle.Gate] in front of the
// upstreams of reverse_proxy and php_fastcgi:
//
//	example.com {
//		root /srv/app/public
//		waggle
//		php_fastcgi unix//run/php/php-fpm.sock
//		file_server
//	}
//
// Importing it registers the directives waggle and waggle_dashboard.
//
// A slot stands for an upstream's work, and not for a client's wait. So a request's
// body is taken in before the request queues, a client that leaves cancels nothing
// that has been sent, and a response is held for a client that is slow to take it.
package wagglecaddy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/admit"
)

func init() {
	caddy.RegisterModule(new(Handler))
	caddy.RegisterModule(new(Dashboard))
	caddy.RegisterModule(new(app))
	caddy.RegisterModule(adminDashboard{})
}

// Handler makes requests wait for a slot before they reach a reverse_proxy that follows
// it in the same list of routes. Each set of upstreams has a gate. Every field is optional.
type Handler struct {
	// The gate's name, in place of the upstreams' addresses. Handlers that give
	// the same name share one gate, and must give it the same settings.
	Name string `json:"name,omitempty"`

	// The most requests that are ever in progress at the upstreams.
	Limit int `json:"limit,omitempty"`

	// How many requests run before the rest wait. By default the gate finds that.
	Level int `json:"level,omitempty"`

	// The longest that a request waits before it is refused. Unless this is set, a
	// request that only a found level holds is let in after 30s, and any other is refused.
	MaxWait caddy.Duration `json:"max_wait,omitempty"`

	// Learn and show the level, but let only the limits hold requests back.
	Shadow bool `json:"shadow,omitempty"`

	// How soon a request should be answered, unless its route says. The default is
	// four times the length of its class, and at least 10ms.
	Target caddy.Duration `json:"target,omitempty"`

	// Whose request it is, usually as a placeholder. Tenants share service time evenly.
	Tenant string `json:"tenant,omitempty"`

	// How long a request may run before it is given up, if its client has left. The default is 5m.
	AbandonAfter caddy.Duration `json:"abandon_after,omitempty"`

	// Add a Server-Timing header, with the wait and the time until the upstream's header.
	ServerTiming bool `json:"server_timing,omitempty"`

	// Settings for some requests. The first route that matches applies.
	Routes []Route `json:"routes,omitempty"`

	app  *app
	next destinations // known once the app is active
}

const (
	defaultAbandonAfter = 5 * time.Minute
	// shortest is below any time that a user can mean. JSON's bare numbers are nanoseconds.
	shortest = caddy.Duration(time.Microsecond)
)

// CaddyModule implements [caddy.Module].
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.waggle", New: func() caddy.Module { return new(Handler) }}
}

// Provision implements [caddy.Provisioner]. It touches no gate, since the configuration may never run.
func (h *Handler) Provision(ctx caddy.Context) error {
	if err := h.check(); err != nil {
		return err
	}
	for i := range h.Routes {
		if err := h.Routes[i].provision(ctx); err != nil {
			return fmt.Errorf("route %d: %w", i, err)
		}
	}
	if err := h.settings().Validate(); err != nil {
		return err
	}
	loaded, err := ctx.App(appID)
	if err != nil {
		return err
	}
	h.app = loaded.(*app)
	return h.app.add(h)
}

// check names each fault by the word that the Caddyfile and JSON both use.
func (h *Handler) check() error {
	faults := []error{
		checkCount("limit", h.Limit), checkCount("level", h.Level),
		checkTime("max_wait", h.MaxWait), checkTime("target", h.Target), checkTime("abandon_after", h.AbandonAfter),
	}
	if h.Limit > 0 && h.Level > h.Limit {
		faults = append(faults, fmt.Errorf("level %d is above limit %d", h.Level, h.Limit))
	}
	overall := admit.Config{MaxWait: max(time.Duration(h.MaxWait), 0)}.WithDefaults().MaxWait
	for i, route := range h.Routes {
		if err := route.check(); err != nil {
			faults = append(faults, fmt.Errorf("route %d: %w", i, err))
		} else if own := time.Duration(route.MaxWait); own > overall { // the gate would end the wait first
			faults = append(faults, fmt.Errorf("route %d: max_wait %v is above the overall %v: raise that too", i, own, overall))
		}
	}
	return errors.Join(faults...)
}

func checkCount(name string, n int) error {
	if n < 0 {
		return fmt.Errorf("%s %d is negative", name, n)
	}
	return nil
}

func checkTime(name string, d caddy.Duration) error {
	if d != 0 && d < shortest {
		return fmt.Errorf(`%s %v is too short: write a time with its unit, such as "200ms"`, name, time.Duration(d))
	}
	return nil
}

// settings returns what h asks of its gates.
func (h *Handler) settings() waggle.Config {
	c := waggle.Config{Limit: h.Limit, Level: h.Level, MaxWait: time.Duration(h.MaxWait), Shadow: h.Shadow, ClassLimits: map[string]int{}}
	for _, route := range slices.Backward(h.Routes) { // of two with the same matchers, the first applies
		if route.Limit > 0 {
			c.ClassLimits[route.allowed.Quota] = route.Limit
		}
	}
	return c
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	h.app.activate() // Caddy starts its apps in any order
	if hasSlot(r) {
		return next.ServeHTTP(w, r)
	}
	to := h.next.of(r)
	if to == nil {
		return next.ServeHTTP(w, r)
	}
	route, err := h.routeOf(r)
	if err != nil {
		return err
	}
	sent := asSent(r)
	switch skip := route.markProbe(sent); {
	case skip.Bypass:
		return next.ServeHTTP(w, r)
	case skip.Probe && to.probes.Enter():
		defer to.probes.Leave()
		return next.ServeHTTP(w, r)
	}
	x := &exchange{backend: to, abandonAfter: cmp.Or(time.Duration(h.AbandonAfter), defaultAbandonAfter), timed: h.ServerTiming}
	return x.serve(w, r, h.describe(sent, route, to), next)
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
