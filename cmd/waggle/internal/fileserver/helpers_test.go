package fileserver

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write puts files under dir. A name that ends with a slash is a directory.
func write(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, body := range files {
		parent, base := filepath.Split(dir + "/" + name)
		must(t, os.MkdirAll(parent, 0o755))
		if base != "" {
			must(t, os.WriteFile(parent+base, []byte(body), 0o644))
		}
	}
	return dir
}

// noise returns size bytes, in which a misplaced part would show.
func noise(size int) string {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(body)
	return string(body)
}

// A site is a real server on loopback, and a client for it.
type site struct {
	addr   string
	client *http.Client
	stop   func() error
}

func newSite(t *testing.T, addr net.Addr) site {
	transport := &http.Transport{DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return site{addr: addr.String(), client: &http.Client{
		Transport:     transport,
		Timeout:       20 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func start(t *testing.T, c Config) site {
	t.Helper()
	c.Addr, c.Log = cmp.Or(c.Addr, ":0"), slog.New(slog.NewTextHandler(t.Output(), nil))
	ctx, cancel := context.WithCancel(t.Context())
	server, err := Listen(ctx, c)
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	s := newSite(t, server.Addr())
	s.stop = sync.OnceValue(func() error {
		cancel()
		return <-served
	})
	t.Cleanup(func() { _ = s.stop() })
	return s
}

type response struct {
	status int
	header http.Header
	body   string
}

func (r response) String() string {
	return fmt.Sprintf("%d %v, %d bytes %.60q", r.status, r.header, len(r.body), r.body)
}

// do sends target as it is written. Each header is "Name: value".
func (s site) do(t *testing.T, method, target string, headers ...string) response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.addr+target, nil)
	must(t, err)
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Set(name, value)
	}
	resp, err := s.client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return response{resp.StatusCode, resp.Header, string(body)}
}

func (s site) wantBody(t *testing.T, target, body string) {
	t.Helper()
	if got := s.do(t, "GET", target); got.status != 200 || got.body != body {
		t.Errorf("%s: got %v, want %.60q", target, got, body)
	}
}

func (s site) wantStatus(t *testing.T, status int, targets ...string) {
	t.Helper()
	for _, target := range targets {
		if got := s.do(t, "GET", target); got.status != status {
			t.Errorf("%.80s: got %v, want %d", target, got, status)
		}
	}
}

// dial opens a connection and sends text.
func (s site) dial(t *testing.T, text string) *net.TCPConn {
	t.Helper()
	c, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.addr)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	must(t, c.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = io.WriteString(c, text)
	must(t, err)
	return c.(*net.TCPConn)
}

func request(target string) string { return "GET " + target + " HTTP/1.1\r\nHost: test\r\n\r\n" }
