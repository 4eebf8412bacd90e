package wagglehttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/wagglehttp"
)

func record(t *testing.T, h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), "GET", path, nil))
	return w
}

func TestServerTiming(t *testing.T) {
	app := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(5 * time.Millisecond)
		if r.URL.Path == "/written" {
			w.Header().Set("Server-Timing", "db;dur=1")
			fmt.Fprint(w, "ok")
			time.Sleep(time.Second)
		}
	})
	for _, c := range []struct {
		on   bool
		path string
		held time.Duration
		want string
	}{
		{false, "/written", 0, "[db;dur=1]"},
		{true, "/written", 20 * time.Millisecond, "[db;dur=1 waggle-wait;dur=20.000, waggle-run;dur=5.000]"},
		{true, "/silent", 0, "[waggle-wait;dur=0.000, waggle-run;dur=5.000]"},
		{true, "/refused", time.Hour, "[waggle-wait;dur=1000.000, waggle-run;dur=0.000]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{Limit: 1, MaxWait: time.Second})
			if c.held > 0 {
				defer time.AfterFunc(c.held, occupy(t, gate).Leave).Stop()
			}
			w := record(t, wagglehttp.Config{ServerTiming: c.on}.Handler(gate, app), c.path)
			if got := fmt.Sprint(w.Result().Header["Server-Timing"]); got != c.want {
				t.Errorf("%s: got %s, want %s", c.path, got, c.want)
			}
		})
	}
}

func TestServerErrorsAndPanicsCountAsFailed(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	s := serve(t, wagglehttp.Handler(gate, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/panic":
			panic(http.ErrAbortHandler)
		}
	})))
	for _, path := range []string{"/", "/missing", "/error", "/panic"} {
		<-s.background("POST", path, nil)
	}
	if got := gate.Stats(); got.Finished != 2 || got.Failed != 2 {
		t.Errorf("got %+v", got.Counts)
	}
}

func TestFloodOfProbesWaitsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Limit: 1})
		h := wagglehttp.Handler(gate, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
		for range 2 { // the places come back
			var probes sync.WaitGroup
			for range 20 {
				probes.Go(func() { record(t, h, "/ping") })
			}
			synctest.Wait()
			if s := gate.Stats(); s.InProgress != 20-16 {
				t.Errorf("%d of 20 probes are at the gate", s.InProgress)
			}
			probes.Wait()
		}
	})
}
