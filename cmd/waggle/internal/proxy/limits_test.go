package proxy

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
)

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	c := limit(1)
	c.bounds.clients = 2
	f := start(t, c, app(t, streams(new(atomic.Int32))))
	socket, kept := f.socket(), f.dial("")
	f.await("full", func(waggle.Stats) bool { return f.connections.open.Load() == 2 })
	if _, err := io.ReadAll(f.dial("")); err != nil {
		t.Errorf("a third connection was kept: %v", err)
	}
	fmt.Fprint(kept, "GET / HTTP/1.0\r\n\r\n")
	wantIn(t, string(must(io.ReadAll(kept))), "200 OK")
	socket.Close()
	f.await("empty", func(waggle.Stats) bool { return f.connections.open.Load() == 0 })
	f.get("/").want(t, 200, "")
}

func TestFullWaitingRoomRefusesAtOnce(t *testing.T) {
	f := start(t, Config{Gate: waggle.Config{Limit: 1, Room: 1}}, app(t, ok))
	holder := f.occupy()
	waiter := f.background("GET", "/", nil)
	f.awaitWaiting(1)
	f.get("/").want(t, 503, "The server is overloaded. Try again later.\n")
	holder.Leave()
	(<-waiter).want(t, 200, "ok")
}

func TestFloodOfProbesWaitsItsTurn(t *testing.T) {
	release := make(chan struct{})
	f := start(t, limit(1), app(t, func(http.ResponseWriter, *http.Request) { <-release }))
	var answers []<-chan answer
	for range 20 {
		answers = append(answers, f.background("GET", "/ping", nil))
	}
	f.awaitWaiting(20 - 16 - 1)
	close(release)
	for _, a := range answers {
		(<-a).want(t, 200, "")
	}
}

func TestExportKeepsItsSlotUnderALimit(t *testing.T) {
	const chunks = 60
	c := limit(1)
	c.bounds.stream = 150 * time.Millisecond
	var running atomic.Int32
	f := start(t, c, app(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, running.Add(1))
		defer running.Add(-1)
		for i := 0; i < chunks && r.URL.Path == "/export"; i++ {
			_, _ = w.Write(make([]byte, 2*chunkSize))
			time.Sleep(4 * time.Millisecond)
		}
	}))
	export := f.begin("/export")
	defer export.Body.Close()
	next := f.background("GET", "/", nil)
	must(io.Copy(io.Discard, export.Body))
	(<-next).want(t, 200, "1")
}

// HTTP/2 has no request line, so it can carry a path with a space.
func TestPathWithASpaceIsRefused(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		f := start(Config{}, app(t, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") }))
		r := must(http.NewRequestWithContext(t.Context(), "GET", f.URL(), nil))
		r.URL = &url.URL{Scheme: "http", Host: r.URL.Host, Opaque: "/annual report"}
		res, err := f.client.Do(r)
		must(0, err)
		if res.Body.Close(); res.StatusCode != http.StatusBadRequest {
			t.Errorf("got %s", res.Status)
		}
	})
}

func TestLongTenantIsCut(t *testing.T) {
	r := &http.Request{Header: http.Header{"X-Tenant": {strings.Repeat("x", 2*maxTenant)}}}
	rs, _ := parseRules([]byte("tenant_header: X-Tenant"))
	if got := rs.tenant(r, httpwork.Route{}); len(got) != maxTenant {
		t.Errorf("the tenant has %d bytes", len(got))
	}
}

func TestLimitHoldsWhenTheSpoolIsFull(t *testing.T) {
	page := numbered(12 << 20) // more than sockets hold
	var running atomic.Int32
	began := make(chan struct{}, 1)
	c := limit(1)
	c.bounds.spool = 0
	f := start(t, c, app(t, func(w http.ResponseWriter, r *http.Request) {
		n := running.Add(1)
		if r.URL.Path != "/" {
			began <- struct{}{}
		}
		must(io.Copy(io.Discard, r.Body))
		if r.URL.Path == "/download" {
			w.Header().Set("Content-Length", fmt.Sprint(len(page)+1))
			_, _ = io.WriteString(w, page)
		}
		running.Add(-1)
		fmt.Fprint(w, n)
	}))
	for first, rest := range map[string]string{
		"GET /download HTTP/1.0\r\n\r\n":                                        "",
		"POST /upload HTTP/1.0\r\nContent-Length: 20001\r\n\r\n" + page[:20000]: "!",
	} {
		slow := f.dial("%s", first)
		<-began
		next := f.background("GET", "/", nil)
		time.Sleep(20 * grace)
		fmt.Fprint(slow, rest)
		must(io.Copy(io.Discard, slow))
		(<-next).want(t, 200, "1")
	}
}

func TestBodiesPassWithNoTMPDIRAndTheLogSaysWhy(t *testing.T) {
	nowhere, log := filepath.Join(t.TempDir(), "nowhere"), new(strings.Builder)
	t.Setenv("TMPDIR", nowhere)
	c := Config{Log: slog.New(slog.NewTextHandler(log, nil))}
	f, body := start(t, c, app(t, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) })), numbered(1<<20)
	for range 3 {
		f.do("POST", "/", strings.NewReader(body)).want(t, 200, body)
	}
	must(0, f.stop())
	if n := strings.Count(log.String(), "TMPDIR="+nowhere+` error="no such file`); n != 1 {
		t.Errorf("the log is %s", log)
	}
}
