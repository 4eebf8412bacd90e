package wagglehttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

func TestRefusalAndBypass(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1, Room: 1})
	s := serve(t, wagglehttp.Config{
		Classify: func(*http.Request) waggle.Work { return waggle.Work{Length: 2100 * time.Millisecond} },
		Bypass:   func(r *http.Request) bool { return r.URL.Path == "/metrics" },
	}.Handler(gate, ok))
	holder := occupy(t, gate)
	waiter := s.background("GET", "/", nil)
	awaitWaiting(t, gate, 1)

	if a := s.get("/"); a.status != 503 || a.header.Get("Retry-After") != "3" {
		t.Errorf("got %d with Retry-After %q, want 503 and 3", a.status, a.header.Get("Retry-After"))
	}
	s.get("/metrics").want(t, 200, "ok")
	holder.Leave()
	(<-waiter).want(t, 200, "ok")
}

func TestDeadlineInTheQueueIsARefusal(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	gated := wagglehttp.Handler(gate, ok)
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		gated.ServeHTTP(w, r.WithContext(ctx))
	}))
	occupy(t, gate)
	if a := s.get("/"); a.status != 503 || a.header.Get("Retry-After") != "1" {
		t.Errorf("got %d with Retry-After %q, want 503 and 1", a.status, a.header.Get("Retry-After"))
	}
}

func TestTighterTargetGoesFirst(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	order := make(chan string, 2)
	config := wagglehttp.Config{Targets: map[string]time.Duration{"/later": time.Hour, "/soon": time.Minute}}
	s := serve(t, config.Handler(gate, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { order <- r.URL.Path })))
	holder := occupy(t, gate)
	later := s.background("GET", "/later", nil)
	awaitWaiting(t, gate, 1)
	soon := s.background("GET", "/soon", nil)
	awaitWaiting(t, gate, 2)
	holder.Leave()
	(<-later).want(t, 200, "")
	(<-soon).want(t, 200, "")
	if first := <-order; first != "/soon" {
		t.Errorf("%s went first", first)
	}
}

func TestFailuresTeachNothing(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	s := serve(t, wagglehttp.Handler(gate, muxOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch how := r.PathValue("how"); how {
		case "panic":
			panic("broken")
		case "exit":
			runtime.Goexit()
		default:
			status, _ := strconv.Atoi(how)
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(status)
		}
	}), "GET /{how}")))
	for how, want := range map[string]int{"panic": 0, "exit": 0, "400": 400, "404": 404, "500": 500} {
		if got := s.get("/" + how).status; got != want {
			t.Errorf("%s: status %d, want %d", how, got, want)
		}
	}
	wantSamples(t, gate, "GET /{how}", 0)
	s.get("/204").want(t, 204, "")
	wantSamples(t, gate, "GET /{how}", 1)
}

func TestAbortedDownloadsFreeTheirSlots(t *testing.T) {
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100000")
		_, _ = w.Write(make([]byte, 10_000)) // and no more
	}))
	to, _ := url.Parse(upstream.URL)
	mux := muxOf(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(to) },
		Transport: upstream.Client().Transport,
		ErrorLog:  upstream.Config.ErrorLog,
	}, "/download")
	var pair sync.WaitGroup
	pair.Add(2)
	mux.HandleFunc("/pair", func(http.ResponseWriter, *http.Request) { pair.Done(); pair.Wait() })

	gate := waggle.NewGate(waggle.Config{Limit: 2})
	gated := wagglehttp.Handler(gate, mux)
	panics := make(chan error, 200)
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if err, ok := recover().(error); ok {
				panics <- err
				panic(err)
			}
		}()
		gated.ServeHTTP(w, r)
	}))
	for range 100 {
		if a := s.get("/download"); a.status != 0 {
			t.Fatalf("a broken download ended well, with %d", a.status)
		}
		if err := <-panics; !errors.Is(err, http.ErrAbortHandler) {
			t.Fatalf("the panic became %v", err)
		}
	}
	wantSamples(t, gate, "GET /download", 0)
	first, second := s.background("GET", "/pair", nil), s.background("GET", "/pair", nil)
	(<-first).want(t, 200, "")
	(<-second).want(t, 200, "")
}

func TestOuterLayersSeeTheRequest(t *testing.T) {
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	file, _ := parts.CreateFormFile("f", "f.txt")
	fmt.Fprint(file, "more than fits in memory")
	parts.Close()

	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	gated := wagglehttp.Handler(waggle.NewGate(waggle.Config{}), muxOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Content-Type", parts.FormDataContentType())
		err := r.ParseMultipartForm(1)
		files, _ := os.ReadDir(dir)
		fmt.Fprint(w, err, len(files))
	}), "POST /upload"))
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		gated.ServeHTTP(w, r)
		fmt.Fprint(w, " ", r.Pattern)
	}))
	s.do("POST", "/upload", &form).want(t, 200, "<nil> 1 POST /upload")
	s.Close()
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("the upload left %v", files)
	}
}

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkUncontended measures what the gate adds to a request, without a
// network and with one.
func BenchmarkUncontended(b *testing.B) {
	page := make([]byte, 16<<10)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /small/{id}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page[:100]) })
	mux.HandleFunc("GET /large/{id}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	mux.HandleFunc("POST /post/{id}", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	gate := waggle.NewGate(waggle.Config{Level: 8})
	config := wagglehttp.Config{Targets: map[string]time.Duration{"/{route}/{id}": time.Second}}

	for _, c := range []struct{ method, route, body string }{{"GET", "small", ""}, {"GET", "large", ""}, {"POST", "post", "{}"}} {
		for _, h := range []struct {
			name string
			http.Handler
		}{{"bare", mux}, {"gated", wagglehttp.Handler(gate, mux)}, {"targets", config.Handler(gate, mux)}} {
			path := "/" + c.route + "/1"
			b.Run(fmt.Sprintf("via=call/route=%s/handler=%s", c.route, h.name), func(b *testing.B) {
				body := strings.NewReader(c.body)
				w, r := discard{http.Header{}}, httptest.NewRequestWithContext(b.Context(), c.method, path, body)
				b.ReportAllocs()
				for b.Loop() {
					body.Reset(c.body)
					h.ServeHTTP(w, r)
				}
			})
			b.Run(fmt.Sprintf("via=socket/route=%s/handler=%s", c.route, h.name), func(b *testing.B) {
				s := serve(b, h)
				for b.Loop() {
					s.do(c.method, path, strings.NewReader(c.body))
				}
			})
		}
	}
}
