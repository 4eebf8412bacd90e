package accesslog

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

// FuzzRead holds any input that is read at all to what a Log promises.
func FuzzRead(f *testing.F) {
	for _, c := range formatCases {
		f.Add(c.text, c.opts.LogFormat, c.opts.Unit)
	}
	for _, c := range fixtures {
		f.Add(fixture(f, c.file), c.opts.LogFormat, c.opts.Unit)
	}
	f.Add("sep=;\ndate;time;Duration (ms);path\n24.03.2026;1:00:00,25 PM;1.250,5;/a\n", "", "")
	f.Fuzz(func(t *testing.T, text, logFormat, unit string) {
		if log, err := read(t, Options{LogFormat: logFormat, Unit: unit}, text); err == nil {
			checkPromises(t, log)
		}
	})
}

// FuzzCells spends its time in the parsers of single values, which FuzzRead seldom reaches with much.
func FuzzCells(f *testing.F) {
	f.Add("2026-03-24T14:00:00.25+01:00", "1,250.5", "GET /users/42?k=v")
	f.Add("24/Mar/2026:13:00:01 -0700", "0.100, 0.020 : 0.003", "SELECT 'a' FROM b")
	f.Add("3/24/2026 1:00:01.5 PM CET", "1.25e3 ms", "Checkout")
	f.Add("1774357200250.5", "1m2s", "https://user:pw@shop.test/a%20b")
	f.Add("9999-12-31 23:59:59", "2592000000, 2592000000", "select \"\xe9\u0085\"")
	f.Add("0001-01-01 00:00:00", "1e-300", strings.Repeat("é\xff/", 200))
	f.Add("9223372036854775807", "2592000000", strings.Repeat("/ab.cd", 200))
	f.Fuzz(func(t *testing.T, stamp, duration, class string) {
		cells := []string{stamp, duration, class}
		for i, cell := range cells {
			cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		if log, err := read(t, Options{}, "end,duration_ms,class\n1774357200.5,1,first\n"+strings.Join(cells, ",")); err == nil {
			checkPromises(t, log)
		}
	})
}

func checkPromises(t *testing.T, log *Log) {
	if len(log.Requests) == 0 || log.Requests[0].Start != 0 || log.Resolution <= 0 || log.DurationResolution <= 0 {
		t.Fatalf("got %+v", log)
	}
	used := map[int32]bool{}
	var last time.Duration
	for _, r := range log.Requests {
		if r.Start < last || r.Duration < 0 || r.Duration > maxDuration {
			t.Fatalf("%+v follows a start of %v", r, last)
		}
		last, used[r.Class] = r.Start, true
	}
	if len(used) != len(log.Classes) || !slices.Equal(log.Classes, distinct(slices.Clone(log.Classes))) {
		t.Fatalf("the classes %q are not sorted, distinct and all used", log.Classes)
	}
	for class := range used {
		if name := log.Classes[class]; name == "" || len(name) > 256 || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			t.Fatalf("a class is named %q", name)
		}
	}
}
