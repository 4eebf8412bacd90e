package rows

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

// A site is routes that each answer with the same body, written 4 KB at a time.
type site struct{ routes, bytes int }

func httpRows() []Row {
	small, wide, heavy := site{1, 100}, site{1000, 100}, site{1, 1 << 20}
	return []Row{
		small.row("http/direct/routes=1", small.direct),
		wide.row("http/direct/routes=1000", wide.direct),
		small.row("http/loopback/body=100B", small.loopback),
		heavy.row("http/loopback/body=1MB", heavy.loopback),
	}
}

func (s site) row(name string, drive func(*testing.B, http.Handler)) Row {
	behind := func(wrap func(http.Handler) http.Handler) Setting {
		return defaults(func(b *testing.B) { drive(b, wrap(s.mux())) })
	}
	return Row{
		Name:   name,
		Waggle: behind(func(h http.Handler) http.Handler { return wagglehttp.Handler(waggle.NewGate(waggle.Config{}), h) }),
		Peers: []Peer{
			{"bare handler", 0, []Setting{behind(func(h http.Handler) http.Handler { return h })}},
			{"failsafehttp", 0, []Setting{behind(func(h http.Handler) http.Handler {
				return failsafehttp.NewHandler(h, adaptivelimiter.NewBuilder[*http.Response]().WithLimits(64, 640, 64).Build()) //nolint:bodyclose // only a type
			})}},
		},
	}
}

func (s site) path(i int) string { return "/shelf" + strconv.Itoa(i%s.routes) + "/" }

func (s site) mux() *http.ServeMux {
	mux, chunk := http.NewServeMux(), make([]byte, min(s.bytes, 4096))
	for i := range s.routes {
		mux.HandleFunc("GET "+s.path(i)+"{id}", func(w http.ResponseWriter, _ *http.Request) {
			for range s.bytes / len(chunk) {
				_, err := w.Write(chunk)
				must(err)
			}
		})
	}
	return mux
}

// A sink is a response that only counts its body.
type sink struct {
	header http.Header
	bytes  int
}

func (s *sink) Header() http.Header { return s.header }
func (s *sink) WriteHeader(int)     {}

func (s *sink) Write(p []byte) (int, error) {
	s.bytes += len(p)
	return len(p), nil
}

// direct calls the handler with no server, so that only the middleware's cost shows.
func (s site) direct(b *testing.B, h http.Handler) {
	ctxs, w := cancellable.contexts(b), &sink{header: http.Header{}}
	requests := make([]*http.Request, len(ctxs))
	for i, ctx := range ctxs {
		requests[i] = httptest.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(s.path(i), i), nil)
	}
	timeCalls(b, 1, func(i int) {
		fresh := *requests[i%len(requests)] // a mux writes its match in the request
		h.ServeHTTP(w, &fresh)
	})
	expect("bytes served", w.bytes, b.N*s.bytes)
}

// loopback has 16 clients in this process, on connections that they keep.
func (s site) loopback(b *testing.B, h http.Handler) {
	const clients = 16
	server := httptest.NewServer(h)
	defer server.Close()
	client := server.Client()
	client.Transport.(*http.Transport).MaxIdleConnsPerHost = clients
	timeCalls(b, clients, func(i int) { expect("bytes served", fetch(server, fmt.Sprint(s.path(i), i)), s.bytes) })
}
