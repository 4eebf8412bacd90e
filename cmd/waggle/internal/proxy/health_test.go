package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

func named(t *testing.T, name string) string {
	return app(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/crash":
			panic(http.ErrAbortHandler)
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, name)
	})
}

func TestRouteThatFailsEverywhereTakesOutNoUpstream(t *testing.T) {
	c := limit(1)
	c.bounds.backoff = time.Hour
	f := start(t, c, named(t, "a"), named(t, "b"))
	for _, path := range []string{"/crash", "/error"} {
		for _, inARow := range []int{1, 20} {
			for range 10 {
				for range inARow {
					f.do("POST", path, nil)
				}
				f.get("/")
			}
		}
	}
	f.get("/")
	if turns := f.get("/").body + f.get("/").body; turns != "ab" && turns != "ba" {
		t.Errorf("two healthy upstreams answered %q", turns)
	}
}

func TestUpstreamThatAnswers5xxGetsOnlyTrials(t *testing.T) {
	var failed atomic.Int32
	c := Config{bounds: defaultBounds}
	c.bounds.backoff = time.Hour
	f := start(t, c, app(t, ok), app(t, func(w http.ResponseWriter, _ *http.Request) {
		failed.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	for range 60 {
		f.get("/")
	}
	if u := f.upstream(1); failed.Load() != strikesToFail || u.Up || u.Failures != strikesToFail {
		t.Errorf("it got %d requests, and is %+v", failed.Load(), u)
	}
}

// A bubble is a pool whose upstreams are a function, on a clock that takes no time.
type bubble struct {
	*pool
	t      *testing.T
	gate   *waggle.Gate
	random *rand.Rand
	log    strings.Builder
}

func inBubble(t *testing.T, upstreams int, seed uint64, test func(*bubble)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bubble{t: t, gate: waggle.NewGate(waggle.Config{Shadow: true}), random: rand.New(rand.NewPCG(seed, 0))}
		b.pool = newPool(slog.New(slog.NewTextHandler(&b.log, nil)), time.Second)
		var sources []endpoint
		for i := range upstreams {
			sources = append(sources, must(parseEndpoint(fmt.Sprint("unix:", i))))
		}
		b.configure(t.Context(), new(settings), sources)
		test(b)
	})
}

// enter takes a slot, and then an upstream.
func (b *bubble) enter(ctx context.Context, class string) (*exchange, *upstream) {
	x := &exchange{server: &Server{upstreams: b.pool}}
	x.slot.OnRelease, x.visit.slot, x.visit.class = x.released, &x.slot, class
	must(0, x.slot.Enter(waggle.With(ctx, waggle.Work{Class: class}), b.gate))
	return x, b.assign(ctx, &x.visit, nil)
}

// A reply says how an upstream answers a request. Luck is a number from 0 to 1.
type reply func(upstream string, class int, luck float64) (good bool)

// send offers Poisson arrivals of some classes, and returns the share that failed.
// A good answer takes 100 ms on average, and a failure no time.
func (b *bubble) send(rate float64, span time.Duration, classes int, answer reply) float64 {
	var (
		requests     sync.WaitGroup
		sent, failed atomic.Int64
	)
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(time.Duration(b.random.ExpFloat64() / rate * 1e9)) {
		class, luck, length := b.random.IntN(classes), b.random.Float64(), time.Duration(b.random.ExpFloat64()*1e8)
		sent.Add(1)
		requests.Go(func() {
			x, u := b.enter(context.Background(), fmt.Sprint(class))
			defer x.slot.Release()
			if answer(u.address, class, luck) {
				time.Sleep(length)
				x.answered(u)
			} else {
				failed.Add(1)
				b.answered(&x.visit, u, errStatus)
			}
		})
	}
	requests.Wait()
	return float64(failed.Load()) / float64(sent.Load())
}

func allGood(string, int, float64) bool { return true }

func TestBrokenUpstreamIsTakenOutAndComesBack(t *testing.T) {
	broken := func(upstream string, _ int, _ float64) bool { return upstream != "0" }
	for _, c := range []struct{ upstreams, classes, rate int }{{2, 1, 40}, {2, 1, 300}, {2, 10, 100}, {2, 100, 200}, {5, 10, 100}} {
		inBubble(t, c.upstreams, 1, func(b *bubble) {
			rate := float64(c.rate)
			b.send(rate, time.Second, c.classes, allGood)
			if share := b.send(rate, 10*time.Second, c.classes, broken); share >= 0.03 || !b.all[0].out {
				t.Errorf("%+v: %.1f%% failed", c, 100*share)
			}
			b.send(5, time.Minute, c.classes, broken)
			if b.send(5, 10*time.Second, c.classes, allGood); b.all[0].out {
				t.Errorf("%+v: it is still out 10 s after it healed", c)
			}
		})
	}
}

func TestFailuresThatAllUpstreamsShareTakeOutNone(t *testing.T) {
	for name, answer := range map[string]reply{
		"one route":         func(_ string, class int, _ float64) bool { return class != 0 },
		"half of one route": func(_ string, class int, luck float64) bool { return class != 0 || luck < 0.5 },
		"a tenth of all":    func(_ string, _ int, luck float64) bool { return luck < 0.9 },
		"half of all":       func(_ string, _ int, luck float64) bool { return luck < 0.5 },
		"nearly all":        func(_ string, _ int, luck float64) bool { return luck < 0.1 },
		"all":               func(string, int, float64) bool { return false },
	} {
		for seed := range uint64(2) {
			inBubble(t, 2, seed, func(b *bubble) {
				for _, answer := range []reply{allGood, answer, allGood} {
					b.send(100, 5*time.Second, 4, answer)
				}
				if b.log.Len() > 0 {
					t.Errorf("%s, seed %d: %s", name, seed, &b.log)
				}
			})
		}
	}
}

func TestFlappingUpstreamDoesNotFloodTheLog(t *testing.T) {
	inBubble(t, 1, 1, func(b *bubble) {
		wantLines := func(broke, failed, again int) {
			t.Helper()
			count := func(text string) int { return strings.Count(b.log.String(), text) }
			if count("broke off") != broke || count("upstream failed") != failed || count("answering again") != again {
				t.Errorf("want %d, %d and %d lines, got:\n%s", broke, failed, again, &b.log)
			}
		}
		u := b.all[0]
		flap := func(err error) {
			for range 100 {
				b.broke(new(visit), u, err)
				b.answered(&visit{trial: true}, u, nil)
			}
		}
		flap(io.EOF)
		wantLines(1, 0, 0)
		flap(&dialError{io.EOF})
		wantLines(1, 1, 1)
		b.broke(new(visit), u, &dialError{io.EOF})
		time.Sleep(warnEvery)
		b.broke(new(visit), u, &dialError{io.EOF})
		wantLines(1, 2, 1) // a failure that lasts is told after all
	})
}
