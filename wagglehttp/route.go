package wagglehttp

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/pathclass"
)

// routes finds the class and the target of a request.
type routes struct {
	targets *http.ServeMux // of *target; nil for none
	learned pathclass.Classifier
}

// A target is one entry of Config.Targets. It is a handler only so that a
// ServeMux will find it.
type target struct {
	http.Handler
	pattern string
	within  time.Duration
}

func newTargets(targets map[string]time.Duration) (*http.ServeMux, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	mux := http.NewServeMux()
	var faults []error
	for _, pattern := range slices.Sorted(maps.Keys(targets)) {
		if err := addTarget(mux, &target{pattern: pattern, within: targets[pattern]}); err != nil {
			faults = append(faults, fmt.Errorf("wagglehttp: Config.Targets[%q]: %w", pattern, err))
		}
	}
	return mux, errors.Join(faults...)
}

func addTarget(mux *http.ServeMux, t *target) (err error) {
	if t.within <= 0 {
		return fmt.Errorf("%v is not positive", t.within)
	}
	defer func() {
		if fault := recover(); fault != nil { // a ServeMux has no other way to report one
			err = fmt.Errorf("%v", fault)
		}
	}()
	mux.Handle(t.pattern, t)
	return nil
}

// target returns the target that matches r, or the zero one.
func (rs *routes) target(r *http.Request) target {
	if rs.targets != nil {
		h, _ := rs.targets.Handler(r)
		if t, ok := h.(*target); ok {
			return *t
		}
	}
	return target{}
}

// A mux's redirect comes with the pattern of the route that it leads to, whose
// length it must not teach, or for CONNECT with a path of the client's choosing.
var redirect = reflect.TypeOf(http.RedirectHandler("/", http.StatusTemporaryRedirect))

// patternOf returns the pattern of the innermost mux that can be seen to route
// r, before or after the gate, or "" if there is none. If a mux after the gate
// will answer r itself, with a redirect, a 404 or a 405, routed is false.
func patternOf(next http.Handler, r *http.Request) (pattern string, routed bool) {
	pattern = r.Pattern
	for {
		switch h := next.(type) {
		case *http.ServeMux:
			if next, pattern = h.Handler(r); pattern == "" || reflect.TypeOf(next) == redirect {
				return "", false
			}
		case *handler:
			next = h.next
		default:
			return pattern, true
		}
	}
}

// class names r by its method and route, given the patterns that matched it in
// a mux and among the targets.
func (rs *routes) class(r *http.Request, pattern, targeted string) string {
	switch {
	case isExact(pattern):
	case isExact(targeted): // names a route of a router that is out of sight
		pattern = targeted
	case pattern == "":
		return rs.learned.Class(knownMethod(r.Method), r.URL.EscapedPath())
	}
	if i := strings.IndexAny(pattern, " \t"); i >= 0 {
		if pattern[:i] == r.Method {
			return pattern
		}
		pattern = strings.TrimLeft(pattern[i:], " \t")
	}
	return knownMethod(r.Method) + " " + pattern
}

// isExact reports whether pattern is one route, and not a whole subtree.
func isExact(pattern string) bool {
	return pattern != "" && !strings.HasSuffix(pattern, "/") && !strings.HasSuffix(pattern, "...}")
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
