package waggleprom_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/waggleprom"
)

func ExampleNewCollector() {
	gate := waggle.NewGate(waggle.Config{Name: "db"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(waggleprom.NewCollector(gate))
	http.NewServeMux().Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	fmt.Println(testutil.GatherAndCount(registry, "waggle_ended_total"))
	// Output: 3 <nil>
}

func register(sources ...waggle.Source) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(waggleprom.NewCollector(sources...))
	return registry
}

// A page has each series' value under its name and label values, as "waggle_ended_total failed db".
type page map[string]float64

func scrape(t *testing.T, from prometheus.Gatherer) page {
	t.Helper()
	families, err := from.Gather()
	if err != nil {
		t.Fatal(err)
	}
	p := page{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			values := []string{""}
			for _, l := range m.GetLabel() {
				values = append(values, l.GetValue())
			}
			labels, h := strings.Join(values, " "), m.GetHistogram()
			if h == nil {
				p[f.GetName()+labels] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
				continue
			}
			p[f.GetName()+"_count"+labels], p[f.GetName()+"_sum"+labels] = float64(h.GetSampleCount()), h.GetSampleSum()
			for _, b := range h.GetBucket() {
				p[fmt.Sprint(f.GetName(), "_bucket", labels, " ", b.GetUpperBound())] = float64(b.GetCumulativeCount())
			}
		}
	}
	return p
}

func (p page) want(t *testing.T, want page) {
	t.Helper()
	for name, value := range want {
		if got, ok := p[name]; !ok || got < value-1e-9 || got > value+1e-9 {
			t.Errorf("%q is %v (present: %v), want %v", name, got, ok, value)
		}
	}
}

func (p page) wantNoCounterBelow(t *testing.T, earlier page) {
	t.Helper()
	for series, was := range earlier {
		name, _, _ := strings.Cut(series, " ")
		if now, ok := p[series]; !ok || now < was && (strings.HasSuffix(name, "_total") || strings.Contains(name, "latency")) {
			t.Fatalf("%q went from %v to %v (present: %v)", series, was, now, ok)
		}
	}
}

func class(name string) context.Context {
	return waggle.With(context.Background(), waggle.Work{Class: name, Tenant: name})
}

func pass(ctx context.Context, gate *waggle.Gate, times int, each time.Duration) {
	for range times {
		_ = gate.Do(ctx, func(context.Context) error { time.Sleep(each); return nil })
	}
}

func newRuntime(t *testing.T, c stage.RuntimeConfig) *stage.Runtime {
	rt := stage.NewRuntime(c)
	t.Cleanup(func() { _ = rt.Close(context.Background()) })
	return rt
}

func echo(_ context.Context, n int) (int, error) { return n, nil }

func TestTheSeriesSayWhatHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Name: "db", Limit: 1, Room: 1})
		for range 3 { // one runs, one waits for it, and one is refused
			go pass(waggle.With(class("search"), waggle.Work{Within: 150 * time.Millisecond}), gate, 1, 100*time.Millisecond)
		}
		time.Sleep(time.Second)
		gate.SetShadow(true)
		scrape(t, register(gate)).want(t, page{
			"waggle_arrived_total db":                            3,
			"waggle_accepted_total db":                           2,
			"waggle_ended_total finished db":                     2,
			"waggle_refused_total room_full db":                  1,
			"waggle_late_total db":                               1,
			"waggle_tardiness_seconds_total db":                  0.05,
			"waggle_wait_seconds_total db":                       0.1,
			"waggle_latency_seconds_sum db":                      0.3,
			"waggle_shadow db":                                   1,
			"waggle_decisions_total db":                          1,
			"waggle_class_length_seconds search db":              0.1,
			"waggle_class_latency_seconds_bucket search db 0.05": 0,
			"waggle_class_latency_seconds_bucket search db 0.1":  1,
			"waggle_class_latency_seconds_bucket search db 0.25": 2,
		})
	})
}

func TestAwkwardNamesPassTheLint(t *testing.T) {
	a, b, rt := waggle.NewGate(waggle.Config{}), waggle.NewGate(waggle.Config{}), newRuntime(t, stage.RuntimeConfig{Name: "\xff"})
	for _, name := range []string{"", "(none)", "\xff", "\xfe", "\"}\n<script>", "save#2", "save", "save", strings.Repeat("é", 127) + "€"} {
		pass(class(name), a, 1, 0)
		if _, err := stage.Shared(rt, name, stage.Each(echo), stage.Config{}).Call(class(name), 1); err != nil {
			t.Fatal(err)
		}
	}
	registry := register(a, b, rt)
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
	scrape(t, registry).want(t, page{
		"waggle_accepted_total gate": 9, "waggle_accepted_total gate#2": 0,
		"waggle_stage_cohorts_total \uFFFD save": 1, "waggle_stage_cohorts_total \uFFFD save#2#2": 1,
	})
}

func TestOneRegistryTakesSeveralCollectors(t *testing.T) {
	registry := register(waggle.NewGate(waggle.Config{Name: "db"}))
	if err := registry.Register(waggleprom.NewCollector(waggle.NewGate(waggle.Config{Name: "web"}))); err != nil {
		t.Error(err)
	}
	if registry.Register(waggleprom.NewCollector(waggle.NewGate(waggle.Config{Name: "db"}))) == nil {
		t.Error("a second source named db was registered")
	}
}

func TestCountersAddUpAndNeverFallUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{Limit: 2, Room: 4, MaxWait: 3 * time.Millisecond})
		rt := newRuntime(t, stage.RuntimeConfig{Room: 8})
		handle := func(_ context.Context, n int) (int, error) {
			if time.Sleep(time.Duration(n) * time.Millisecond); n == 0 {
				return 0, errors.New("broken")
			}
			return n, nil
		}
		flow := stage.Then(stage.Shared(rt, "a", stage.Each(handle), stage.Config{}), stage.Exclusive(rt, "b", stage.Each(handle), stage.Config{}))
		var clients sync.WaitGroup
		for seed := range uint64(24) {
			clients.Go(func() {
				for random, i := rand.New(rand.NewPCG(seed, 1)), 0; i < 60; i++ {
					ctx, cancel := context.WithTimeout(class(strconv.Itoa(random.IntN(4))), time.Duration(1+random.IntN(12))*time.Millisecond)
					if i%4 == 0 {
						// Work that would miss a deadline is refused. Only a caller who leaves unannounced is sure to cancel.
						time.AfterFunc(500*time.Microsecond, cancel)
					}
					if n := random.IntN(4); seed%2 == 0 {
						_ = gate.Do(ctx, func(ctx context.Context) error { _, err := handle(ctx, n); return err })
					} else {
						_, _ = flow.TryCall(ctx, n)
					}
					cancel()
					time.Sleep(time.Millisecond)
				}
			})
		}
		registry, last := register(gate, rt), page{}
		for range 50 {
			time.Sleep(5 * time.Millisecond)
			p := scrape(t, registry)
			p.wantNoCounterBelow(t, last)
			for _, s := range []string{" gate", " runtime"} {
				ended := p["waggle_ended_total finished"+s] + p["waggle_ended_total failed"+s] + p["waggle_ended_total cancelled"+s]
				p.want(t, page{"waggle_accepted_total" + s: ended + p["waggle_in_progress"+s], "waggle_latency_seconds_count" + s: ended})
			}
			last = p
		}
		clients.Wait()
		for _, series := range []string{"ended_total finished", "ended_total failed", "ended_total cancelled", "refused_total room_full", "refused_total too_late"} {
			if series = "waggle_" + series; last[series+" gate"] == 0 || last[series+" runtime"] == 0 {
				t.Errorf("the load did not reach %s", series)
			}
		}
	})
}

func TestAClassThatIsForgottenKeepsItsCounters(t *testing.T) {
	gate := waggle.NewGate(waggle.Config{})
	registry := register(gate)
	pass(class("rare"), gate, 3, 0)
	before, id := scrape(t, registry), gate.Stats().Classes[0].ID
	for i := range 30_000 {
		pass(class("z"+strconv.Itoa(i)), gate, 1, 0)
	}
	scrape(t, registry).wantNoCounterBelow(t, before)
	pass(class("rare"), gate, 2, 0)
	if gate.Stats().Classes[0].ID == id {
		t.Fatal("the gate never forgot the class")
	}
	scrape(t, registry).want(t, page{"waggle_class_latency_seconds_count rare gate": 5})
}

func TestAnIdleClassGivesItsLabelToABusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := waggle.NewGate(waggle.Config{})
		registry := register(gate)
		for i := range 100 {
			pass(class(strconv.Itoa(i)), gate, 100, 0)
		}
		scrape(t, registry)
		const series = "waggle_class_latency_seconds_count new gate"
		if pass(class("new"), gate, 100, 0); scrape(t, registry)[series] != 0 {
			t.Error("a class got the 101st label")
		}
		pass(class("new"), gate, 1, 2*time.Hour)
		scrape(t, registry).want(t, page{series: 101})
	})
}

func TestSeriesAndHeapLevelOffUnderAMillionNames(t *testing.T) {
	names := 1_000_000
	if raceDetector {
		names /= 20
	}
	gate, rt := waggle.NewGate(waggle.Config{}), newRuntime(t, stage.RuntimeConfig{Room: 16})
	flow, registry := stage.Shared(rt, "echo", stage.Each(echo), stage.Config{}), register(gate, rt)
	var series, heap [2]int
	for half := range 2 {
		for i := range names / 2 {
			ctx := class(strconv.Itoa(half*names + i))
			if i%100 == 0 && i > names/10 { // it comes late, when the others have had their pick of the labels
				ctx = class("hot")
			}
			if pass(ctx, gate, 1, 0); flow.Send(ctx, i, nil) != nil {
				t.Fatal("Send failed")
			}
			if i%(names/20) == 0 {
				scrape(t, registry)
			}
		}
		p := scrape(t, registry)
		if p["waggle_class_latency_seconds_count hot gate"] == 0 || p["waggle_class_latency_seconds_count hot runtime"] == 0 {
			t.Error("the one busy class has no series")
		}
		series[half] = len(p)
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		heap[half] = int(m.HeapAlloc)
	}
	if series[1] != series[0] || series[1] > 2*2600 || heap[1] > heap[0]+2<<20 {
		t.Errorf("halfway and at the end there are %v series and %v bytes", series, heap)
	}
	t.Logf("%v series, %v bytes", series, heap)
}
