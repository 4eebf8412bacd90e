package main

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/load"
)

func testSite(t *testing.T, a app) *site {
	t.Helper()
	text, err := readCorpus(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &site{app: a, text: text, sessions: []session{{}}}
}

// A request that missed its rule would weaken a side without any sign.
func TestEveryRequestMeetsItsOwnRules(t *testing.T) {
	for name, a := range apps {
		t.Run(name, func(t *testing.T) {
			if n := len(a.deck()); n != 100 {
				t.Errorf("the shares add up to %d", n)
			}
			mux := http.NewServeMux()
			for _, k := range a.kinds {
				if k.query == "" {
					mux.Handle(k.route, http.NotFoundHandler())
				}
			}
			d := testSite(t, a).dice(1, measuring)
			for _, k := range a.deck() {
				r := d.request(k)
				sent := httptest.NewRequestWithContext(t.Context(), r.Method, r.Path, nil)
				if _, route := mux.Handler(sent); route != k.route {
					t.Errorf("Waggle takes %s for %q, want %q", r.Path, route, k.route)
				}
				if got := lastMatch(a.kinds, r.Method, sent.URL); got != k.name {
					t.Errorf("HAProxy takes %s for %q, want %q", r.Path, got, k.name)
				}
			}
		})
	}
}

func lastMatch(kinds []kind, method string, u *url.URL) (name string) {
	for _, k := range generalFirst(kinds) {
		if m, path := k.pattern(); m == method && regexp.MustCompile(path).MatchString(u.Path) && (k.query == "" || u.Query().Has(k.query)) {
			name = k.name
		}
	}
	return name
}

func TestTrafficIsSeededAndHasItsLoad(t *testing.T) {
	s, c := testSite(t, redmine), calibration{Capacity: 200}
	for load, want := range map[shape]float64{bursts: 0.8, 0.3: 0.3} {
		plan := func(seed uint64) []request { return s.dice(seed, measuring).traffic(c, load, 40*time.Second) }
		same := func(a, b request) bool { return a.At == b.At && a.Path == b.Path }
		if !slices.EqualFunc(plan(1), plan(1), same) || slices.EqualFunc(plan(1), plan(2), same) {
			t.Errorf("%v: the seed does not decide the traffic", load)
		}
		if got := float64(len(plan(1))) / 40 / c.Capacity; math.Abs(got/want-1) > 0.06 {
			t.Errorf("%v: the mean load is %.3f, want %v", load, got, want)
		}
	}
}

func TestProxiesAreGivenTheTargets(t *testing.T) {
	kinds := []kind{{name: "search", route: "GET /{$}", query: "s"}, {name: "home", route: "GET /{$}"}, {name: "file", route: "GET /a.css", static: true}}
	c := calibration{Unloaded: map[string]time.Duration{"search": 80 * time.Millisecond, "home": 30 * time.Millisecond, "file": time.Millisecond}}
	if got, want := rules(kinds, c), `routes:
  "GET /a.css": [{target: 100ms}]
  "GET /{$}": [{query: {s: }, target: 800ms}, {target: 300ms}]
`; got != want {
		t.Errorf("got rules\n%swant\n%s", got, want)
	}
	const search = " if { method GET } { path_reg '^/$' } { url_param(s) -m found }\n"
	for s, want := range map[setting]string{
		{Maxconn: 1}:    "set-priority-class int(2)" + search,
		{Offsets: true}: "set-priority-offset int(800)" + search,
		{Maxconn: 2}:    `use_backend files if { method GET } { path_reg '^/a\.css$' }`,
		{Maxconn: 3}:    "server app to maxconn 3\nbackend files\n\tserver app to\n",
	} {
		if got := s.config(kinds, c, "from", "to"); !strings.Contains(got, want) {
			t.Errorf("%v lacks %q:\n%s", s, want, got)
		}
	}
}

func TestPlayWaitsForNoAnswerAndChecksEach(t *testing.T) {
	cases := []struct {
		method, path string
		ok           bool
	}{
		{"GET", "/200/issue", true}, {"POST", "/302/issue", true},
		{"GET", "/200/login", false}, {"POST", "/302/login", false}, {"GET", "/302/issue", false}, {"GET", "/500/issue", false},
	}
	var arrived sync.WaitGroup
	arrived.Add(len(cases))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait() // a closed loop would never get past this
		w.Header().Set("Location", r.URL.Path)
		w.WriteHeader(map[string]int{"200": 200, "302": 302, "500": 500}[r.URL.Path[1:4]])
		fmt.Fprint(w, r.URL.Path)
	}))
	defer server.Close()
	var requests []request
	for _, c := range cases {
		// The requests are overdue, which must count against them.
		requests = append(requests, request{Request: load.Request{At: -time.Hour, Method: c.method, Path: c.path}, want: "issue"})
	}
	outcomes, err := play(t.Context(), server.Listener.Addr().String(), requests)
	if err != nil {
		t.Fatal(err)
	}
	for i, o := range outcomes {
		if (o.Fault == "") != cases[i].ok || o.Latency < time.Hour {
			t.Errorf("%v: got %+v", cases[i], o)
		}
	}
}

func TestSidesTakeTurns(t *testing.T) {
	var got strings.Builder
	for round := range 4 {
		for _, s := range alternate([]side{{name: "a"}, {name: "b"}, {name: "c"}}, round) {
			got.WriteString(s.name)
		}
		got.WriteString(" ")
	}
	if want := "abc cba bca acb "; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

func TestResultsPoolTheSeeds(t *testing.T) {
	run := func(latency time.Duration) result {
		return result{"nothing", bursts, []request{{Request: load.Request{Route: "home", Target: time.Second}}}, []load.Outcome{{Latency: latency}}}
	}
	var out strings.Builder
	printResults(&out, []result{run(time.Second), run(3 * time.Second)}, true)
	const figures = " nothing | 2 | 50.0% | 1000.0 | 2000.0 | 3000 | 0 | 0 | 0.0 |"
	for _, want := range []string{"| bursts |" + figures + " 0, 100 | 0, 2000 |", "| bursts | home |" + figures} {
		if strings.Count(out.String(), want) != 1 {
			t.Errorf("want %q once in\n%s", want, &out)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	if err := require([]need{{"go", "golang"}, {"/no/such/file", "redmine"}}); err == nil || !strings.HasSuffix(err.Error(), ": redmine (for /no/such/file)") {
		t.Errorf("got %v, want the missing package alone", err)
	}
	for flag, value := range map[string]string{"--app": "x", "--loads": "80", "--sides": "nginx", "--seeds": "1-3", "--duration": "0s"} {
		if _, err := parse([]string{"--app", "gitea", "--cache", t.TempDir(), flag, value}); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s %s: got %v", flag, value, err)
		}
	}
}

func TestExplainedIsTheShareOfVarianceThatWasExpected(t *testing.T) {
	took := []time.Duration{10, 30, 10, 30}
	for want, expected := range map[float64][]time.Duration{1: took, 0: {20, 20, 20, 20}, 0.75: {15, 25, 15, 25}} {
		if got := explained(took, expected, math.Abs); got != want {
			t.Errorf("expecting %v explains %v, want %v", expected, got, want)
		}
	}
}

func TestAPredictionThatMissesIsInBold(t *testing.T) {
	for got, want := range map[string]string{
		prediction("helps", true, 0.21, 0.3):   "helps, 21.0%",
		prediction("helps", false, 0.19, 0.3):  "**probably helps, 19.0%**",
		prediction("no_help", true, 0, 0.02):   "no_help, 0.0%",
		prediction("cannot_tell", false, 0, 0): "**cannot_tell**",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
