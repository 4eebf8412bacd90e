package httpwork

import (
	"context"
	"net/http"
	"strings"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/pathclass"
	"github.com/waggle/waggle/internal/work"
)

// Classes names requests by method and route. The zero value is ready to use.
type Classes struct{ learned pathclass.Classifier }

// A Class is one request's class. If Name was learned, it may hold someone's name, and is not for showing.
type Class struct {
	Name string

	learned *pathclass.Classifier // nil if a programmer wrote the name
	path    string
	visitor pathclass.Visitor
}

// With is waggle.With for work of this class. It also tells the gate how to show the name.
func (c Class) With(ctx context.Context, w waggle.Work) context.Context {
	w.Class = c.Name
	if ctx = waggle.With(ctx, w); c.learned != nil {
		work.SetMasker(ctx, c.learned)
	}
	return ctx
}

// Answered takes the status of the response, or zero if there was none. Only paths that
// the application serves are evidence of its routes, so a scanner's probes hide none.
func (c Class) Answered(status int) {
	if c.learned != nil && (status > 0 && status < http.StatusBadRequest || status == http.StatusInternalServerError) {
		c.learned.Answered(c.Name, c.path, c.visitor)
	}
}

// Of returns the class of r, given the patterns that matched it, best first.
// If none is one route, the route is learned from the paths seen.
func (cs *Classes) Of(r *http.Request, patterns ...string) Class {
	for _, pattern := range patterns {
		if !isOneRoute(pattern) {
			continue
		}
		if i := strings.IndexAny(pattern, " \t"); i >= 0 {
			if pattern[:i] == r.Method {
				return Class{Name: pattern}
			}
			pattern = strings.TrimLeft(pattern[i:], " \t")
		}
		return RouteClass(r.Method, pattern)
	}
	path := r.URL.EscapedPath()
	return Class{cs.learned.Class(pathclass.KnownMethod(r.Method), path), &cs.learned, path, visitorOf(r)}
}

// RouteClass returns the class of a route that a programmer wrote.
func RouteClass(method, pattern string) Class {
	return Class{Name: pathclass.KnownMethod(method) + " " + pattern}
}

// isOneRoute reports whether pattern is not a subtree, where a whole router may
// be mounted. A ServeMux ends those in a slash, and chi in a star.
func isOneRoute(pattern string) bool {
	return pattern != "" && !strings.HasSuffix(pattern, "/") && !strings.HasSuffix(pattern, "*")
}
