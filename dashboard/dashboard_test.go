package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func ask(t *testing.T, h http.Handler, method, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, target, nil))
	return response
}

// poll asks for a report as the page does. A null in it reads as zero.
func poll(t *testing.T, h http.Handler, after int64) (r report) {
	t.Helper()
	response := ask(t, h, http.MethodGet, fmt.Sprint("/?report-after=", after))
	if err := json.Unmarshal(response.Body.Bytes(), &r); err != nil {
		t.Errorf("%v in %s", err, response.Body)
	}
	return r
}

func sleepAt(ctx context.Context, gate *waggle.Gate, w waggle.Work, length time.Duration) {
	_ = gate.Do(waggle.With(ctx, w), func(context.Context) error { time.Sleep(length); return nil })
}

func wantAbout(t *testing.T, what string, got number, want float64) {
	t.Helper()
	if math.Abs(float64(got)-want) > want/1000 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestAGatesFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Limit: 1, Level: 1, Room: 3})
		h := Handler(gate)
		sleepAt(t.Context(), gate, waggle.Work{Class: "before anyone looked", Within: 1}, time.Second)
		poll(t, h, 0)

		// One is refused, and four end after 0.1, 0.2, 0.3 and 0.4 s.
		for range 5 {
			go sleepAt(t.Context(), gate, waggle.Work{Class: "search", Within: 250 * time.Millisecond}, 100*time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		s := poll(t, h, 0).Sources[0]
		if len(s.Points) != 1 || len(s.Classes) != 2 || s.Classes[0].Name != "search" || s.Classes[1].Ended != 0 || s.IsRuntime {
			t.Fatalf("got %+v", s)
		}
		for _, f := range []figures{s.Recent, s.Points[0]} {
			wantAbout(t, "arrived", f.Arrived, 2.5)
			wantAbout(t, "refused", f.Refused["room_full"], 0.5)
		}
		for _, ended := range []timing{s.Recent.timing, s.Points[0].timing, s.Classes[0].timing} {
			wantAbout(t, "ended", ended.Ended, 2)
			wantAbout(t, "late", ended.Late, 0.5)
			wantAbout(t, "tardiness", ended.Tardiness, (0.05+0.15)/4)
			wantAbout(t, "wait", ended.Wait, 0.15)
		}
		wantAbout(t, "length", s.Classes[0].Length, 0.1)
		wantAbout(t, "p50", s.Classes[0].P50, 0.2)
		wantAbout(t, "p99", s.Classes[0].P99, 0.396)

		for range 10 {
			time.Sleep(time.Second)
			s = poll(t, h, 0).Sources[0]
		}
		if s.Recent.Arrived != 0 || s.Recent.Late != 0 || len(s.Points) != 11 {
			t.Errorf("ten idle seconds later: %+v, and %d points", s.Recent, len(s.Points))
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
		flow := stage.Then(stage.Shared(rt, "parse", pause(0), stage.Config{}), stage.Exclusive(rt, "save", pause(100*time.Millisecond), stage.Config{}))
		h := Handler(rt)
		poll(t, h, 0)
		for n := range 4 {
			go func() { _, _ = flow.Call(t.Context(), n) }()
		}
		time.Sleep(time.Second)
		s := poll(t, h, 0).Sources[0]
		if !s.IsRuntime || len(s.Stages) != 2 || len(s.Edges) != 1 || s.Edges[0] != (edge{From: 0, To: 1}) || s.Stages[1].Kind != "exclusive" {
			t.Fatalf("got %+v", s)
		}
		wantAbout(t, "ended", s.Stages[1].Ended, 4)
		wantAbout(t, "wait", s.Stages[1].Wait, 0.15)
		wantAbout(t, "queue", s.Points[0].Queues[1], 0.6)
		wantAbout(t, "workers", s.Points[0].Workers[1], 0.4)
	})
}

// A countedGate counts its snapshots.
type countedGate struct {
	*waggle.Gate
	snapshots int
}

func (g *countedGate) Stats() waggle.Stats {
	g.snapshots++
	return g.Gate.Stats()
}

func TestCostFollowsTimeSpentLookingNotReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := &countedGate{Gate: waggle.NewGate(waggle.Config{})}
		h := Handler(gate).(*handler)
		time.Sleep(time.Hour)
		if gate.snapshots != 0 {
			t.Errorf("%d snapshots before anyone looked", gate.snapshots)
		}
		kept := func() history {
			h.mu.Lock()
			defer h.mu.Unlock()
			return h.histories[0]
		}

		const seconds = 400
		var readers sync.WaitGroup
		for reader := range 4 {
			readers.Go(func() {
				time.Sleep(time.Duration(reader) * 200 * time.Millisecond)
				var after int64
				for range seconds {
					r := poll(t, h, after)
					if n := len(r.Sources[0].Points); after > 0 && n != 1 {
						t.Errorf("%d new points in a second", n)
					}
					after = r.Time
					time.Sleep(time.Second)
				}
			})
		}
		readers.Wait()
		if w := kept(); gate.snapshots != seconds || len(w.points) != 301 || len(w.baselines) > 7 {
			t.Errorf("%d snapshots, of which %d points and %d baselines are kept", gate.snapshots, len(w.points), len(w.baselines))
		}

		time.Sleep(time.Hour)
		if w := kept(); gate.snapshots != seconds || w.points != nil || w.baselines != nil {
			t.Errorf("after the readers left: %d snapshots, %d points and %d baselines", gate.snapshots, len(w.points), len(w.baselines))
		}
	})
}

func TestTimeThatNobodyWatchedIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := Handler(waggle.NewGate(waggle.Config{}))
		var s sourceReport
		for _, wait := range []time.Duration{0, time.Second, time.Minute, time.Second} {
			time.Sleep(wait)
			s = poll(t, h, 0).Sources[0]
		}
		if len(s.Points) != 2 || s.Points[1].Span != 1 || s.Points[1].Time-s.Points[0].Time != 61_000 || s.Recent.Span != 1 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestALateClassIsAmongThoseShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		h := Handler(gate)
		poll(t, h, 0)
		for i := range 1000 {
			sleepAt(t.Context(), gate, waggle.Work{Class: fmt.Sprint(i), Within: time.Second}, 2*time.Millisecond)
		}
		sleepAt(t.Context(), gate, waggle.Work{Class: "late", Within: 1}, time.Millisecond)
		if s := poll(t, h, 0).Sources[0]; len(s.Classes) != maxClasses || s.AllClasses != 1001 || s.Classes[0].Name != "late" {
			t.Errorf("%d of %d classes, first %+v", len(s.Classes), s.AllClasses, s.Classes[0])
		}
	})
}

// BenchmarkReport is the handler's whole work for one second of one reader.
func BenchmarkReport(b *testing.B) {
	for _, classes := range []int{20, 4096} {
		b.Run(fmt.Sprint("classes=", classes), func(b *testing.B) {
			gate := waggle.NewGate(waggle.Config{})
			for i := range 10 * classes {
				sleepAt(b.Context(), gate, waggle.Work{Class: fmt.Sprint("GET /route/", i%classes), Within: time.Second}, 0)
			}
			w, now := history{source: gate}, time.Now()
			for b.Loop() {
				after := now.UnixMilli()
				now = now.Add(time.Second)
				w.sample(now)
				if err := json.NewEncoder(io.Discard).Encode(w.report(after)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestSourcesWithOneNameAreToldApart(t *testing.T) {
	sources := poll(t, Handler(waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{})), 0).Sources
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
		{http.MethodGet, "/?report-after=noon", http.StatusBadRequest, "Unix milliseconds"},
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
