package httpwork

import (
	"net/http"
	"net/url"
	"slices"
)

// A Condition is what a route asks of one query parameter or header.
type Condition struct {
	Header bool
	Name   string   // canonical, if it is a header's
	Values []string // nil for any
}

// allows reports whether there are values, and all are wanted. Servers differ in which of several they take.
func (c Condition) allows(values []string) bool {
	return len(values) > 0 && (c.Values == nil || !slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(c.Values, v) }))
}

// Conditions must all hold.
type Conditions []Condition

// hold parses the query of r into query, if it is the first to need it.
func (cs Conditions) hold(r *http.Request, query *url.Values) bool {
	for _, c := range cs {
		values := map[string][]string(r.Header)
		if !c.Header {
			if *query == nil {
				*query = r.URL.Query()
			}
			values = *query
		}
		if !c.allows(values[c.Name]) {
			return false
		}
	}
	return true
}

// Cover reports whether cs hold for every request for which others do.
func (cs Conditions) Cover(others Conditions) bool {
	for _, c := range cs {
		if !slices.ContainsFunc(others, func(o Condition) bool {
			return o.Header == c.Header && o.Name == c.Name && (c.Values == nil || c.allows(o.Values))
		}) {
			return false
		}
	}
	return true
}
