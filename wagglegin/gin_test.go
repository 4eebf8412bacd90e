package wagglegin_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/leaktest"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/wagglegin"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	leaktest.Main(m)
}

func TestAsEveryRouter(t *testing.T) {
	routertest.Router{Param: ":id", Build: func(app routertest.App) http.Handler {
		router := gin.New()
		router.HandleMethodNotAllowed = true
		router.Use(gin.RecoveryWithWriter(io.Discard), func(c *gin.Context) {
			c.Next()
			app.Log(c.Writer.Status())
		}, wagglegin.Config{
			Targets: app.Targets, TrustedPeers: app.TrustedPeers, ServerTiming: app.ServerTiming,
			Classify: func(c *gin.Context) waggle.Work { return app.Classify(c.Request) },
			Bypass:   func(c *gin.Context) bool { return app.Bypass(c.Request) },
		}.Middleware(app.Gate))
		for pattern, h := range app.Routes {
			router.Match([]string{"GET", "POST"}, pattern, gin.WrapF(h))
		}
		return router
	}}.Run(t)
}

func routerOf(handlers ...gin.HandlerFunc) *gin.Engine {
	router := gin.New()
	router.GET("/", handlers...)
	return router
}

func TestGroupsAndWildcardsAreGinsPatterns(t *testing.T) {
	gate, router := waggle.NewGate(waggle.Config{}), gin.New()
	api := router.Group("/api/:version", wagglegin.Middleware(gate))
	for _, path := range []string{"/", "/users/", "/files/*name"} {
		api.GET(path, func(*gin.Context) {})
	}
	for _, path := range []string{"/api/v1/", "/api/v2/users/", "/api/v1/files/a", "/api/v1/files/b/c"} {
		routertest.Call(router, "GET", path)
	}
	routertest.WantClasses(t, gate, "GET /api/:version/", "GET /api/:version/users/", "GET /api/:version/files/*name")
}

func TestGinsContextCarriesTheSlotAndTheTarget(t *testing.T) {
	for _, fallback := range []bool{false, true} {
		gate, inner := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: time.Second}), waggle.NewGate(waggle.Config{})
		config := wagglegin.Config{
			Targets:  map[string]time.Duration{"/": time.Minute},
			Classify: func(*gin.Context) waggle.Work { return waggle.Work{Tenant: "ann"} },
		}
		router := routerOf(config.Middleware(gate), func(c *gin.Context) {
			derived, cancel := context.WithCancel(waggle.With(c, waggle.Work{Weight: 2}))
			defer cancel()
			for _, ctx := range []context.Context{c, c.Copy(), derived} {
				if work := waggle.From(ctx); work.Within != time.Minute || work.Tenant != "ann" || work.Class != "" {
					t.Errorf("the context carries %+v", work)
				}
				err := errors.Join(
					waggle.Outside(ctx, func(context.Context) error {
						if n := gate.Stats().Running; n != 0 {
							return fmt.Errorf("%d run outside", n)
						}
						return nil
					}),
					// With the one slot held, this ends only by borrowing it.
					inner.Do(ctx, func(ctx context.Context) error { return gate.Do(ctx, waggle.Yield) }),
				)
				if err != nil {
					t.Error(err)
				}
			}
		})
		router.ContextWithFallback = fallback
		routertest.Call(router, "GET", "/")
		routertest.WantOutcomes(t, gate, 0, 1)
	}
}

func TestAContextThatOutlivesItsRequestStillEntersAGate(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	var kept *gin.Context
	var ctx context.Context
	routertest.Call(routerOf(wagglegin.Middleware(gate), func(c *gin.Context) { kept, ctx = c, waggle.With(c, waggle.Work{}) }), "GET", "/")
	kept.Keys = nil // as when Gin reuses it
	if err := gate.Do(ctx, waggle.Yield); err != nil {
		t.Error(err)
	}
}

func TestARequestsContextMayDeriveFromGins(t *testing.T) {
	gate, inner := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})
	enter := func(c *gin.Context) {
		_ = inner.Do(c, func(ctx context.Context) error {
			c.Request = c.Request.WithContext(ctx)
			c.Next()
			return nil
		})
	}
	config := wagglegin.Config{Targets: map[string]time.Duration{"/": time.Minute}}
	router := routerOf(enter, config.Middleware(gate), enter, func(c *gin.Context) {
		c.String(http.StatusOK, "%v %v", waggle.From(c).Within, waggle.From(c.Request.Context()).Within)
	})
	if got := routertest.Call(router, "GET", "/").Body.String(); got != "1m0s 1m0s" {
		t.Errorf("got %q", got)
	}
}

func TestARequestThatIsRoutedAgainEntersAsItsNewRoute(t *testing.T) {
	gate, router := waggle.NewGate(waggle.Config{Limit: 1}), gin.New()
	router.Use(wagglegin.Middleware(gate))
	router.GET("/events", func(c *gin.Context) {
		c.SSEvent("tick", 1)
		c.SSEvent("running", gate.Stats().Running)
	})
	router.GET("/old", func(c *gin.Context) {
		c.Request.URL.Path = "/events"
		router.HandleContext(c)
		c.Abort()
	})
	if got := routertest.Call(router, "GET", "/old").Body.String(); !strings.HasSuffix(got, "event:running\ndata:0\n\n") {
		t.Errorf("the stream is %q", got)
	}
	routertest.WantClasses(t, gate, "GET /old", "GET /events")
	routertest.WantOutcomes(t, gate, 0, 0)
}

func TestTwoGatesInOneChainBothHoldTheirSlots(t *testing.T) {
	all, heavy := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})
	router := routerOf(wagglegin.Middleware(all), wagglegin.Middleware(heavy), func(c *gin.Context) {
		c.String(http.StatusOK, "%d %d", all.Stats().Running, heavy.Stats().Running)
	})
	if got := routertest.Call(router, "GET", "/").Body.String(); got != "1 1" {
		t.Errorf("the gates ran %s", got)
	}
}

// errorsAsJSON is the usual way to handle errors in Gin.
func errorsAsJSON(c *gin.Context) {
	if c.Next(); len(c.Errors) > 0 && !c.Writer.Written() {
		c.JSON(max(c.Writer.Status(), http.StatusInternalServerError), gin.H{"overloaded": errors.Is(c.Errors.Last(), waggle.ErrOverloaded)})
	}
}

func TestTheApplicationWritesARefusal(t *testing.T) {
	gate := routertest.FullGate(t)
	hook := wagglegin.Config{Refuse: func(c *gin.Context, err error) {
		c.JSON(http.StatusTooManyRequests, gin.H{"full": errors.Is(err, waggle.ErrRoomFull)})
	}}
	for want, middleware := range map[string]gin.HandlerFunc{
		`503 {"overloaded":true}`: wagglegin.Middleware(gate),
		`429 {"full":true}`:       hook.Middleware(gate),
	} {
		w := routertest.Call(routerOf(errorsAsJSON, middleware, func(*gin.Context) { t.Error("it ran") }), "GET", "/")
		if got := fmt.Sprint(w.Code, " ", w.Body); got != want || w.Header().Get("Retry-After") == "" {
			t.Errorf("got %s with %v, want %s", got, w.Header(), want)
		}
	}
}

func TestWhatCountsAsAFailure(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		before, handler gin.HandlerFunc
		status          int
		failed, taught  uint64
	}{
		"an error":           {errorsAsJSON, func(c *gin.Context) { _ = c.Error(broken) }, 500, 1, 0},
		"the client's error": {errorsAsJSON, func(c *gin.Context) { _ = c.AbortWithError(400, broken) }, 400, 0, 0},
		"an earlier error":   {func(c *gin.Context) { _ = c.Error(broken) }, func(*gin.Context) {}, 200, 0, 1},
		"a status changed":   {errorsAsJSON, func(c *gin.Context) { c.Status(500); c.String(201, "made") }, 201, 0, 1},
		"a status unsent":    {errorsAsJSON, func(c *gin.Context) { c.Status(200); c.Status(502) }, 502, 1, 0},
		"an event":           {errorsAsJSON, func(c *gin.Context) { c.SSEvent("tick", 1) }, 200, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{})
			if got := routertest.Call(routerOf(c.before, wagglegin.Middleware(gate), c.handler), "GET", "/").Code; got != c.status {
				t.Errorf("the status is %d, want %d", got, c.status)
			}
			routertest.WantOutcomes(t, gate, c.failed, c.taught)
		})
	}
}

func TestEarlierMiddlewareGetsItsWriterBack(t *testing.T) {
	routertest.Call(routerOf(func(c *gin.Context) {
		own := c.Writer
		if c.Next(); c.Writer != own || c.Writer.Size() != 5 {
			t.Errorf("the writer is a %T of %d bytes", c.Writer, c.Writer.Size())
		}
	}, wagglegin.Middleware(waggle.NewGate(waggle.Config{})), func(c *gin.Context) { c.String(200, "hello") }), "GET", "/")
}

func TestBadTargetsAreNamed(t *testing.T) {
	for key, want := range map[string]string{"/users/{id}": "/users/:id", "get /users": "capitals", "users": "slash", "/zero": "positive"} {
		within := time.Second
		if key == "/zero" {
			within = 0
		}
		err := wagglegin.Config{Targets: map[string]time.Duration{key: within}}.Validate()
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), fmt.Sprintf("wagglegin: Config.Targets[%q]", key)) {
			t.Errorf("%q gave %v", key, err)
		}
	}
}
