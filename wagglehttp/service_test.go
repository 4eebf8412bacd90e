package wagglehttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/load"
	"github.com/waggle/waggle/internal/routertest"
	"github.com/waggle/waggle/wagglehttp"
)

var (
	loopback  = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	elsewhere = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
)

// getWith sends raw header lines, and returns the response's body.
func (s server) getWith(path, header string) string {
	text, _ := io.ReadAll(s.dial("GET %s HTTP/1.0\r\n%s\r\n\r\n", path, header))
	_, body, _ := strings.Cut(string(text), "\r\n\r\n")
	return body
}

var showTimes = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, deadline := r.Context().Deadline()
	fmt.Fprint(w, waggle.From(r.Context()).Within.Round(time.Minute), " ", deadline)
})

func TestProbesAnswerUnderOverload(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: time.Millisecond})
	config := wagglehttp.Config{Targets: map[string]time.Duration{"/{page}": time.Second, "GET /ping": time.Second}}
	s := serve(t, config.Handler(gate, ok))
	occupy(t, gate)
	for request, want := range map[string]int{
		"GET /healthz": 200, "HEAD /readyz": 200, "GET /health/?full=1": 200, "GET /actuator/health/liveness": 200,
		"POST /healthz": 503, "GET /users/health": 503, "GET /ping": 503,
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := s.do(method, path, nil).status; got != want {
			t.Errorf("%s: status %d, want %d", request, got, want)
		}
	}
}

func TestAuthenticationOnEitherSide(t *testing.T) {
	authenticate := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			user := r.Header.Get("Authorization")
			if user == "" {
				http.Error(w, "who?", http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r.WithContext(waggle.With(r.Context(), waggle.Work{Tenant: user})))
		})
	}
	api := muxOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, waggle.From(r.Context()).Tenant)
	}), "GET /api/users/{id}", "GET /api/report")
	for name, build := range map[string]func(*waggle.Gate) http.Handler{
		"before": func(g *waggle.Gate) http.Handler { return authenticate(wagglehttp.Middleware(g)(api)) },
		"after":  func(g *waggle.Gate) http.Handler { return wagglehttp.Handler(g, muxOf(authenticate(api), "/")) },
	} {
		t.Run(name, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{Limit: 1})
			s := serve(t, build(gate))
			for i, path := range slices.Repeat([]string{"/api/users/7", "/api/report"}, 20) {
				s.get(path).want(t, 401, "who?\n")
				if got := s.getWith(path, fmt.Sprint("Authorization: acme\r\nUser-Agent: ", i)); got != "acme" {
					t.Errorf("the tenant is %q", got)
				}
			}
			routertest.WantClasses(t, gate, "GET /api/users/{id}", "GET /api/report")
			wantSamples(t, gate, "GET /api/report", 20)
		})
	}
}

func TestOnlyTrustedPeersAreBelieved(t *testing.T) {
	const minute, timeout = "Waggle-Target-Ms: 60000", "X-Envoy-Expected-Rq-Timeout-Ms: "
	for _, c := range []struct {
		peers        []netip.Prefix
		header, want string
	}{
		{nil, minute, "1h0m0s false"},
		{elsewhere, minute, "1h0m0s false"},
		{elsewhere, timeout + "60000", "1h0m0s false"},
		{loopback, minute, "1m0s false"},
		{loopback, "Waggle-Target-Ms: -60000", "-1m0s false"},
		{loopback, "Waggle-Target-Ms: 7200000", "1h0m0s false"},
		{loopback, "Waggle-Target-Ms: soon", "1h0m0s false"},
		{loopback, timeout + "60000", "1h0m0s true"},
		{loopback, timeout + "0", "1h0m0s false"},
	} {
		config := wagglehttp.Config{Targets: map[string]time.Duration{"/": time.Hour}, TrustedPeers: c.peers}
		s := serve(t, config.Handler(waggle.NewGate(waggle.Config{}), showTimes))
		if got := s.getWith("/", c.header); got != c.want {
			t.Errorf("%q, trusting %v: got %q, want %q", c.header, c.peers, got, c.want)
		}
	}
}

func TestTargetTravelsToTheNextService(t *testing.T) {
	back := serve(t, wagglehttp.Config{TrustedPeers: loopback}.Handler(waggle.NewGate(waggle.Config{}), showTimes))
	to, _ := url.Parse(back.URL)
	front := serve(t, wagglehttp.Config{
		Targets: map[string]time.Duration{"/timed": time.Hour},
		Bypass:  func(r *http.Request) bool { return r.URL.Path == "/free" },
	}.Handler(waggle.NewGate(waggle.Config{}), &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(to) },
		Transport: wagglehttp.Transport(back.Client().Transport),
	}))
	for path, want := range map[string]string{"/timed": "1h0m0s false", "/free": "0s false"} {
		if got := front.getWith(path, "Waggle-Target-Ms: 60000"); got != want { // a stranger's
			t.Errorf("%s: the next service saw %q, want %q", path, got, want)
		}
	}
}

// The older request's query goes first, though it reaches the second gate last.
func TestOneTargetThroughTwoGates(t *testing.T) {
	web, db := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{Limit: 1})
	order, proceed := make(chan string, 2), make(chan struct{})
	config := wagglehttp.Config{Targets: map[string]time.Duration{"/": time.Minute}}
	s := serve(t, config.Handler(web, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/older" {
			<-proceed
		}
		lease, err := db.Lease(waggle.With(r.Context(), waggle.Work{Class: "select"}))
		if err != nil {
			t.Error(err)
			return
		}
		defer lease.Leave()
		order <- r.URL.Path
	})))
	holder := occupy(t, db)
	older := s.background("GET", "/older", nil)
	await(t, web, "running", func(s waggle.Stats) bool { return s.Running == 1 })
	newer := s.background("GET", "/newer", nil)
	awaitWaiting(t, db, 1)
	close(proceed)
	awaitWaiting(t, db, 2)
	holder.Leave()
	(<-older).want(t, 200, "")
	(<-newer).want(t, 200, "")
	if first := <-order; first != "/older" {
		t.Errorf("%s went first", first)
	}
}

// The writer's slot goes to a request that waits for the writer's lock. The level
// gives way to that. A limit never does, so there the write fails once the gate stalls.
func TestWriteUnderALockIsNoDeadlock(t *testing.T) {
	t.Run("level", func(t *testing.T) { testWriteUnderALock(t, waggle.Config{Level: 1}, true) })
	t.Run("limit", func(t *testing.T) { testWriteUnderALock(t, waggle.Config{Limit: 1, MaxWait: time.Second}, false) })
}

func testWriteUnderALock(t *testing.T, config waggle.Config, whole bool) {
	const size = 32 << 20 // more than sockets hold
	var state sync.Mutex
	gate := waggle.NewGate(config)
	s := serve(t, wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		state.Lock()
		defer state.Unlock()
		if r.URL.Path == "/dump" {
			_, _ = w.Write(make([]byte, size))
		}
	})))
	dump, err := s.open("GET", "/dump", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer dump.Body.Close()
	blocked := s.background("GET", "/", nil)
	await(t, gate, "in the writer's slot", func(s waggle.Stats) bool { return s.Admitted == 2 })
	if n, err := io.Copy(io.Discard, dump.Body); (err == nil) != whole || whole && n != size {
		t.Errorf("got %d bytes, %v", n, err)
	}
	(<-blocked).want(t, 200, "")
}

// While handlers keep every processor busy, requests wait in Go's scheduler,
// where no gate sees them. So this counts at the client, from the planned times.
func TestShortRequestsPassBusyProcessors(t *testing.T) {
	const longs, shorts = 24, 9
	var plan []load.Request
	for range longs {
		plan = append(plan, load.Request{Method: "GET", Path: "/long"})
	}
	for i := range shorts {
		plan = append(plan, load.Request{Method: "GET", Path: "/short", At: time.Duration(80+i) * time.Millisecond})
	}
	// passed returns how many long requests were answered after the median short one.
	passed := func(order waggle.Order) (n int) {
		mux := muxOf(ok, "/short")
		mux.HandleFunc("/long", func(http.ResponseWriter, *http.Request) {
			for start := time.Now(); time.Since(start) < 40*time.Millisecond; {
				_ = fmt.Sprint(start)
			}
		})
		s := serve(t, wagglehttp.Handler(waggle.NewGate(waggle.Config{Level: 2, Order: order}), mux))
		s.get("/short").want(t, 200, "ok")
		s.get("/long").want(t, 200, "")
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		outcomes, err := load.Run(ctx, load.Plan{Address: s.Listener.Addr().String(), Connections: len(plan), Requests: plan})
		if err != nil {
			t.Fatal(err)
		}
		var answered []time.Duration
		for i, o := range outcomes {
			if o.Fault != "" {
				t.Fatal(o.Fault)
			}
			answered = append(answered, plan[i].At+o.Latency)
		}
		slices.Sort(answered[longs:])
		for _, at := range answered[:longs] {
			if at > answered[longs+shorts/2] {
				n++
			}
		}
		return n
	}
	if ours, inTurn := passed(waggle.ASETS), passed(waggle.FCFS); ours <= inTurn {
		t.Errorf("short requests passed %d of %d long ones, and %d when served in turn", ours, longs, inTurn)
	}
}
