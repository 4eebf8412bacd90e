package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/waggle/waggle"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // as the command does
	defaultBounds.linger = 0  // most tests leave idle connections
	goleak.VerifyTestMain(m)
}

// patience ends a test that would otherwise hang.
const patience = 10 * time.Second

var quiet = log.New(io.Discard, "", 0)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// app starts an upstream that speaks HTTP/1.1, and returns its URL.
func app(t *testing.T, h http.HandlerFunc) string {
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = quiet
	s.Start()
	t.Cleanup(s.Close)
	return s.URL
}

func ok(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "waggle.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A front is a running proxy, and a client of it.
type front struct {
	*Server
	t      *testing.T
	client *http.Client
	stop   func() error // drains
}

func start(t *testing.T, c Config, upstreams ...string) front {
	t.Helper()
	c.Addr, c.Upstreams, c.Log = "0", upstreams, cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	s, err := Listen(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx) }()
	f := front{s, t, &http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: patience}, nil}
	f.stop = sync.OnceValue(func() error {
		cancel()
		return <-served
	})
	t.Cleanup(func() {
		f.client.CloseIdleConnections()
		_ = f.stop() // tests of the drain check it themselves
		f.await("empty", func(s waggle.Stats) bool {
			return s.Running == 0 && f.quota.Left() == f.bounds.spool && f.quota.InMemory() == 0
		})
	})
	return f
}

func limit(n int) Config { return Config{Gate: waggle.Config{Limit: n}, bounds: defaultBounds} }

// showing names learned classes in ClassLimits, so that Stats has them from their first request.
func showing(c Config, classes ...string) Config {
	c.Gate.ClassLimits = map[string]int{}
	for _, class := range classes {
		c.Gate.ClassLimits[class] = 1 << 20
	}
	return c
}

// eachProtocol runs a test with a client of HTTP/1.1, and with one of HTTP/2.
func eachProtocol(t *testing.T, test func(t *testing.T, start func(Config, ...string) front)) {
	for name, http2 := range map[string]bool{"http1": false, "http2": true} {
		t.Run(name, func(t *testing.T) {
			test(t, func(c Config, upstreams ...string) front {
				f := start(t, c, upstreams...)
				var protocols http.Protocols
				protocols.SetHTTP1(!http2)
				protocols.SetUnencryptedHTTP2(http2)
				f.client.Transport.(*http.Transport).Protocols = &protocols
				return f
			})
		})
	}
}

// open returns a response whose body is unread. A header is a name and then a value.
func (f front) open(ctx context.Context, method, path string, body io.Reader, header ...string) (*http.Response, error) {
	r := must(http.NewRequestWithContext(ctx, method, f.URL()+path, body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	return f.client.Do(r)
}

// An unread is a response that has only begun.
type unread struct{ *http.Response }

func (f front) begin(path string) unread {
	return unread{must(f.open(f.t.Context(), "GET", path, nil))} //nolint:bodyclose // the caller does
}

type answer struct {
	status int // zero if the exchange broke
	header http.Header
	body   string
}

func (f front) do(method, path string, body io.Reader, header ...string) answer {
	res, err := f.open(f.t.Context(), method, path, body, header...)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{res.StatusCode, res.Header, string(text)}
}

func (f front) get(path string, header ...string) answer { return f.do("GET", path, nil, header...) }

func (f front) background(method, path string, body io.Reader) <-chan answer {
	c := make(chan answer, 1)
	go func() { c <- f.do(method, path, body) }()
	return c
}

// dial sends raw text on a connection of its own.
func (f front) dial(format string, args ...any) net.Conn {
	conn := must(new(net.Dialer).DialContext(f.t.Context(), f.listener.Addr().Network(), f.listener.Addr().String()))
	f.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, format, args...)
	return conn
}

// raw returns all that the proxy says to raw text.
func (f front) raw(format string, args ...any) string {
	text, _ := io.ReadAll(f.dial(format, args...))
	return string(text)
}

func (a answer) want(t *testing.T, status int, body string) {
	t.Helper()
	if a.status != status || a.body != body {
		t.Fatalf("got %d %.120q, want %d %.120q", a.status, a.body, status, body)
	}
}

func wantIn(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("%q is not in %.600q", w, got)
		}
	}
}

// await polls, because sockets keep a test out of a synctest bubble.
func (f front) await(what string, ok func(waggle.Stats) bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !ok(f.gate.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("still not %s: %+v", what, f.gate.Stats())
		}
	}
}

func (f front) awaitFinished(n uint64) {
	f.t.Helper()
	f.await("finished", func(s waggle.Stats) bool { return s.Admitted == n && s.InProgress == 0 })
}

func (f front) awaitWaiting(n int) {
	f.t.Helper()
	f.await("waiting", func(s waggle.Stats) bool { return s.Waiting == n })
}

func (f front) upstream(i int) UpstreamStats {
	all, _ := f.Upstreams()
	return all[i]
}

// reload gives the file of rules a new text.
func (f front) reload(format string, args ...any) error {
	must(0, os.WriteFile(f.flags.Rules, fmt.Appendf(nil, format, args...), 0o600))
	return f.Reload(f.t.Context())
}

func (f front) occupy() *waggle.Permit {
	permit := must(f.gate.Enter(f.t.Context()))
	f.t.Cleanup(permit.Leave)
	return permit
}

func (f front) samples(class string) uint64 {
	f.t.Helper()
	for _, c := range f.gate.Stats().Classes {
		if c.Name == class {
			return c.Samples
		}
	}
	f.t.Fatalf("no class %q in %+v", class, f.gate.Stats())
	return 0
}

// numbered returns about size bytes in which any slip shows.
func numbered(size int) string {
	var text strings.Builder
	for n := 0; text.Len() < size; n++ {
		fmt.Fprintf(&text, "%d%s\n", n, strings.Repeat(".", 120))
	}
	return text.String()
}
