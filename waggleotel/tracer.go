package waggleotel

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/policy"
	"github.com/waggle/waggle/internal/series"
)

// NewTracer returns a tracer for a gate's or a runtime's config. It adds spans
// to traces that are sampled, and starts none:
//
//	flow parse -> save
//	  wait parse
//	  run parse
//	  wait save
//	  run save
//	    wait db
//	    run db
func NewTracer(provider trace.TracerProvider) waggle.Tracer { return tracer{provider.Tracer(scope)} }

type tracer struct{ otel trace.Tracer }

func (t tracer) Trace(ctx context.Context, v waggle.Visit) (context.Context, func(error)) {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ctx, nil
	}
	now, attrs := time.Now(), trace.WithAttributes(attributesOf(v)...)
	verb, place := "run ", series.Text(cmp.Or(v.Flow, v.Stage, v.Source))
	if v.Flow != "" {
		verb = "flow "
	}
	if v.Waited > 0 || !v.Ran {
		_, wait := t.otel.Start(ctx, "wait "+place, attrs, trace.WithTimestamp(now.Add(-v.Waited)))
		if !v.Ran {
			return ctx, endFunc(wait)
		}
		wait.End(trace.WithTimestamp(now))
	}
	ctx, run := t.otel.Start(ctx, verb+place, attrs, trace.WithTimestamp(now))
	return ctx, endFunc(run)
}

func attributesOf(v waggle.Visit) []attribute.KeyValue {
	attrs := []attribute.KeyValue{attribute.String("waggle.source", series.Text(v.Source))}
	if v.Stage != "" {
		attrs = append(attrs, attribute.String("waggle.stage", series.Text(v.Stage)))
	}
	if v.Class != "" {
		attrs = append(attrs, attribute.String("waggle.class", series.Text(v.Class[:min(len(v.Class), policy.MaxClassName)])))
	}
	if v.Batch > 0 {
		attrs = append(attrs, attribute.Int("waggle.batch.size", v.Batch))
	}
	return attrs
}

func endFunc(span trace.Span) func(error) {
	return func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, series.Text(err.Error()))
		}
		span.End()
	}
}
