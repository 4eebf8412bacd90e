package wagglecaddy

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/encode/gzip"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/requestbody"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/fastcgi"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/forwardauth"
	_ "github.com/caddyserver/caddy/v2/modules/logging"
	_ "github.com/caddyserver/caddy/v2/modules/metrics"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/spool"
	"github.com/waggle/waggle/internal/testport"
)

// patience bounds each wait for something that must happen.
const patience = time.Minute

// A process runs one Caddy, so no test here is parallel.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "waggle-caddy-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	// These keep Caddy from the user's own data.
	os.Setenv("XDG_DATA_HOME", home)
	os.Setenv("XDG_CONFIG_HOME", home)
	caddy.DefaultStorage.Path, caddy.ConfigAutosavePath = home, filepath.Join(home, "autosave.json")
	m.Run()
}

// A fixture is a running Caddy and an upstream. In its Caddyfiles, SITE stands for
// the site's address, UPSTREAM for the upstream's, and DIR for a directory.
type fixture struct {
	*testing.T
	addr, upstream, dir string
	log                 string // not in dir, as Caddy may still write it while that is removed
	admin               string // the global option
	client              *http.Client
	arrived             chan *call
}

// A call is a request at the upstream, which stays there until the test ends it.
type call struct {
	http.ResponseWriter
	*http.Request
	end func()
}

func address(t *testing.T) string {
	addr, err := testport.Reserve(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return addr.String()
}

func protocols(http2 bool) *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(!http2)
	p.SetUnencryptedHTTP2(http2)
	return p
}

// newFixture's upstream answers at once under /quick.
func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, dir: t.TempDir(), admin: "admin off", arrived: make(chan *call, 100)}
	f.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/quick") {
			fmt.Fprint(w, "quick")
			return
		}
		ended := make(chan struct{})
		f.arrived <- &call{w, r, sync.OnceFunc(func() { close(ended) })}
		select {
		case <-ended:
		case <-t.Context().Done():
		}
	}))
	upstream.Config.Protocols = protocols(true)
	upstream.Config.Protocols.SetHTTP1(true)
	upstream.Start()
	f.log = filepath.Join(caddy.DefaultStorage.Path, rand.Text()+".log")
	f.upstream = upstream.Listener.Addr().String()
	t.Cleanup(func() {
		upstream.Close()
		if err := caddy.Stop(); err != nil {
			t.Error(err)
		}
		f.until("the spools are empty", func() bool { return quota.Left() == spool.Total && quota.InMemory() == 0 })
		if n := len(f.gates()); n > 0 {
			t.Errorf("%d gates outlive their configuration", n)
		}
	})
	return f
}

// start runs a site that has the directives.
func start(t *testing.T, directives string) *fixture {
	f := newFixture(t)
	f.load(directives)
	return f
}

// limited runs a site whose one slot the tests compete for.
func limited(t *testing.T) *fixture { return start(t, "waggle {\nlimit 1\n}\nreverse_proxy UPSTREAM") }

func adapt(caddyfile string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), nil)
	return config, err
}

func (f *fixture) tryLoad(sites string) error {
	config, err := adapt(strings.NewReplacer("SITE", "http://"+f.addr, "UPSTREAM", f.upstream, "DIR", f.dir).Replace(`{
		` + f.admin + `
		persist_config off
		auto_https off
		default_bind 127.0.0.1
		log {
			output file ` + f.log + `
		}
		servers {
			protocols h1 h2c
		}
	}
	` + sites))
	if err != nil {
		return err
	}
	return caddy.Load(config, true)
}

// loadSites moves the site to a new port. On the old one, a listener that is closing could take a connection.
func (f *fixture) loadSites(sites string) {
	f.Helper()
	f.addr = address(f.T)
	if err := f.tryLoad(sites); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) load(directives string) {
	f.Helper()
	f.loadSites("SITE {\n" + directives + "\n}")
}

func (f *fixture) write(name, content string) {
	if err := os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) awaitLog(text string) {
	f.Helper()
	f.until("the log has "+text, func() bool {
		log, _ := os.ReadFile(f.log)
		return strings.Contains(string(log), text)
	})
}

func (f *fixture) gates() map[string]waggle.Stats {
	running.mu.Lock()
	defer running.mu.Unlock()
	all := map[string]waggle.Stats{}
	for name, b := range running.backends {
		all[name] = b.gate.Stats()
	}
	return all
}

// stats is of the one gate.
func (f *fixture) stats() (s waggle.Stats) {
	f.Helper()
	all := f.gates()
	if len(all) != 1 {
		f.Fatalf("there are %d gates", len(all))
	}
	for _, only := range all {
		s = only
	}
	return s
}

func (f *fixture) until(what string, holds func() bool) {
	f.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(time.Millisecond); !holds(); <-tick {
		if time.Now().After(deadline) {
			f.Fatalf("it never came true that %s", what)
		}
	}
}

func (f *fixture) await(running, waiting int) {
	f.Helper()
	f.until(fmt.Sprintf("%d run and %d wait", running, waiting), func() bool {
		s := f.stats()
		return s.Running == running && s.Waiting == waiting
	})
}

func receive[T any](f *fixture, from <-chan T) (v T) {
	f.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		f.Fatal("nothing came")
	}
	return v
}

// next returns the next call at the upstream, which must be for the path.
func (f *fixture) next(path string) *call {
	f.Helper()
	c := receive(f, f.arrived)
	if c.URL.Path != path {
		f.Fatalf("the upstream got %s, want %s", c.URL.Path, path)
	}
	return c
}

func (c *call) flush() { _ = http.NewResponseController(c.ResponseWriter).Flush() }

func (c *call) set(name, value string) { c.ResponseWriter.Header().Set(name, value) }

func (c *call) say(text string) { _, _ = io.WriteString(c.ResponseWriter, text) }

// An answer is a whole response.
type answer struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func (f *fixture) request(ctx context.Context, method, path string, body io.Reader) *http.Request {
	if strings.HasPrefix(path, "/") {
		path = "http://" + f.addr + path
	}
	r, err := http.NewRequestWithContext(ctx, method, path, body)
	if err != nil {
		f.Fatal(err)
	}
	return r
}

func (f *fixture) send(r *http.Request) <-chan answer {
	answered := make(chan answer, 1)
	go func() {
		res, err := f.client.Do(r)
		if err != nil {
			answered <- answer{err: err}
			return
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		answered <- answer{res.StatusCode, res.Header, res.Trailer, string(body), err}
	}()
	return answered
}

func (f *fixture) get(path string) <-chan answer {
	return f.send(f.request(f.Context(), http.MethodGet, path, nil))
}

func (f *fixture) want(answered <-chan answer, status int, body string) answer {
	f.Helper()
	a := receive(f, answered)
	if a.err != nil || a.status != status || a.body != body {
		f.Fatalf("got %d with %d bytes %.100q and %v, want %d with %d bytes %.100q", a.status, len(a.body), a.body, a.err, status, len(body), body)
	}
	return a
}

// hold takes a slot until its result is called.
func (f *fixture) hold(path string) (end func()) {
	f.Helper()
	answered := f.get(path)
	c := f.next(path)
	return func() {
		f.Helper()
		c.end()
		f.want(answered, http.StatusOK, "")
	}
}

// A socket is a client that does only what the test does.
type socket struct {
	net.Conn
	in *bufio.Reader
	f  *fixture
}

// dial sends a request's first line, without its version, and what follows the Host header.
func (f *fixture) dial(line, rest string) socket {
	conn, err := new(net.Dialer).DialContext(f.Context(), "tcp", f.addr)
	if err != nil {
		f.Fatal(err)
	}
	context.AfterFunc(f.Context(), func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\n%s", line, f.addr, rest)
	return socket{conn, bufio.NewReader(conn), f}
}

func (s socket) response() (status int, body io.Reader) {
	s.f.Helper()
	res, err := http.ReadResponse(s.in, nil) //nolint:bodyclose // it ends with the socket
	if err != nil {
		s.f.Fatal(err)
	}
	return res.StatusCode, res.Body
}

func (f *fixture) read(from io.Reader, want string) {
	f.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); err != nil || string(got) != want {
		f.Fatalf("read %d bytes %.100q and %v, want %d bytes %.100q", n, got, err, len(want), want)
	}
}

// numbered returns text in which any piece that is lost, doubled or moved shows.
func numbered(size int) string {
	var b strings.Builder
	for b.Len() < size {
		fmt.Fprintf(&b, "%-1023d\n", b.Len())
	}
	return b.String()[:size]
}

// large is more than sockets buffer.
var large = numbered(24 << 20)
