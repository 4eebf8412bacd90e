package dashboard_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/stage"
)

const markup = `<img src=x onerror=console.error(1)>`

// chartsWithARisenLine counts those with a coloured pixel in their upper half.
// It reads copies, as Chromium warns of a canvas that is read often.
const chartsWithARisenLine = `[...document.querySelectorAll("canvas")].filter((chart) => {
	const copy = new OffscreenCanvas(chart.width, chart.height).getContext("2d");
	copy.drawImage(chart, 0, 0);
	const { data } = copy.getImageData(0, 0, chart.width, chart.height / 2);
	return data.some((red, i) => i % 4 == 0 && data[i + 3] > 128 && Math.abs(red - data[i + 2]) > 50);
}).length`

func pause(length time.Duration) stage.Handler[int, int] {
	return stage.Each(func(_ context.Context, n int) (int, error) { time.Sleep(length); return n, nil })
}

// A service is a gate before a back end that serves four at a time, and a flow
// whose last stage is too slow.
type service struct {
	gate *waggle.Gate
	rt   *stage.Runtime
	flow stage.Flow[int, int]
}

func newService(t *testing.T) service {
	rt := stage.NewRuntime(stage.RuntimeConfig{Name: "orders"})
	t.Cleanup(func() { _ = rt.Close(context.WithoutCancel(t.Context())) })
	audit := stage.Shared(rt, markup, pause(time.Millisecond), stage.Config{})
	parse := stage.Shared(rt, "parse", stage.Each(audit.Call), stage.Config{})
	price := stage.Shared(rt, "price", pause(2*time.Millisecond), stage.Config{})
	save := stage.Exclusive(rt, "save", pause(10*time.Millisecond), stage.Config{})
	stage.Then(parse, save) // an edge that skips a stage
	gate := waggle.NewGate(waggle.Config{Name: "web", Limit: 8, Room: 16})
	return service{gate, rt, stage.Then(stage.Then(parse, price), save)}
}

// overload keeps more callers at the gate than its slots and its waiting room hold.
func (s service) overload(t *testing.T) {
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	repeat := func(n int, call func(context.Context)) {
		for range n {
			callers.Go(func() {
				for ctx := t.Context(); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
					call(ctx)
				}
			})
		}
	}
	backEnd := make(chan struct{}, 4)
	request := func(class string, within time.Duration) func(context.Context) {
		return func(ctx context.Context) {
			_ = s.gate.Do(waggle.With(ctx, waggle.Work{Class: class, Within: within}), func(context.Context) error {
				backEnd <- struct{}{}
				time.Sleep(10 * time.Millisecond)
				<-backEnd
				return nil
			})
		}
	}
	// The gate first sees how long requests take when they are few.
	for range 40 {
		request("<script>", time.Second)(t.Context())
	}
	repeat(24, request("<script>", 15*time.Millisecond))
	repeat(4, request("a "+strings.Repeat("long", 60), 15*time.Millisecond))
	repeat(4, request("z \u202eright to left \xff", time.Minute))
	repeat(4, func(ctx context.Context) { _, _ = s.flow.Call(waggle.With(ctx, waggle.Work{Within: time.Minute}), 1) })
}

// edgeCases returns a dashboard of a gate that is stuck, a gate in shadow mode,
// stages that wait for each other, and a runtime without stages.
func edgeCases(t *testing.T) http.Handler {
	stuck := waggle.NewGate(waggle.Config{Name: "stuck", Limit: 1, MaxWait: time.Hour})
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for range 3 {
		callers.Go(func() { _ = stuck.Do(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return nil }) })
	}
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	ping, pong := stage.Shared(rt, "ping", pause(0), stage.Config{}), stage.Shared(rt, "pong", pause(0), stage.Config{})
	stage.WaitsFor(ping, pong)
	stage.WaitsFor(pong, ping)
	stage.WaitsFor(pong, pong)
	h := dashboard.Handler(waggle.NewGate(waggle.Config{Name: "trial", Shadow: true, Level: 3}), stuck, rt, stage.NewRuntime(stage.RuntimeConfig{}))
	// The page calls a gate stuck only after watching it for a few seconds, so start that now.
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?report-after=0", nil))
	return h
}

func TestThePageInChromium(t *testing.T) {
	s := newService(t)
	h := dashboard.Handler(s.gate, s.rt)
	mux := http.NewServeMux()
	mux.Handle("/exact", h)
	mux.Handle("/tree/", h)
	mux.Handle("/deep/stripped/", http.StripPrefix("/deep/stripped", h))
	mux.Handle("/bare", http.StripPrefix("/bare", h))
	mux.Handle("/empty", dashboard.Handler())
	mux.Handle("/odd", edgeCases(t))
	var isDown, wasDown atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isDown.Load() {
			wasDown.Store(true)
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	b := newTab(t, func(m chromedp.ConsoleMessage) bool { return wasDown.Load() && m.Source == "network" })

	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(server.URL+"/empty"))
	b.awaitText("h1", "Nothing to watch")
	for _, path := range []string{"/exact", "/tree", "/deep/stripped/", "/bare?token=1#top"} {
		b.do(chromedp.Navigate(server.URL + path))
		b.awaitText("#map", "web.*orders")
	}
	b.awaitText("h1", "^Idle")
	b.screenshot("idle")

	// It follows an overload.
	s.overload(t)
	b.awaitText("h1.bad", `% late, .*% refused at web`)
	b.awaitText("#late li", `^<script>by \d`)
	b.awaitText("#waits", `^web.*save`)
	b.awaitText("#did", `Refused \d.* at web that found the waiting room full`)
	b.awaitText(".bottleneck h3", "^save")
	b.awaitText("#charts .card", `^Refusalsroom full[1-9]`)
	b.awaitText("#decisions li", `web .*level`)
	b.await(chartsWithARisenLine + " == 6")
	b.screenshot("light")

	// Names stay text, and the table sorts.
	b.awaitText("#classes td", "^<script>$")
	b.awaitText("#map h3", "^<img src=x onerror")
	b.await(`!document.querySelector("main script, main img")`)
	b.click(`[data-sort="name"]`)
	b.awaitText("#classes tbody", "^<script>.*a long.*z ")
	b.click(`[data-sort="name"]`)
	b.awaitText("#classes tbody", "^z .*a long.*<script>")

	// It fits a phone, and has a dark theme.
	b.do(chromedp.EmulateViewport(360, 740))
	b.await(`innerWidth == 360 && document.documentElement.scrollWidth <= 360 && document.querySelector("canvas").clientWidth < 360`)
	b.screenshot("phone")
	b.do(chromedp.EmulateViewport(1280, 900))
	b.prefer("dark")
	b.click(`[data-source="1"]`)
	b.awaitText("#charts .card", `^Workers per stage.*save(0\.[1-9]|1)`)
	b.await(`getComputedStyle(document.body).backgroundColor.match(/\d+/g).every((v) => v < 64)`)
	b.screenshot("dark")

	// It says when the connection drops, and goes on when it is back.
	isDown.Store(true)
	b.awaitText("#lost", "cannot be reached.* These figures are from")
	b.screenshot("lost")
	isDown.Store(false)
	b.awaitText("#connection", "Live")
	b.await(`!document.querySelector("#lost").checkVisibility()`)

	b.do(chromedp.Navigate(server.URL + "/odd"))
	b.awaitText("h1.bad", "^2 waiting, and nothing ends at stuck")
	b.awaitText("#did", "Only watches trial, in shadow mode. It would use a level of 3")
	b.await(`document.querySelectorAll(".graph .use").length == 3`)
	b.screenshot("odd")
}
