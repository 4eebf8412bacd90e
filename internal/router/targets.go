package router

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
)

// A Route is a pattern as its router reports it. An empty method stands for any.
type Route struct{ Method, Pattern string }

// A Syntax returns the route that a key of Targets names, or says why the router could have none such.
type Syntax func(key string) (Route, error)

var keyForm = regexp.MustCompile(`^(?:([A-Z-]+)\s+)?(/\S*)$`)

// ParseKey reads a pattern after an optional method.
func ParseKey(key string) (Route, error) {
	parts := keyForm.FindStringSubmatch(key)
	if parts == nil {
		return Route{}, errors.New("want a route that begins with a slash, after any method in capitals")
	}
	return Route{Method: parts[1], Pattern: parts[2]}, nil
}

// Colons is the Syntax of Gin and Echo.
func Colons(key string) (Route, error) {
	if strings.Contains(key, "/{") || httpwork.HasForeignWildcard(key) {
		return Route{}, errors.New("write a parameter as the router does, as in /users/:id")
	}
	return ParseKey(key)
}

// targets are found by the router's pattern and not by the path, so they apply to just what the router matches.
type targets map[key]target

type target struct {
	within time.Duration
	text   string // its key as the user wrote it
}

type key struct {
	method  string // empty for any
	pattern string
	subtree bool // it stands for the pattern and all below it
}

// covers reports whether k applies to the route. Middleware may serve HEAD with the route for GET.
func (k key) covers(r Route) bool {
	method := k.method == "" || r.Method == "" || k.method == r.Method || k.method == http.MethodHead && r.Method == http.MethodGet
	return method && (k.pattern == r.Pattern || k.subtree && strings.HasPrefix(r.Pattern, k.pattern+"/"))
}

func newTargets(pkg string, syntax Syntax, given map[string]time.Duration) (targets, error) {
	t := targets{}
	var faults []error
	for _, text := range slices.Sorted(maps.Keys(given)) {
		if err := t.add(syntax, text, given[text]); err != nil {
			faults = append(faults, fmt.Errorf("%s: Config.Targets[%q]: %w", pkg, text, err))
		}
	}
	return t, errors.Join(faults...)
}

func (t targets) add(syntax Syntax, text string, within time.Duration) error {
	route, err := syntax(text)
	if err != nil {
		return err
	}
	k := key{method: route.Method}
	k.pattern, k.subtree = strings.CutSuffix(route.Pattern, "/*")
	switch {
	case within <= 0:
		return fmt.Errorf("%v is not positive", within)
	case t[k].within != 0:
		return errors.New("another key names the same route")
	}
	t[k] = target{within, text}
	return nil
}

// find returns the target of the pattern itself, or else of the smallest subtree that holds it.
func (t targets) find(method, pattern string) httpwork.Route {
	if len(t) == 0 {
		return httpwork.Route{}
	}
	if within := t.get(method, pattern, false); within != 0 {
		return httpwork.Route{Pattern: pattern, Within: within}
	}
	for end := len(pattern); end >= 0; end = strings.LastIndexByte(pattern[:end], '/') {
		if within := t.get(method, pattern[:end], true); within != 0 {
			return httpwork.Route{Within: within}
		}
	}
	return httpwork.Route{}
}

func (t targets) get(method, pattern string, subtree bool) time.Duration {
	return cmp.Or(t[key{method, pattern, subtree}].within, t[key{"", pattern, subtree}].within)
}

// unused returns the keys that apply to none of the routes.
func (t targets) unused(routes []Route) (keys []string) {
	for k, target := range t {
		if !slices.ContainsFunc(routes, k.covers) {
			keys = append(keys, target.text)
		}
	}
	slices.Sort(keys)
	return keys
}
