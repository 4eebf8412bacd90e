package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

// This is here because only this module may import chi.
func TestHandlerWithChi(t *testing.T) {
	type layer = func(http.Handler) http.Handler
	none := func(h http.Handler) http.Handler { return h }
	build := func(top, mounted, inline layer) *chi.Mux {
		router := chi.NewRouter()
		router.Use(middleware.Recoverer, middleware.Compress(1), middleware.BasicAuth("shop", map[string]string{"ann": "pw"}), top)
		router.Route("/api", func(api chi.Router) {
			api.Use(mounted)
			show := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, chi.URLParam(r, "n")) }
			api.With(inline).Get("/users/{n}", show)
			api.With(inline).Get("/reports/{n}", show)
		})
		return router
	}
	const learned, exact = "[GET /api/reports/{id} GET /api/users/{id}]", "[GET /api/reports/{n} GET /api/users/{n}]"
	for name, c := range map[string]struct {
		build func(*waggle.Gate) http.Handler
		want  string
	}{
		"around":  {func(g *waggle.Gate) http.Handler { return wagglehttp.Handler(g, build(none, none, none)) }, learned},
		"use":     {func(g *waggle.Gate) http.Handler { return build(wagglehttp.Middleware(g), none, none) }, learned},
		"mounted": {func(g *waggle.Gate) http.Handler { return build(none, wagglehttp.Middleware(g), none) }, learned},
		"with":    {func(g *waggle.Gate) http.Handler { return build(none, none, wagglehttp.Middleware(g)) }, exact},
	} {
		t.Run(name, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{})
			s := httptest.NewServer(c.build(gate))
			defer s.Close()
			for i, path := range slices.Repeat([]string{"/api/users/1", "/api/users/2", "/api/reports/3"}, 30) {
				r, _ := http.NewRequestWithContext(t.Context(), "GET", s.URL+path, nil)
				r.SetBasicAuth("ann", "pw")
				r.Header.Set("User-Agent", fmt.Sprint(i)) // a learned class shows only to several visitors
				res, err := s.Client().Do(r)
				if err != nil {
					t.Fatal(err)
				}
				body, _ := io.ReadAll(res.Body)
				if res.Body.Close(); string(body) != path[len(path)-1:] {
					t.Errorf("%s answered %q", path, body)
				}
			}
			var classes []string
			for _, class := range gate.Stats().Classes {
				classes = append(classes, class.Name)
			}
			if got := fmt.Sprint(classes); got != c.want {
				t.Errorf("the classes are %s, want %s", got, c.want)
			}
		})
	}
}
