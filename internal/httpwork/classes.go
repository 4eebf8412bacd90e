package httpwork

import (
	"net/http"
	"strings"

	"github.com/waggle/waggle/internal/pathclass"
)

// Classes names requests by method and route. The zero value is ready to use.
type Classes struct{ learned pathclass.Classifier }

// Name returns the class of r, given the patterns that matched it, best first.
// If none is one route, the route is learned from the paths seen.
func (cs *Classes) Name(r *http.Request, patterns ...string) string {
	for _, pattern := range patterns {
		if !isOneRoute(pattern) {
			continue
		}
		if i := strings.IndexAny(pattern, " \t"); i >= 0 {
			if pattern[:i] == r.Method {
				return pattern
			}
			pattern = strings.TrimLeft(pattern[i:], " \t")
		}
		return knownMethod(r.Method) + " " + pattern
	}
	return cs.learned.Class(knownMethod(r.Method), r.URL.EscapedPath())
}

// isOneRoute reports whether pattern is not a subtree, where a whole router may
// be mounted. A ServeMux ends those in a slash, and chi in a star.
func isOneRoute(pattern string) bool {
	return pattern != "" && !strings.HasSuffix(pattern, "/") && !strings.HasSuffix(pattern, "*")
}

// knownMethod keeps clients from making classes by making up methods.
func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodOptions, http.MethodConnect, http.MethodTrace:
		return method
	}
	return "OTHER"
}
