package wagglehttp_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/wagglehttp"
)

// hide stands for middleware, or a router of another kind.
func hide(h http.Handler) http.Handler { return http.HandlerFunc(h.ServeHTTP) }

func TestClassIsMethodAndPattern(t *testing.T) {
	const route = "GET /api/users/{id}"
	type gate = *waggle.Gate
	for name, c := range map[string]struct {
		build func(gate) http.Handler
		want  string
	}{
		"around a mux": {func(g gate) http.Handler { return wagglehttp.Handler(g, muxOf(ok, route)) }, route},
		"inside a mux": {func(g gate) http.Handler { return muxOf(wagglehttp.Handler(g, ok), route) }, route},
		"no method":    {func(g gate) http.Handler { return wagglehttp.Handler(g, muxOf(ok, "/api/users/{id}")) }, route},
		"wildcard":     {func(g gate) http.Handler { return wagglehttp.Handler(g, muxOf(ok, "/api/{rest...}")) }, "GET /api/{rest...}"},
		"mounted behind middleware": {func(g gate) http.Handler {
			return wagglehttp.Handler(g, muxOf(hide(muxOf(ok, route)), "/api/"))
		}, route},
		"around nested muxes": {func(g gate) http.Handler {
			return wagglehttp.Handler(g, muxOf(muxOf(muxOf(ok, route), "/api/"), "/"))
		}, route},
		"between muxes": {func(g gate) http.Handler {
			return muxOf(http.StripPrefix("/api", wagglehttp.Handler(g, muxOf(ok, "GET /users/{id}"))), "/api/")
		}, "GET /users/{id}"},
		"wrapped twice": {func(g gate) http.Handler {
			return wagglehttp.Handler(g, muxOf(wagglehttp.Handler(g, muxOf(ok, route)), "/api/"))
		}, route},
		"hidden, with a target": {func(g gate) http.Handler {
			config := wagglehttp.Config{Targets: map[string]time.Duration{route: time.Second}}
			return config.Handler(g, muxOf(http.StripPrefix("/api", muxOf(ok, "/users/{id}")), "/api/"))
		}, route},
		"hidden": {func(g gate) http.Handler { return wagglehttp.Handler(g, hide(muxOf(ok, route))) }, route},
		"classified": {func(g gate) http.Handler {
			config := wagglehttp.Config{Classify: func(*http.Request) waggle.Work { return waggle.Work{Class: "user"} }}
			return config.Handler(g, muxOf(ok, route))
		}, "user"},
		"named by middleware": {func(g gate) http.Handler {
			gated := wagglehttp.Handler(g, muxOf(ok, route))
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				gated.ServeHTTP(w, r.WithContext(waggle.With(r.Context(), waggle.Work{Class: "user"})))
			})
		}, "user"},
	} {
		t.Run(name, func(t *testing.T) {
			g := waggle.NewGate(waggle.Config{Limit: 1})
			s := serve(t, c.build(g))
			for range 10 { // a learned class shows after 20 answers
				s.get("/api/users/1").want(t, 200, "ok")
				s.get("/api/users/22?full=1").want(t, 200, "ok")
			}
			routertest.WantClasses(t, g, c.want)
			wantSamples(t, g, c.want, 20)
		})
	}
}

// word returns a different word of letters for each n.
func word(n int) string {
	return strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, fmt.Sprint(n))
}

func TestStrangersMakeNoClasses(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	s := serve(t, wagglehttp.Handler(gate, muxOf(ok, "GET /a", "PURGE /a", "/any", "/{user}/tree/")))
	for n := range 50 {
		s.get("/"+word(n)).want(t, 404, "404 page not found\n")
		s.do(word(n), "/a", nil).want(t, 405, "Method Not Allowed\n")
		s.do(word(n), "/any", nil).want(t, 200, "ok")
		for _, request := range []string{"CONNECT /%s/tree", "GET /%s/../a"} {
			conn := s.dial(request+" HTTP/1.1\r\nHost: h\r\n\r\n", word(n))
			if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "307") {
				t.Fatalf("%s got %q, want a redirect", request, line)
			}
		}
	}
	s.do("HEAD", "/a", nil).want(t, 200, "")
	s.do("PURGE", "/a", nil).want(t, 200, "ok")
	routertest.WantClasses(t, gate, "HEAD /a", "OTHER /any", "PURGE /a")
}

func TestLearnedClassesLevelOff(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	s := serve(t, wagglehttp.Handler(gate, ok))
	for n := range 2000 {
		s.do(word(n%7), "/"+word(n), nil).want(t, 200, "ok")
	}
	if n := len(gate.Stats().Classes); n > 200 {
		t.Errorf("2000 paths made %d classes", n)
	}
}

func TestTargets(t *testing.T) {
	config := wagglehttp.Config{
		Targets: map[string]time.Duration{"GET /a/{name}": time.Second, "/b/": time.Minute},
		Classify: func(r *http.Request) waggle.Work {
			within, _ := time.ParseDuration(r.FormValue("within"))
			return waggle.Work{Within: within}
		},
	}
	gate := waggle.NewGate(waggle.Config{})
	s := serve(t, config.Handler(gate, muxOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, waggle.From(r.Context()).Within, r.PathValue("id"))
	}), "/a/{id}", "/b/c", "/b", "/d")))
	for path, want := range map[string]string{
		"/a/x": "1sx", "/a/x?within=1h": "1h0m0sx", "/b/c": "1m0s", "/b": "0s", "/d": "0s",
	} {
		s.get(path).want(t, 200, want)
	}
	routertest.WantClasses(t, gate, "GET /a/{id}", "GET /b/c", "GET /b", "GET /d")
}

func TestBadTargets(t *testing.T) {
	config := wagglehttp.Config{Targets: map[string]time.Duration{
		"search": time.Second, "/zero": 0, "/{a}/x": time.Second, "/x/{b}": time.Second, "/good/y": time.Second,
	}}
	err := config.Validate()
	for _, want := range []string{`Targets["search"]`, `Targets["/zero"]: 0s is not positive`, "conflicts"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Validate says %q, without %q", err, want)
		}
	}
	for _, neverMatches := range []string{"get /a", "GET api/users", "/users/:id", "/static/*", "/search?q"} {
		err := wagglehttp.Config{Targets: map[string]time.Duration{neverMatches: time.Second}}.Validate()
		if !strings.Contains(fmt.Sprint(err), "such as GET /users/{id}") {
			t.Errorf("of %q, Validate says %v", neverMatches, err)
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("Handler did not panic")
		}
	}()
	config.Handler(waggle.NewGate(waggle.Config{}), ok)
}
