package rows

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/waggleprom"
)

// A hotPath is a source, how to put one piece of work through it, and how to time many.
type hotPath struct {
	source waggle.Source
	once   func(context.Context)
	time   func()
}

// watchedRows set the hot paths, with the dashboard open and a scrape each
// second, beside the same with no reader.
func watchedRows() (all []Row) {
	for _, classes := range []int{3, 4096} {
		all = append(all,
			watchedRow("gate-enter", classes, enterPath),
			watchedRow("send-4", classes, func(b *testing.B) hotPath { return flowPath(b, 0) }),
			watchedRow("call-4", classes, func(b *testing.B) hotPath { return flowPath(b, 256) }),
		)
	}
	return all
}

func watchedRow(name string, classes int, newPath func(*testing.B) hotPath) Row {
	side := func(watched bool) func(*testing.B) {
		return func(b *testing.B) {
			path := newPath(b)
			for i := range classes {
				path.once(waggle.With(context.Background(), waggle.Work{Class: "GET /route/" + strconv.Itoa(i)}))
			}
			if watched {
				defer watch(path.source)()
			}
			path.time()
		}
	}
	return Row{
		Name:    fmt.Sprintf("watched/%s/classes=%d", name, classes),
		MinTime: time.Second,
		Waggle:  defaults(side(true)),
		Peers:   []Peer{{"Waggle", 0.95, []Setting{{"no reader", side(false)}}}},
	}
}

func enterPath(b *testing.B) hotPath {
	gate, ctxs := waggle.NewGate(waggle.Config{}), cancellable.contexts(b)
	once := func(ctx context.Context) {
		permit, err := gate.Enter(ctx)
		must(err)
		permit.Leave()
	}
	return hotPath{gate, once, func() { timeCalls(b, 1, func(i int) { once(ctxs.of(i)) }) }}
}

// flowPath has so many callers or, with zero, one sender.
func flowPath(b *testing.B, callers int) hotPath {
	p, rt := empty(4, cancellable), newRuntime(b, stage.RuntimeConfig{})
	flow := p.flowIn(rt, stage.Config{})
	once := func(ctx context.Context) {
		_, err := flow.Call(ctx, p.input(0))
		must(err)
	}
	if callers == 0 {
		return hotPath{rt, once, func() { p.timeSends(b, flow) }}
	}
	return hotPath{rt, once, func() { p.timeCalls(b, flow, callers) }}
}

// watch fetches the dashboard's report and the metrics over loopback, a tenth of
// a second from now and then every second, until stopped.
func watch(source waggle.Source) (stop func()) {
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(waggleprom.NewCollector(source))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/", dashboard.Handler(source))
	server, done := httptest.NewServer(mux), make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for next := time.Now().Add(time.Second / 10); ; next = next.Add(time.Second) {
			select {
			case <-done:
				return
			case <-time.After(time.Until(next)):
				fetch(server, "/?report-after=0")
				fetch(server, "/metrics")
			}
		}
	})
	return func() { close(done); reader.Wait(); server.Close() }
}

// fetch returns the size of a page.
func fetch(server *httptest.Server, path string) int {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, server.URL+path, nil)
	must(err)
	response, err := server.Client().Do(request)
	must(err)
	defer response.Body.Close()
	expect("status of "+path, response.StatusCode, http.StatusOK)
	n, err := io.Copy(io.Discard, response.Body)
	must(err)
	return int(n)
}
