// Package routertest has the tests that the middleware of every router must pass.
package routertest

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// An App is a service for a router to build. It must have the router's own middleware
// for panics, then one that calls Log, and then the gate's.
type App struct {
	Gate         *waggle.Gate
	Targets      map[string]time.Duration
	Classify     func(*http.Request) waggle.Work // never nil
	Bypass       func(*http.Request) bool        // never nil
	TrustedPeers []netip.Prefix
	ServerTiming bool

	Log    func(status int)            // is given each response's status, as the router's loggers see it
	Routes map[string]http.HandlerFunc // by pattern, for both GET and POST
}

// A Router is one under test.
type Router struct {
	Param string // a parameter called id, as its patterns spell it
	Build func(App) http.Handler
}

// patience ends a test that would otherwise hang.
const patience = 20 * time.Second

func (rt Router) build(app App) http.Handler {
	app.Classify = func(r *http.Request) waggle.Work {
		return waggle.Work{Class: r.URL.Query().Get("class"), Tenant: r.URL.Query().Get("tenant")}
	}
	app.Bypass = func(r *http.Request) bool { return r.URL.Query().Has("bypass") }
	if app.Log == nil {
		app.Log = func(int) {}
	}
	return rt.Build(app)
}

func (rt Router) serve(t *testing.T, app App) *httptest.Server {
	s := httptest.NewUnstartedServer(rt.build(app))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Start()
	s.Client().Timeout = patience
	t.Cleanup(s.Close)
	return s
}

// Call has h serve a request, with no server.
func Call(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), method, target, nil))
	return w
}

// Await polls, because sockets keep a test out of a synctest bubble.
func Await(t *testing.T, gate *waggle.Gate, ok func(waggle.Stats) bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(gate.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the gate stays at %+v", gate.Stats())
		}
	}
}

// FullGate returns a gate that refuses all work until the test ends.
func FullGate(t *testing.T) *waggle.Gate {
	gate := waggle.NewGate(waggle.Config{Limit: 1, Room: 1, MaxWait: time.Hour})
	holder, err := gate.Enter(t.Context())
	check(t, err)
	left := make(chan error)
	go func() {
		left <- gate.Do(waggle.With(t.Context(), waggle.Work{Length: 2500 * time.Millisecond}), func(context.Context) error { return nil })
	}()
	t.Cleanup(func() { <-left; holder.Leave() })
	Await(t, gate, func(s waggle.Stats) bool { return s.Waiting == 1 })
	return gate
}

// WantClasses checks the names of all the gate's classes.
func WantClasses(t *testing.T, gate *waggle.Gate, want ...string) {
	t.Helper()
	var got []string
	for _, c := range gate.Stats().Classes {
		got = append(got, c.Name)
	}
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Errorf("the classes are %q, want %q", got, want)
	}
}

// WantOutcomes checks how many requests failed, and how many taught a length.
func WantOutcomes(t *testing.T, gate *waggle.Gate, failed, taught uint64) {
	t.Helper()
	stats, samples := gate.Stats(), uint64(0)
	for _, c := range stats.Classes {
		samples += c.Samples
	}
	if stats.InProgress != 0 || stats.Failed != failed || samples != taught {
		t.Errorf("%d are in progress, %d failed and %d taught a length; want 0, %d and %d", stats.InProgress, stats.Failed, samples, failed, taught)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
