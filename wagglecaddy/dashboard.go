package wagglecaddy

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Dashboard serves the page about all of Caddy's gates, which the admin endpoint
// has at /waggle/. It has no login of its own, and shows the applications' routes.
type Dashboard struct{}

// CaddyModule implements [caddy.Module].
func (*Dashboard) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.waggle_dashboard", New: func() caddy.Module { return new(Dashboard) }}
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (*Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	return serveDashboard(w, r)
}

type adminDashboard struct{}

func (adminDashboard) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.waggle", New: func() caddy.Module { return new(adminDashboard) }}
}

func (adminDashboard) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: "/waggle/", Handler: caddy.AdminHandlerFunc(serveDashboard)}}
}

func serveDashboard(w http.ResponseWriter, r *http.Request) error {
	running.dashboard().ServeHTTP(w, r)
	return nil
}

var (
	_ caddyhttp.MiddlewareHandler = (*Dashboard)(nil)
	_ caddy.AdminRouter           = adminDashboard{}
)
