package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/watch"
	"github.com/waggle/waggle/waggleotel"
	"github.com/waggle/waggle/waggleprom"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An exporter is one way for a source's metrics to reach Prometheus.
type exporter struct {
	name     string
	register func(*prometheus.Registry, waggle.Source)
}

var (
	collector = exporter{"collector", func(r *prometheus.Registry, s waggle.Source) {
		r.MustRegister(waggleprom.NewCollector(s))
	}}
	openTelemetry = exporter{"otel", func(r *prometheus.Registry, s waggle.Source) {
		reader := must(otelprom.New(otelprom.WithRegisterer(r)))
		must(waggleotel.RegisterMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), s))
	}}
	exporters = []exporter{collector, openTelemetry}
)

// An overloaded source has every metric, and meets the condition of every alert.
// Each minute, 80 pieces of work take 7 ms, and 20 take 700 ms and are late.
type overloaded struct{ minutes uint64 }

func (o *overloaded) Stats() waggle.Stats {
	n := o.minutes
	var observed watch.Timing
	observed.Observe(7*time.Millisecond, time.Millisecond, 0, 80*n)
	observed.Observe(700*time.Millisecond, 500*time.Millisecond, 600*time.Millisecond, 20*n)
	timing := watch.Snapshot[waggle.Histogram](observed)
	return waggle.Stats{
		Name: "shop", Shadow: true, Limit: 8, Level: 4, Running: 8, Waiting: 5, InProgress: 13, Timing: timing,
		Counts:  waggle.Counts{Arrived: 110*n + 13, Accepted: 100*n + 13, Finished: 95 * n, Failed: 5 * n, Refused: waggle.Refusals{RoomFull: 10 * n, Stalled: n}},
		Classes: []waggle.ClassStats{{Name: "GET /", ID: 1, Length: 5 * time.Millisecond, Samples: 100 * n, Timing: timing}},
		Stages: []waggle.StageStats{{Name: "save", HeldBack: true, StageCounts: waggle.StageCounts{
			Cohorts: 25 * n, Operations: 100 * n, Finished: 100 * n, WaitSeconds: float64(10 * n), BusySeconds: float64(30 * n),
		}}},
	}
}

// pages returns what Prometheus would scrape from an overloaded source in each of its first minutes.
func (e exporter) pages(t *testing.T, minutes int) (pages []string) {
	source, registry := new(overloaded), prometheus.NewRegistry()
	e.register(registry, source)
	for range minutes {
		source.minutes++
		page := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		if page.Code != http.StatusOK {
			t.Fatalf("scraping the %s: %s", e.name, page.Body)
		}
		pages = append(pages, page.Body.String())
	}
	return pages
}

func (e exporter) page(t *testing.T) string { return e.pages(t, 1)[0] }

var (
	sampleLine = regexp.MustCompile(`(?m)^(waggle_\w+)\{(.*)\} (\S+)$`)
	labelName  = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
)

// labels returns the names of each metric's labels, as Prometheus stores them.
func (e exporter) labels(t *testing.T) map[string][]string {
	labels := map[string][]string{}
	for _, sample := range sampleLine.FindAllStringSubmatch(e.page(t), -1) {
		labels[sample[1]] = append(captures(labelName, sample[2]), "instance")
	}
	return labels
}

// history returns the values of each series, a minute apart. Their instance is the exporter's name.
func (e exporter) history(t *testing.T, minutes int) map[string]string {
	values := map[string]string{}
	for _, page := range e.pages(t, minutes) {
		for _, sample := range sampleLine.FindAllStringSubmatch(page, -1) {
			series := fmt.Sprintf("%s{instance=%q,%s}", sample[1], e.name, sample[2])
			values[series] = strings.TrimSpace(values[series] + " " + sample[3])
		}
	}
	return values
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}
