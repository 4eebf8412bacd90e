package waggleprom_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

// username is all letters, so that nothing masks it as an id.
func username(n int) string {
	return "usr" + strings.Map(func(r rune) rune { return r - '0' + 'a' }, strconv.Itoa(n))
}

// get asks as a new visitor.
func get(h http.Handler, path string) { getAs(strconv.Itoa(rand.Int()), h, path) }

func getAs(visitor string, h http.Handler, path string) {
	r := httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil)
	r.Header.Set("User-Agent", visitor)
	h.ServeHTTP(httptest.NewRecorder(), r)
}

// mentions returns a series whose labels hold the text.
func (p page) mentions(text string) string {
	for series := range p {
		if strings.Contains(series, text) {
			return series
		}
	}
	return ""
}

// A lastClass is a Tracer that keeps the class of the latest visit.
type lastClass struct{ name string }

func (l *lastClass) Trace(ctx context.Context, v waggle.Visit) (context.Context, func(error)) {
	l.name = v.Class
	return ctx, nil
}

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestTenThousandUsernamesReachNoLabel(t *testing.T) {
	for _, prefix := range []string{"/users/", "/"} {
		var span lastClass
		gate := waggle.NewGate(waggle.Config{Tracer: &span})
		registry := register(gate)
		h := wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/probe") {
				w.WriteHeader(http.StatusNotFound)
			}
		}))
		popular := rand.NewZipf(rand.New(rand.NewPCG(1, 16)), 1.1, 1, 9999)
		var series, heap []int
		for i := range 10_000 {
			for _, path := range []string{prefix + username(i), prefix + username(int(popular.Uint64())), "/login", "/login", "/login", "/login"} {
				if get(h, path); strings.Contains(span.name, "usr") {
					t.Fatalf("after %d users a span has the class %q", i, span.name)
				}
			}
			if i > 100 && i%100 != 99 {
				continue
			}
			get(h, "/probe"+username(i))
			p := scrape(t, registry)
			if found := p.mentions("usr"); found != "" {
				t.Fatalf("after %d users there is a series %q", i, found)
			}
			if i%5000 == 4999 {
				series, heap = append(series, len(p)), append(heap, liveHeap())
			}
		}
		p := scrape(t, registry)
		if p["waggle_class_latency_seconds_count GET "+prefix+"* gate"] < 10_000 || p["waggle_class_latency_seconds_count GET /login gate"] < 30_000 {
			t.Errorf("%s: the routes' series miss much of their work: %+v", prefix, gate.Stats().Classes)
		}
		if series[1] != series[0] || heap[1] > heap[0]+256<<10 {
			t.Errorf("%s: halfway and at the end there are %v series and %v bytes", prefix, series, heap)
		}
		t.Logf("%s: %v series, %v bytes", prefix, series, heap)
	}
}

func TestTheFirstUsersOwnVisitsReachNoLabel(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	registry := register(gate)
	h := wagglehttp.Handler(gate, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for range 500 {
		getAs("her browser", h, "/users/alice")
	}
	if found := scrape(t, registry).mentions("alice"); found != "" || gate.Stats().Admitted != 500 {
		t.Errorf("there is a series %q, and the snapshot is %+v", found, gate.Stats())
	}
}

func TestANameThatPassedForARouteLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		registry := register(gate)
		h := wagglehttp.Handler(gate, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			length, _ := time.ParseDuration(r.FormValue("tab"))
			time.Sleep(length)
		}))
		random := rand.New(rand.NewPCG(1, 16))
		for range 500 {
			get(h, "/users/alice?tab="+[]string{"1ms", "50ms"}[random.IntN(2)])
		}
		if scrape(t, registry).mentions("alice") == "" || !strings.Contains(fmt.Sprint(gate.Stats().Decisions), `"GET /users/alice" is split`) {
			t.Fatalf("the only word at its position did not pass for a route: %+v", gate.Stats())
		}
		for i := range 128 {
			get(h, "/users/"+username(i))
		}
		stats := fmt.Sprint(gate.Stats())
		if found := scrape(t, registry).mentions("alice"); found != "" || strings.Contains(stats, "alice") || !strings.Contains(stats, `"GET /users/*" is split`) {
			t.Errorf("there is a series %q, and the snapshot is %s", found, stats)
		}
	})
}

func TestAScannerHidesNoRouteAndSpelledNamesShowAtOnce(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{ClassLimits: map[string]int{"GET /export": 1}})
	registry := register(gate)
	config := wagglehttp.Config{Targets: map[string]time.Duration{"GET /about": time.Second}}
	h := config.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/usr") {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	get(h, "/export")
	get(h, "/about")
	for range 10 {
		get(h, "/search")
	}
	for i := range 1000 {
		if get(h, "/"+username(i)); i%50 == 0 {
			get(h, "/search")
		}
	}
	scrape(t, registry).want(t, page{
		"waggle_class_latency_seconds_count GET /export gate": 1,
		"waggle_class_latency_seconds_count GET /about gate":  1,
		"waggle_class_latency_seconds_count GET /search gate": 30,
	})
}
