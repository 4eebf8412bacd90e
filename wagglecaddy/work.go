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
func asSent(r *http.Request) http.Request {
	sent := *r
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		sent.URL = original.URL
	}
	return sent
}

// A description is what the gate is told of a request.
type description struct {
	sent  *http.Request
	route *Route
	class httpwork.Class
	work  context.Context // the request's, with its labels
}

func (h *Handler) describe(sent *http.Request, route *Route, to *backend) description {
	d := description{sent: sent, route: route, class: httpwork.Class{Name: route.Class}}
	if route.Class == "" {
		d.class = to.classes.Of(sent)
	}
	labels := waggle.Work{Within: time.Duration(cmp.Or(route.Target, h.Target)), Weight: route.Weight}
	if h.Tenant != "" {
		labels.Tenant = sent.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(h.Tenant, "")
	}
	d.work = d.class.With(sent.Context(), labels) // before any wait for the body, as the target counts from here
	return d
}

// with returns the context for the gate. The host is a feature because sites can share a back end.
func (d description) with(body httpwork.Body) context.Context {
	features := httpwork.Features(d.sent, "(host)="+url.QueryEscape(d.sent.Host), body)
	ctx := d.class.With(d.work, waggle.Work{Features: features})
	work.SetRoute(ctx, &d.route.allowed)
	return ctx
}
