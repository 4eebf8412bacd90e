package waggleotel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/waggleotel"
)

var errBroken = errors.New("broken")

func sleepOneSecond(context.Context) error {
	time.Sleep(time.Second)
	return nil
}

// A fixture is a gate with one slot and a runtime, both traced, inside one request's span.
type fixture struct {
	ctx  context.Context
	gate *waggle.Gate
	rt   *stage.Runtime
}

// wantSpans checks the spans that run leaves, in any order. Each is written as
// "parent / name start-end error", in seconds.
func wantSpans(t *testing.T, run func(fixture), want ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		ctx, request := provider.Tracer("test").Start(context.Background(), "request")
		tracer, start := waggleotel.NewTracer(provider), time.Now()
		s := fixture{ctx, waggle.NewGate(waggle.Config{Name: "db", Limit: 1, Room: 1, Tracer: tracer}), stage.NewRuntime(stage.RuntimeConfig{Tracer: tracer})}
		run(s)
		time.Sleep(time.Minute)
		if err := s.rt.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		if open := len(recorder.Started()) - len(recorder.Ended()); open != 1 {
			t.Errorf("%d spans are open, want only the request's", open)
		}
		names := map[trace.SpanID]string{request.SpanContext().SpanID(): "request"}
		for _, span := range recorder.Ended() {
			names[span.SpanContext().SpanID()] = span.Name()
		}
		var got []string
		for _, span := range recorder.Ended() {
			problem, _, _ := strings.Cut(span.Status().Description, "\n")
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s / %s %.0f-%.0f %s", names[span.Parent().SpanID()], span.Name(),
				span.StartTime().Sub(start).Seconds(), span.EndTime().Sub(start).Seconds(), problem)))
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestAGateSplitsWaitingFromRunning(t *testing.T) {
	wantSpans(t, func(s fixture) {
		for range 3 {
			go func() { _ = s.gate.Do(s.ctx, sleepOneSecond) }()
			synctest.Wait()
		}
	},
		"request / run db 0-1",
		"request / wait db 0-1", "request / run db 1-2",
		"request / wait db 0-0 waggle: overloaded: the waiting room is full")
}

func TestAPermitsSpanEndsOnceWithItsError(t *testing.T) {
	wantSpans(t, func(s fixture) {
		lease, _ := s.gate.Lease(s.ctx)
		lease.SetError(errBroken)
		lease.Leave()
		time.Sleep(time.Second)
		lease.Leave()
		_ = s.gate.Do(s.ctx, func(ctx context.Context) error { return s.gate.Do(ctx, sleepOneSecond) })
	}, "request / run db 0-0 broken", "request / run db 1-2", "run db / run db 1-2")
}

func TestWorkOutsideASampledTraceMakesNoSpan(t *testing.T) {
	wantSpans(t, func(s fixture) {
		_, _ = stage.Shared(s.rt, "a", stage.Each(func(ctx context.Context, n int) (int, error) {
			return n, s.gate.Do(ctx, sleepOneSecond)
		}), stage.Config{}).Call(context.Background(), 1)
	})
}

func TestSpansFollowAnOperationAcrossStages(t *testing.T) {
	wantSpans(t, func(s fixture) {
		parse := stage.Shared(s.rt, "parse", stage.Each(func(ctx context.Context, n int) (int, error) {
			return n, s.gate.Do(ctx, sleepOneSecond)
		}), stage.Config{})
		save := stage.Exclusive(s.rt, "save", stage.Batch(func(_ context.Context, in []int, out []stage.Result[int]) error {
			time.Sleep(time.Duration(in[0]) * time.Second)
			out[0].Err = errBroken
			return nil
		}), stage.Config{})
		_ = save.Send(context.Background(), 3, nil)
		_ = stage.Then(parse, save).Send(s.ctx, 2, nil)
	},
		`request / flow parse -> save 0-5 stage "save": broken`,
		"flow parse -> save / run parse 0-1",
		"run parse / run db 0-1",
		"flow parse -> save / wait save 1-3",
		"flow parse -> save / run save 3-5 broken")
}

func TestAParentsSpanLastsThroughItsStepsAndAPanic(t *testing.T) {
	wantSpans(t, func(s fixture) {
		child := stage.Shared(s.rt, "child", stage.Each(func(ctx context.Context, n int) (int, error) { return n, sleepOneSecond(ctx) }), stage.Config{})
		_, _ = stage.Shared(s.rt, "parent", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
			stage.Spawn(op, child, n)
			return op.Join(func() stage.Next { panic("oops") })
		}), stage.Config{}).Call(s.ctx, 1)
	},
		`request / flow parent 0-1 stage "parent": panic: oops`,
		"flow parent / run parent 0-1 stage: the handler panicked",
		"run parent / run child 0-1")
}

func TestChildrenAreUnderTheirParentAndASuccessorIsBesideIt(t *testing.T) {
	for _, c := range []stage.Config{{}, {Timeout: time.Minute}} {
		wantSpans(t, func(s fixture) {
			sleeper := stage.Each(func(ctx context.Context, n int) (int, error) { return n, sleepOneSecond(ctx) })
			child, successor := stage.Shared(s.rt, "child", sleeper, stage.Config{}), stage.Shared(s.rt, "successor", sleeper, stage.Config{})
			parent := stage.Shared(s.rt, "parent", stage.Steps(func(ctx context.Context, op *stage.Op[int], n int) stage.Next {
				stage.Spawn(op, child, n)
				return op.Join(func() stage.Next { return op.Done(n, s.gate.Do(ctx, sleepOneSecond)) })
			}), c)
			passer := stage.Shared(s.rt, "passer", stage.Steps(func(_ context.Context, op *stage.Op[int], n int) stage.Next {
				return stage.Pass(op, successor, n)
			}), stage.Config{})
			_, _ = stage.Then(parent, passer).Call(s.ctx, 1)
		},
			"request / flow parent -> passer 0-3",
			"flow parent -> passer / run parent 0-2", "run parent / run child 0-1", "run parent / run db 1-2",
			"flow parent -> passer / run passer 2-2", "flow parent -> passer / run successor 2-3")
	}
}

func TestAnOperationThatPassesItselfOnEndsEverySpan(t *testing.T) {
	wantSpans(t, func(s fixture) {
		var loop stage.Flow[int, int]
		loop = stage.Shared(s.rt, "loop", stage.Steps(func(ctx context.Context, op *stage.Op[int], n int) stage.Next {
			if err := sleepOneSecond(ctx); n == 0 {
				return op.Done(0, err)
			}
			return stage.Pass(op, loop, n-1)
		}), stage.Config{})
		_, _ = loop.Call(s.ctx, 2)
	}, "request / flow loop 0-3", "flow loop / run loop 0-1", "flow loop / run loop 1-2", "flow loop / run loop 2-3")
}

func TestMetricsAreReadAtEachCollection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, gate := sdkmetric.NewManualReader(), waggle.NewGate(waggle.Config{Name: "db", Limit: 7})
		registration, err := waggleotel.RegisterMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), gate)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			_ = gate.Do(waggle.With(t.Context(), waggle.Work{Class: "a\xff"}), sleepOneSecond)
		}
		got := collect(t, reader)
		for series, want := range map[string]float64{
			"waggle.limit [] source=db":                                      7,
			"waggle.ended [] outcome=finished,source=db":                     2,
			"waggle.latency.sum [s] source=db":                               2,
			"waggle.latency.count [] source=db":                              2,
			"waggle.latency.bucket [] le=0.5,source=db":                      0,
			"waggle.latency.bucket [] le=1,source=db":                        2,
			"waggle.class.length [s] class=a\uFFFD,source=db":                1,
			"waggle.class.latency.bucket [] class=a\uFFFD,le=+Inf,source=db": 2,
		} {
			if value, ok := got[series]; !ok || value != want {
				t.Errorf("%s is %v (present: %v), want %v", series, value, ok, want)
			}
		}
		if err := registration.Unregister(); err != nil || len(collect(t, reader)) > 0 {
			t.Errorf("series are left after Unregister (%v)", err)
		}
	})
}

func TestManyClassesStayUnderTheSDKsLimitOnSeries(t *testing.T) {
	reader, web, db := sdkmetric.NewManualReader(), waggle.NewGate(waggle.Config{Name: "web"}), waggle.NewGate(waggle.Config{Name: "db"})
	registration, err := waggleotel.RegisterMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), web, db)
	if err != nil {
		t.Fatal(err)
	}
	for i := range 100 * 100 { // too few for a gate to begin sampling
		for _, gate := range []*waggle.Gate{web, db} {
			_ = gate.Do(waggle.With(t.Context(), waggle.Work{Class: fmt.Sprint(i % 100)}), func(context.Context) error { return nil })
		}
	}
	buckets := 0
	for series := range collect(t, reader) {
		if strings.HasPrefix(series, "waggle.class.latency.bucket") {
			buckets++
		}
	}
	if want := 2 * 100 * 19; buckets != want {
		t.Errorf("the classes have %d buckets, want %d", buckets, want)
	}
	if err := registration.Unregister(); err != nil || len(collect(t, reader)) > 0 {
		t.Errorf("series are left after Unregister (%v)", err)
	}
}

func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			gauge, _ := m.Data.(metricdata.Gauge[float64])
			sum, _ := m.Data.(metricdata.Sum[float64])
			for _, p := range slices.Concat(gauge.DataPoints, sum.DataPoints) {
				values[fmt.Sprintf("%s [%s] %s", m.Name, m.Unit, p.Attributes.Encoded(attribute.DefaultEncoder()))] = p.Value
			}
		}
	}
	return values
}
