package wagglecaddy

// A handler cannot ask Caddy where a request is going. So this file reads the routes
// that follow a handler, and changes none of them.

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// destinations are where the requests that pass a handler may end.
type destinations struct {
	proxies []proxy
	files   *fileserver.MatchFile // finds what a file_server has; nil if none follows
}

// A proxy is a reverse_proxy, and the way to it.
type proxy struct {
	way
	upstreams string
	backend   *backend
}

// A way is the matchers that a request must pass.
type way struct {
	certain   []caddyhttp.MatcherSets // these see the request as our handler does
	uncertain []caddyhttp.MatcherSets // these see it after a rewrite, as php_fastcgi's *.php does
	changed   bool                    // further matchers are uncertain
}

func (w way) through(matchers caddyhttp.MatcherSets) way {
	switch {
	case len(matchers) == 0:
	case w.changed:
		w.uncertain = append(slices.Clip(w.uncertain), matchers)
	default:
		w.certain = append(slices.Clip(w.certain), matchers)
	}
	return w
}

// passes leaves a matcher's error to its own route, which reports it.
func passes(r *http.Request, all []caddyhttp.MatcherSets) bool {
	return !slices.ContainsFunc(all, func(matchers caddyhttp.MatcherSets) bool {
		matched, err := matchers.AnyMatchWithError(r)
		return !matched || err != nil
	})
}

// of returns the back end that r is going to, or nil. A request that may yet be
// rewritten for a proxy counts as going there, unless it names a file to serve.
func (d *destinations) of(r *http.Request) *backend {
	for _, p := range d.proxies {
		if passes(r, p.certain) && (passes(r, p.uncertain) || !d.isFile(r)) {
			return p.backend
		}
	}
	return nil
}

// isFile looks only for names with an extension, which saves most pages a system call.
func (d *destinations) isFile(r *http.Request) bool {
	if d.files == nil || path.Ext(r.URL.Path) == "" {
		return false
	}
	found, _ := d.files.MatchWithError(r) // only a try_files that ends in a status has errors
	return found
}

// follow adds what the routes lead to. It reports whether every request ends in them.
func (d *destinations) follow(routes caddyhttp.RouteList, outer way) (ends bool) {
	for _, route := range routes {
		inner := outer.through(route.MatcherSets)
		for _, handler := range route.Handlers {
			ends := d.add(handler, &inner)
			if ends && len(route.MatcherSets) == 0 {
				return true
			} else if ends {
				break
			}
		}
		outer.changed = inner.changed
	}
	return false
}

// add reports whether the handler ends every request that reaches it.
func (d *destinations) add(handler caddyhttp.MiddlewareHandler, at *way) (ends bool) {
	switch handler := handler.(type) {
	case *Handler:
		return false
	case *caddyhttp.StaticResponse:
		return handler.StatusCode != "103" // early hints go on to the next handler
	case *caddyhttp.Subroute:
		return d.follow(handler.Routes, *at)
	case *fileserver.FileServer:
		if d.files == nil {
			d.files = &fileserver.MatchFile{Root: handler.Root, FileSystem: handler.FileSystem}
		}
		return !handler.PassThru
	case *reverseproxy.Handler:
		if !isForwardAuth(handler) {
			d.proxies = append(d.proxies, proxy{way: *at, upstreams: upstreamsOf(handler)})
			return true
		}
	}
	at.changed = true
	return false
}

// isForwardAuth knows what that directive expands to: a proxy that only asks whether a request may go on.
func isForwardAuth(h *reverseproxy.Handler) bool {
	return h.Rewrite != nil && h.Rewrite.Method == http.MethodGet && len(h.HandleResponse) > 0
}

func upstreamsOf(h *reverseproxy.Handler) string {
	var names []string
	for _, upstream := range h.Upstreams {
		names = append(names, upstream.Dial)
	}
	if source, ok := h.DynamicUpstreams.(fmt.Stringer); ok {
		names = append(names, source.String())
	} else if h.DynamicUpstreams != nil {
		names = append(names, caddy.GetModuleName(h.DynamicUpstreams))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// places holds the routes that follow each of our handlers in its own list.
type places map[*Handler]caddyhttp.RouteList

func placesIn(web *caddyhttp.App) places {
	found := places{}
	for _, server := range web.Servers {
		found.search(server.Routes)
		found.search(errorRoutes(server.Errors))
		for _, named := range server.NamedRoutes {
			found.search(caddyhttp.RouteList{*named})
		}
	}
	return found
}

func (p places) search(routes caddyhttp.RouteList) {
	for i, route := range routes {
		for j, handler := range route.Handlers {
			switch handler := handler.(type) {
			case *caddyhttp.Subroute:
				p.search(handler.Routes)
				p.search(errorRoutes(handler.Errors))
			case *Handler:
				p[handler] = slices.Concat(caddyhttp.RouteList{{Handlers: route.Handlers[j+1:]}}, routes[i+1:])
			}
		}
	}
}

func errorRoutes(c *caddyhttp.HTTPErrorConfig) caddyhttp.RouteList {
	if c == nil {
		return nil
	}
	return c.Routes
}
