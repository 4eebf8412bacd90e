package wagglehttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

// A gauge records the most handlers that ever worked at once.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) work(d time.Duration) {
	g.mu.Lock()
	g.now++
	g.most = max(g.most, g.now)
	g.mu.Unlock()
	time.Sleep(d)
	g.mu.Lock()
	g.now--
	g.mu.Unlock()
}

// A slowClient keeps each read and write waiting.
type slowClient struct {
	*httptest.ResponseRecorder
	pause time.Duration
}

func (c slowClient) Read(p []byte) (int, error) {
	time.Sleep(c.pause)
	return copy(p, "{}"), io.EOF
}

func (c slowClient) Write(p []byte) (int, error) {
	time.Sleep(c.pause)
	return len(p), nil
}

func post(ctx context.Context, h http.Handler, pause time.Duration) *httptest.ResponseRecorder {
	client := slowClient{httptest.NewRecorder(), pause}
	r := httptest.NewRequestWithContext(ctx, "POST", "/upload", client)
	r.Header.Set("Expect", "100-continue") // so that the handler does the reading
	h.ServeHTTP(client, r)
	return client.ResponseRecorder
}

var limitsOfOne = map[string]waggle.Config{
	"Limit":        {Limit: 1},
	"ClassLimits":  {ClassLimits: map[string]int{"POST /upload": 1}},
	"TenantLimits": {TenantLimits: map[string]int{"": 1}},
}

func TestLimitsHoldAfterAWaitOnTheClient(t *testing.T) {
	calls := map[string]func(http.ResponseWriter, *http.Request){
		"read":  func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) },
		"write": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) },
		"flush": func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() },
	}
	for limit, config := range limitsOfOne {
		for name, call := range calls {
			for _, clientLeaves := range []bool{false, true} {
				t.Run(fmt.Sprint(limit, "/", name, "/", clientLeaves), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						var g gauge
						h := wagglehttp.Handler(waggle.NewGate(config), muxOf(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
							call(w, r)
							g.work(600 * time.Millisecond)
						}), "POST /upload"))
						ctx, cancel := context.WithCancel(t.Context())
						defer cancel()
						if clientLeaves {
							time.AfterFunc(100*time.Millisecond, cancel)
						}
						var all sync.WaitGroup
						for range 20 {
							all.Go(func() { post(ctx, h, 200*time.Millisecond) })
						}
						if all.Wait(); g.most != 1 {
							t.Errorf("%d handlers worked at once", g.most)
						}
					})
				})
			}
		}
	}
}

func TestAnExportStaysUnderTheLimitHoweverLongItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gauge
		h := wagglehttp.Handler(waggle.NewGate(waggle.Config{Limit: 1, MaxWait: time.Hour}), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range 600 {
				_, _ = w.Write(make([]byte, 8<<10))
				w.(http.Flusher).Flush()
				g.work(100 * time.Millisecond)
			}
		}))
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() { post(t.Context(), h, 0) })
		}
		if all.Wait(); g.most != 1 {
			t.Errorf("%d exports worked at once", g.most)
		}
	})
}

// The handler may hold a lock that the work with the slots is waiting for.
func TestOnlyALimitKeepsAHandlerFromComingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Level: 1, Limit: 2})
		time.AfterFunc(10*time.Millisecond, func() { occupy(t, gate) })
		began := time.Now()
		post(t.Context(), wagglehttp.Handler(gate, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil || gate.Stats().Running != 2 {
				t.Errorf("the read gave %v, with %d slots in use", err, gate.Stats().Running)
			}
		})), 100*time.Millisecond)
		if took := time.Since(began); took > 350*time.Millisecond {
			t.Errorf("it took %v", took)
		}
	})
}

func stalledGate(t *testing.T) *waggle.Gate {
	gate := waggle.NewGate(waggle.Config{Limit: 1})
	time.AfterFunc(10*time.Millisecond, func() { occupy(t, gate) })
	return gate
}

func TestAReadFailsIfItsSlotNeverComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := post(t.Context(), wagglehttp.Handler(stalledGate(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			err := json.NewDecoder(r.Body).Decode(new(struct{}))
			if !errors.Is(err, waggle.ErrInterrupted) || errors.Is(err, waggle.ErrOverloaded) {
				t.Errorf("the read gave %v", err)
			}
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = w.Write(make([]byte, 1<<20))
		})), time.Second)
		if got.Code != http.StatusInternalServerError {
			t.Errorf("the handler's own answer became %d", got.Code)
		}
	})
}

func TestAResponseIsAbortedIfItsSlotNeverComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer func() {
			if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) {
				t.Errorf("half a response ended with %v", err)
			}
		}()
		post(t.Context(), wagglehttp.Handler(stalledGate(t), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if _, err := w.Write(make([]byte, 1<<20)); !errors.Is(err, waggle.ErrInterrupted) {
				t.Errorf("the write gave %v", err)
			}
		})), time.Second)
	})
}
