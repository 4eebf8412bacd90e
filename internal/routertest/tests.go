package routertest

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// Run runs every test.
func (rt Router) Run(t *testing.T) {
	t.Run("thirty routes are thirty classes", rt.classes)
	t.Run("targets and settings", rt.settings)
	t.Run("targets that match no route are logged once", rt.unusedTargets)
	t.Run("earlier middleware sees a refusal", rt.refusal)
	t.Run("statuses and panics", rt.statuses)
	t.Run("streams and slow clients hold no slot", rt.streams)
	t.Run("half a response is aborted", rt.abort)
}

func ok(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func (rt Router) classes(t *testing.T) {
	app := App{Gate: waggle.NewGate(waggle.Config{}), Routes: map[string]http.HandlerFunc{}}
	var want []string
	for i := range 30 {
		pattern := fmt.Sprintf("/shelf%d/%s", i, rt.Param)
		app.Routes[pattern], want = ok, append(want, "GET "+pattern)
	}
	h := rt.build(app)
	for i := range 600 {
		if w := Call(h, "GET", fmt.Sprintf("/shelf%d/%c%c", i%30, 'a'+i%26, 'a'+i/26)); w.Code != http.StatusOK || w.Body.String() != "ok" {
			t.Fatalf("got %d %q", w.Code, w.Body)
		}
	}
	WantClasses(t, app.Gate, want...)
	for i := range 26 {
		Call(h, "GET", fmt.Sprintf("/%c/admin", 'a'+i))
		Call(h, fmt.Sprintf("BREW%c", 'A'+i), "/shelf1/a")
		Call(h, "DELETE", fmt.Sprintf("/shelf%d/a", i))
	}
	WantClasses(t, app.Gate, append(want, "(no route)")...)
	WantOutcomes(t, app.Gate, 0, 600)
}

func (rt Router) settings(t *testing.T) {
	show := func(w http.ResponseWriter, r *http.Request) {
		work := waggle.From(r.Context())
		fmt.Fprint(w, work.Within, work.Tenant)
	}
	product, report := "/products/"+rt.Param, "/reports/"+rt.Param
	app := App{
		Gate: waggle.NewGate(waggle.Config{}),
		Targets: map[string]time.Duration{
			"GET " + product: time.Second, product: 2 * time.Second, "/reports/*": 3 * time.Second, "/reports/daily": 4 * time.Second,
			"GET /": 5 * time.Second, "/ping": 6 * time.Second,
		},
		TrustedPeers: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		ServerTiming: true,
		Routes:       map[string]http.HandlerFunc{},
	}
	for _, pattern := range []string{"/", product, "/products/new", "/reports", report, "/reports/daily", "/ping", "/healthz"} {
		app.Routes[pattern] = show
	}
	h := rt.build(app)
	for _, c := range []struct {
		method, target, want string
		gated                bool
	}{
		{"GET", "/products/7", "1s", true}, {"POST", "/products/7?tenant=ann&class=mine", "2sann", true}, {"GET", "/products/new", "0s", true},
		{"GET", "/reports", "3s", true}, {"GET", "/reports/7", "3s", true}, {"GET", "/reports/daily", "4s", true}, {"GET", "/", "5s", true},
		{"GET", "/ping", "6s", true}, {"GET", "/healthz", "0s", false}, {"GET", "/products/7?bypass", "0s", false},
	} {
		w := Call(h, c.method, c.target)
		if timed := len(w.Header()["Server-Timing"]) == 1; w.Body.String() != c.want || timed != c.gated {
			t.Errorf("%s %s gave %q and %v, want %q", c.method, c.target, w.Body, w.Header(), c.want)
		}
	}
	WantClasses(t, app.Gate, "GET "+product, "mine", "GET /products/new", "GET /reports", "GET "+report, "GET /reports/daily", "GET /", "GET /ping")

	if w := Call(h, "GET", "/nowhere"); w.Code != http.StatusNotFound || len(w.Header()["Server-Timing"]) != 1 {
		t.Errorf("the router's own answer is %d with %v", w.Code, w.Header())
	}
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "GET", "/products/7", nil)
	r.Header.Set("Waggle-Target-Ms", "20")
	if h.ServeHTTP(w, r); w.Body.String() != "20ms" {
		t.Errorf("a trusted peer's target became %q", w.Body)
	}
}

func (rt Router) unusedTargets(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged) // where the default slog logger writes
	product := "/shop/products/" + rt.Param
	used := map[string]time.Duration{"GET " + product: 1, product: 1, "HEAD " + product: 1, "/shop/*": 1, "POST /*": 1, "GET /": 1, "/about/*": 1}
	unused := []string{"/products/" + rt.Param, "/sho/*", "/shop/", "PUT " + product}
	for _, keys := range [][]string{nil, unused} {
		app := App{Gate: waggle.NewGate(waggle.Config{}), Targets: used, Routes: map[string]http.HandlerFunc{"/": ok, "/about": ok, product: ok}}
		for _, key := range keys {
			app.Targets[key] = 1
		}
		s := rt.serve(t, app)
		for _, path := range []string{"/nowhere", "/about", "/", "/shop/products/7", "/about"} {
			response, err := http.ReadResponse(bufio.NewReader(send(t, s, "GET "+path)), nil)
			check(t, err)
			response.Body.Close()
		}
	}
	if got := logged.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "Config.Targets") || !strings.Contains(got, fmt.Sprint(unused)) {
		t.Errorf("want one warning of %q, got %s", unused, got)
	}
}

func (rt Router) refusal(t *testing.T) {
	var logged []int
	h := rt.build(App{Gate: FullGate(t), Log: func(status int) { logged = append(logged, status) }, Routes: map[string]http.HandlerFunc{
		"/work":    func(http.ResponseWriter, *http.Request) { t.Error("a refused request ran") },
		"/healthz": ok,
	}})
	if w := Call(h, "GET", "/work"); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") != "3" {
		t.Errorf("got %d with %v", w.Code, w.Header())
	}
	if Call(h, "GET", "/healthz"); !slices.Equal(logged, []int{http.StatusServiceUnavailable, http.StatusOK}) {
		t.Errorf("the log has %v", logged)
	}
}

func (rt Router) statuses(t *testing.T) {
	for _, c := range []struct {
		query          string
		status         int
		failed, taught uint64
	}{{"", 200, 0, 1}, {"204", 204, 0, 1}, {"404", 404, 0, 0}, {"502", 502, 1, 0}, {"panic", 500, 1, 0}} {
		gate := waggle.NewGate(waggle.Config{})
		h := rt.build(App{Gate: gate, Routes: map[string]http.HandlerFunc{"/": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "panic" {
				panic("broken")
			}
			if status, err := strconv.Atoi(r.URL.RawQuery); err == nil {
				w.WriteHeader(status)
			}
		}}})
		if got := Call(h, "GET", "/?"+c.query).Code; got != c.status {
			t.Errorf("%q gave %d, want %d", c.query, got, c.status)
		}
		WantOutcomes(t, gate, c.failed, c.taught)
	}
}

func (rt Router) streams(t *testing.T) {
	blocked := make(chan error)
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	s := rt.serve(t, App{Gate: gate, Routes: map[string]http.HandlerFunc{
		"/events": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.(http.Flusher).Flush()
			blocked <- http.NewResponseController(w).SetWriteDeadline(time.Time{})
			<-r.Context().Done()
		},
		"/hijack": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := w.(http.Hijacker).Hijack()
			if blocked <- err; err == nil {
				_, _ = io.Copy(io.Discard, conn)
				conn.Close()
			}
		},
		"/upload": func(_ http.ResponseWriter, r *http.Request) {
			blocked <- nil
			_, _ = io.Copy(io.Discard, r.Body)
		},
		"/download": func(w http.ResponseWriter, _ *http.Request) {
			blocked <- nil
			_ = flood(w)
		},
	}})
	for _, request := range []string{"GET /events", "GET /hijack", "POST /upload", "GET /download"} {
		conn := send(t, s, request)
		check(t, <-blocked)
		Await(t, gate, func(s waggle.Stats) bool { return s.Running == 0 })
		conn.Close()
		Await(t, gate, func(s waggle.Stats) bool { return s.InProgress == 0 })
	}
}

// abort has a write lose its slot for good, under middleware that may swallow the panic that follows.
func (rt Router) abort(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: 50 * time.Millisecond})
	began := make(chan struct{})
	s := rt.serve(t, App{Gate: gate, Routes: map[string]http.HandlerFunc{"/download": func(w http.ResponseWriter, _ *http.Request) {
		close(began)
		_ = flood(w)
	}}})
	conn := send(t, s, "GET /download")
	<-began
	// The handler takes the slot again until the socket is full, and may keep it for all of MaxWait.
	var holder *waggle.Permit
	Await(t, gate, func(waggle.Stats) bool {
		holder, _ = gate.Enter(waggle.With(t.Context(), waggle.Work{Within: -time.Hour}))
		return holder != nil
	})
	defer holder.Leave()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	defer response.Body.Close()
	if n, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("the response ended well, after %d bytes", n)
	}
}

// flood writes until that fails.
func flood(w io.Writer) (err error) {
	for chunk := make([]byte, 1<<20); err == nil; {
		_, err = w.Write(chunk)
	}
	return err
}

// send sends the head of a request, and reads nothing. A POST's body never comes.
func send(t *testing.T, s *httptest.Server, request string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	length := 0
	if strings.HasPrefix(request, "POST") {
		length = 10
	}
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: shop\r\nContent-Length: %d\r\n\r\n", request, length)
	check(t, err)
	return conn
}
