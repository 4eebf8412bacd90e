package wagglehttp_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

// patience ends a test that would otherwise hang.
const patience = 20 * time.Second

type server struct {
	*httptest.Server
	t testing.TB
}

func serve(t testing.TB, h http.Handler) server { return start(t, h, false) }

var protocols = map[string]bool{"http1": false, "http2": true}

// eachProtocol runs a test over HTTP/1.1 and HTTP/2.
func eachProtocol(t *testing.T, test func(t *testing.T, serve func(http.Handler) server)) {
	for name, http2 := range protocols {
		t.Run(name, func(t *testing.T) {
			test(t, func(h http.Handler) server { return start(t, h, http2) })
		})
	}
}

func start(t testing.TB, h http.Handler, http2 bool) server {
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.EnableHTTP2 = http2; http2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	s.Client().Timeout = patience
	t.Cleanup(s.Close)
	return server{s, t}
}

// open returns a response whose body is unread.
func (s server) open(method, path string, body io.Reader) (*http.Response, error) {
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("User-Agent", rand.Text()) // a learned class shows only to several visitors
	return s.Client().Do(r)
}

type answer struct {
	status int // zero if the exchange broke
	header http.Header
	body   string
}

func (s server) do(method, path string, body io.Reader) answer {
	response, err := s.open(method, path, body)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, response.Header, string(text)}
}

func (s server) get(path string) answer { return s.do("GET", path, nil) }

func (s server) background(method, path string, body io.Reader) <-chan answer {
	c := make(chan answer, 1)
	go func() { c <- s.do(method, path, body) }()
	return c
}

// dial sends raw text on a connection of its own.
func (s server) dial(format string, args ...any) net.Conn {
	s.t.Helper()
	conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.Listener.Addr().String())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, format, args...)
	return conn
}

func (a answer) want(t *testing.T, status int, body string) {
	t.Helper()
	if a.status != status || a.body != body {
		t.Fatalf("got %d %.80q, want %d %.80q", a.status, a.body, status, body)
	}
}

// await polls, because sockets keep a test out of a synctest bubble.
func await(t *testing.T, gate *waggle.Gate, what string, ok func(waggle.Stats) bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(gate.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still not %s: %+v", what, gate.Stats())
		}
	}
}

func awaitIdle(t *testing.T, gate *waggle.Gate, admitted uint64) {
	t.Helper()
	await(t, gate, "idle", func(s waggle.Stats) bool { return s.Admitted == admitted && s.Running == 0 })
}

func awaitFinished(t *testing.T, gate *waggle.Gate) {
	t.Helper()
	await(t, gate, "finished", func(s waggle.Stats) bool { return s.InProgress == 0 })
}

func awaitWaiting(t *testing.T, gate *waggle.Gate, n int) {
	t.Helper()
	await(t, gate, "waiting", func(s waggle.Stats) bool { return s.Waiting == n })
}

// occupy takes a slot until the test ends or the permit is left.
func occupy(t *testing.T, gate *waggle.Gate) *waggle.Permit {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	permit, err := gate.Enter(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(permit.Leave)
	return permit
}

func wantSamples(t *testing.T, gate *waggle.Gate, class string, want uint64) {
	t.Helper()
	awaitFinished(t, gate)
	classes := gate.Stats().Classes
	i := slices.IndexFunc(classes, func(c waggle.ClassStats) bool { return c.Name == class })
	if i < 0 || classes[i].Samples != want {
		t.Errorf("want %d samples of %q in %+v", want, class, classes)
	}
}

var ok = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })

func muxOf(h http.Handler, patterns ...string) *http.ServeMux {
	mux := http.NewServeMux()
	for _, pattern := range patterns {
		mux.Handle(pattern, h)
	}
	return mux
}
