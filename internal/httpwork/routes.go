// Package httpwork reads an HTTP request as work, for the handler and the proxy alike.
package httpwork

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/work"
)

// A Route is what the user says of the requests that match a pattern.
type Route struct {
	Pattern string // as for http.ServeMux
	When    Conditions
	Class   string
	Within  time.Duration
	Weight  float64
	Tenant  string
	Limits  *work.Route // nil for none
	Bypass  bool
	Probe   bool // the request is a health probe, which skips the gate if [Probes] has room
}

// Routes finds the most specific route of a request. The zero value has none.
type Routes struct {
	mux     *http.ServeMux
	entries []*entry
	partial int // how many of them have a fallback
}

// maxPartial bounds the patterns whose routes all have conditions, as each needs a mux of its own.
const maxPartial = 256

// An entry is a handler only so that a ServeMux will find it.
type entry struct {
	http.Handler
	routes   []Route        // of one pattern; the first whose conditions hold applies
	fallback func() *Routes // the other patterns, for when none does
}

// PatternForm describes what [IsPattern] accepts.
const PatternForm = "a pattern such as GET /users/{id}, or /reports/ for all below it"

var patternForm = regexp.MustCompile(`^([A-Z-]+\s+)?([a-z0-9-]+(\.[a-z0-9-]+)+|localhost)?/[^\s*?]*$`)

// IsPattern reports whether text is a pattern that a user can have meant. It refuses
// some that a ServeMux takes literally: a method in small letters, a path without
// its first slash, a query, and /:id.
func IsPattern(text string) bool {
	return patternForm.MatchString(text) && !strings.Contains(text, "/:")
}

var bracketed = regexp.MustCompile(`<[^/]*>|/\[[^/]*\]`)

// HasForeignWildcard reports whether a pattern has /<int:id> or /[id], which are
// wildcards to other routers, and match only themselves here.
func HasForeignWildcard(pattern string) bool { return bracketed.MatchString(pattern) }

// registeredAt is where in our source a ServeMux says that a pattern came from.
var registeredAt = regexp.MustCompile(` \(registered at .*?:\d+\)`)

// Add adds a route, unless its pattern is bad or conflicts with another.
func (rs *Routes) Add(route Route) error {
	if HasForeignWildcard(route.Pattern) {
		return errors.New("want " + PatternForm)
	}
	return rs.AddStored(route)
}

// AddStored is Add for all the stored routes of one pattern, in which a foreign wildcard is a literal path.
func (rs *Routes) AddStored(routes ...Route) (err error) {
	if !IsPattern(routes[0].Pattern) {
		return errors.New("want " + PatternForm)
	}
	e := &entry{routes: routes}
	if len(routes[len(routes)-1].When) > 0 {
		if rs.partial++; rs.partial > maxPartial {
			return fmt.Errorf("more than %d patterns have only routes with conditions: end their lists with a route that has none", maxPartial)
		}
		e.fallback = sync.OnceValue(func() *Routes { return rs.without(e) })
	}
	if rs.mux == nil {
		rs.mux = http.NewServeMux()
	}
	defer func() {
		if fault := recover(); fault != nil { // a ServeMux has no other way to report one
			err = fmt.Errorf("%s", registeredAt.ReplaceAllString(fmt.Sprint(fault), ""))
		}
	}()
	rs.mux.Handle(routes[0].Pattern, e)
	rs.entries = append(rs.entries, e)
	return nil
}

// without is needed because a ServeMux tells only its best match.
func (rs *Routes) without(left *entry) *Routes {
	others := new(Routes)
	for _, e := range rs.entries {
		if e != left {
			_ = others.AddStored(e.routes...) // they were accepted together before
		}
	}
	return others
}

func (rs *Routes) find(r *http.Request) Route {
	var query url.Values
	for rs.mux != nil {
		h, _ := rs.mux.Handler(r)
		e, ok := h.(*entry)
		if !ok {
			break
		}
		if i := slices.IndexFunc(e.routes, func(route Route) bool { return route.When.hold(r, &query) }); i >= 0 {
			return e.routes[i]
		}
		rs = e.fallback()
	}
	return Route{}
}

// Match returns the route of r, or the zero one.
func (rs *Routes) Match(r *http.Request) Route { return rs.find(r).MarkProbe(r) }

// MarkProbe returns the route of r, with Probe set if r is a health probe. A path
// that the route's pattern spells out is none.
func (route Route) MarkProbe(r *http.Request) Route {
	if isProbe(r) && !strings.HasSuffix(route.Pattern, r.URL.Path) {
		route.Probe = true
		// A watch does no work, and would keep its place among the probes for ever.
		route.Bypass = route.Bypass || r.URL.Path == grpcWatch
	}
	return route
}
