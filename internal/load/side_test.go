package load_test

import (
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/load"
)

func TestASideServesOnLoopbackWithItsOwnProcs(t *testing.T) {
	before := runtime.GOMAXPROCS(0)
	side := load.Side{Name: "ours", SetProcs: load.Procs(before + 1), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if addr := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); !addr.IP.IsLoopback() || runtime.GOMAXPROCS(0) != before+1 {
			t.Errorf("served on %v with %d Ps", addr, runtime.GOMAXPROCS(0))
		}
		w.WriteHeader(map[string]int{"/": 200, "/busy": 503, "/broken": 500}[r.URL.Path])
	})}
	requests := []load.Request{{Path: "/"}, {Path: "/busy"}}
	var record load.Record
	for range 2 {
		outcomes, err := side.Turn(t.Context(), command, load.Plan{Requests: requests})
		if err != nil {
			t.Fatal(err)
		}
		record.Add(requests, outcomes)
	}
	if r := record.Report(); r.Requests != 4 || r.Refused != 2 {
		t.Errorf("got %+v", r.Summary)
	}
	_, err := side.Turn(t.Context(), command, load.Plan{Requests: []load.Request{{Path: "/broken"}}})
	if err == nil || !strings.Contains(err.Error(), "ours failed") || runtime.GOMAXPROCS(0) != before {
		t.Errorf("got %v, and %d Ps after %d", err, runtime.GOMAXPROCS(0), before)
	}
}

func TestSpread(t *testing.T) {
	for want, runs := range map[string][]float64{"3.0 (3.0 to 3.0)": {3}, "2.0 (1.0 to 9.0)": {9, 1, 2}, "2.5 (1.0 to 9.0)": {3, 9, 1, 2}} {
		if got := load.SpreadOf(runs, func(v float64) float64 { return v }).Text("%.1f"); got != want {
			t.Errorf("%v gave %s, want %s", runs, got, want)
		}
	}
}

func TestNoTardinessGivesAFiniteRatio(t *testing.T) {
	none, some := load.Summary{}, load.Summary{MeanTardiness: 1}
	if a, b := none.TimesLower(none), none.TimesLower(some); a != 1 || b != 20 {
		t.Errorf("got %v and %v, want 1 and 20", a, b)
	}
}
