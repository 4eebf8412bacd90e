package proxy

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/waggle/waggle/cmd/waggle/internal/accesslog"
)

const sampleRules = `# The shop.
tenant_header: x-tenant
routes:
  GET /search: &quick
    target: 100 ms
    weight: 2
  /users/{id}:
    <<: *quick
    tenant: staff
  /poll/: {bypass: yes}
  /named:
`

func TestRulesHoweverSaved(t *testing.T) {
	for name, text := range map[string]string{
		"clean":   sampleRules,
		"windows": "\ufeff" + strings.ReplaceAll(sampleRules, "\n", "\r\n"),
		"utf16":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleRules)),
		"marked":  "---\n" + sampleRules + "---\n",
	} {
		rs, err := readRules(writeFile(t, text))
		if err != nil {
			t.Fatal(name, err)
		}
		for path, want := range map[string]string{
			"/search": "100ms 2 acme false", "/users/7": "100ms 2 staff false", "/poll/x": "0s 0 acme true", "/": "0s 0 acme false",
		} {
			r := httptest.NewRequestWithContext(t.Context(), "GET", path, nil)
			r.Header.Set("X-Tenant", "acme")
			route := rs.routes.Match(r)
			if got := fmt.Sprintln(route.Within, route.Weight, rs.tenant(r, route), route.Bypass); got != want+"\n" {
				t.Errorf("%s: %s is %q, want %q", name, path, got, want)
			}
		}
	}
	must(readRules(writeFile(t, "")))
	must(readRules(writeFile(t, "routes:\n  /{$}:\n  /v1/jobs:cancel:\n  /odata/$metadata:\n  /wiki/Go_(game):\n  /items[0]:")))
}

func TestBadRulesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"rutes:":                                         `line 1: unknown key "rutes"`,
		"routes:\n  /a:\n    tagret: 1s":                 `line 3: unknown key "tagret"`,
		"routes:\n  /a:\n    target: 100":                `line 3: target "100": want a time`,
		"routes:\n  /a:\n    target: 0s":                 `line 3: target "0s"`,
		"routes:\n  /a:\n    weight: 1,5":                `line 3: weight "1,5"`,
		"routes:\n  /a:\n    weight: nan":                `line 3: weight "nan"`,
		"routes:\n  /a:\n    bypass: maybe":              "line 3: bypass: want true or false",
		"routes:\n  /a: 1s":                              "line 2: want a route's settings",
		"routes:\n  - /a":                                "line 2: want a pattern as the key",
		"routes:\n  get /a:":                             `line 2: route "get /a"`,
		"routes:\n  api/users:":                          `line 2: route "api/users"`,
		"routes:\n  /static/*:":                          `line 2: route "/static/*"`,
		"routes:\n  /users/:id:":                         `line 2: route "/users/:id"`,
		"routes:\n  /users/<int:id>:":                    `line 2: route "/users/<int:id>"`,
		"routes:\n  /posts/[id]:":                        `line 2: route "/posts/[id]"`,
		"routes:\n  /{a:":                                "line 2: parsing",
		"routes:\n  /a:\n  /a:":                          "line 3: mapping key",
		"routes:\n  /{a}/x:\n  /x/{b}:":                  `line 3: pattern "/x/{b}" conflicts with pattern "/{a}/x"`,
		"routes:\n\t/a:":                                 "line 2: found a character",
		"tenant_header: X Tenant":                        "line 1: tenant_header",
		"routes:\n---\nroutes:":                          "line 2: a second document",
		"shadow: maybe":                                  `line 1: shadow "maybe": want true or false`,
		"shadow:\u00a0true":                              "a plain space",
		"max-wait: 1s":                                   `line 1: unknown key "max-wait": write max_wait`,
		"\nmax_wait: 2":                                  `line 2: max_wait "2": want a time`,
		"limit: 1,000":                                   `line 1: limit "1,000": want a whole number`,
		"\naccess_log: -":                                `line 2: a dash is out of place`,
		"limit: [1]":                                     "want one value",
		"max_body: 1,5MB":                                `max_body "1,5MB": want a size`,
		"to:\n  - 8000\n  - ftp://a":                     `line 3: to "ftp://a": want http`,
		"health_path: healthz":                           "want a path",
		"limit: 2\nlevel: 3":                             "--level 3 is above --limit 2",
		"limit: 2\nlimit: 3":                             "line 2: mapping key",
		"listen: unix:/a\nreuse_port: true":              "needs a port",
		"routes:\n  /a:\n    limit: 0":                   `line 3: limit "0"`,
		"routes:\n  /a:\n    max_wait: 5":                `line 3: max_wait "5": want a time`,
		"routes:\n  /a:\n    max_wait: 1m":               "set max_wait for the other routes too",
		"routes:\n  /a:\n    limit: 1\n    bypass: true": "line 3: this route of \"/a\" is bypassed",
		"words":                                 "line 1: want keys",
		strings.Repeat("#\n", maxRulesSize/2+1): "larger than",
	} {
		wantIn(t, fmt.Sprint(PrintRules(io.Discard, Config{Rules: writeFile(t, text)})), "waggle.yaml: ", want)
	}
}

func TestStoredRulesOpenWholeThoughTheCheckFails(t *testing.T) {
	const file = "testdata/rules-v1.yaml"
	faults := []string{"line 7: route", "/users/<int:id>", "line 10: route", "/posts/[id]", "{id}"}
	wantIn(t, fmt.Sprint(PrintRules(io.Discard, Config{Rules: file})), faults...)

	var log strings.Builder
	f := start(t, Config{Rules: file, Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))}, app(t, ok))
	wantIn(t, log.String(), append(faults, "level=WARN")...)
	log.Reset()
	must(0, f.Reload(t.Context()))
	wantIn(t, log.String(), faults...)

	rs := f.settings.Load()
	for path, want := range map[string]string{
		"/search": "100ms 2  false", "/users/<int:id>": "2s 0 staff false", "/posts/[id]": "0s 0  true", "/users/7": "0s 0  false",
	} {
		route := rs.routes.Match(httptest.NewRequestWithContext(t.Context(), "GET", path, nil))
		if got := fmt.Sprintln(route.Within, route.Weight, route.Tenant, route.Bypass); got != want+"\n" {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
	if rs.tenantHeader != "X-Tenant" || !rs.Gate.Shadow {
		t.Errorf("read as %+v", rs)
	}
}

func TestReloadDropsNothing(t *testing.T) {
	c := limit(1)
	c.Rules = writeFile(t, "")
	f := start(t, c, app(t, ok))
	holder := f.occupy()
	waiter := f.background("GET", "/a", nil)
	f.awaitWaiting(1)

	must(0, f.reload("routes: {/a: {bypass: true}}"))
	f.get("/a").want(t, 200, "ok")
	wantIn(t, fmt.Sprint(f.reload("routes: {/a: {bypas: false}}")), "line 1: unknown key")
	f.get("/a").want(t, 200, "ok")

	holder.Leave()
	(<-waiter).want(t, 200, "ok")
}

func TestRulesSetTheOrder(t *testing.T) {
	c := limit(1)
	c.Rules = writeFile(t, "routes: {/later: {target: 1h}, /soon: {target: 1m}}")
	var turn atomic.Int32
	f := start(t, c, app(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, turn.Add(1)) }))
	holder := f.occupy()
	later := f.background("GET", "/later", nil)
	f.awaitWaiting(1)
	soon := f.background("GET", "/soon", nil)
	f.awaitWaiting(2)
	holder.Leave()
	(<-soon).want(t, 200, "1")
	(<-later).want(t, 200, "2")
}

func TestAccessLogKeepsItsFormat(t *testing.T) {
	c := Config{AccessLog: writeFile(t, "")}
	f := start(t, c, app(t, ok))
	f.get("/a", "X-Request-Id", "7").want(t, 200, "ok")
	must(0, f.stop())
	got := regexp.MustCompile(`\d+(\.\d+)*`).ReplaceAllString(string(must(os.ReadFile(c.AccessLog))), "N")
	const want = `{"start":"N-N-NTN:N:NZ","client":"N:N","method":"GET","host":"N:N","path":"/a","class":"GET /a","status":N,` +
		`"bytes":N,"upstream":"http://N:N","wait_ms":N,"upstream_time_ms":N,"request_time_ms":N,"request_id":"N"}` + "\n"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestReplayReadsTheTargetsAndWaitsOfTheAccessLog(t *testing.T) {
	c := limit(1)
	c.AccessLog, c.Rules = writeFile(t, ""), writeFile(t, "routes: {/a: {target: 250ms}}")
	f := start(t, c, app(t, ok))
	f.get("/b").want(t, 200, "ok")
	holder := f.occupy()
	waiter := f.background("GET", "/a", nil)
	f.awaitWaiting(1)
	time.Sleep(5 * time.Millisecond)
	holder.Leave()
	(<-waiter).want(t, 200, "ok")
	must(0, f.stop())
	r := must(accesslog.ReadFiles(t.Context(), []string{c.AccessLog}, nil, accesslog.Options{})).Requests
	if r[0].Target != 0 || r[1].Target.Duration() != 250*time.Millisecond || r[1].Wait.Duration() < 5*time.Millisecond {
		t.Errorf("got %+v", r)
	}
}

func TestReplayReadsTheAccessLog(t *testing.T) {
	c := Config{AccessLog: writeFile(t, "")}
	f := start(t, c, app(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(5 * time.Millisecond)
		streams(new(atomic.Int32))(w, r)
	}))
	began := time.Now()
	f.socket().Close()
	f.get("/healthz").want(t, 200, "")
	f.get("/users/1?token=secret").want(t, 200, "")
	rotated := c.AccessLog + ".1"
	must(0, os.Rename(c.AccessLog, rotated))
	must(0, f.Reload(t.Context()))
	f.get("/users/22").want(t, 200, "")
	f.do("POST", `/say/"hi"`, nil).want(t, 200, "")
	must(0, f.stop())

	log := must(accesslog.ReadFiles(t.Context(), []string{rotated, c.AccessLog}, nil, accesslog.Options{}))
	wantIn(t, fmt.Sprint(len(log.Requests), log.Classes, log.Notes), "3 [GET /users/{id} POST /say/{id}] []")
	for _, r := range log.Requests {
		if at := log.Origin.Add(r.Start); r.Duration < 5*time.Millisecond || r.Duration > patience || at.Before(began) || at.After(time.Now()) {
			t.Errorf("a request of 5 ms was read as %+v", r)
		}
	}
	if text := string(must(os.ReadFile(rotated))); strings.Contains(text, "secret") {
		t.Errorf("a query is in %s", text)
	}
}
