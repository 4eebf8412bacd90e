package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

const ms = time.Millisecond

func ask(t *testing.T, h http.Handler, method, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, target, nil))
	return response
}

// poll asks about the first source as the page does. A null in the answer reads as zero.
func poll(t *testing.T, h http.Handler, stretch string) sourceReport {
	t.Helper()
	var r report
	response := ask(t, h, http.MethodGet, "/?report-after=0"+stretch)
	if err := json.Unmarshal(response.Body.Bytes(), &r); err != nil {
		t.Fatalf("%v in %s", err, response.Body)
	}
	return r.Sources[0]
}

func between(from, to time.Time) string {
	return fmt.Sprintf("&report-from=%d&report-to=%d", from.UnixMilli(), to.UnixMilli())
}

// withRecording runs a test on a recorded gate, in a bubble.
func withRecording(t *testing.T, c waggle.Config, test func(*testing.T, *waggle.Gate, http.Handler)) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(c)
		test(t, gate, Handler(Record(t.Context(), gate)))
	})
}

// pass lets time go by, and the recording catch up.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// sleepAt ends early if ctx does.
func sleepAt(ctx context.Context, gate *waggle.Gate, w waggle.Work, length time.Duration) {
	_ = gate.Do(waggle.With(ctx, w), func(ctx context.Context) error {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

func wantAbout(t *testing.T, what string, got number, want float64) {
	t.Helper()
	if math.Abs(float64(got)-want) > want/1000 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestAGatesFigures(t *testing.T) {
	withRecording(t, waggle.Config{Limit: 1, Level: 1, Room: 3}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		// One is refused, and four end after 0.1, 0.2, 0.3 and 0.4 s.
		for range 5 {
			go sleepAt(t.Context(), gate, waggle.Work{Class: "search", Within: 250 * ms}, 100*ms)
		}
		pass(2 * time.Second)
		s := poll(t, h, "")
		if len(s.Points) != 2 || s.Points[0].Arrived != 5 || len(s.Classes) != 1 || s.IsRuntime || s.Recorded != 2000 {
			t.Fatalf("got %+v", s)
		}
		c := s.Classes[0]
		for _, got := range []tally{s.Total, s.Points[0].tally, c.tally} {
			if want := (tally{Ended: 5, Late: 2, Refused: 1, Timed: 4, Latency: 1, Wait: 0.6}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		if !slices.Equal(c.Causes, causes{{"room_full", true, 1}}) || !c.TargetIsSet {
			t.Errorf("got %+v", c)
		}
		wantAbout(t, "target", c.Target, 0.25)
		wantAbout(t, "length", c.Length, 0.1)
		wantAbout(t, "p50", c.P50, 0.2)
		wantAbout(t, "p99", c.P99, 0.396)

		pass(9 * time.Second)
		if s = poll(t, h, ""); s.Total != (tally{}) || len(s.Classes) != 1 || len(s.Points) != 11 || s.Recorded != window {
			t.Errorf("ten idle seconds later: %+v", s)
		}
	})
}

func TestTimeIsSplitOnceTheBackEndIsFitted(t *testing.T) {
	withRecording(t, waggle.Config{Shadow: true}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		workers := make(chan struct{}, 4)
		random := rand.New(rand.NewPCG(1, 2))
		var served, waited atomic.Int64
		arrivals := func(interval, span time.Duration) {
			for range span / interval {
				length := time.Duration(float64(44*ms) * math.Exp(random.NormFloat64()/2)) // whose mean is 50 ms
				go func() {
					_ = gate.Do(waggle.With(t.Context(), waggle.Work{Class: "page"}), func(context.Context) error {
						began := time.Now()
						workers <- struct{}{}
						waited.Add(int64(time.Since(began)))
						time.Sleep(length)
						served.Add(int64(length))
						<-workers
						return nil
					})
				}()
				time.Sleep(interval)
			}
		}
		arrivals(25*ms, 5*time.Second)
		if s := poll(t, h, ""); s.State.Backend != "" || s.Total.Crowd != 0 {
			t.Errorf("before any crowd: %+v", s)
		}
		arrivals(8*ms, 2*time.Second)
		pass(3 * time.Second)
		served.Store(0)
		waited.Store(0)
		arrivals(8*ms, 2*time.Second)
		pass(3 * time.Second)
		s := poll(t, h, "&report-last=5000")
		service := float64(s.Total.Latency-s.Total.Crowd) / time.Duration(served.Load()).Seconds()
		there := float64(s.Total.Crowd) / time.Duration(waited.Load()).Seconds()
		if !strings.HasPrefix(s.State.Backend, "about 4 workers") || s.Total.Wait != 0 || math.Abs(service-1) > 0.1 || math.Abs(there-1) > 0.1 {
			t.Errorf("on %q, service is %v times the truth, and the wait there %v", s.State.Backend, service, there)
		}
	})
}

func pause(length time.Duration) stage.Handler[int, int] {
	return stage.Each(func(_ context.Context, n int) (int, error) { time.Sleep(length); return n, nil })
}

func TestARuntimesFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := stage.NewRuntime(stage.RuntimeConfig{})
		defer rt.Close(t.Context())
		flow := stage.Then(stage.Shared(rt, "parse", pause(0), stage.Config{}), stage.Exclusive(rt, "save", pause(100*ms), stage.Config{}))
		h := Handler(Record(t.Context(), rt))
		for n := range 4 {
			go func() { _, _ = flow.Call(t.Context(), n) }()
		}
		pass(3 * time.Second)
		s := poll(t, h, "")
		if !s.IsRuntime || len(s.Stages) != 2 || len(s.Edges) != 1 || s.Edges[0] != (edge{From: 0, To: 1}) || s.Stages[1].Kind != "exclusive" || s.Stages[1].Ended != 4 {
			t.Fatalf("got %+v", s)
		}
		wantAbout(t, "wait", s.Stages[1].Wait, 0.6)
		wantAbout(t, "queue", s.Points[0].Queues[1], 0.6)
		wantAbout(t, "workers", s.Points[0].Workers[1], 0.4)
	})
}

func TestSourcesWithOneNameAreToldApart(t *testing.T) {
	sources := Handler(waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})).(handler).report(question{}).Sources
	if sources[0].Name != "gate" || sources[1].Name != "gate#2" {
		t.Errorf("got %q and %q", sources[0].Name, sources[1].Name)
	}
}

func TestRequests(t *testing.T) {
	h := Handler()
	for _, c := range []struct {
		method, target string
		status         int
		body           string
	}{
		{http.MethodGet, "/any/path?token=1", http.StatusOK, "<!doctype html>"},
		{http.MethodGet, "/?report-after=0", http.StatusOK, `"sources":[]`},
		{http.MethodGet, "/?report-after=noon", http.StatusBadRequest, "milliseconds"},
		{http.MethodGet, "/?report-after=0&report-last=-1", http.StatusBadRequest, "report-last"},
		{http.MethodGet, "/?report-forecasts=1", http.StatusOK, "[]"},
		{http.MethodPost, "/", http.StatusMethodNotAllowed, "read-only"},
	} {
		if got := ask(t, h, c.method, c.target); got.Code != c.status || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%s %s: %d %.100s", c.method, c.target, got.Code, got.Body)
		} else if length := got.Header().Get("Content-Length"); got.Code == http.StatusOK && length != fmt.Sprint(got.Body.Len()) {
			t.Errorf("%s: a body of %d bytes has the length %q", c.target, got.Body.Len(), length)
		}
	}
	policy := ask(t, h, http.MethodGet, "/").Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}
