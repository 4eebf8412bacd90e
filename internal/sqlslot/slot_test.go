package sqlslot_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlclass"
	"github.com/waggle/waggle/internal/sqlslot"
	"github.com/waggle/waggle/stage"
)

func take(t *testing.T, gate *waggle.Gate) *sqlslot.Slot {
	slot, err := sqlslot.Take(t.Context(), gate, func() string { return "class" }, "")
	check(t, err)
	return slot
}

func TestAStreamOfCallsIsBusyUntilItPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Level: 1})
		reader := take(t, gate)
		defer reader.Leave()
		read := func(rows int) {
			for range rows {
				reader.Idle()
				time.Sleep(10 * time.Microsecond)
				reader.Busy()
			}
		}
		read(100)
		go func() { take(t, gate).Leave() }()
		read(1000)
		time.Sleep(10 * time.Millisecond) // one slow call
		if gate.Stats().Waiting != 1 {
			t.Fatal("a waiter started beside a stream")
		}
		reader.Idle()
		time.Sleep(3 * time.Millisecond)
		if gate.Stats().Finished != 1 {
			t.Fatal("a waiter did not start when the stream paused")
		}
	})
}

func TestTimeAroundTheWorkSpoilsALength(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		dial, work, linger time.Duration
		samples            uint64
	}{{0, ms, 0, 1}, {5 * ms, 100 * ms, 0, 1}, {5 * ms, ms, 0, 0}, {0, ms, time.Hour, 0}} {
		synctest.Test(t, func(t *testing.T) {
			gate := waggle.NewGate(waggle.Config{})
			slot := take(t, gate)
			time.Sleep(c.dial)
			slot.Connected()
			time.Sleep(c.work)
			slot.Finished()
			time.Sleep(c.linger)
			slot.Leave()
			if got := gate.Stats().Classes[0].Samples; got != c.samples {
				t.Errorf("%+v taught %d samples", c, got)
			}
		})
	}
}

func TestASiteLeavesOutWagglesOwnCode(t *testing.T) {
	classes := sqlslot.NewClassifier(sqlclass.Postgres)
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(t.Context())
	site, err := stage.Shared(rt, "save", stage.Each(func(ctx context.Context, gate *waggle.Gate) (site string, err error) {
		err = gate.Do(ctx, func(context.Context) error { site, _ = classes.Site(); return nil })
		return site, err
	}), stage.Config{}).Call(t.Context(), waggle.NewGate(waggle.Config{}))
	if err != nil || strings.Count(site, t.Name()) != 2 {
		t.Errorf("got %q, %v; want this test's two functions", site, err)
	}
}

func TestASiteHasNoLineOrNumberButItsLinesSplitIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, classes, random := waggle.NewGate(waggle.Config{}), sqlslot.NewClassifier(sqlclass.Postgres), rand.New(rand.NewPCG(1, 1))
		transact := func(length time.Duration) {
			site, features := classes.Site()
			slot, err := sqlslot.Take(t.Context(), gate, func() string { return site }, features)
			check(t, err)
			time.Sleep(length)
			slot.Leave()
		}
		for range 500 {
			if random.IntN(2) == 0 {
				transact(time.Millisecond)
			} else {
				func() { transact(time.Second) }()
			}
		}
		here := "sqlslot_test." + t.Name()
		if c := gate.Stats().Classes; len(c) != 1 || c[0].Name != here+" from "+here || !slices.Equal(c[0].SplitBy, []string{"(line)"}) {
			t.Errorf("the classes are %+v", c)
		}
	})
}

func TestRememberedClassesAreTheFingerprints(t *testing.T) {
	classes := sqlslot.NewClassifier(sqlclass.Postgres)
	for i := range 10_000 {
		text := fmt.Sprintf("SELECT %c%c%c%s", 'a'+i%26, 'a'+i/26%26, 'a'+i/676%7, strings.Repeat(", x", i%1000/999*5000))
		got, _ := classes.Statement(text, nil)
		if want := sqlclass.Postgres.Fingerprint(text); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestSizesAndTheCallersFeaturesBothSplitAClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, classes, random := waggle.NewGate(waggle.Config{}), sqlslot.NewClassifier(sqlclass.Postgres), rand.New(rand.NewPCG(1, 1))
		for range 2000 {
			limit, cold := 10+90*random.IntN(2), random.IntN(2)
			class, sizes := classes.Statement("SELECT 1 LIMIT $1", []driver.NamedValue{{Ordinal: 1, Value: limit}})
			ctx := waggle.With(t.Context(), waggle.Work{Class: "named", Features: fmt.Sprint("cold=", cold)})
			slot, err := sqlslot.Take(ctx, gate, func() string { return class }, sizes)
			check(t, err)
			time.Sleep(time.Duration(limit*(1+3*cold)) * time.Millisecond)
			slot.Leave()
		}
		if c := gate.Stats().Classes[0]; c.Name != "named" || !slices.Equal(slices.Sorted(slices.Values(c.SplitBy)), []string{"(limit)", "cold"}) {
			t.Errorf("%q is split by %q", c.Name, c.SplitBy)
		}
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
