package wagglecaddy

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/work"
)

// asSent returns r with the URL that its client asked for. A rewrite to
// index.php would otherwise make one class of a whole application.
func asSent(r *http.Request) *http.Request {
	original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok || *original.URL == *r.URL {
		return r
	}
	sent := *r
	sent.URL = original.URL
	return &sent
}

// A description is what the gate is told of a request.
type description struct {
	sent   *http.Request
	route  *Route
	class  httpwork.Class
	labels waggle.Work
}

func (h *Handler) describe(sent *http.Request, route *Route, to *backend) description {
	d := description{sent, route, httpwork.Class{Name: route.Class}, waggle.Work{Within: time.Duration(cmp.Or(route.Target, h.Target)), Weight: route.Weight}}
	if route.Class == "" {
		d.class = to.classes.Of(sent)
	}
	if h.Tenant != "" {
		d.labels.Tenant = sent.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(h.Tenant, "")
	}
	if h.app.users[to] > 1 { // their sites may have the same paths
		d.labels.Features = "(host)=" + url.QueryEscape(sent.Host)
	}
	return d
}

// with returns the context for the gate. A second call keeps the first one's target.
func (d description) with(ctx context.Context, body httpwork.Body) context.Context {
	d.labels.Features = httpwork.Features(d.sent, d.labels.Features, body)
	ctx = d.class.With(ctx, d.labels)
	work.SetRoute(ctx, &d.route.allowed)
	return ctx
}
