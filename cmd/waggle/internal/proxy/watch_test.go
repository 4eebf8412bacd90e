package proxy

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestReloadSwitchesShadowModeAndKeepsWhatWasLearned(t *testing.T) {
	c := Config{Gate: waggle.Config{Level: 1, Order: waggle.FCFS, Shadow: true}, Rules: writeFile(t, "")}
	f := start(t, showing(c, "GET /a"), app(t, ok))
	f.occupy()
	f.get("/a").want(t, 200, "ok")

	must(0, f.reload("shadow: off"))
	waiter := f.background("GET", "/a", nil)
	f.awaitWaiting(1)
	if f.Stats().Shadow || f.samples("GET /a") != 1 {
		t.Errorf("after the switch the gate is %+v", f.Stats())
	}
	must(0, f.reload("")) // back to the flag
	(<-waiter).want(t, 200, "ok")
}

func TestServerTiming(t *testing.T) {
	upstream := app(t, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(5 * time.Millisecond)
		w.Header().Set("Server-Timing", "db;dur=1")
	})
	if got := start(t, Config{}, upstream).get("/").header["Server-Timing"]; len(got) != 1 {
		t.Errorf("unasked, the proxy sent %q", got)
	}
	c := limit(1)
	c.ServerTiming = true
	f := start(t, c, upstream)
	holder := f.occupy()
	began, waiter := time.Now(), f.background("GET", "/", nil)
	f.awaitWaiting(1)
	time.Sleep(20 * time.Millisecond)
	holder.Leave()
	got := strings.Join((<-waiter).header["Server-Timing"], ", ")
	var wait, run float64
	must(fmt.Sscanf(got, "db;dur=1, waggle-wait;dur=%f, waggle-run;dur=%f", &wait, &run))
	if wait < 20 || run < 5 || wait+run > time.Since(began).Seconds()*1000 {
		t.Errorf("a wait of 20 ms and a run of 5 gave %q", got)
	}

	c.Gate.MaxWait = time.Millisecond
	f = start(t, c, upstream)
	f.occupy()
	if a := f.get("/"); a.status != 503 || !regexp.MustCompile(`wait;dur=[1-9]`).MatchString(a.header.Get("Server-Timing")) {
		t.Errorf("a refusal was %+v", a)
	}
}

func TestUpstreamFaultsCountAsFailed(t *testing.T) {
	f := start(t, Config{}, app(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/half":
			w.(http.Flusher).Flush()
			fallthrough
		case "/crash":
			panic(http.ErrAbortHandler)
		}
	}))
	for _, path := range []string{"/", "/missing", "/error", "/half", "/crash"} {
		f.do("POST", path, nil)
	}
	f.awaitFinished(5)
	if s := f.Stats(); s.Finished != 2 || s.Failed != 3 {
		t.Errorf("got %+v", s.Counts)
	}
}
