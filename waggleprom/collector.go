// Package waggleprom exports gates and runtimes to Prometheus.
//
//	prometheus.MustRegister(waggleprom.NewCollector(gate, runtime))
//
// It reads a snapshot at each scrape, and adds nothing to the work itself.
package waggleprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/series"
)

// A Collector is a [prometheus.Collector]. The label "source" has each source's
// name. Its 100 busiest classes get series of their own, and tenants get none.
type Collector struct{ sources []source }

type source struct {
	reader *series.Reader
	descs  map[*series.Metric]*prometheus.Desc
}

// NewCollector returns a collector of the sources. One registry can have
// several, if their sources have different names.
func NewCollector(sources ...waggle.Source) *Collector {
	c := new(Collector)
	for _, r := range series.NewReaders(sources) {
		descs := map[*series.Metric]*prometheus.Desc{}
		for _, m := range series.Metrics {
			descs[m] = prometheus.NewDesc(nameOf(m), m.Help, m.Labels, prometheus.Labels{"source": r.Label})
		}
		c.sources = append(c.sources, source{r, descs})
	}
	return c
}

func nameOf(m *series.Metric) string {
	name := "waggle_" + strings.ReplaceAll(m.Name, ".", "_")
	if m.Seconds {
		name += "_seconds"
	}
	if m.Kind == series.Counter {
		name += "_total"
	}
	return name
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, s := range c.sources {
		for _, d := range s.descs {
			descs <- d
		}
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range c.sources {
		for _, p := range s.reader.Read() {
			metrics <- metricOf(s.descs[p.Metric], p)
		}
	}
}

func metricOf(desc *prometheus.Desc, p series.Point) prometheus.Metric {
	switch p.Kind {
	case series.Gauge:
		return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, p.Value, p.LabelValues...)
	case series.Counter:
		return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, p.Value, p.LabelValues...)
	default:
		buckets := make(map[float64]uint64, len(series.Bounds))
		for _, bound := range series.Bounds {
			buckets[bound.Seconds()] = p.Histogram.AtMost(bound)
		}
		return prometheus.MustNewConstHistogram(desc, p.Histogram.Count(), p.Histogram.Seconds, buckets, p.LabelValues...)
	}
}
