package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/socket"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A service drains until it is given its result.
type service struct {
	*waggle.Gate
	result chan error
}

func (s service) Serve(context.Context) error { return <-s.result }

func TestPagesLastThroughTheDrain(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	s := New(log)
	if err := s.Listen(t.Context(), socket.Address{Name: "0"}); err != nil {
		t.Fatal(err)
	}
	addr := s.listener.Addr().String()
	if !strings.HasPrefix(addr, "127.0.0.1:") {
		t.Errorf("a bare port is at %s", addr)
	}
	if err := New(log).Listen(t.Context(), socket.Address{Name: addr}); !strings.Contains(fmt.Sprint(err), "--admin: cannot listen") {
		t.Errorf("an address in use gave %v", err)
	}
	ctx, drain := context.WithCancel(t.Context())
	shop := service{waggle.NewGate(waggle.Config{Name: "shop"}), make(chan error)}
	served := make(chan error)
	go func() { served <- s.Serve(ctx, shop) }()

	want := func(host, path string, status int, words string) {
		t.Helper()
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+path, nil)
		r.Host = host
		res, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if body, _ := io.ReadAll(res.Body); res.StatusCode != status || !strings.Contains(string(body), words) {
			t.Errorf("%s%s: got %d %.200q, want %d with %q", host, path, res.StatusCode, body, status, words)
		}
	}
	want(addr, "/", 200, "<html")
	want("localhost:9", "/metrics", 200, `="shop"`)
	want("[::1]", "/metrics", 200, "go_goroutines")
	want("shop.example", "/metrics", 403, "localhost")
	want("shop.example", "/", 403, "localhost")
	want("shop.example", "/readyz", 200, "ok")
	want(addr, "/other", 404, "")
	drain()
	want(addr, "/readyz", 503, "draining")
	want(addr, "/healthz", 200, "ok")
	shop.result <- io.ErrClosedPipe
	if err := <-served; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Serve returned %v", err)
	}
}

// HTTP/1.0 has no chunks, so only the length shows that a response was cut short.
func TestAnHTTP10ClientIsToldEachLength(t *testing.T) {
	s := New(slog.New(slog.DiscardHandler))
	if err := s.Listen(t.Context(), socket.Address{Name: "0"}); err != nil {
		t.Fatal(err)
	}
	shop := service{waggle.NewGate(waggle.Config{}), make(chan error)}
	var server sync.WaitGroup
	server.Go(func() { _ = s.Serve(t.Context(), shop) })
	defer server.Wait()
	defer close(shop.result)
	for _, path := range []string{"/", "/?report-after=0", "/metrics", "/healthz"} {
		c, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		fmt.Fprintf(c, "GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n", path)
		res, err := http.ReadResponse(bufio.NewReader(c), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if n, err := io.Copy(io.Discard, res.Body); err != nil || res.StatusCode != http.StatusOK || n != res.ContentLength {
			t.Errorf("%s: got %s with %d bytes, %v, and a length of %d", path, res.Status, n, err, res.ContentLength)
		}
	}
}
