package wagglechi_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/leaktest"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/wagglechi"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

// A logger is what chi's RequestLogger and Recoverer report to.
type logger func(status int)

func (l logger) NewLogEntry(*http.Request) middleware.LogEntry              { return l }
func (l logger) Write(status, _ int, _ http.Header, _ time.Duration, _ any) { l(status) }
func (logger) Panic(any, []byte)                                            {}

func TestAsEveryRouter(t *testing.T) {
	routertest.Router{Param: "{id}", Build: func(app routertest.App) http.Handler {
		router := chi.NewRouter()
		router.Use(middleware.RequestLogger(logger(app.Log)), middleware.Recoverer, wagglechi.Config{
			Targets: app.Targets, TrustedPeers: app.TrustedPeers, ServerTiming: app.ServerTiming, Classify: app.Classify, Bypass: app.Bypass,
		}.Middleware(app.Gate))
		for pattern, h := range app.Routes {
			router.Get(pattern, h)
			router.Post(pattern, h)
		}
		return router
	}}.Run(t)
}

// tree builds routers in every way that chi has. It asks at for the middleware of each place.
func tree(at func(place string) func(http.Handler) http.Handler) http.Handler {
	show := func(w http.ResponseWriter, r *http.Request) {
		matched := chi.RouteContext(r.Context())
		fmt.Fprint(w, matched.RoutePattern(), " ", matched.URLParams)
	}
	router := chi.NewRouter()
	router.Use(middleware.StripSlashes, middleware.GetHead, at("top"))
	router.Group(func(group chi.Router) {
		group.Use(at("group"))
		group.Route("/api/{version}", func(api chi.Router) {
			api.Use(at("sub-router"))
			inner := chi.NewRouter()
			inner.Use(at("inner router"))
			inner.With(at("route")).Get("/", show)
			inner.With(at("route")).Get("/{id:[0-9]+}", show)
			inner.With(at("route")).Get("/{name}/files/*", show)
			inner.With(at("route")).Mount("/legacy", http.HandlerFunc(show))
			api.With(at("mount")).Mount("/users", inner)
		})
	})
	return router
}

func TestTheClassIsChisPatternFromEveryPlace(t *testing.T) {
	none := func(next http.Handler) http.Handler { return next }
	plain := tree(func(string) func(http.Handler) http.Handler { return none })
	for _, place := range []string{"top", "group", "sub-router", "mount", "inner router", "route"} {
		for _, path := range []string{"", "/", "/7", "/7/", "/ann/files/a/b", "/a%2Fb/files/c", "/legacy", "/legacy/a/b"} {
			for _, method := range []string{"GET", "HEAD"} {
				t.Run(fmt.Sprint(place, " ", method, " ", path), func(t *testing.T) {
					gate := waggle.NewGate(waggle.Config{})
					h := tree(func(p string) func(http.Handler) http.Handler {
						if p == place {
							return wagglechi.Middleware(gate)
						}
						return none
					})
					want := routertest.Call(plain, method, "/api/v1/users"+path)
					if got := routertest.Call(h, method, "/api/v1/users"+path); got.Code != want.Code || got.Body.String() != want.Body.String() {
						t.Errorf("the handler saw %q, and %q with no gate", got.Body, want.Body)
					}
					if pattern, _, _ := strings.Cut(want.Body.String(), " "); want.Code == http.StatusOK {
						routertest.WantClasses(t, gate, method+" "+pattern)
					}
				})
			}
		}
	}
}

func TestTargetsInSubRoutersAreKnownToMatch(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	const users = "/api/{version}/users"
	config := wagglechi.Config{Targets: map[string]time.Duration{
		"GET " + users + "/": 1, users + "/{id:[0-9]+}": 1, users + "/{name}/files/*": 1, users + "/legacy/*": 1, users + "/{id}": 1,
	}}
	gated := config.Middleware(waggle.NewGate(waggle.Config{}))
	routertest.Call(tree(func(string) func(http.Handler) http.Handler { return gated }), "GET", "/api/v1/users/7")
	if want := "keys=[" + users + "/{id}]\n"; !strings.HasSuffix(logged.String(), want) {
		t.Errorf("got %q, want %q", &logged, want)
	}
}

func TestATargetMayEndInASlash(t *testing.T) {
	router := chi.NewRouter()
	router.Use(wagglechi.Config{Targets: map[string]time.Duration{"GET /users/": time.Minute}}.Middleware(waggle.NewGate(waggle.Config{})))
	router.Route("/users", func(users chi.Router) {
		users.Get("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, waggle.From(r.Context()).Within) })
	})
	if got := routertest.Call(router, "GET", "/users").Body.String(); got != "1m0s" {
		t.Errorf("the target is %s", got)
	}
	for _, bad := range []map[string]time.Duration{{"/users/:id": 1}, {"/users": 1, "/users/": 2}} {
		if (wagglechi.Config{Targets: bad}).Validate() == nil {
			t.Errorf("%v passed", bad)
		}
	}
}

func TestTheHookWritesARefusal(t *testing.T) {
	router := chi.NewRouter()
	router.Use(wagglechi.Config{Refuse: func(w http.ResponseWriter, _ *http.Request, _ error) {
		_, _ = io.WriteString(w, "busy")
	}}.Middleware(routertest.FullGate(t)))
	router.Get("/", func(http.ResponseWriter, *http.Request) {})
	if w := routertest.Call(router, "GET", "/"); w.Code != http.StatusServiceUnavailable || w.Body.String() != "busy" {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
}
