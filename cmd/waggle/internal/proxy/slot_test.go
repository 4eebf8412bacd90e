package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/spool"
)

func TestWaitingPostEndsWithItsClient(t *testing.T) {
	f := start(t, limit(1), app(t, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") }))
	f.occupy()
	for i, size := range []int{5, 2 * spool.Memory} {
		conn := f.dial("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size))
		f.awaitWaiting(1)
		conn.Close()
		f.await("cancelled", func(s waggle.Stats) bool { return s.Cancelled == uint64(i+1) })
	}
}

func TestSlowUploadHoldsNoSlot(t *testing.T) {
	f := start(t, limit(1), app(t, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) }))
	slow := f.dial("POST / HTTP/1.0\r\nContent-Length: 4\r\n\r\nab")
	f.await("receiving", func(waggle.Stats) bool { return f.quota.InMemory() > 0 })
	f.get("/").want(t, 200, "")
	fmt.Fprint(slow, "cd")
	wantIn(t, string(must(io.ReadAll(slow))), "abcd")
}

func TestUpstreamNeverExceedsTheLimit(t *testing.T) {
	const slots, work = 3, 20 * time.Millisecond
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		var running, excess, calls atomic.Int32
		f := start(limit(slots), app(t, func(w http.ResponseWriter, r *http.Request) {
			if running.Add(1) > slots {
				excess.Add(1)
			}
			calls.Add(1)
			switch r.URL.Path {
			case "/sized":
				w.Header().Set("Content-Length", "2")
				fallthrough
			case "/chunked":
				fmt.Fprint(w, "o")
				w.(http.Flusher).Flush()
			}
			time.Sleep(work) // heedless of the client, as most applications are
			running.Add(-1)
			fmt.Fprint(w, "k")
		}))
		var clients sync.WaitGroup
		for i := range 90 {
			clients.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), work*2/3)
				defer cancel()
				if res, err := f.open(ctx, "GET", []string{"/plain", "/sized", "/chunked"}[i%3], nil); err == nil {
					res.Body.Close()
				}
			})
			time.Sleep(work / slots / 2)
		}
		clients.Wait()
		if excess.Load() > 0 || calls.Load() <= slots {
			t.Errorf("%d of %d calls began above the limit", excess.Load(), calls.Load())
		}
	})
}

func TestAbortedDownloadsFreeTheirSlots(t *testing.T) {
	var pair sync.WaitGroup
	pair.Add(2)
	page := make([]byte, 200_000)
	f := start(t, showing(limit(2), "GET /broken"), app(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/pair":
			pair.Done()
			pair.Wait()
		case "/broken":
			_, _ = w.Write(page) // chunked, so only an abort tells the client
			panic(http.ErrAbortHandler)
		case "/whole":
			_, _ = w.Write(page)
		case "/huge":
			w.Header().Set("Content-Length", "1000000000000")
			for err := error(nil); err == nil; {
				_, err = w.Write(page)
			}
		}
	}))
	for range 100 {
		if a := f.get("/broken"); a.status != 0 {
			t.Fatalf("a broken download ended well, with %d", a.status)
		}
		f.begin("/whole").Body.Close()
	}
	f.begin("/huge").Body.Close()
	f.awaitFinished(201)
	if n := f.samples("GET /broken"); n != 0 {
		t.Errorf("broken downloads taught %d lengths", n)
	}
	first, second := f.background("GET", "/pair", nil), f.background("GET", "/pair", nil)
	(<-first).want(t, 200, "")
	(<-second).want(t, 200, "")
}

func TestSlowReadersHoldNeitherSlotNorWorker(t *testing.T) {
	want := numbered(12 << 20) // more than sockets and HTTP/2 windows hold
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		var worker sync.Mutex
		upstream := app(t, func(w http.ResponseWriter, r *http.Request) {
			worker.Lock()
			defer worker.Unlock()
			if r.URL.Path == "/large" {
				w.Header().Set("Content-Length", strconv.Itoa(len(want)))
				_, _ = io.WriteString(w, want)
			}
		})
		f := start(showing(limit(4), "GET /large"), upstream)
		var bodies []io.Reader
		for range 4 {
			res := f.begin("/large")
			defer res.Body.Close()
			bodies = append(bodies, res.Body)
		}
		f.awaitFinished(4)
		f.get("/short").want(t, 200, "")
		if n := f.samples("GET /large"); n != 0 {
			t.Errorf("slow readers taught %d lengths", n)
		}

		// With no room to fetch into and no limit, the slot is still freed and nothing is lost.
		c := limit(0)
		c.bounds.spool = 1 << 20
		cramped := start(c, upstream)
		res := cramped.begin("/large")
		defer res.Body.Close()
		cramped.awaitFinished(1)
		for _, body := range []io.Reader{bodies[0], res.Body} {
			if got, err := io.ReadAll(body); string(got) != want {
				t.Errorf("got %d bytes of %d, %v", len(got), len(want), err)
			}
		}
	})
}

// streams answers upgrades with an echo, and /events and /watch with one line each.
func streams(open *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Add(-1)
		switch r.URL.Path {
		case "/socket":
			conn, buffer, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, buffer)
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			fallthrough
		case "/watch":
			fmt.Fprint(w, "data: 1\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}
}

// socket opens a tunnel, and checks that it carries text both ways.
func (f front) socket() io.ReadCloser {
	f.t.Helper()
	res := must(f.client.Transport.RoundTrip(upgrade(f))) //nolint:bodyclose // the caller does
	fmt.Fprintln(res.Body.(io.Writer), "ping")
	if line, err := bufio.NewReader(res.Body).ReadString('\n'); line != "ping\n" {
		f.t.Fatalf("got %q, %v", line, err)
	}
	return res.Body
}

func upgrade(f front) *http.Request {
	r := must(http.NewRequestWithContext(f.t.Context(), "GET", f.URL()+"/socket", nil))
	r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	return r
}

func TestStreamsHoldNoSlot(t *testing.T) {
	var open atomic.Int32
	c := limit(4)
	c.bounds.stream = 5 * time.Millisecond
	f := start(t, showing(c, "GET /socket", "GET /events", "GET /watch", "GET /short"), app(t, streams(&open)))
	var bodies []io.Closer
	for range 50 {
		bodies = append(bodies, f.socket())
		for _, path := range []string{"/events", "/watch"} {
			res := f.begin(path)
			wantIn(t, must(bufio.NewReader(res.Body).ReadString('\n')), "data: 1")
			bodies = append(bodies, res.Body)
		}
	}
	f.awaitFinished(150)
	f.get("/short").want(t, 200, "")
	if n := f.samples("GET /socket") + f.samples("GET /events") + f.samples("GET /watch"); n != 0 || f.samples("GET /short") != 1 {
		t.Errorf("the gate learned %+v", f.gate.Stats().Classes)
	}
	for _, body := range bodies {
		body.Close()
	}
	f.await("closed at the upstream", func(waggle.Stats) bool { return open.Load() == 0 })
}

func TestOverloadRefusesButProbesAnswer(t *testing.T) {
	f := start(t, Config{Gate: waggle.Config{Limit: 1, MaxWait: time.Millisecond}}, app(t, ok))
	f.occupy()
	if a := f.get("/"); a.status != 503 || a.header.Get("Retry-After") != "1" {
		t.Errorf("got %+v", a)
	}
	f.get("/healthz").want(t, 200, "ok")
}

func TestSilentUpstreamTimesOut(t *testing.T) {
	c := limit(1)
	c.Timeout = 500 * time.Millisecond
	f := start(t, c, app(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/steady" {
			for range 15 {
				fmt.Fprint(w, "x")
				w.(http.Flusher).Flush()
				time.Sleep(c.Timeout / 10)
			}
			return
		}
		<-r.Context().Done()
	}))
	f.get("/").want(t, 504, "Gateway Timeout\n")
	f.get("/steady").want(t, 200, strings.Repeat("x", 15))
}

func TestDrain(t *testing.T) {
	f := start(t, limit(1), app(t, streams(new(atomic.Int32))))
	socket, events := f.socket(), f.begin("/events")
	defer socket.Close()
	defer events.Body.Close()
	holder := f.occupy()
	waiter := f.background("POST", "/", strings.NewReader("order"))
	f.awaitWaiting(1)

	stopped := make(chan error)
	go func() { stopped <- f.stop() }()
	if text, err := io.ReadAll(events.Body); string(text) != "data: 1\n" || err == nil {
		t.Errorf("the event stream ended with %q, %v", text, err)
	}
	holder.Leave()
	(<-waiter).want(t, 200, "")
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	if _, err := io.Copy(io.Discard, socket); err == nil {
		t.Error("the tunnel ended as if its upstream had finished")
	}
	if a := f.get("/"); a.status != 0 {
		t.Errorf("a stopped proxy answered %d", a.status)
	}
}

func TestDrainThatRunsOutIsAnError(t *testing.T) {
	c := limit(1)
	c.Drain = 10 * time.Millisecond
	f := start(t, c, app(t, ok))
	f.occupy()
	waiter := f.background("GET", "/", nil)
	f.awaitWaiting(1)
	wantIn(t, fmt.Sprint(f.stop()), "unfinished after 10ms")
	<-waiter
}
