package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
)

func wantVerdict(t *testing.T, h http.Handler, want tone, findings ...string) verdict {
	t.Helper()
	s := poll(t, h, "")
	got := convert(s.Verdict.Findings, func(f finding) string { return strings.TrimSpace(string(f.Kind) + " " + f.Name) })
	if s.Verdict.Tone != want || s.Now.Tone != want || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", findings) {
		t.Errorf("got tone %d, now %d, with %q, want %d with %q", s.Verdict.Tone, s.Now.Tone, got, want, findings)
	}
	return s.Verdict
}

// every starts a call at each interval, until the test ends.
func every(t *testing.T, interval time.Duration, call func(context.Context)) {
	go func() {
		for ctx := t.Context(); ctx.Err() == nil; {
			go call(ctx)
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
		}
	}()
}

func sleeper(gate *waggle.Gate, class string, within, length time.Duration) func(context.Context) {
	return func(ctx context.Context) { sleepAt(ctx, gate, waggle.Work{Class: class, Within: within}, length) }
}

func TestOneRouteInTroubleIsNamedHoweverSmallItsShare(t *testing.T) {
	for name, c := range map[string]struct {
		interval time.Duration
		call     func(*waggle.Gate) func(context.Context)
		tone     tone
		kind     kind
	}{
		"hung":                {5 * time.Second, func(g *waggle.Gate) func(context.Context) { return sleeper(g, "x", time.Second, time.Hour) }, bad, classHung},
		"hung from the start": {5 * time.Second, func(g *waggle.Gate) func(context.Context) { return sleeper(g, "x", 0, time.Hour) }, bad, classHung},
		"late":                {2 * time.Second, func(g *waggle.Gate) func(context.Context) { return sleeper(g, "x", ms, 9*ms) }, warn, classWrong},
		"late and rare":       {12 * time.Second, func(g *waggle.Gate) func(context.Context) { return sleeper(g, "x", ms, 9*ms) }, warn, classStreak},
		"failing": {2 * time.Second, func(g *waggle.Gate) func(context.Context) {
			return func(ctx context.Context) {
				_ = g.Do(waggle.With(ctx, waggle.Work{Class: "x"}), func(context.Context) error { return context.DeadlineExceeded })
			}
		}, bad, classWrong},
		"given up": {2 * time.Second, func(g *waggle.Gate) func(context.Context) {
			return func(ctx context.Context) {
				ctx, cancel := context.WithCancel(ctx)
				time.AfterFunc(100*ms, cancel)
				sleeper(g, "x", time.Second, time.Hour)(ctx)
			}
		}, warn, classAbandoned},
	} {
		t.Run(name, func(t *testing.T) {
			withRecording(t, waggle.Config{}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
				every(t, 10*ms, sleeper(gate, "fine", time.Second, ms))
				every(t, c.interval, c.call(gate))
				pass(25 * time.Second)
				for range 12 {
					pass(time.Second)
					if v := wantVerdict(t, h, c.tone, string(c.kind)+" x"); name == "failing" && v.Findings[0].Cause.Text != "timeout" {
						t.Errorf("the cause is %+v", v.Findings[0].Cause)
					}
				}
			})
		})
	}
}

func TestAHungBackEndIsRedBeforeAnythingEnds(t *testing.T) {
	withRecording(t, waggle.Config{}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		for _, class := range []string{"a", "b"} {
			every(t, 300*ms, sleeper(gate, class, 100*ms, time.Hour))
		}
		pass(time.Second)
		wantVerdict(t, h, bad, "overall")
		pass(6 * time.Second)
		wantVerdict(t, h, bad, "backendHung", "overall")
	})
}

func TestHealthyWorkIsGreenFromItsFirstRequestHoweverLong(t *testing.T) {
	withRecording(t, waggle.Config{}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		go sleeper(gate, "export", time.Minute, 30*time.Second)(t.Context())
		go sleeper(gate, "page", 0, 2500*ms)(t.Context())
		pass(2 * time.Second)
		wantVerdict(t, h, idle)
		pass(8 * time.Second)
		wantVerdict(t, h, good)
	})
}

func TestALongFirstRequestIsNeverRed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		h := Handler(Record(t.Context(), proxied{gate, func(uint64) []waggle.Upstream {
			return []waggle.Upstream{{Name: "a", Up: true, InFlight: 1}, {Name: "b", Up: true, InFlight: 1}}
		}}))
		for _, class := range []string{"x", "y"} {
			go sleeper(gate, class, 0, 12*time.Second)(t.Context())
		}
		pass(11 * time.Second)
		wantVerdict(t, h, warn, "classHung x", "classHung y")
		pass(2 * time.Second)
		wantVerdict(t, h, good)
	})
}

// A masked gate shows none of its classes' names.
type masked struct{ *waggle.Gate }

func (m masked) Stats() waggle.Stats {
	s := m.Gate.Stats()
	s.Classes, s.Unnamed = nil, s.Classes
	for i := range s.Unnamed {
		s.Unnamed[i].Name = "GET /*"
	}
	return s
}

func TestALateRouteDoesNotHideAmongThoseThatReadTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		h := Handler(Record(t.Context(), masked{gate}))
		every(t, 10*ms, sleeper(gate, "fine", time.Second, ms))
		every(t, 2*time.Second, sleeper(gate, "x", ms, 9*ms))
		pass(12 * time.Second)
		wantVerdict(t, h, warn, "classStreak GET /*")
	})
}

func TestSharesAreOfWhatEndedAndCountEachRequestOnce(t *testing.T) {
	withRecording(t, waggle.Config{Limit: 1, MaxWait: 15 * time.Second}, func(t *testing.T, gate *waggle.Gate, h http.Handler) {
		// They all arrive before the window. In it, five are served late and the rest refused.
		for range 15 {
			go sleeper(gate, "a", ms, 1700*ms)(t.Context())
		}
		pass(17 * time.Second)
		if v := wantVerdict(t, h, bad, "classWrong a", "overall"); v.Shares != (shares{Of: 11, Late: 5, Refused: 6}) {
			t.Errorf("got %+v", v.Shares)
		}
		pass(10 * time.Second)
		wantVerdict(t, h, idle)
	})
}

func TestAStuckRuntimeIsRed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := stage.NewRuntime(stage.RuntimeConfig{})
		defer rt.Close(t.Context())
		save := stage.Exclusive(rt, "save", pause(time.Minute), stage.Config{})
		h := Handler(Record(t.Context(), rt))
		for n := range 2 {
			go func() { _, _ = save.Call(waggle.With(t.Context(), waggle.Work{Within: time.Hour}), n) }()
		}
		pass(6 * time.Second)
		wantVerdict(t, h, bad, "runtimeStuck")
	})
}

func TestAStuckStageIsNamedWhileOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := stage.NewRuntime(stage.RuntimeConfig{})
		defer rt.Close(t.Context())
		save := stage.Exclusive(rt, "save", pause(time.Minute), stage.Config{})
		ping := stage.Exclusive(rt, "ping", pause(ms), stage.Config{})
		h := Handler(Record(t.Context(), rt))
		ctx := waggle.With(t.Context(), waggle.Work{Within: time.Hour})
		for n := range 6 {
			go func() { _, _ = save.Call(ctx, n) }()
			go func() { _, _ = ping.Call(ctx, n) }()
			pass(1500 * ms)
		}
		wantVerdict(t, h, warn, "stageStuck save")
	})
}

// A proxied gate has upstreams.
type proxied struct {
	*waggle.Gate
	upstreams func(second uint64) []waggle.Upstream
}

func (p proxied) Stats() waggle.Stats {
	s := p.Gate.Stats()
	s.Upstreams = p.upstreams(uint64(s.Time.Unix()))
	return s
}

func TestUpstreamsInTroubleAreNamed(t *testing.T) {
	for want, c := range map[string]struct {
		a, b waggle.Upstream
		tone tone
	}{
		"upstreamDown b": {waggle.Upstream{Up: true}, waggle.Upstream{}, warn},
		"upstreamHung b": {waggle.Upstream{Up: true, InFlight: 1}, waggle.Upstream{Up: true, InFlight: 1}, bad},
		"backendDown a":  {waggle.Upstream{}, waggle.Upstream{}, bad},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{})
			h := Handler(Record(t.Context(), proxied{gate, func(second uint64) []waggle.Upstream {
				c.a.Name, c.a.Answered, c.b.Name = "a", second, "b"
				return []waggle.Upstream{c.a, c.b}
			}}))
			every(t, 10*ms, sleeper(gate, "page", time.Second, ms))
			go sleeper(gate, "page", time.Second, time.Hour)(t.Context())
			pass(6 * time.Second)
			wantVerdict(t, h, c.tone, want)
		})
	}
}
