package wagglehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

const postJSON = "POST / HTTP/1.1\r\nHost: h\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"

func TestHijackGetsEveryByteAndKeepsItsContext(t *testing.T) {
	const body, after = `{"method":"attach"}`, "and more"
	for _, early := range []int{0, 5, len(body), len(body + after)} {
		s := serve(t, wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn, rw, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			fmt.Fprint(conn, ">")
			text, _ := io.ReadAll(io.LimitReader(io.MultiReader(io.LimitReader(rw, int64(rw.Reader.Buffered())), conn), int64(len(body+after))))
			fmt.Fprint(conn, string(text), r.Context().Err())
		})))
		conn := s.dial(postJSON, len(body), (body + after)[:early])
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		stall()
		fmt.Fprint(conn, (body + after)[early:])
		if got, err := io.ReadAll(conn); string(got) != body+after+"<nil>" {
			t.Errorf("with %d bytes sent early, got %q, %v", early, got, err)
		}
	}
}

func TestLateJSONLeavesTheContextToEndAsUsual(t *testing.T) {
	for leavesAfter, want := range map[time.Duration]error{time.Second: context.Canceled, time.Hour: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			var got error
			rest, sender := io.Pipe()
			gated := wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				defer sender.Close()
				<-r.Context().Done()
				got = r.Context().Err()
			}))
			post := serveInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
				defer cancel()
				gated.ServeHTTP(w, r.WithContext(ctx))
			}), false)
			ctx, cancel := context.WithTimeout(t.Context(), leavesAfter)
			defer cancel()
			post(ctx, "/", rest)
			if synctest.Wait(); !errors.Is(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

// A watchedBody is what middleware puts in the place of a body.
type watchedBody struct {
	io.ReadCloser
	reading atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.reading.Store(true)
	defer b.reading.Store(false)
	return b.ReadCloser.Read(p)
}

// At its limit, a read of a MaxBytesReader sets a header of the response.
func TestAWrappedBodyIsNotReadBesideOtherCode(t *testing.T) {
	for ending, want := range map[string]string{"admitted": "request body too large", "refused": "503", "stalled": "503"} {
		gate, body := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: 50 * time.Millisecond}), new(watchedBody)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour) // so that MaxWait ends only a stall
		defer cancel()
		wantNoRead := func(who string) {
			if body.reading.Load() {
				t.Errorf("%s: %s runs during a read", ending, who)
			}
		}
		gated := wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			wantNoRead("the handler")
			w.Header().Set("Served", "yes")
			echo(w, r)
		}))
		s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = r.WithContext(ctx)
			body.ReadCloser, r.Body = http.MaxBytesReader(w, r.Body, 4), body
			gated.ServeHTTP(w, r)
			wantNoRead("earlier middleware")
		}))
		holder := occupy(t, gate)
		conn := s.dial("POST / HTTP/1.0\r\nContent-Length: 5\r\n\r\n")
		await(t, gate, "reading ahead", func(s waggle.Stats) bool { return s.Waiting == 1 && body.reading.Load() })
		if ending == "refused" {
			cancel()
			awaitWaiting(t, gate, 0)
		} else {
			holder.Leave()
			awaitIdle(t, gate, 2) // it waits for its client with no slot
		}
		if ending == "stalled" {
			occupy(t, gate)
		}
		stall()
		fmt.Fprint(conn, "order")
		if text, err := io.ReadAll(conn); !strings.Contains(string(text), want) {
			t.Errorf("%s: got %q, %v", ending, text, err)
		}
	}
}

func TestAHandlerBeginsBeforeItsBodyComes(t *testing.T) {
	for name, c := range map[string]struct {
		length  int64
		wrapped bool
	}{"the server's own": {2, false}, "wrapped, and of unknown length": {-1, true}} {
		t.Run(name, func(t *testing.T) {
			for _, http2 := range protocols {
				synctest.Test(t, func(t *testing.T) {
					rest, sender := io.Pipe()
					h := wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
						fmt.Fprint(sender, "{}")
						sender.Close()
						w.WriteHeader(http.StatusAccepted)
					}))
					if c.wrapped {
						h = http.MaxBytesHandler(h, 100)
					}
					r, _ := http.NewRequestWithContext(t.Context(), "POST", "http://app.test", rest)
					r.Header.Set("Content-Type", "application/json")
					r.ContentLength = c.length
					response, err := connectInMemory(t, h, http2).RoundTrip(r)
					if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusAccepted {
						t.Errorf("got %v, %v", response, err)
					}
				})
			}
		})
	}
}

func TestAReadDeadlineEndsWithTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		post := serveInMemory(t, wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)); err != nil {
				t.Error(err)
			}
			_, _ = io.ReadFull(r.Body, make([]byte, r.ContentLength)) // as a decoder, it does not ask for more
			time.Sleep(time.Minute)
			fmt.Fprint(w, r.Context().Err())
		})), false)
		if got := post(t.Context(), "/", strings.NewReader("{}")); got != "<nil>" {
			t.Errorf("the context ended: %s", got)
		}
	})
}
