package proxy

import (
	"fmt"
	"io"
	"net/http/httptest"
	"strings"
	"testing"
)

const conditionRules = "testdata/rules-conditions.yaml"

func TestRoutesMatchOnQueryAndHeaders(t *testing.T) {
	rs := must(readRules(conditionRules))
	for _, c := range []struct{ query, client, want string }{
		{"page=01&action=info", "", "first history"},
		{"action=%68istory&page=1", "", "history"},
		{"action=history&search=a", "mobile app", "history"},
		{"search", "mobile app", "mobile search"},
		{"search=a", "Mobile App", "client"},
		{"title=Caf%C3%A9+au+lait", "", "coffee"},
		{"action=history&action=view", "", "rest"},
		{"", "", "rest"},
	} {
		r := httptest.NewRequestWithContext(t.Context(), "GET", "/index.php?"+c.query, nil)
		if c.client != "" {
			r.Header.Set("X-Client", c.client)
		}
		if got := rs.routes.Match(r).Class; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	var printed strings.Builder
	must(0, PrintRules(&printed, Config{Rules: conditionRules}))
	wantIn(t, strings.Join(strings.Fields(printed.String()), " "), `| history | query action in ["history" "info"] |`, "header X-Client is present")
}

func TestOddConditionsCanBeSaidPlainly(t *testing.T) {
	rs := must(readRules(writeFile(t, "routes:\n  /a:\n    query: {a: '%41', b: , c: \"\\u00a0\", d: 'null', e: }\n    class: two\u00a0words")))
	r := httptest.NewRequestWithContext(t.Context(), "GET", "/a?a=%2541&b=1&c=%C2%A0&d=null&e", nil)
	if got := rs.routes.Match(r).Class; got != "two words" {
		t.Errorf("got %q", got)
	}
}

func TestRouteNamesItsClass(t *testing.T) {
	f := start(t, Config{Rules: conditionRules}, app(t, ok))
	f.get("/index.php?action=history").want(t, 200, "ok")
	f.awaitFinished(1)
	if n := f.samples("history"); n != 1 {
		t.Errorf("got %d samples", n)
	}
}

func TestBadConditionsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"- query: {a: 1}\n    - query: {a: [1]}":       `line 4: this route of "/a" can never apply, as the one on line 3 takes all its requests: they have the same`,
		"- query: {a: }\n    - query: {a: 1, b: 2}":    "line 3 takes all its requests: put the narrower one first",
		"-\n    - headers: {A: b}":                     "line 4: this route",
		"- qeury: {a: 1}":                              `line 3: unknown key "qeury"`,
		"- 1s":                                         "line 3: want a route's settings",
		"query: a=1":                                   `line 3: query "a=1": want parameters`,
		"query: {a=1}":                                 `line 3: query "a=1": want parameters`,
		"query: {a: b\u00a0c}":                         "a plain space in place of the no-break",
		"headers: {a: [b, c\u00a0d]}":                  "line 3: headers",
		"query: {a%5B%5D: 1}":                          "with its % escapes undone",
		"query: {a: edit, history}":                    `line 3: query "history": want brackets`,
		"query: {a: []}":                               "line 3: value",
		"query: {a: {b: c}}":                           "line 3: value",
		"headers: {X Y: z}":                            `line 3: headers "X Y"`,
		"headers: {host: z}":                           "want the host in the pattern",
		"headers: {a: 1, A: 2}":                        "want each header once",
		"class: [a]":                                   "line 3: class",
		"class: a\n  /a:":                              "as a list under it",
		strings.Repeat("-\n    ", maxShared+1) + "# .": "at most 1000 routes",
	} {
		wantIn(t, fmt.Sprint(PrintRules(io.Discard, Config{Rules: writeFile(t, "routes:\n  /a:\n    "+text)})), want)
	}
	many := []byte("routes:\n")
	for n := range 257 {
		many = fmt.Appendf(many, "  /%d: {query: {a: b}}\n", n)
	}
	wantIn(t, fmt.Sprint(PrintRules(io.Discard, Config{Rules: writeFile(t, string(many))})), "line 258: more than 256 patterns")
}
