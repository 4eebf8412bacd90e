package wagglehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

// pipes is a listener in memory, which lets a real server run in a synctest bubble.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// A poster sends JSON, and returns the response's body. A header is a name and then a value.
type poster func(ctx context.Context, path string, body io.Reader, header ...string) string

func eachProtocolInBubble(t *testing.T, test func(t *testing.T, serve func(http.Handler) poster)) {
	for name, http2 := range protocols {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(h http.Handler) poster { return serveInMemory(t, h, http2) })
			})
		})
	}
}

// connectInMemory starts a server, and returns the way to it. Its HTTP/2 window is 64 KiB.
func connectInMemory(t *testing.T, h http.Handler, http2 bool) http.RoundTripper {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	listener, s := make(pipes), &http.Server{Handler: h, Protocols: &protocols}
	go func() { _ = s.Serve(listener) }()
	transport := &http.Transport{Protocols: &protocols, ExpectContinueTimeout: time.Hour, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		s.Close()
		time.Sleep(time.Minute) // a closing connection lingers
	})
	return transport
}

func serveInMemory(t *testing.T, h http.Handler, http2 bool) poster {
	transport := connectInMemory(t, h, http2)
	return func(ctx context.Context, path string, body io.Reader, header ...string) string {
		r, _ := http.NewRequestWithContext(ctx, "POST", "http://app.test"+path, body)
		r.Header.Set("Content-Type", "application/json")
		for i := 0; i < len(header); i += 2 {
			r.Header.Set(header[i], header[i+1])
		}
		response, err := transport.RoundTrip(r)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return string(text)
	}
}

func TestClassesAreSplitByWhatRequestsShow(t *testing.T) {
	for name, c := range map[string]struct{ path, body, key string }{
		"query":    {"/api?v=2&action=KIND", `{}`, "action"},
		"graphql":  {"/api", `{"query":"query KIND {a}"}`, "(operation)"},
		"json-rpc": {"/api", `{"jsonrpc":"2.0","id":1,"method":"KIND"}`, "(operation)"},
		"classify": {"/api?v=2", `{}`, "plan"},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocolInBubble(t, func(t *testing.T, serve func(http.Handler) poster) {
				var log strings.Builder
				gate := waggle.NewGate(waggle.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
				var config wagglehttp.Config
				if name == "classify" {
					config.Classify = func(r *http.Request) waggle.Work { return waggle.Work{Features: "plan=" + r.Header.Get("Kind")} }
				}
				post := serve(config.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(map[string]time.Duration{"secretA": time.Millisecond, "secretB": 50 * time.Millisecond}[r.Header.Get("Kind")])
					echo(w, r)
				})))
				random := rand.New(rand.NewPCG(1, 2))
				for visitor := range 150 {
					kind := []string{"secretA", "secretB"}[random.IntN(2)]
					body := strings.ReplaceAll(c.body, "KIND", kind)
					if got := post(t.Context(), strings.ReplaceAll(c.path, "KIND", kind), strings.NewReader(body), "Kind", kind, "User-Agent", fmt.Sprint(visitor)); got != body {
						t.Fatalf("got %q, want %q", got, body)
					}
				}
				synctest.Wait()
				stats := gate.Stats()
				if len(stats.Classes) != 1 || !slices.Equal(stats.Classes[0].SplitBy, []string{c.key}) {
					t.Errorf("want a split by %s in %+v", c.key, stats.Classes)
				}
				if shown := fmt.Sprintf("%+v %s", stats, &log); strings.Contains(shown, "secret") {
					t.Errorf("a value is in %s", shown)
				}
			})
		})
	}
}

func TestJSONArrivesWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve func(http.Handler) server) {
		gated := wagglehttp.Handler(waggle.NewGate(waggle.Config{}), echo)
		s := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Content-Type", "application/json")
			gated.ServeHTTP(w, r)
		}))
		var text strings.Builder
		for n := range 30_000 {
			fmt.Fprint(&text, n, ",")
		}
		for _, size := range []int{1, 2048, 8191, 8192, 8193, 100_000} {
			body := (`{"params":[` + text.String())[:size]
			s.do("POST", "/", strings.NewReader(body)).want(t, 200, body)
			s.do("POST", "/", iotest.HalfReader(strings.NewReader(body))).want(t, 200, body)
		}
	})
}

func TestJSONKeepsItsErrorAndItsLimit(t *testing.T) {
	const sent = `{"method":"m"`
	broken := errors.New("broken")
	for limit, want := range map[int64]string{100: sent + " broken", 4: `{"me http: request body too large`} {
		r := httptest.NewRequestWithContext(t.Context(), "POST", "/", io.MultiReader(strings.NewReader(sent), iotest.ErrReader(broken)))
		r.Header.Set("Content-Type", "application/json")
		r.ContentLength = 50 // or it would not be read early
		var got string
		wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
			got = fmt.Sprintf("%s %v", text, err)
		})).ServeHTTP(httptest.NewRecorder(), r)
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestJSONIsNotInvitedEarly(t *testing.T) {
	eachProtocolInBubble(t, func(t *testing.T, serve func(http.Handler) poster) {
		var invited atomic.Bool
		post := serve(wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// HTTP/2 hides Expect from us, so there a small body is invited.
			small := r.ProtoMajor == 2 && r.ContentLength == 2
			if time.Sleep(time.Second); invited.Load() != small {
				t.Errorf("a body of length %d was invited before the handler read: %v", r.ContentLength, invited.Load())
			}
			echo(w, r)
		})))
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { invited.Store(true) }})
		for _, body := range []io.Reader{strings.NewReader("{}"), io.MultiReader(strings.NewReader("{}")), strings.NewReader("{}" + strings.Repeat(" ", 8191))} {
			invited.Store(false)
			if got := post(ctx, "/", body, "Expect", "100-continue"); strings.TrimSpace(got) != "{}" || !invited.Load() {
				t.Errorf("got %.80q, invited: %v", got, invited.Load())
			}
		}
	})
}

func TestSlowJSONDelaysItsHandlerOnlyByTheGrace(t *testing.T) {
	eachProtocolInBubble(t, func(t *testing.T, serve func(http.Handler) poster) {
		began := time.Now()
		rest, sender := io.Pipe()
		post := serve(wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer sender.Close()
			if waited := time.Since(began); waited > time.Millisecond {
				t.Errorf("the handler began after %v", waited)
			}
			if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)); err != nil {
				t.Error(err)
			}
			time.Sleep(2 * time.Second) // as a wait for a mutex would stop the bubble's clock
			if text, err := io.ReadAll(r.Body); string(text) != `{"id"` || !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("got %q, %v", text, err)
			}
		})))
		post(t.Context(), "/", io.MultiReader(strings.NewReader(`{"id"`), rest))
		if time.Since(began) < time.Second {
			t.Error("the handler did not run")
		}
	})
}

// BenchmarkFeatures sets requests that have features beside one that has none.
func BenchmarkFeatures(b *testing.B) {
	const query = "/index.php?action=view&title=Main_Page&limit=50&offset=0&lang=en&skin=vector&dir=prev&utm_source=mail&ref=home&v=3&_=1700000000"
	for _, c := range []struct{ name, target, cookie string }{
		{"none", "/index.php", ""},
		{"11keys", query, ""},
		{"11keys+cookies", query, "_ga=GA1.2.1234567890.1700000000; _gid=GA1.2.987654321.1700000000; theme=dark; wiki_session=0123456789abcdef"},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := wagglehttp.Handler(waggle.NewGate(waggle.Config{}), muxOf(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), "GET /index.php"))
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(b.Context(), "GET", c.target, nil)
			if c.cookie != "" {
				r.Header.Set("Cookie", c.cookie)
			}
			b.ReportAllocs()
			for b.Loop() {
				h.ServeHTTP(w, r)
			}
		})
	}
}

func TestDuplexHandlerAnswersBeforeItsJSONComes(t *testing.T) {
	s := serve(t, wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
			t.Error(err)
		}
		fmt.Fprintln(w, "ended:", r.Context().Err())
		w.(http.Flusher).Flush()
		r.Body.Close() // net/http needs this of a duplex handler
	})))
	conn := s.dial("POST / HTTP/1.1\r\nHost: h\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n")
	if _, err := conn.Read(make([]byte, 1024)); err != nil {
		t.Fatal(err)
	}
	stall()
	fmt.Fprint(conn, "{}GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
	if text, err := io.ReadAll(conn); !strings.Contains(string(text), "200 OK") || !strings.Contains(string(text), "ended: <nil>") {
		t.Errorf("got %q, %v", text, err)
	}
}
