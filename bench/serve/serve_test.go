package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRequestsFollowTheModel(t *testing.T) {
	var bytes, small, first, tenth float64
	for _, r := range drawRequests(200, requestCount) {
		bytes += float64(r.size())
		if r.class == 0 {
			small++
		}
		switch r.dir {
		case 0:
			first++
		case 9:
			tenth++
		}
	}
	for name, v := range map[string][2]float64{
		"mean size in KiB":           {bytes / requestCount / 1024, 14.675},
		"share of class 0":           {small / requestCount, 0.35},
		"first directory over tenth": {first / tenth, 10},
	} {
		if math.Abs(v[0]/v[1]-1) > 0.04 {
			t.Errorf("%s is %g, want %g", name, v[0], v[1])
		}
	}
}

func TestFailedRunsDoNotCount(t *testing.T) {
	got, err := parseSample("Running\nresult 2000000 1000 4000000 500 9000 0\n")
	if want := (sample{500, 2, 0.5, 9}); err != nil || got != want {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	for _, out := range []string{"Running\nresult 2000000 1000 4000000 500 9000 1\n", "unable to connect"} {
		if _, err := parseSample(out); err == nil {
			t.Errorf("%q counted", out)
		}
	}
}

func TestReport(t *testing.T) {
	servers := []*server{{name: "ours"}, {name: "theirs"}}
	samples := [][]sample{{{30, 1, 1, 1}, {40, 1, 1, 1}, {90, 1, 1, 1}}, {{10, 2, 2, 2}, {20, 2, 2, 2}, {10, 2, 2, 2}}}
	points := []point{{1, samples}, {8, samples}}
	if table := markdown(servers, points); !strings.Contains(table, "| 8 | theirs | 10 | 2 | 2.000 | 2.00 | 3.00 (2.00 to 9.00) |") {
		t.Error(table)
	}
	path := filepath.Join(t.TempDir(), "img", "plot.svg")
	if err := writePlot(path, servers, points); err != nil {
		t.Fatal(err)
	}
	if svg, err := os.ReadFile(path); err != nil || !strings.Contains(string(svg), ">theirs<") {
		t.Errorf("the plot has no legend: %v", err)
	}
}
