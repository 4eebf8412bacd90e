package dashboard_test

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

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
	save := stage.Exclusive(rt, "save", pause(40*time.Millisecond), stage.Config{})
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
				for ctx := t.Context(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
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
				time.Sleep(40 * time.Millisecond)
				<-backEnd
				return nil
			})
		}
	}
	repeat(40, request("<script>", 15*time.Millisecond))
	repeat(4, request("a "+strings.Repeat("long", 60), 15*time.Millisecond))
	repeat(4, request("z \u202eright to left \xff", time.Minute))
	repeat(4, func(ctx context.Context) { _, _ = s.flow.Call(waggle.With(ctx, waggle.Work{Within: time.Minute}), 1) })
}

// oddSources are stages that wait for each other, and a runtime without stages.
func oddSources() []waggle.Source {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	ping, pong := stage.Shared(rt, "ping", pause(0), stage.Config{}), stage.Shared(rt, "pong", pause(0), stage.Config{})
	stage.WaitsFor(ping, pong)
	stage.WaitsFor(pong, ping)
	stage.WaitsFor(pong, pong)
	return []waggle.Source{rt, stage.NewRuntime(stage.RuntimeConfig{})}
}

func anyMount(l lab) {
	h := dashboard.Handler(oddSources()...)
	mux := http.NewServeMux()
	mux.Handle("/exact", h)
	mux.Handle("/tree/", h)
	mux.Handle("/deep/stripped/", http.StripPrefix("/deep/stripped", h))
	mux.Handle("/bare", http.StripPrefix("/bare", h))
	mux.Handle("/empty", dashboard.Handler())
	url := l.serve(mux).URL

	b := l.open(url + "/empty")
	b.awaitText("h1", "Nothing to watch")
	for _, path := range []string{"/exact", "/tree", "/deep/stripped/", "/bare?token=1#top"} {
		b.do(chromedp.Navigate(url + path))
		b.await(`document.querySelectorAll(".graph .use").length == 3`)
	}
	b.awaitText("h1", "^Idle")
	b.awaitText("#recorded", "records only while the page is open")
}

// A divided gate forecasts more classes that pay, and more that gain, than the page has rows for.
type divided struct{ *waggle.Gate }

func (divided) Forecast() (waggle.Forecast, bool) {
	f := waggle.Forecast{Verdict: "helps", Overall: new(waggle.Change)}
	for _, effect := range []string{"pays", "gains"} {
		for range 20 {
			f.Classes = append(f.Classes, waggle.ClassChange{Name: markup, Change: waggle.Change{Effect: effect}})
		}
	}
	return f, true
}

func longForecast(l lab) {
	b := l.open(l.serve(dashboard.Handler(divided{waggle.NewGate(waggle.Config{Shadow: true})})).URL)
	b.awaitText("#forecasts tbody", "(<img src=x[^<]*probably pays[^<]*){6}(<img src=x[^<]*probably gains[^<]*){6}$")
	b.awaitText("#forecasts caption", "28 more are not shown")
}

// openOverload opens the page of a program whose gate and last stage are both overloaded.
func openOverload(l lab) tab {
	s := newService(l.T)
	h := dashboard.Handler(dashboard.Record(l.Context(), s.gate), dashboard.Record(l.Context(), s.rt))
	s.overload(l.T)
	b := l.open(l.serve(h).URL)
	b.awaitText("h1.bad", `late, .*% refused at web`)
	return b
}

func stageAsBottleneck(l lab) {
	b := openOverload(l)
	b.awaitText("#wrong li", `^<script>\d.*target 15.ms.*waiting room full`)
	b.awaitText("#did", `Letting \d requests? run at once.*; short ones go first.*Refused \d`)
	b.awaitText("#times", "The bottleneck is the stage save")
	b.awaitText(".graph .marked h3", "^savebottleneck")
	b.await(`!document.querySelector(".path > .marked:first-child")`)
	b.press(`nav [data-source="web"]`)
	b.await(chartsWithARisenLine + " == 6")
	b.checkAccessible()
	b.screenshot("light")

	// Names stay text, and the table sorts.
	b.awaitText("#classes th", "^<script>$")
	b.awaitText("#map h3", "^<img src=x onerror")
	b.await(`!document.querySelector("main script, main img")`)
	b.press(`[data-sort="name"]`)
	b.awaitText("#classes tbody", "^<script>.*a long.*z ")
	b.press(`[data-sort="name"]`)
	b.awaitText("#classes tbody", "^z .*a long.*<script>")

	b.prefer("dark")
	b.press(`nav [data-source="orders"]`)
	busy := regexp.MustCompile(`^\d\d:\d\d:\d\d,.* save (0\.[1-9]|1)`)
	l.eventually("the latest step has a busy worker", func() bool {
		b.do(chromedp.Focus(chromedp.CSS(`.plot[aria-label^="Workers for each stage"]`)), chromedp.KeyEvent(kb.End))
		return busy.MatchString(b.text("document.activeElement.ariaValueText"))
	})
	b.await(`getComputedStyle(document.body).backgroundColor.match(/\d+/g).every((v) => v < 64)`)
	b.checkAccessible()
	b.screenshot("dark")
}

func phone(l lab) {
	b := openOverload(l)
	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
	b.await(`innerWidth == 360 && document.documentElement.scrollWidth <= 360 && document.querySelector("canvas").clientWidth < 360`)
	b.awaitText("#classes th", "^a (long){60}$")
	b.checkAccessible()
	b.screenshot("phone")

	// Scrolled to its far side, the table still shows each name, and all of it.
	b.await(`(() => {
		const scroller = document.querySelector("#classes").parentNode;
		scroller.scrollLeft = scroller.scrollWidth;
		return scroller.scrollLeft > 300 && [...scroller.querySelectorAll("tbody th bdi")].every((name) => {
			const { left, right } = name.getBoundingClientRect();
			return left >= scroller.getBoundingClientRect().left - 1 && right < innerWidth / 2;
		});
	})()`)
}
