package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/work"
)

const (
	maxRulesSize = 1 << 20
	maxTenant    = 256  // bytes of a header that tell tenants apart
	maxClass     = 256  // bytes that a gate keeps of a name
	maxShared    = 1000 // routes of one pattern
)

// rules are what the YAML file says. They never change once read.
type rules struct {
	routes       httpwork.Routes
	listed       []httpwork.Route // in the file's order
	tenantHeader string
	quotas       map[string]int  // the routes' limits, by quotaOf
	given        map[key]rawNode // the keys at the top, for override
	warnings     []string        // mistakes that a stored file may have, so only a check fails on them
}

func (rs *rules) tenant(r *http.Request, route httpwork.Route) string {
	if route.Tenant != "" || rs.tenantHeader == "" {
		return route.Tenant
	}
	tenant := r.Header.Get(rs.tenantHeader)
	if rs.tenantHeader == "Host" { // which net/http keeps apart
		tenant = strings.ToLower(r.Host)
	}
	return tenant[:min(len(tenant), maxTenant)]
}

// The file's shape. Its scalars check themselves, to give their line.
type (
	rulesFile struct {
		Routes       map[pattern]routeList `yaml:"routes"`
		TenantHeader headerName            `yaml:"tenant_header"`
		Flags        map[string]rawNode    `yaml:",inline"`
	}
	// A routeList is the routes of one pattern: a list, or one route alone.
	routeList []routeRule
	routeRule struct {
		Query   queryRule  `yaml:"query"`
		Headers headerRule `yaml:"headers"`
		Class   className  `yaml:"class"`
		Target  target     `yaml:"target"`
		Weight  weight     `yaml:"weight"`
		Tenant  string     `yaml:"tenant"`
		Bypass  bool       `yaml:"bypass"`
		Limit   routeLimit `yaml:"limit"`
		MaxWait maxWait    `yaml:"max_wait"`
		line    int
	}
	pattern struct {
		text string
		line int
	}
	target     time.Duration
	weight     float64
	headerName string
	className  string
	routeLimit int
	maxWait    time.Duration
)

func badValue(n *yaml.Node, what, want string) error { return badText(n.Line, what, n.Value, want) }

// badText is a TypeError so that decoding goes on, and reports every fault.
func badText(line int, what, text, want string) error {
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %s %q: want %s", line, what, text, want)}}
}

// A rawNode is a value that is not yet decoded.
type rawNode struct{ *yaml.Node }

func (r *rawNode) UnmarshalYAML(n *yaml.Node) error {
	r.Node = n
	return nil
}

// UnmarshalYAML has the older form, because a Node's Decode would accept unknown keys.
func (l *routeList) UnmarshalYAML(decode func(any) error) error {
	var n rawNode
	if err := decode(&n); err != nil {
		return err
	}
	if n.Kind != yaml.SequenceNode {
		*l = routeList{{line: n.Line}}
		return decode(&(*l)[0])
	}
	if len(n.Content) > maxShared {
		return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: a pattern may have at most %d routes", n.Line, maxShared)}}
	}
	var rules []*routeRule // nil for a bare dash
	if err := decode(&rules); err != nil {
		return err
	}
	for i, r := range rules {
		r = cmp.Or(r, new(routeRule))
		r.line = n.Content[i].Line
		*l = append(*l, *r)
	}
	return nil
}

// routes returns the list's routes, and a fault for each that could never apply. It adds their limits to quotas.
func (l routeList) routes(pattern string, quotas map[string]int) (routes []httpwork.Route, faults []string) {
	if len(l) == 0 {
		l = routeList{{}}
	}
	for _, r := range l {
		when := slices.Concat(httpwork.Conditions(r.Query), httpwork.Conditions(r.Headers))
		if i := slices.IndexFunc(routes, func(earlier httpwork.Route) bool { return earlier.When.Cover(when) }); i >= 0 {
			fix := "put the narrower one first"
			if when.Cover(routes[i].When) {
				fix = "they have the same conditions, so make them one"
			}
			faults = append(faults, fmt.Sprintf("line %d: this route of %q can never apply, as the one on line %d takes all its requests: %s", r.line, pattern, l[i].line, fix))
		}
		var limits *work.Route
		if r.Limit > 0 || r.MaxWait > 0 {
			limits = &work.Route{MaxWait: time.Duration(r.MaxWait)}
		}
		if r.Limit > 0 {
			limits.Quota = quotaOf(pattern, when)
			quotas[limits.Quota] = int(r.Limit)
		}
		if r.Bypass && limits != nil {
			faults = append(faults, fmt.Sprintf("line %d: this route of %q is bypassed, so it can have no limit or max_wait", r.line, pattern))
		}
		routes = append(routes, httpwork.Route{
			Pattern: pattern, When: when, Class: string(r.Class), Limits: limits,
			Within: time.Duration(r.Target), Weight: float64(r.Weight), Tenant: r.Tenant, Bypass: r.Bypass,
		})
	}
	return routes, faults
}

func (c *className) UnmarshalYAML(n *yaml.Node) error {
	name := strings.TrimSpace(n.Value)
	// Names that look alike must be one class, whichever spaces they were typed with.
	if *c = className(strings.Join(strings.Fields(name), " ")); *c == "" || len(*c) > maxClass || strings.ContainsFunc(name, unicode.IsControl) {
		return badValue(n, "class", fmt.Sprintf("a name on one line, of up to %d bytes", maxClass))
	}
	return nil
}

func (p *pattern) UnmarshalYAML(n *yaml.Node) error {
	*p = pattern{strings.TrimSpace(n.Value), n.Line}
	if !httpwork.IsPattern(p.text) {
		return badValue(n, "route", httpwork.PatternForm)
	}
	return nil
}

func (t *target) UnmarshalYAML(n *yaml.Node) error {
	d, err := time.ParseDuration(strings.ReplaceAll(n.Value, " ", ""))
	if *t = target(d); err != nil || d <= 0 {
		return badValue(n, "target", "a time above zero with its unit, such as 250ms or 1.5s")
	}
	return nil
}

func (w *weight) UnmarshalYAML(n *yaml.Node) error {
	f, err := strconv.ParseFloat(n.Value, 64)
	if *w = weight(f); err != nil || !(f > 0) || math.IsInf(f, 0) {
		return badValue(n, "weight", "a number above zero, such as 2 or 0.5")
	}
	return nil
}

func (h *headerName) UnmarshalYAML(n *yaml.Node) error {
	if *h = headerName(http.CanonicalHeaderKey(n.Value)); !httpguts.ValidHeaderFieldName(n.Value) {
		return badValue(n, "tenant_header", "the name of a header, such as X-Tenant")
	}
	return nil
}

func (l *routeLimit) UnmarshalYAML(n *yaml.Node) error {
	count, err := parseCount(n.Value)
	if *l = routeLimit(count); err != nil || count == 0 {
		return badValue(n, "limit", "a whole number above zero, in digits alone")
	}
	return nil
}

func (w *maxWait) UnmarshalYAML(n *yaml.Node) error {
	d, err := parseTime(n.Value)
	if *w = maxWait(d); err != nil {
		return badValue(n, "max_wait", strings.TrimPrefix(err.Error(), "want "))
	}
	return nil
}

func readRules(path string) (*rules, error) {
	text, err := readAtMost(path, maxRulesSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, serving.Cause(err))
	}
	rs, faults := parseRules(text)
	if faults != nil {
		return nil, faultsIn(path, faults)
	}
	return rs, nil
}

func faultsIn(path string, faults []string) error {
	return errors.New(path + ": " + strings.Join(faults, "\n"+path+": "))
}

func readAtMost(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("it is larger than %d bytes", limit)
	}
	return text, err
}

func parseRules(text []byte) (_ *rules, faults []string) {
	var file rulesFile
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	rs := &rules{quotas: map[string]int{}}
	if yaml.Unmarshal(text, &rs.given) == nil { // this has the keys' lines; the decoder will give any error again
		_, faults = override(new(Config), rs.given)
	}
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return nil, append(faults, explain(err)...)
	}
	for {
		var more yaml.Node
		if err := decoder.Decode(&more); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, explain(err)
		} else if more.Content[0].Tag != "!!null" {
			return nil, []string{fmt.Sprintf("line %d: a second document begins, and the file may hold only one", more.Line)}
		}
	}

	rs.tenantHeader = string(file.TenantHeader)
	for _, p := range slices.SortedFunc(maps.Keys(file.Routes), func(a, b pattern) int { return cmp.Compare(a.line, b.line) }) {
		routes, hidden := file.Routes[p].routes(p.text, rs.quotas)
		rs.listed, faults = append(rs.listed, routes...), append(faults, hidden...)
		if httpwork.HasForeignWildcard(p.text) {
			rs.warnings = append(rs.warnings, fmt.Sprintf("line %d: route %q matches only that very path: write a wildcard as {id}", p.line, p.text))
		}
		if err := rs.routes.AddStored(routes...); err != nil {
			faults = append(faults, fmt.Sprintf("line %d: %v", p.line, err))
		}
	}
	return rs, faults
}

// plainWords takes Go's types out of the decoder's messages.
var plainWords = []struct {
	theirs *regexp.Regexp
	ours   string
}{
	{regexp.MustCompile(`(?s)field (.*) not found in type proxy.routeRule`), `unknown key "$1": want target, weight, tenant, limit, max_wait, bypass, class, query or headers`},
	{regexp.MustCompile(`(mapping key "[^"]*/[^"]*" already defined at line \d+)`), `$1: write the routes of one pattern as a list under it`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into proxy.fieldName`), `want the name of one parameter or header`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into proxy.rulesFile`), `want keys with values, such as "routes:", and a plain space after each colon`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into map.*`), `want a pattern as the key of each route, with no dash, as in "GET /search:"`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into proxy.routeRule`), `want a route's settings, as in "target: 100ms"`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into bool`), `bypass: want true or false`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into string`), `tenant: want one name`},
	{regexp.MustCompile(`found character that cannot start any token`), `found a character that YAML forbids there, such as a tab or a backquote`},
	{regexp.MustCompile(`mapping values are not allowed in this context`), `a key is out of place: check the indentation, and that a plain space follows each colon`},
	{regexp.MustCompile(`block sequence entries are not allowed in this context`), `a dash is out of place: begin a list on the next line, and write standard output as "-"`},
	{regexp.MustCompile(`could not find expected ':'`), `want a key, a colon and a plain space`},
	{regexp.MustCompile(`^yaml: `), ``},
}

func explain(err error) []string {
	faults := []string{err.Error()}
	if typeError, ok := errors.AsType[*yaml.TypeError](err); ok {
		faults = typeError.Errors
	}
	for i := range faults {
		for _, words := range plainWords {
			faults[i] = words.theirs.ReplaceAllString(faults[i], words.ours)
		}
	}
	return faults
}
