package rows

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	echo4 "github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglechi"
	"github.com/waggle/waggle/waggleconnect"
	"github.com/waggle/waggle/waggleecho"
	"github.com/waggle/waggle/waggleecho5"
	"github.com/waggle/waggle/wagglegin"
	"github.com/waggle/waggle/wagglehttp"
)

const routerRoutes = 30

// A router builds a service of 30 routes. Its gate is nil for none, and each handler calls served.
type router func(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler

func routerRows() []Row {
	shelf := func(i int) *http.Request { return newRequest("GET", shelfPath(i%routerRoutes, fmt.Sprint("item", i))) }
	call := func(i int) *http.Request {
		r := newRequest("POST", procedure(i%routerRoutes))
		r.Header.Set("Content-Type", "application/proto")
		return r
	}
	return []Row{
		router(ginRouter).row("gin", shelf), router(echoRouter).row("echo", shelf), router(echo5Router).row("echo5", shelf),
		router(chiRouter).row("chi", shelf), router(connectRouter).row("connect", call), router(rewrappingMux).row("rewrapped", shelf),
	}
}

func newRequest(method, path string) *http.Request {
	return httptest.NewRequestWithContext(context.Background(), method, path, nil)
}

func shelfPath(i int, item string) string { return fmt.Sprintf("/api/shelf%d/%s", i, item) }

func procedure(i int) string { return fmt.Sprint("/shop.Shelves/Get", i) }

// row calls the router with no server, so that only its cost and the middleware's show.
func (build router) row(name string, request func(int) *http.Request) Row {
	side := func(gated bool) Setting {
		return defaults(func(b *testing.B) {
			var gate *waggle.Gate
			if gated {
				gate = waggle.NewGate(waggle.Config{})
			}
			served, body := 0, make([]byte, 100)
			h := build(gate, func(w http.ResponseWriter) {
				if served++; w != nil {
					_, err := w.Write(body)
					must(err)
				}
			})
			ctxs, w := cancellable.contexts(b), &sink{header: http.Header{}}
			requests := make([]*http.Request, len(ctxs))
			for i, ctx := range ctxs {
				requests[i] = request(i).WithContext(ctx)
			}
			timeCalls(b, 1, func(i int) {
				fresh := *requests[i%len(requests)] // a router writes its match in the request
				clear(w.header)
				h.ServeHTTP(w, &fresh)
			})
			if expect("requests served", served, b.N); gated {
				expect("classes", len(gate.Stats().Classes), min(b.N, routerRoutes))
			}
		})
	}
	return Row{Name: "router/" + name, Waggle: side(true), Peers: []Peer{{"bare router", 0, []Setting{side(false)}}}}
}

func ginRouter(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	if gate != nil {
		r.Use(wagglegin.Middleware(gate))
	}
	for i := range routerRoutes {
		r.GET(shelfPath(i, ":id"), func(c *gin.Context) { served(c.Writer) })
	}
	return r
}

func echoRouter(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler {
	e := echo4.New()
	if gate != nil {
		e.Use(waggleecho.Middleware(gate))
	}
	for i := range routerRoutes {
		e.GET(shelfPath(i, ":id"), func(c echo4.Context) error { served(c.Response()); return nil })
	}
	return e
}

func echo5Router(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler {
	e := echo5.New()
	if gate != nil {
		e.Use(waggleecho5.Middleware(gate))
	}
	for i := range routerRoutes {
		e.GET(shelfPath(i, ":id"), func(c *echo5.Context) error { served(c.Response()); return nil })
	}
	return e
}

// chiRouter has its routes in a sub-router, which is the dearer case.
func chiRouter(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler {
	r := chi.NewRouter()
	if gate != nil {
		r.Use(wagglechi.Middleware(gate))
	}
	r.Route("/api", func(api chi.Router) {
		for i := range routerRoutes {
			api.Get(shelfPath(i, "{id}")[len("/api"):], func(w http.ResponseWriter, _ *http.Request) { served(w) })
		}
	})
	return r
}

func connectRouter(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler {
	var options []connect.HandlerOption
	if gate != nil {
		options = append(options, connect.WithInterceptors(waggleconnect.Interceptor(gate)))
	}
	mux := http.NewServeMux()
	for i := range routerRoutes {
		mux.Handle(procedure(i), connect.NewUnaryHandler(procedure(i), func(context.Context, *connect.Request[emptypb.Empty]) (*connect.Response[emptypb.Empty], error) {
			served(nil)
			return connect.NewResponse(&emptypb.Empty{}), nil
		}, options...))
	}
	return mux
}

// rewrappingMux applies its middleware again for each request, as gorilla/mux does.
func rewrappingMux(gate *waggle.Gate, served func(http.ResponseWriter)) http.Handler {
	middleware := func(h http.Handler) http.Handler { return h }
	if gate != nil {
		middleware = wagglehttp.Middleware(gate)
	}
	mux, handler := http.NewServeMux(), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { served(w) })
	for i := range routerRoutes {
		mux.HandleFunc("GET "+shelfPath(i, "{id}"), func(w http.ResponseWriter, r *http.Request) { middleware(handler).ServeHTTP(w, r) })
	}
	return mux
}
