package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

func TestFormatting(t *testing.T) {
	for got, want := range map[string]string{
		fmt.Sprint([]string{percent(0), percent(0.00001), percent(0.0092), percent(0.0123), percent(0.456)}): "[0% <0.01% 0.92% 1.2% 46%]",
		fmt.Sprint([]string{seconds(0.0000462), seconds(0.25), seconds(291.4), seconds(86400)}):              "[46.2 µs 250 ms 291 s 24.0 h]",
		fmt.Sprint([]string{multiple(0.5), multiple(1), multiple(3.591), multiple(100), multiple(4096)}):     "[0.5× 1× 3.59× 100× 4096×]",
		fmt.Sprint(linearTicks(0, 1.97), logTicks(0.037, 7.9), logTicks(3, 40)):                              "[0 0.5 1 1.5 2] [0.01 0.1 1 10] [2 5 10 20 50]",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestControlCharactersDoNotReachTheTerminal(t *testing.T) {
	const name = "a\x1b[2Jb\r"
	r := Report{sections: []section{{text: []string{name}, table: &grid{[]string{"class"}, [][]cell{{{Text: name}}}}}}}
	if got := r.text(); strings.ContainsAny(got, "\x1b\r") || strings.Count(got, "[2Jb") != 2 {
		t.Errorf("got %q", got)
	}
}

func TestHeadroomInPlainWords(t *testing.T) {
	for want, rates := range map[string][2]float64{
		"3× this log's traffic with Waggle, and 2× without.": {2, 3},
		"and under 0.0156× without.":                         {0, 3},
		"too close to count":                                 {2, 2.1},
		"arrive together":                                    {0, 0},
	} {
		r := &replay.Result{Hand: new(sim.Gate), Rungs: make([]replay.Rung, 1)}
		r.Limits[replay.NoQueue].Rate, r.Limits[replay.Waggle].Rate = rates[0], rates[1]
		if got := headroom(r); !strings.Contains(got, want) {
			t.Errorf("%q does not say %q", got, want)
		}
	}
}

func TestAClassBecomesAPatternOfTheRules(t *testing.T) {
	for class, want := range map[string]string{
		"GET /":                      "GET /{$}",
		"GET /a/{id}/*/{id}.png":     "GET /a/{p2}/{p3}/{p4}",
		"GET /{year}/{$}":            "GET /{year}/{$}",
		"GET /{repo}/src/{path...}":  "GET /{repo}/src/{path...}",
		"select * from t where id=?": "",
	} {
		if got := pattern(class); got != want {
			t.Errorf("%s became %q, want %q", class, got, want)
		}
	}
}
