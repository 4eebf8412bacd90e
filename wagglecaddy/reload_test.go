package wagglecaddy

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/waggle/waggle"
)

func TestAReloadKeepsWhatWasLearnedAndTakesNewSettings(t *testing.T) {
	f := start(t, "rewrite * /quick\nwaggle\nreverse_proxy UPSTREAM")
	for range 20 {
		f.want(f.get("/1"), http.StatusOK, "quick")
	}
	f.await(0, 0)
	before := f.stats().Classes
	f.load("waggle {\nlimit 7\nlevel 3\nshadow\ntarget /other 1s\n}\nreverse_proxy UPSTREAM")
	s := f.stats()
	same := func(a, b waggle.ClassStats) bool {
		return a.ID == b.ID && a.Length == b.Length && a.Samples == b.Samples
	}
	if s.Finished != 20 || len(before) != 1 || before[0].Samples == 0 || len(s.Classes) != 1 || !same(before[0], s.Classes[0]) {
		t.Errorf("%d finished, and the classes %+v became %+v", s.Finished, before, s.Classes)
	}
	if s.Limit != 7 || s.Level != 3 || !s.Shadow {
		t.Errorf("the limit is %d, the level %d and shadow %v", s.Limit, s.Level, s.Shadow)
	}
	f.awaitLog("shadow mode on")
}

func TestRequestsFromBeforeAReloadStillCount(t *testing.T) {
	for _, limit := range []string{"limit N", "route * {\nlimit N\n}"} {
		t.Run("", func(t *testing.T) {
			site := func(n string) string {
				return "waggle {\n" + strings.Replace(limit, "N", n, 1) + "\n}\nreverse_proxy UPSTREAM"
			}
			f := start(t, site("1"))
			endFirst := f.hold("/first")
			second := f.get("/second")
			f.await(1, 1)
			f.load(site("2"))
			c := f.next("/second")
			third := f.get("/quick")
			f.await(2, 1)
			endFirst()
			f.want(third, http.StatusOK, "quick")
			c.end()
			f.want(second, http.StatusOK, "")
		})
	}
}

func TestAReloadThatFailsLeavesTheSettings(t *testing.T) {
	f := limited(t)
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	// Caddy starts its apps in any order, so ours may or may not have started by the failure.
	for range 10 {
		site := " {\nwaggle {\nlimit 5\nshadow\n}\nreverse_proxy /new 127.0.0.1:1\nreverse_proxy UPSTREAM\n}"
		if err := f.tryLoad("http://" + taken.Addr().String() + site); err == nil {
			t.Fatal("Caddy took an address that is in use")
		}
		if s := f.stats(); s.Limit != 1 || s.Shadow {
			t.Fatalf("the limit is %d, and shadow %v", s.Limit, s.Shadow)
		}
	}
	f.want(f.get("/quick"), http.StatusOK, "quick")
}
