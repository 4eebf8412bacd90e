package wagglehttp

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
)

func newRoutes(targets map[string]time.Duration) (httpwork.Routes, error) {
	var routes httpwork.Routes
	var faults []error
	for _, pattern := range slices.Sorted(maps.Keys(targets)) {
		within := targets[pattern]
		err := routes.Add(httpwork.Route{Pattern: pattern, Within: within})
		if within <= 0 {
			err = fmt.Errorf("%v is not positive", within)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("wagglehttp: Config.Targets[%q]: %w", pattern, err))
		}
	}
	return routes, errors.Join(faults...)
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
