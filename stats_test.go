package waggle_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
)

func TestEachWayToEndIsCountedOnce(t *testing.T) {
	withPermit := func(use func(*waggle.Permit, context.CancelFunc)) func(*waggle.Gate) {
		return func(g *waggle.Gate) {
			ctx, cancel := context.WithCancel(background)
			defer cancel()
			p := enter(ctx, t, g)
			use(p, cancel)
			p.Leave()
			p.Leave()
		}
	}
	do := func(cancels bool, result func() error) func(*waggle.Gate) {
		return func(g *waggle.Gate) {
			ctx, cancel := context.WithCancel(background)
			defer func() { cancel(); _ = recover() }()
			_ = g.Do(ctx, func(context.Context) error {
				if cancels {
					cancel()
				}
				return result()
			})
		}
	}
	finished, failed, cancelled := [3]uint64{1, 0, 0}, [3]uint64{0, 1, 0}, [3]uint64{0, 0, 1}
	for name, c := range map[string]struct {
		work func(*waggle.Gate)
		want [3]uint64
	}{
		"IgnoreLength":           {withPermit(func(p *waggle.Permit, _ context.CancelFunc) { p.IgnoreLength(); p.SetError(nil) }), finished},
		"SetError":               {withPermit(func(p *waggle.Permit, _ context.CancelFunc) { p.SetError(errBroken) }), failed},
		"SetError, then cancel":  {withPermit(func(p *waggle.Permit, cancel context.CancelFunc) { p.SetError(errBroken); cancel() }), failed},
		"cancel":                 {withPermit(func(_ *waggle.Permit, cancel context.CancelFunc) { cancel() }), cancelled},
		"error":                  {do(false, func() error { return errBroken }), failed},
		"panic":                  {do(false, func() error { panic("oops") }), failed},
		"cancel, then an error":  {do(true, func() error { return errBroken }), cancelled},
		"cancel, but then works": {do(true, func() error { return nil }), finished},
	} {
		g := waggle.NewGate(waggle.Config{})
		c.work(g)
		if s := g.Stats(); [3]uint64{s.Finished, s.Failed, s.Cancelled} != c.want {
			t.Errorf("%s: got %+v", name, s.Counts)
		}
	}
}

func TestAWindowShowsWhoWaitedAndWhoWasLate(t *testing.T) {
	withGate(t, waggle.Config{Limit: 1, MaxWait: time.Second}, func(t *testing.T, g *waggle.Gate) {
		wantErr(t, <-visit(class("a"), g, time.Minute), nil)
		g.SetShadow(true)
		before := g.Stats()

		visit(waggle.With(class("b"), waggle.Work{Within: time.Hour}), g, 300*ms)
		p := enter(waggle.With(class("a"), waggle.Work{Within: 2 * time.Second}), t, g)
		shed := visit(waggle.With(class("c"), waggle.Work{Within: 900 * ms}), g, 0)
		time.Sleep(2200 * ms)
		wantErr(t, <-shed, waggle.ErrWaitedTooLong)
		if p.Leave(); p.Waited() != 300*ms {
			t.Errorf("the permit waited %v", p.Waited())
		}
		g.SetShadow(false)

		s := g.Stats().Since(before)
		var got []string
		for _, c := range s.Classes {
			got = append(got, fmt.Sprintf("%s %d %.1f %.1f %d %.1f", c.Name, c.Latency.Count(), c.Latency.Seconds, c.WaitSeconds, c.Late, c.TardySeconds))
		}
		if want := "[a 1 2.5 0.3 1 0.5 b 1 0.3 0.0 0 0.0 c 1 1.0 1.0 1 0.1]"; fmt.Sprint(got) != want {
			t.Errorf("got count, latency, wait, late and tardiness %v, want %v", got, want)
		}
		want := waggle.Counts{Arrived: 3, Accepted: 3, Admitted: 2, Finished: 2, Failed: 1, Refused: waggle.Refusals{WaitedTooLong: 1}}
		if s.Counts != want || math.Abs(s.TardySeconds-0.6) > 1e-9 || len(s.Decisions) != 1 || s.Decisions[0].Time != time.Now() {
			t.Errorf("got %+v", s)
		}
	})
}

func TestInShadowOnlyTheLimitsHold(t *testing.T) {
	c := waggle.Config{Limit: 6, Level: 1, ClassLimits: map[string]int{"export": 2}, Shadow: true}
	withGate(t, c, func(t *testing.T, g *waggle.Gate) {
		for range 3 {
			visit(class("export"), g, time.Second)
		}
		wantLoad(t, g, 2, 1)
		for range 5 {
			visit(background, g, time.Second)
		}
		wantLoad(t, g, 6, 2)
		if s := g.Stats(); !s.Shadow || s.Level != 1 {
			t.Errorf("got %+v, want shadow and level 1", s)
		}
		time.Sleep(time.Minute)
	})
}

func TestSwitchingShadowTakesEffectAtOnce(t *testing.T) {
	withGate(t, waggle.Config{Level: 1}, func(t *testing.T, g *waggle.Gate) {
		for range 3 {
			visit(work(time.Second, 0), g, time.Second)
		}
		wantLoad(t, g, 1, 2)
		g.SetShadow(true)
		wantLoad(t, g, 3, 0)
		g.SetShadow(false)
		visit(work(time.Second, 0), g, time.Second)
		wantLoad(t, g, 3, 1)
		time.Sleep(time.Minute)
	})
}

func TestInShadowNothingIsRefusedForItsDeadline(t *testing.T) {
	withGate(t, waggle.Config{Limit: 2, Level: 1}, func(t *testing.T, g *waggle.Gate) {
		quick := func(timeout time.Duration) <-chan error { // it is expected to take 1 s
			ctx, cancel := context.WithTimeout(work(time.Second, 0), timeout)
			t.Cleanup(cancel)
			return visit(ctx, g, 100*ms)
		}
		visit(work(time.Second, 0), g, 10*time.Second)
		waiter := quick(2 * time.Second)
		time.Sleep(1500 * ms)
		g.SetShadow(true)
		overTheLimit := quick(500 * ms)
		wantErr(t, <-waiter, nil)
		wantErr(t, <-overTheLimit, nil)
		time.Sleep(time.Minute)
	})
}

func TestAGateInShadowFindsALevelAndKeepsIt(t *testing.T) {
	withGate(t, waggle.Config{Shadow: true}, func(t *testing.T, g *waggle.Gate) {
		backend := make(workers, 4)
		do := func(length time.Duration) {
			ctx, cancel := context.WithTimeout(class("query"), 200*ms)
			defer cancel()
			if err := g.Do(ctx, func(context.Context) error { backend.serve(length); return nil }); err != nil {
				t.Error(err)
			}
		}
		send(2, 3*time.Second, do)
		send(5, time.Second, do)
		learned := g.Stats()
		said := regexp.MustCompile(`^level set to \d+: requests slow down as on .* \(in shadow, so not applied\)$`)
		if learned.WaitSeconds > 0 || learned.Level > 16 || !strings.HasPrefix(learned.Backend, "about 4 workers") || len(learned.Decisions) == 0 || !said.MatchString(learned.Decisions[0].Text) {
			t.Fatalf("in shadow: %+v", learned)
		}
		g.SetShadow(false)
		if s := g.Stats(); s.Level != learned.Level || s.Classes[0].Length != learned.Classes[0].Length {
			t.Errorf("the switch turned %+v into %+v", learned, s)
		}
	})
}

func TestSampledWorkIsStillSharedOutAmongItsClasses(t *testing.T) {
	withGate(t, waggle.Config{}, func(t *testing.T, g *waggle.Gate) {
		common, rare := class("common"), waggle.With(class("rare"), waggle.Work{Within: time.Hour})
		for range 10_000 {
			for _, ctx := range []context.Context{common, common, common, rare} {
				enter(ctx, t, g).Leave()
			}
		}
		enter(waggle.With(rare, waggle.Work{Within: -ms}), t, g).Leave()
		if c := g.Stats().Classes[1]; c.Late != 1 || math.Abs(float64(c.Latency.Count())-10_000) > 100 {
			t.Errorf("got %+v, want about 10,000 and one late", c)
		}
	})
}

type writerFunc func(line string)

func (w writerFunc) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestAStuckLoggerHoldsUpNothingAndGetsTheLatestDecisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g *waggle.Gate
		var lines []string
		unstuck := make(chan struct{})
		g = waggle.NewGate(waggle.Config{Name: "db", Logger: slog.New(slog.NewTextHandler(writerFunc(func(line string) {
			<-unstuck
			g.Stats() // it would never return under the gate's lock
			lines = append(lines, line)
		}), nil))})
		for i := range 100 {
			g.SetShadow(i%2 == 0)
			g.SetShadow(i%2 == 0)
			synctest.Wait()
		}
		if d := g.Stats().Decisions; len(d) != 64 || d[0].Seq != 37 || d[63].Seq != 100 {
			t.Errorf("the decisions are %v", d)
		}
		close(unstuck)
		synctest.Wait()
		if len(lines) != 65 || !strings.Contains(lines[1], `decision="shadow mode on: only the limits hold work back" seq=37 name=db`) {
			t.Errorf("logged %q", lines)
		}
	})
}

func TestASnapshotNamesEachClassOnceWhileClassesComeAndGo(t *testing.T) {
	g := waggle.NewGate(waggle.Config{})
	ctx, stop := context.WithCancel(background)
	var churn sync.WaitGroup
	defer churn.Wait()
	defer stop()
	churn.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_ = g.Do(class(strconv.Itoa(i%4200)), sleep(0))
		}
	})
	for full := 0; full < 10; {
		s := g.Stats()
		if s.Accepted != s.Finished+uint64(s.InProgress) || s.Finished != s.Latency.Count() {
			t.Fatalf("%+v with %d in progress and %d timed", s.Counts, s.InProgress, s.Latency.Count())
		}
		for i := 1; i < len(s.Classes); i++ {
			if s.Classes[i-1].Name >= s.Classes[i].Name {
				t.Fatalf("%q comes before %q", s.Classes[i-1].Name, s.Classes[i].Name)
			}
		}
		if s.Accepted > 4200 {
			full++
		}
	}
}
