package wagglehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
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
	for _, want := range []error{context.Canceled, context.DeadlineExceeded} {
		began, ended := make(chan struct{}), make(chan error, 1)
		gated := wagglehttp.Handler(waggle.NewGate(waggle.Config{}), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			close(began)
			<-r.Context().Done()
			ended <- r.Context().Err()
		}))
		timeout := map[error]time.Duration{context.Canceled: patience, context.DeadlineExceeded: 300 * time.Millisecond}[want]
		conn := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			gated.ServeHTTP(w, r.WithContext(ctx))
		})).dial(postJSON, 2, "")
		if <-began; errors.Is(want, context.Canceled) {
			conn.Close()
		}
		if got := <-ended; !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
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
