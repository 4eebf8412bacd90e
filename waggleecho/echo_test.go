package waggleecho_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/leaktest"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/waggleecho"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

func newEcho() *echo.Echo {
	e := echo.New()
	e.Logger.SetOutput(io.Discard)
	return e
}

func TestAsEveryRouter(t *testing.T) {
	routertest.Router{Param: ":id", Build: func(app routertest.App) http.Handler {
		e := newEcho()
		e.Use(middleware.Recover(), middleware.RequestLoggerWithConfig(middleware.RequestLoggerConfig{
			LogStatus:     true,
			LogValuesFunc: func(_ echo.Context, v middleware.RequestLoggerValues) error { app.Log(v.Status); return nil },
		}), waggleecho.Config{
			Targets: app.Targets, TrustedPeers: app.TrustedPeers, ServerTiming: app.ServerTiming,
			Classify: func(c echo.Context) waggle.Work { return app.Classify(c.Request()) },
			Bypass:   func(c echo.Context) bool { return app.Bypass(c.Request()) },
		}.Middleware(app.Gate))
		for pattern, h := range app.Routes {
			e.Match([]string{"GET", "POST"}, pattern, echo.WrapHandler(h))
		}
		return e
	}}.Run(t)
}

func TestGroupsAndWildcardsAreEchosPatterns(t *testing.T) {
	gate, e := waggle.NewGate(waggle.Config{}), newEcho()
	api := e.Group("/api/:version", waggleecho.Middleware(gate))
	for _, path := range []string{"/users/", "/files/*"} {
		api.GET(path, func(echo.Context) error { return nil })
	}
	for _, path := range []string{"/api/v2/users/", "/api/v1/files/a", "/api/v1/files/b/c", "/api/v1/nowhere", "/api/v1/else"} {
		routertest.Call(e, "GET", path)
	}
	routertest.WantClasses(t, gate, "GET /api/:version/users/", "GET /api/:version/files/*", "GET /api/:version/*")
}

func TestARefusalReachesTheErrorHandler(t *testing.T) {
	e := newEcho()
	var handled error
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error { handled = next(c); return handled }
	}, waggleecho.Middleware(routertest.FullGate(t)))
	w := routertest.Call(e, "GET", "/")
	if got := fmt.Sprint(w.Code, " ", w.Body); !strings.HasPrefix(got, `503 {"message":"The server is overloaded`) || !errors.Is(handled, waggle.ErrRoomFull) {
		t.Errorf("got %s from %v", got, handled)
	}
}

func TestAReturnedErrorIsAFailureUnlessItIsTheClients(t *testing.T) {
	for _, c := range []struct {
		err    error
		status int
		failed uint64
	}{{errors.New("broken"), 500, 1}, {echo.ErrBadGateway, 502, 1}, {echo.ErrForbidden, 403, 0}} {
		gate, e := waggle.NewGate(waggle.Config{}), newEcho()
		e.GET("/", func(echo.Context) error { return c.err }, waggleecho.Middleware(gate))
		if got := routertest.Call(e, "GET", "/").Code; got != c.status {
			t.Errorf("%v gave %d", c.err, got)
		}
		routertest.WantOutcomes(t, gate, c.failed, 0)
	}
}

func TestCompressionWorksOnEitherSide(t *testing.T) {
	gated := waggleecho.Middleware(waggle.NewGate(waggle.Config{}))
	for _, chain := range [][]echo.MiddlewareFunc{{middleware.Gzip(), gated}, {gated, middleware.Gzip()}} {
		e := newEcho()
		e.Use(chain...)
		e.GET("/", func(c echo.Context) error { return c.JSON(http.StatusCreated, "made") })
		s := httptest.NewServer(e)
		t.Cleanup(s.Close)
		for path, want := range map[string]string{"/": `201 "made"`, "/nowhere": `404 {"message":"Not Found"}`} {
			r, _ := http.NewRequestWithContext(t.Context(), "GET", s.URL+path, nil)
			response, err := s.Client().Do(r)
			if err != nil {
				t.Fatal(err)
			}
			body, err := io.ReadAll(response.Body)
			response.Body.Close()
			if got := fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body))); got != want || err != nil {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		}
	}
}
