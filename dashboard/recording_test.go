package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/work"
)

func TestABurstCanBeSeenAnHourLater(t *testing.T) {
	withRecording(t, waggle.Config{}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		pass(10 * time.Minute)
		began := time.Now()
		for range 100 {
			go sleepAt(t.Context(), gate, waggle.Work{Class: "report", Within: time.Second}, 4500*ms)
		}
		pass(5 * time.Second)
		burst := between(began, time.Now())
		for range 59 {
			sleepAt(t.Context(), gate, waggle.Work{Class: "ping", Within: time.Second}, 0)
			pass(time.Minute)
		}
		s := poll(t, h, burst)
		if s.Verdict.Tone != bad || s.Now.Tone != idle || s.Classes[1].Name != "report" || s.Classes[1].Late != 100 || s.Classes[0].Ended > 2 || s.To-s.From > 120_000 {
			t.Errorf("got %+v and %+v, from %v s", s.Verdict, s.Classes, (s.To - s.From).seconds())
		}
		if len(s.Points) != 3600 || s.Points[len(s.Points)-59*60-1].Late != 100 {
			t.Errorf("the burst is not among the %d points", len(s.Points))
		}
		pass(5 * time.Minute)
		if s := poll(t, h, burst); s.Recorded != 0 {
			t.Errorf("%v s of it is still kept", s.Recorded.seconds())
		}
	})
}

func TestAShortFirstFrameIsJudged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pass(900 * ms) // snapshots are taken on the second
		gate, began := waggle.NewGate(waggle.Config{}), time.Now()
		h := Handler(Record(t.Context(), gate))
		for range 5 {
			go sleeper(gate, "x", ms, 9*ms)(t.Context())
		}
		pass(3 * time.Second)
		if s := poll(t, h, between(began, time.Now())); s.Points[0].Tone != bad || s.Total.Late != 5 {
			t.Errorf("the first point is %+v, and the total %+v", s.Points[0], s.Total)
		}
	})
}

// busySource is a source whose every class ends one request a second. With churn, they are all new each time.
type busySource struct {
	classes, seconds uint64
	churn            bool
}

func (b *busySource) Stats() waggle.Stats {
	b.seconds++
	s := waggle.Stats{Classes: make([]waggle.ClassStats, b.classes)}
	for i := range b.classes {
		id, n := i+1, b.seconds
		if b.churn {
			id, n = id+b.seconds*b.classes, 1
		}
		s.Classes[i] = waggle.ClassStats{Name: fmt.Sprint(id), ID: id, Timing: waggle.Timing{Latency: waggle.Histogram{First: int(i % 50), Counts: []uint64{n}}}}
	}
	return s
}

func TestMemoryIsBoundedAndNoCountIsLost(t *testing.T) {
	for _, c := range []struct {
		source  busySource
		seconds uint64
	}{{busySource{classes: 3}, 3000}, {busySource{classes: 4096}, 20}, {busySource{classes: 4096, churn: true}, 20}} {
		var s sampler
		var h history
		for second := range millis(c.seconds + 1) {
			if f := s.sample(c.source.Stats(), kept+1000*second); f != nil {
				h.add(f, s.classes)
			}
		}
		var rows int
		for _, f := range h.frames {
			rows += len(f.rows)
		}
		var ended uint64
		for _, class := range h.stretch(0, s.at, s.classes).describeClasses() {
			ended += class.Ended
		}
		if rows > maxRows || len(h.frames) > maxFrames || len(s.classes) != int(c.source.classes) || ended != c.seconds*c.source.classes {
			t.Errorf("%+v: %d rows in %d frames, %d names, and %d ended", c, rows, len(h.frames), len(s.classes), ended)
		}
	}
}

// A countedGate counts its snapshots.
type countedGate struct {
	*waggle.Gate
	snapshots atomic.Int64
}

func (g *countedGate) Stats() waggle.Stats {
	g.snapshots.Add(1)
	return g.Gate.Stats()
}

func TestWithoutARecordingCostFollowsTimeSpentLooking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := &countedGate{Gate: waggle.NewGate(waggle.Config{})}
		h := Handler(gate).(handler)
		if time.Sleep(time.Hour); gate.snapshots.Load() != 0 {
			t.Errorf("%d snapshots before anyone looked", gate.snapshots.Load())
		}
		const seconds = 50
		var readers sync.WaitGroup
		for reader := range 4 {
			readers.Go(func() {
				time.Sleep(time.Duration(reader) * 200 * ms)
				var after millis
				for range seconds {
					r := h.report(question{after: after, last: window})
					if n := len(r.Sources[0].Points); after > 0 && n != 1 {
						t.Errorf("%d new points in a second", n)
					}
					after = r.Time
					time.Sleep(time.Second)
				}
			})
		}
		readers.Wait()
		pass(time.Hour)
		h[0].mu.Lock()
		defer h[0].mu.Unlock()
		if n := gate.snapshots.Load(); n != seconds || h[0].history.points != nil || h[0].history.frames != nil {
			t.Errorf("%d snapshots, and %d points long after the readers left", n, len(h[0].history.points))
		}
	})
}

func TestTimeAfterARecordingStopsIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		ctx, stop := context.WithCancel(t.Context())
		h := Handler(Record(ctx, gate))
		pass(time.Second)
		stop()
		sleepAt(t.Context(), gate, waggle.Work{}, time.Minute)
		poll(t, h, "")
		pass(time.Second)
		s := poll(t, h, "&report-last=100000")
		if len(s.Points) != 2 || s.Points[1].Span != 1000 || s.To-s.From != 62_000 || s.Recorded != 2000 || s.Always || s.Total.Ended != 0 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestAClockThatIsSetBackLeavesTheHistoryInOrder(t *testing.T) {
	var s sampler
	var h history
	for _, second := range []millis{1, 2, 3, 4, 5, 2, 3, 4} {
		if f := s.sample(waggle.Stats{}, kept+1000*second); f != nil {
			h.add(f, s.classes)
		}
	}
	if got := convert(h.points, func(p point) millis { return p.Time - kept }); fmt.Sprint(got) != "[2000 3000 4000]" || len(h.frames) != 3 {
		t.Errorf("points at %v, and %d frames", got, len(h.frames))
	}
}

type hider struct{ atomic.Bool }

func (h *hider) Mask(class string) string {
	if h.Load() {
		return "GET /users/*"
	}
	return class
}

func TestANameThatIsHiddenLeavesThePastToo(t *testing.T) {
	withRecording(t, waggle.Config{}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		var masker hider
		for _, name := range []string{"alice", "bob"} {
			ctx := waggle.With(t.Context(), waggle.Work{Class: "GET /users/" + name})
			work.SetMasker(ctx, &masker)
			_ = gate.Do(ctx, func(context.Context) error { return io.EOF })
		}
		pass(time.Minute)
		const hour = "&report-last=3600000"
		if s := poll(t, h, hour); len(s.Classes) != 2 || s.Classes[0].Name != "GET /users/alice" {
			t.Fatalf("got %+v", s.Classes)
		}
		masker.Store(true)
		pass(time.Second)
		if s := poll(t, h, hour); len(s.Classes) != 1 || !s.Classes[0].Unnamed || s.Classes[0].Failed != 2 || strings.Contains(fmt.Sprint(s), "alice") {
			t.Errorf("got %+v", s.Classes)
		}
	})
}

// BenchmarkReport measures one second of a full recording in which every class is busy, and one page's report.
func BenchmarkReport(b *testing.B) {
	for _, classes := range []int{20, 1000, 4096} {
		gate, now := waggle.NewGate(waggle.Config{}), kept
		r := &Recording{source: gate, always: true}
		serve := func() {
			for i := range classes {
				_ = gate.Do(waggle.With(b.Context(), waggle.Work{Class: fmt.Sprint("GET /route/", i), Within: time.Second}), func(context.Context) error { return nil })
			}
		}
		record := func() {
			now += 1000
			if f := r.sampler.sample(gate.Stats(), now); f != nil {
				r.history.add(f, r.sampler.classes)
			}
		}
		for range min(3600, 4*maxRows/classes) {
			serve()
			record()
		}
		b.Run(fmt.Sprint("record/classes=", classes), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				serve()
				b.StartTimer()
				record()
			}
			var heap runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&heap)
			b.ReportMetric(float64(heap.HeapAlloc)/1e6, "MB-kept")
		})
		for _, last := range []millis{window, kept} {
			b.Run(fmt.Sprintf("last=%vs/classes=%d", last.seconds(), classes), func(b *testing.B) {
				for b.Loop() {
					if err := json.NewEncoder(io.Discard).Encode(r.report(question{after: now - 1000, last: last})); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
