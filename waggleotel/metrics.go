// Package waggleotel exports gates and runtimes to OpenTelemetry, through its API alone.
//
//	gate := waggle.NewGate(waggle.Config{Name: "db", Tracer: waggleotel.NewTracer(otel.GetTracerProvider())})
//	registration, err := waggleotel.RegisterMetrics(otel.GetMeterProvider(), gate)
package waggleotel

import (
	"context"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/embedded"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/series"
)

const scope = "github.com/waggle/waggle/waggleotel"

// RegisterMetrics registers instruments that read the sources at each collection,
// until the result's Unregister is called.
//
// The API has no way to observe a histogram that is kept elsewhere. So each is
// three counters, as in Prometheus: .count, .sum, and .bucket by the attribute "le".
// They reach Prometheus as, for example, waggle_latency_bucket_total.
func RegisterMetrics(provider metric.MeterProvider, sources ...waggle.Source) (metric.Registration, error) {
	all := new(registrations)
	for _, r := range series.NewReaders(sources) {
		// Each source needs its own scope: the SDK keeps 2,000 series of an
		// instrument, and the buckets of one source's classes can take 1,900.
		meter := provider.Meter(scope, metric.WithInstrumentationAttributes(attribute.String("source", r.Label)))
		one, err := register(meter, r)
		if err != nil {
			return nil, errors.Join(err, all.Unregister())
		}
		all.each = append(all.each, one)
	}
	return all, nil
}

func register(meter metric.Meter, r *series.Reader) (metric.Registration, error) {
	b := builder{meter: meter}
	instruments := map[*series.Metric]instrument{}
	for _, m := range series.Metrics {
		instruments[m] = b.instrumentFor(m)
	}
	if b.err != nil {
		return nil, b.err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, p := range r.Read() {
			instruments[p.Metric].observe(o, r.Label, p)
		}
		return nil
	}, b.all...)
}

type registrations struct {
	embedded.Registration
	each []metric.Registration
}

func (r *registrations) Unregister() (err error) {
	for _, one := range r.each {
		err = errors.Join(err, one.Unregister())
	}
	return err
}

// An instrument stands for one metric. A histogram's value is its sum.
type instrument struct{ value, count, bucket metric.Float64Observable }

func (in instrument) observe(o metric.Observer, source string, p series.Point) {
	attrs := []attribute.KeyValue{attribute.String("source", source)}
	for i, label := range p.Labels {
		attrs = append(attrs, attribute.String(label, p.LabelValues[i]))
	}
	labels := metric.WithAttributes(attrs...)
	if p.Kind != series.Histogram {
		o.ObserveFloat64(in.value, p.Value, labels)
		return
	}
	bucket := func(le string, n uint64) {
		o.ObserveFloat64(in.bucket, float64(n), labels, metric.WithAttributes(attribute.String("le", le)))
	}
	for _, bound := range series.Bounds {
		bucket(strconv.FormatFloat(bound.Seconds(), 'f', -1, 64), p.Histogram.AtMost(bound))
	}
	bucket("+Inf", p.Histogram.Count())
	o.ObserveFloat64(in.count, float64(p.Histogram.Count()), labels)
	o.ObserveFloat64(in.value, p.Histogram.Seconds, labels)
}

type builder struct {
	meter metric.Meter
	all   []metric.Observable
	err   error
}

func (b *builder) instrumentFor(m *series.Metric) instrument {
	name, help, unit := "waggle."+m.Name, metric.WithDescription(m.Help), metric.WithUnit("")
	if m.Seconds {
		unit = metric.WithUnit("s")
	}
	switch m.Kind {
	case series.Gauge:
		return instrument{value: b.keep(b.meter.Float64ObservableGauge(name, help, unit))}
	case series.Counter:
		return instrument{value: b.keep(b.meter.Float64ObservableCounter(name, help, unit))}
	default:
		return instrument{
			value:  b.keep(b.meter.Float64ObservableCounter(name+".sum", help, unit)),
			count:  b.keep(b.meter.Float64ObservableCounter(name+".count", help)),
			bucket: b.keep(b.meter.Float64ObservableCounter(name+".bucket", help)),
		}
	}
}

func (b *builder) keep(o metric.Float64Observable, err error) metric.Float64Observable {
	b.all, b.err = append(b.all, o), errors.Join(b.err, err)
	return o
}
