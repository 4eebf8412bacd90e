package wagglechi

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/waggle/waggle/internal/router"
)

// patterns finds the pattern that chi will give a request. Middleware from Use
// runs before its router has looked, so the search is made here first.
type patterns struct {
	scratch sync.Pool           // of *chi.Context
	mounts  sync.Map            // from mount to chi.Routes, which is nil for a plain handler
	whole   router.Memo[string] // by the patterns that matched, joined
}

// A mount is the way from a top router to a handler: the patterns that matched, joined.
type mount struct {
	top      chi.Routes
	patterns string
}

// of returns the whole pattern of r, or "" if it has none.
func (p *patterns) of(r *http.Request) string {
	matched := chi.RouteContext(r.Context())
	if matched == nil || matched.Routes == nil {
		panic("wagglechi: the middleware is outside a chi router: add it with the router's Use")
	}
	routes, path := p.next(matched, r)
	if routes == nil {
		return p.join(matched)
	}
	search, _ := p.scratch.Get().(*chi.Context)
	if search == nil {
		search = chi.NewRouteContext()
	}
	defer p.scratch.Put(search)
	search.Reset()
	search.RoutePatterns = append(search.RoutePatterns, matched.RoutePatterns...)
	if !routes.Match(search, cmp.Or(matched.RouteMethod, r.Method), path) {
		return ""
	}
	return p.join(search)
}

// join is pattern, without its allocations.
func (p *patterns) join(matched *chi.Context) string {
	key := make([]byte, 0, 128)
	for _, part := range matched.RoutePatterns {
		key = append(key, part...)
	}
	whole, known := p.whole.Load(key)
	if !known {
		whole = pattern(matched)
		p.whole.Store(key, whole)
	}
	return whole
}

// pattern allows for older releases of chi, in which that of the root is empty.
func pattern(matched *chi.Context) string { return cmp.Or(matched.RoutePattern(), "/") }

// next returns the router that has yet to route r, and the path that it will go by.
// The router is nil if the pattern is already whole, or leads to a plain handler.
func (p *patterns) next(matched *chi.Context, r *http.Request) (_ chi.Routes, path string) {
	n := len(matched.RoutePatterns)
	if n == 0 {
		return matched.Routes, cmp.Or(matched.RoutePath, r.URL.RawPath, r.URL.Path, "/")
	}
	if !strings.HasSuffix(matched.RoutePatterns[n-1], "*") {
		return nil, ""
	}
	// On its way into a sub-router, chi moves the rest of the path from this parameter to
	// RoutePath. A group's middleware runs before that, and the sub-router's after.
	if rest := matched.URLParam("*"); rest != "" {
		return p.mounted(matched), "/" + rest
	}
	return p.mounted(matched), cmp.Or(matched.RoutePath, "/")
}

// mounted returns the router that the patterns so far lead to, or nil.
func (p *patterns) mounted(matched *chi.Context) chi.Routes {
	key := mount{matched.Routes, strings.Join(matched.RoutePatterns, " ")}
	known, ok := p.mounts.Load(key)
	if !ok {
		routes := matched.Routes
		for _, pattern := range matched.RoutePatterns {
			if routes = mountedAt(routes, pattern); routes == nil {
				break
			}
		}
		known, _ = p.mounts.LoadOrStore(key, routes)
	}
	routes, _ := known.(chi.Routes)
	return routes
}

// mountedAt returns the sub-router that pattern leads to. One at /api is reached by /api, /api/ and /api/*.
func mountedAt(parent chi.Routes, pattern string) chi.Routes {
	subtree := strings.TrimSuffix(strings.TrimSuffix(pattern, "*"), "/") + "/*"
	for _, route := range parent.Routes() {
		if route.Pattern == subtree {
			return route.SubRoutes
		}
	}
	return nil
}

// syntax is chi's [router.Syntax]. chi reports no pattern with a slash at its end.
func syntax(key string) (router.Route, error) {
	if strings.Contains(key, "/:") {
		return router.Route{}, errors.New("write a parameter as chi does, as in /users/{id}")
	}
	route, err := router.ParseKey(key)
	route.Pattern = cmp.Or(strings.TrimSuffix(route.Pattern, "/"), "/")
	return route, err
}

func routes(r *http.Request) (all []router.Route) {
	// Walk fails only if this function does.
	_ = chi.Walk(chi.RouteContext(r.Context()).Routes, func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		all = append(all, router.Route{Method: method, Pattern: pattern(&chi.Context{RoutePatterns: []string{route}})})
		return nil
	})
	return all
}
