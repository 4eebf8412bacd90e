package wagglecaddy

import (
	"cmp"
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle"
)

const appID = "waggle"

// An app gives the handlers of one configuration their gates. It has no settings. It is
// an app so that Caddy says when that configuration starts, and when it is unloaded.
type app struct {
	ctx      caddy.Context
	log      *slog.Logger
	web      *caddyhttp.App
	handlers []*Handler

	once     sync.Once
	settings map[string]waggle.Config // by the gate's name
	backends map[string]*backend
	users    map[*backend]int // how many proxies lead to each
}

func (*app) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appID, New: func() caddy.Module { return new(app) }}
}

func (a *app) Provision(ctx caddy.Context) error {
	a.ctx, a.log = ctx, ctx.Slogger()
	a.settings, a.backends, a.users = map[string]waggle.Config{}, map[string]*backend{}, map[*backend]int{}
	return nil
}

// add takes a handler that is being provisioned.
func (a *app) add(h *Handler) error {
	web, err := a.ctx.AppIfConfigured("http")
	if err != nil {
		return err
	}
	a.web, a.handlers = web.(*caddyhttp.App), append(a.handlers, h)
	if h.Name != "" && !a.reserve(h.Name, h.settings()) {
		return fmt.Errorf("two handlers have the name %q, and differ in their limits, level, max_wait or shadow", h.Name)
	}
	return nil
}

// reserve reports whether the gate of that name can have the settings.
func (a *app) reserve(name string, settings waggle.Config) bool {
	if taken, ok := a.settings[name]; ok {
		return reflect.DeepEqual(taken, settings)
	}
	a.settings[name] = settings
	return true
}

func (a *app) Start() error {
	a.activate()
	return nil
}

// Stop leaves the gates to Cleanup, which Caddy also calls if the configuration never started.
func (*app) Stop() error { return nil }

func (a *app) Cleanup() error {
	a.once.Do(func() {}) // a late request must claim nothing
	running.release(a)
	return nil
}

// activate cannot be part of provisioning, in which a handler comes before the routes that follow it.
func (a *app) activate() {
	a.once.Do(func() {
		if a.web == nil {
			return
		}
		places := placesIn(a.web)
		for _, h := range a.handlers {
			a.connect(h, places[h])
		}
	})
}

func (a *app) connect(h *Handler, following caddyhttp.RouteList) {
	h.next.follow(following, way{})
	if h.next.files != nil {
		_ = h.next.files.Provision(a.ctx) // it only fills in defaults
	}
	if len(h.next.proxies) == 0 {
		a.log.Warn("no reverse_proxy or php_fastcgi follows this waggle directive, so it gates whatever does; " +
			"if the proxy is in a handle or route block, move waggle into that block")
		h.next.proxies = []proxy{{}}
	}
	for i, p := range h.next.proxies {
		b := a.backendFor(cmp.Or(h.Name, p.upstreams, "caddy"), h.settings())
		h.next.proxies[i].backend = b
		a.users[b]++
	}
}

func (a *app) backendFor(wanted string, settings waggle.Config) *backend {
	name := wanted
	for n := 2; !a.reserve(name, settings); n++ {
		name = fmt.Sprintf("%s#%d", wanted, n)
	}
	if a.backends[name] != nil {
		return a.backends[name]
	}
	if name != wanted {
		a.log.Warn("waggle directives for the same upstreams differ in their limits, level, max_wait or shadow, so they have separate gates", "name", name)
	}
	b := running.claim(name, claim{a, settings})
	a.backends[name] = b
	if err := a.ctx.GetMetricsRegistry().Register(b.metrics); err != nil {
		a.log.Error("cannot register the gate's metrics", "name", name, "error", err)
	}
	return b
}

var (
	_ caddy.App          = (*app)(nil)
	_ caddy.Provisioner  = (*app)(nil)
	_ caddy.CleanerUpper = (*app)(nil)
)
