package wagglehttp_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = w.Write(body)
})

// stall is long enough that a wait for the client cannot pass for a quick call.
func stall() { time.Sleep(20 * time.Millisecond) }

func TestWaitingPostEndsWithItsClient(t *testing.T) {
	for name, rest := range map[string]string{
		"whole":   "Content-Length: 5\r\n\r\norder",
		"large":   "Content-Length: 65536\r\n\r\n" + strings.Repeat("x", 65536),
		"partial": "Content-Length: 50\r\n\r\norder",
		"chunked": "Transfer-Encoding: chunked\r\n\r\n5\r\norder\r\n0\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{Limit: 1})
			s := serve(t, wagglehttp.Handler(gate, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				t.Error("the handler ran")
			})))
			occupy(t, gate)
			conn := s.dial("POST / HTTP/1.1\r\nHost: h\r\n%s", rest)
			awaitWaiting(t, gate, 1)
			conn.Close()
			await(t, gate, "cancelled", func(s waggle.Stats) bool { return s.Cancelled == 1 })
		})
	}
}

func TestBodySurvivesTheWait(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.Handler) server) {
		gate := waggle.NewGate(waggle.Config{Limit: 1})
		s := serve(wagglehttp.Handler(gate, echo))
		for _, numbers := range []int{1, 1000, 100_000} {
			var text strings.Builder
			for n := range numbers {
				fmt.Fprintln(&text, n)
			}
			want, half := text.String(), text.Len()/2
			holder := occupy(t, gate)
			late, sender := io.Pipe()
			sized := s.background("POST", "/", strings.NewReader(want))
			split := s.background("POST", "/", io.MultiReader(strings.NewReader(want[:half]), late))
			awaitWaiting(t, gate, 2)
			stall()
			holder.Leave()
			(<-sized).want(t, 200, want)
			fmt.Fprint(sender, want[half:])
			sender.Close()
			(<-split).want(t, 200, want)
		}
	})
}

func TestRefusalDoesNotInviteTheBody(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: 20 * time.Millisecond})
	s := serve(t, wagglehttp.Handler(gate, echo))
	occupy(t, gate)
	conn := s.dial("POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n")
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "503") {
		t.Errorf("got %q, %v, want 503", line, err)
	}
}

func TestSlowUploadHoldsNoSlot(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.Handler) server) {
		gate := waggle.NewGate(waggle.Config{Limit: 1})
		mux := muxOf(ok, "/short")
		mux.Handle("/upload", echo)
		s := serve(wagglehttp.Handler(gate, mux))
		body, sender := io.Pipe()
		defer sender.Close()
		upload := s.background("POST", "/upload", body)
		for n := range uint64(3) {
			fmt.Fprint(sender, n)
			awaitIdle(t, gate, 1+n)
			stall()
			s.get("/short").want(t, 200, "ok")
		}

		// The handler goes on only with a slot.
		holder := occupy(t, gate)
		sender.Close()
		awaitWaiting(t, gate, 1)
		holder.Leave()
		(<-upload).want(t, 200, "012")
		wantSamples(t, gate, "POST /upload", 0)
	})
}

// serveFile returns a handler for a file of zeros.
func serveFile(t *testing.T, size int64) http.HandlerFunc {
	path := filepath.Join(t.TempDir(), "large")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size)); err != nil {
		t.Fatal(err)
	}
	return func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) }
}

// Only in a bubble is a handler that makes many writes sure to have blocked before its client reads.
func TestSlowReadersHoldNoSlot(t *testing.T) {
	const size = 256 << 10 // more than the window holds
	piece := strings.Repeat("x", 1024)
	for name, way := range map[string]http.HandlerFunc{
		"write": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) },
		"file":  serveFile(t, size),
		"strings": func(w http.ResponseWriter, _ *http.Request) {
			for range size / len(piece) {
				_, _ = io.WriteString(w, piece)
			}
		},
		"copy": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.CopyN(w, strings.NewReader(strings.Repeat(piece, size/len(piece))), size)
		},
	} {
		for protocol, http2 := range protocols {
			t.Run(name+"/"+protocol, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					testSlowReader(t, way, size, func(h http.Handler) (http.RoundTripper, string) {
						return connectInMemory(t, h, http2), "http://app.test"
					})
				})
			})
		}
	}
	t.Run("sendfile", func(t *testing.T) {
		const size = 32 << 20 // more than sockets hold
		testSlowReader(t, serveFile(t, size), size, func(h http.Handler) (http.RoundTripper, string) {
			s := serve(t, h)
			return s.Client().Transport, s.URL
		})
	})
}

func testSlowReader(t *testing.T, way http.Handler, size int64, connect func(http.Handler) (_ http.RoundTripper, url string)) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	transport, url := connect(wagglehttp.Handler(gate, muxOf(way, "/large")))
	r, _ := http.NewRequestWithContext(t.Context(), "GET", url+"/large", nil)
	response, err := transport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	occupy(t, gate).Leave()
	awaitIdle(t, gate, 2)
	if stall(); gate.Stats().InProgress != 1 {
		t.Error("the handler did not have to wait")
	}
	if n, err := io.Copy(io.Discard, response.Body); n != size {
		t.Errorf("got %d bytes, %v", n, err)
	}
	wantSamples(t, gate, "GET /large", 0)
}

func TestStreamsHoldNoSlot(t *testing.T) {
	// With no limit, a flush ends the work that can be seen, and its class learns that.
	t.Run("level", func(t *testing.T) { testStreams(t, waggle.Config{Level: 4}, 50) })
	t.Run("limit", func(t *testing.T) { testStreams(t, waggle.Config{Limit: 4}, 0) })
}

func testStreams(t *testing.T, config waggle.Config, samples uint64) {
	eachProtocol(t, func(t *testing.T, serve func(http.Handler) server) {
		gate := waggle.NewGate(config)
		mux := muxOf(ok, "/short")
		mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		flushed := make(chan error, 1)
		mux.HandleFunc("/watch", func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "{}")
			flushed <- http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		s := serve(wagglehttp.Handler(gate, mux))
		for range 50 {
			for _, path := range []string{"/events", "/watch"} {
				response, err := s.open("GET", path, nil)
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
			}
			// Over HTTP/2 the headers arrive before the flush has ended.
			if err := <-flushed; err != nil {
				t.Error(err)
			}
		}
		awaitIdle(t, gate, 100)
		s.get("/short").want(t, 200, "ok")
		wantSamples(t, gate, "GET /events", 0)
		wantSamples(t, gate, "GET /watch", samples)
	})
}

func TestUpgradesHoldNoSlot(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 4, ClassLimits: map[string]int{"GET /socket": 4}}) // so that Stats shows the class
	s := serve(t, wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffer, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.Copy(conn, buffer)
	})))
	for range 100 {
		conn := s.dial("GET /socket HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nping\n")
		if line, err := bufio.NewReader(conn).ReadString('\n'); line != "ping\n" {
			t.Fatalf("got %q, %v", line, err)
		}
	}
	awaitIdle(t, gate, 100)
	wantSamples(t, gate, "GET /socket", 0)
}

func TestWorkKeepsItsSlot(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	s := serve(t, wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "3001")
		_, _ = w.Write(make([]byte, 3000))
		w.(http.Flusher).Flush()
		stall()
		fmt.Fprint(w, gate.Stats().Running)
	})))
	conn := s.dial("GET / HTTP/1.0\r\nAccept: text/event-stream\r\nUpgrade: websocket\r\n\r\n")
	if text, err := io.ReadAll(conn); !strings.HasSuffix(string(text), "\x001") {
		t.Errorf("the handler lost its slot: %v", err)
	}
}

func TestHandlerControlsItsConnection(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	s := serve(t, wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := http.NewResponseController(w)
		if err := errors.Join(c.EnableFullDuplex(), c.Flush(), c.SetReadDeadline(time.Now())); err != nil {
			t.Error(err)
		}
		_, err := io.ReadAll(r.Body)
		fmt.Fprint(w, "timed out: ", errors.Is(err, os.ErrDeadlineExceeded))
	})))
	holder := occupy(t, gate)
	conn := s.dial("POST / HTTP/1.0\r\nContent-Length: 5\r\n\r\n") // and no body
	awaitWaiting(t, gate, 1)
	stall()
	holder.Leave()
	if text, err := io.ReadAll(conn); !strings.HasSuffix(string(text), "timed out: true") {
		t.Errorf("got %q, %v", text, err)
	}
}
