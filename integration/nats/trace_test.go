// Package nats_test tests wagglenats with the modules that it does not require.
package nats_test

import (
	"context"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/wagglenats"
	"github.com/waggle/waggle/waggleotel"
)

func TestATraceGoesOnAtTheHost(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	join := func(c wagglenats.Config) *wagglenats.Node {
		node, err := wagglenats.Join(t.Context(), stage.NewRuntime(stage.RuntimeConfig{Tracer: waggleotel.NewTracer(provider)}), c)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = node.Close(context.WithoutCancel(t.Context())) })
		return node
	}
	declare := func(node *wagglenats.Node) stage.Flow[int, int] {
		echo := stage.Each(func(_ context.Context, v int) (int, error) { return v, nil })
		return wagglenats.Partitioned(node, "stock", func(v int) int { return v }, func(stage.Partition) stage.Handler[int, int] { return echo }, stage.Config{})
	}
	here := join(wagglenats.Config{CallsOnly: true})
	declare(join(wagglenats.Config{URL: here.URL()}))
	flow := declare(here)

	traced, request := provider.Tracer("test").Start(t.Context(), "request")
	for _, ctx := range []context.Context{traced, t.Context()} { // the second is no part of the trace
		if _, err := flow.Call(ctx, 1); err != nil {
			t.Fatal(err)
		}
	}
	request.End()

	byName := map[string][]sdktrace.ReadOnlySpan{}
	for _, s := range spans.Ended() {
		byName[s.Name()] = append(byName[s.Name()], s)
	}
	if len(byName["run stock"]) != 1 || len(byName["flow to stock"]) != 1 {
		t.Fatalf("the spans are %v", byName)
	}
	if got, want := byName["run stock"][0].Parent().SpanID(), byName["flow to stock"][0].SpanContext().SpanID(); got != want {
		t.Errorf("the host's span has the parent %v, want %v", got, want)
	}
}
