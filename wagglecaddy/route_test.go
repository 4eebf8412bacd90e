package wagglecaddy

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
)

func TestRequestsStartInTheOrderOfTheirTargets(t *testing.T) {
	f := start(t, `@urgent query urgent=*
	waggle {
		limit 1
		target 2h
		target @urgent 1h
		target /report* 3h
	}
	reverse_proxy UPSTREAM`)
	end := f.hold("/first")
	for i, path := range []string{"/report", "/page", "/reports?urgent=1"} {
		f.get(path)
		f.await(1, i+1)
	}
	end()
	for _, path := range []string{"/reports", "/page", "/report"} {
		f.next(path).end()
	}
}

func TestARoutesLimitHoldsOnlyItsOwnRequests(t *testing.T) {
	f := start(t, "waggle {\nroute /export/* {\nlimit 1\n}\n}\nreverse_proxy UPSTREAM")
	end := f.hold("/export/orders")
	f.get("/export/users")
	f.await(1, 1)
	f.want(f.get("/quick"), http.StatusOK, "quick")
	end()
	f.next("/export/users")
}

func TestTheGateIsToldTheTenantWeightClassAndFeatures(t *testing.T) {
	to := new(backend)
	h := &Handler{Tenant: "{http.request.uri.query.team}", app: &app{users: map[*backend]int{to: 2}}}
	r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?team=blue", nil)
	caddyhttp.NewTestReplacer(r)
	got := waggle.From(h.describe(r, &Route{Weight: 2, Class: "pages"}, to).with(t.Context(), httpwork.Body{Size: 5}))
	if got != (waggle.Work{Tenant: "blue", Weight: 2, Class: "pages", Features: "(body)=5&(host)=example.com&team=blue"}) {
		t.Errorf("the gate is told %+v", got)
	}
}

func TestOnlyWhatGoesToAnUpstreamWaits(t *testing.T) {
	f := start(t, `root * DIR
	waggle {
		limit 1
		bypass /api/poll
		route /up {
			class up
		}
	}
	respond /api/version 1
	@app path /api/* /healthz /up
	reverse_proxy @app UPSTREAM
	file_server`)
	f.write("style.css", "body {}")
	defer f.hold("/api/first")()
	f.want(f.get("/style.css"), http.StatusOK, "body {}")
	f.want(f.get("/missing.css"), http.StatusNotFound, "")
	f.want(f.get("/api/version"), http.StatusOK, "1")
	f.hold("/api/poll")()
	f.hold("/healthz")()
	f.get("/up")
	f.await(1, 1)
}

func TestClassesComeFromThePathBeforeARewrite(t *testing.T) {
	f := start(t, "rewrite * /quick\nwaggle\nreverse_proxy UPSTREAM")
	f.want(f.get("/123"), http.StatusOK, "quick")
	f.await(0, 0)
	if got := f.classes(); !slices.Equal(got, []string{"GET /{id}"}) {
		t.Errorf("the classes are %q", got)
	}
}

func (f *fixture) classes() (names []string) {
	for _, c := range f.stats().Classes {
		names = append(names, c.Name)
	}
	return names
}

func TestEachSetOfUpstreamsHasAGate(t *testing.T) {
	for _, c := range []struct {
		sites   string
		gates   []string
		warning string
	}{
		{"SITE {\nwaggle\nreverse_proxy /a/* 127.0.0.1:2 127.0.0.1:1\nphp_fastcgi unix/php.sock\n}", []string{"127.0.0.1:1 127.0.0.1:2", "unix/php.sock"}, ""},
		{"SITE {\nwaggle {\nname app\n}\nreverse_proxy /a/* 127.0.0.1:1\nreverse_proxy 127.0.0.1:2\n}", []string{"app"}, ""},
		{"SITE {\nhandle /a {\nwaggle\nreverse_proxy 127.0.0.1:1\n}\nhandle {\nreverse_proxy 127.0.0.1:2\n}\n}", []string{"127.0.0.1:1"}, ""},
		{"SITE {\nroute {\nwaggle\nforward_auth 127.0.0.1:2 {\nuri /\n}\nreverse_proxy 127.0.0.1:1\n}\n}", []string{"127.0.0.1:1"}, ""},
		{"SITE {\ninvoke app\n}\n&(app) {\nroute {\nwaggle\nreverse_proxy 127.0.0.1:1\n}\n}", []string{"127.0.0.1:1"}, ""},
		{"SITE {\nwaggle\nreverse_proxy {\ndynamic a localhost 1\n}\n}", []string{"localhost:1"}, ""},
		{"SITE {\nhandle /a {\nwaggle\nreverse_proxy 127.0.0.1:1\n}\nwaggle {\nshadow\n}\nreverse_proxy 127.0.0.1:1\n}", []string{"127.0.0.1:1", "127.0.0.1:1#2"}, "separate gates"},
		{"SITE {\nwaggle\nhandle {\nreverse_proxy 127.0.0.1:1\n}\n}", []string{"caddy"}, "move waggle into that block"},
	} {
		t.Run("", func(t *testing.T) {
			f := newFixture(t)
			f.loadSites(c.sites)
			if got := slices.Sorted(maps.Keys(f.gates())); !slices.Equal(got, c.gates) {
				t.Errorf("%s\nhas the gates %q, want %q", c.sites, got, c.gates)
			}
			f.awaitLog(c.warning)
		})
	}
}

func TestSitesWithTheSameUpstreamShareItsLimit(t *testing.T) {
	f, other := newFixture(t), "http://"+address(t)
	site := " {\nwaggle {\nlimit 1\n}\nreverse_proxy UPSTREAM\n}\n"
	f.loadSites("SITE" + site + other + site)
	end := f.hold("/first")
	behind := f.get(other + "/quick")
	f.await(1, 1)
	end()
	f.want(behind, http.StatusOK, "quick")
}

func TestARequestWaitsAtOnlyOneOfTwoDirectives(t *testing.T) {
	f := start(t, "waggle /quick {\nname first\n}\nwaggle {\nname second\n}\nreverse_proxy UPSTREAM")
	f.want(f.get("/quick"), http.StatusOK, "quick")
	if gates := f.gates(); gates["first"].Arrived != 1 || gates["second"].Arrived != 0 {
		t.Errorf("%d and %d arrived", gates["first"].Arrived, gates["second"].Arrived)
	}
}
