package wagglecaddy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func (f *fixture) contains(r *http.Request, status int, text string) {
	f.Helper()
	if a := receive(f, f.send(r)); a.status != status || !strings.Contains(a.body, text) {
		f.Errorf("%s gave %d %v %.200q, want %d with %q", r.URL, a.status, a.err, a.body, status, text)
	}
}

func TestTheAdminAddressHasTheMetricsAndTheDashboard(t *testing.T) {
	f, admin := newFixture(t), address(t)
	at := func(path string) *http.Request {
		return f.request(t.Context(), http.MethodGet, "http://"+admin+path, nil)
	}
	typedIn := at("/waggle/")
	typedIn.Header.Set("Sec-Fetch-Mode", "navigate")
	const site = "waggle {\nname shop\n}\nreverse_proxy UPSTREAM"

	f.admin = "admin " + admin
	f.load(site)
	f.want(f.get("/quick"), http.StatusOK, "quick")
	f.contains(at("/metrics"), http.StatusOK, `waggle_arrived_total{source="shop"} 1`)
	f.contains(at("/waggle/?report-after=0"), http.StatusOK, `"shop"`)
	f.contains(typedIn, http.StatusForbidden, "origin")

	// The manual's origins must still let in a scraper that uses the IP address.
	manuals := blocks(t, "caddyfile")
	option := manuals[slices.IndexFunc(manuals, func(code string) bool { return strings.Contains(code, "origins") })]
	origins := regexp.MustCompile(`origins .*`).FindString(option)
	f.admin += " {\n" + strings.ReplaceAll(origins, ":2019", admin[strings.LastIndex(admin, ":"):]) + "\n}"
	f.load(site)
	// Caddy stops the old admin server in the background.
	f.until("a browser gets the page", func() bool { return strings.Contains(receive(f, f.send(typedIn)).body, "<html") })
}

func TestASiteCanServeThemAndCountersSurviveAReload(t *testing.T) {
	const site = "waggle {\nname shop\n}\nwaggle_dashboard /waggle\nmetrics /metrics\nreverse_proxy UPSTREAM"
	f := start(t, site)
	f.want(f.get("/quick"), http.StatusOK, "quick")
	f.load(site)
	f.want(f.get("/quick"), http.StatusOK, "quick")
	f.contains(f.request(t.Context(), http.MethodGet, "/metrics", nil), http.StatusOK, `waggle_arrived_total{source="shop"} 2`)
	f.contains(f.request(t.Context(), http.MethodGet, "/waggle?report-after=0", nil), http.StatusOK, `"shop"`)
	f.until("both requests are in the recording", func() bool {
		page := f.request(t.Context(), http.MethodGet, "/waggle?report-after=0&report-last=3600000", nil)
		return strings.Contains(receive(f, f.send(page)).body, `"total":{"ended":2,`)
	})
	f.load("waggle_dashboard")
	f.contains(f.request(t.Context(), http.MethodGet, "/?report-after=0", nil), http.StatusOK, `"sources":[]`)
}
