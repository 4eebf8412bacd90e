package wagglehttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

func ExampleHandler() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "product", r.PathValue("id"))
	})

	gate := waggle.NewGate(waggle.Config{})
	handler := wagglehttp.Handler(gate, mux)

	for _, path := range []string{"/products/1", "/products/2"} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(context.Background(), "GET", path, nil))
	}
	for _, class := range gate.Stats().Classes {
		fmt.Println(class.Name, "learned from", class.Samples)
	}
	// Output: GET /products/{id} learned from 2
}

func ExampleConfig_Handler() {
	show := func(_ http.ResponseWriter, r *http.Request) {
		work := waggle.From(r.Context())
		fmt.Printf("%s: within %v, tenant %q\n", r.URL.Path, work.Within, work.Tenant)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /search", show)
	mux.HandleFunc("GET /reports/{year}", show)
	mux.HandleFunc("GET /metrics", show)

	gate := waggle.NewGate(waggle.Config{})
	handler := wagglehttp.Config{
		Targets: map[string]time.Duration{
			"GET /search": 100 * time.Millisecond,
			"/reports/":   time.Second,
		},
		Classify: func(r *http.Request) waggle.Work { return waggle.Work{Tenant: r.Host} },
		Bypass:   func(r *http.Request) bool { return r.URL.Path == "/metrics" },
	}.Handler(gate, mux)

	for _, path := range []string{"/search", "/reports/2026", "/metrics"} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(context.Background(), "GET", path, nil))
	}
	// Output:
	// /search: within 100ms, tenant "example.com"
	// /reports/2026: within 1s, tenant "example.com"
	// /metrics: within 0s, tenant ""
}
