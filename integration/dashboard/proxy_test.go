package dashboard_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const ms = time.Millisecond

// app starts a back end of four workers. A request takes about the time in its query. It
// fails if its path is /broken, and hangs while hangs accepts its path.
func (l lab) app(hangs func(path string) bool) string {
	workers := make(chan struct{}, 4)
	return l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hangs != nil && hangs(r.URL.Path) {
			<-l.Context().Done()
		}
		if r.URL.Path == "/broken" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		if length, err := time.ParseDuration(r.URL.RawQuery); err == nil && l.Context().Err() == nil {
			workers <- struct{}{}
			time.Sleep(length/4 + rand.N(length*3/2))
			<-workers
		}
	})).URL
}

func coldStart(l lab) {
	p := l.startProxy(`GET /page: {}`, "--to", l.app(nil))
	b := l.open(p.page + "#last-3600") // so that the one request stays in the verdict
	b.awaitText("h1", "^Idle")
	b.awaitText("#recorded", `^The process started at \d\d:\d\d:\d\d\. Nothing was recorded before`)
	b.awaitText(".path", "Its size is not known")
	p.crowd(1, "/page?300ms")
	b.awaitText("h1.good", "^On time")
	b.screenshot("cold")

	b.isCutOff.Store(true)
	p.kill()
	b.awaitText("#lost", "cannot be reached.* These figures are from")
	b.checkAccessible()
	b.screenshot("lost")
	b.text("performance.clearResourceTimings()")
	b.await(`performance.getEntriesByType("resource").length >= 4`) // failed requests, a second apart
	p.start()
	b.awaitText("#recorded", `^The process restarted at .* Not recording from \d\d:\d\d:\d\d to`)
	b.await(`!document.querySelector("#lost").checkVisibility()`)
	b.screenshot("restarted")
}

func longFirstRequest(l lab) {
	answer := make(chan struct{})
	backEnd := l.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case <-answer:
		case <-l.Context().Done():
		}
	}))
	p := l.startProxy("", "--to", backEnd.URL)
	b := l.open(p.page + "#last-3600")
	var client sync.WaitGroup
	l.Cleanup(client.Wait)
	client.Go(func() { p.fetch(p.url + "/warm") })
	b.awaitText("h1.warn", `^A route under GET /\* is slow to answer`)
	b.awaitText(".upstreams li", "no answer yet")
	close(answer)
	b.awaitText("h1.good", "^On time")
	b.await(`!document.querySelector("main .bad")`)
}

func afterABurst(l lab) {
	p := l.startProxy(`GET /report: {target: 1ms}, GET /page: {target: 1m}`, "--to", l.app(nil))
	p.crowd(120, "/report?40ms")
	p.keepAsking("/page", 200*ms)
	l.eventually("the burst has left the verdict", func() bool {
		report := p.fetch(p.page + "?report-after=0")
		return strings.Contains(report, `"tone":3`) && strings.Contains(report, `"now":{"tone":1`)
	})

	b := l.open(p.page)
	b.awaitText("h1.good", "^On time")
	b.awaitText("#spells button.bad", `^\d\d:\d\d:\d\d for \d+.s: 120 late$`)
	b.screenshot("after")
	b.press("#spells button")
	b.awaitText("h1.bad", `^GET /report: 100% late from \d\d:\d\d:\d\d to`)
	b.awaitText("#present", "Right now: On time")
	b.awaitText("#classes tbody tr", `^GET /report100%0%0%12001.ms`)
	b.await(`document.title == "On time · Waggle"`)

	// The keyboard and the pointer each read the time and its figures.
	const late = "#charts .card:nth-child(2)"
	b.do(chromedp.Focus(chromedp.CSS(late+" .plot")), chromedp.KeyEvent(kb.Home))
	b.awaitText(late, `^Share late\d\d:\d\d:\d\d, not recorded`)
	l.eventually("the arrow key reaches the burst", func() bool {
		b.do(chromedp.KeyEvent(kb.ArrowRight))
		return strings.HasSuffix(b.text("document.activeElement.ariaValueText"), "%")
	})
	b.screenshot("burst")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.awaitText(late+" h2", `^Share late$`)
	var left, y, width float64
	must(fmt.Sscan(b.text(`((r) => [r.left, r.top + 9, r.width].join(" "))(document.querySelector(".u-over").getBoundingClientRect())`), &left, &y, &width))
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, left+width/20, y))
	b.awaitText(late+" h2", `^Share late\d\d:\d\d:\d\d`)

	// A drag and the form each choose a stretch.
	b.do(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, left+width/20, y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, left+width/10, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, left+width/10, y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
	)
	b.awaitText("h1", "^Nothing recorded from")
	b.text(`[...document.querySelectorAll("#between input")].map((e, i) => e.value = new Date(Date.now() - (1 - i) * 600000).toTimeString().slice(0, 8))`)
	b.press("#between button")
	b.awaitText("#wrong", "^GET /report100% late120 of 120")
}

func deadBackEnd(l lab) {
	handler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	first, second := l.serve(handler), l.serve(handler)
	p := l.startProxy(`GET /page: {target: 1m}`, "--to", first.URL, "--to", second.URL)
	b := l.open(p.page)
	first.Close()
	p.keepAsking("/page", 100*ms)
	b.awaitText("h1.warn", "^The upstream "+first.URL+" is down")
	b.awaitText(".upstreams li", "^"+second.URL+"answering")
	second.Close()
	b.awaitText("h1.bad", "^The back end is down now;")
	b.awaitText("#wrong", `^GET /page[\d.]+% failed.*no connection`)
	b.awaitText(".marked.bad h3", "^Back enddown")
	b.screenshot("dead")
}

func hungBackEnd(l lab) {
	// No route is named or has a target, and nothing has ever been answered.
	p := l.startProxy("", "--to", l.app(func(string) bool { return true }))
	p.keepAsking("/users/alice", 500*ms)
	b := l.open(p.page)
	b.awaitText("h1.bad", "^The back end is not answering")
	b.awaitText("#findings", `^No answer for \d+.s, with \d+ requests running`)
	b.awaitText(".upstreams li", "not answering")
	b.awaitText("#wrong", `^GET /\*/\*no answer`)
	b.await(`!document.body.textContent.includes("alice")`)
	b.screenshot("hung")
}

func hungRoute(l lab) {
	var isHung atomic.Bool
	p := l.startProxy(`GET /page: {target: 1m}, GET /search: {}`, "--to", l.app(func(path string) bool { return path == "/search" && isHung.Load() }))
	p.crowd(1, "/search?20ms")
	isHung.Store(true)
	p.keepAsking("/page", 50*ms)
	p.keepAsking("/search", 2*time.Second)
	b := l.open(p.page)
	b.awaitText("h1.bad", "^GET /search is not answering")
	b.awaitText("#wrong", `^GET /search\d+% late.*default target.*still in progress`)
	b.awaitText(".upstreams .good", "^answering")
	b.screenshot("hung-route")
}

func failingRoute(l lab) {
	p := l.startProxy(`GET /page: {target: 1m}, GET /broken: {target: 1m}`, "--to", l.app(nil))
	p.keepAsking("/page", 30*ms)
	p.keepAsking("/broken", time.Second)
	b := l.open(p.page)
	b.awaitText("h1.bad", "^GET /broken: 100% failed")
	b.awaitText("#findings", "cause of failure: status 503")
	b.press("#wrong button")
	b.awaitText("#classes tbody", `^GET /broken0%100%0%[^/]*status 503 \(\d+\)[^/]*$`)
	b.screenshot("failing")
}

func shadowMode(l lab) {
	p := l.startProxy(`GET /page: {target: 300ms}, GET /report: {target: 20s}`, "--shadow", "--to", l.app(nil))
	b := l.open(p.page)
	b.awaitText("h1", "^Shadow mode ")
	b.awaitText("#did", "^Only watching, and holding nothing back")
	p.keepAsking("/page?30ms", 25*ms)
	var bursts sync.WaitGroup
	l.Cleanup(bursts.Wait)
	bursts.Go(func() {
		for l.Context().Err() == nil {
			for range 15 {
				p.crowd(1, "/report?100ms")
			}
			p.crowd(40, "/report?100ms")
		}
	})
	b.awaitText(".path", `Back endbottleneck.*It behaves like a`)
	b.awaitText("#times", `waiting here0waiting in the back end[1-9].*The bottleneck is the back end`)
	b.awaitText("#did", `Out of shadow mode, it would let about \d+ requests? run at once`)
	b.awaitText("#forecasts", `Waggle would.*All requests.*GET /page(probably )?(gains|pays|no change)<?[\d.]+%`)
	b.checkAccessible()
	b.screenshot("shadow")
}

func thousandRoutes(l lab) {
	path := func(i int) string { return fmt.Sprintf("/api/v2/organisations/accounts/settings/section-%d", i) }
	routes := []string{"GET /slow: {target: 1ms}"}
	for i := range 1000 {
		routes = append(routes, "GET "+path(i)+": {target: 1m}")
	}
	p := l.startProxy(strings.Join(routes, ", "), "--to", l.app(nil))
	for i := range 1000 {
		p.fetch(p.url + path(i))
	}
	b := l.open(p.page + "#last-3600")
	b.awaitText("#classes-count", "^1,000 at proxy")

	// Rows hold still while others overtake them, until the reader sorts.
	const names = `[...document.querySelectorAll("#classes tbody th")].map((e) => e.textContent)`
	before := b.text(names)
	p.crowd(9, path(987))
	p.crowd(5, "/slow?20ms")
	b.awaitText("#wrong", "^GET /slow100% late5 of 5")
	if after := b.text(names); after != before {
		l.Errorf("the rows were %.200s, and are %.200s", before, after)
	}
	b.press(`[data-sort="trouble"]`)
	b.awaitText("#classes tbody", "^GET /slow[^/]*GET "+path(987))
	b.screenshot("routes")

	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "ACCOUNTS n-765"))
	b.await(names + ` == "GET ` + path(765) + `"`)
	b.awaitText("#classes-count", "^1 of 1,001")
}
