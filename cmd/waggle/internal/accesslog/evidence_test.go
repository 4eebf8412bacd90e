package accesslog

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	combined = client + `"GET /a HTTP/1.1" 200 5 "-" "curl" `
	common   = client + `"GET /a HTTP/1.1" 200 5 `
	jsonTime = `{"time":"2026-03-04T10:00:00.75Z",`
)

func TestWhatIsInDoubtIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		opts Options
		want string
	}{
		"morgan's milliseconds":                {combined + "250.125", Options{}, "--unit"},
		"whole numbers under nginx's key":      {combined + "rt=250", Options{}, "--unit"},
		"Apache's %D as $request_time":         {common + "250000", Options{LogFormat: `$a - $b [$time_local] "$request" $status $c $request_time`}, "--unit"},
		"a protocol's version":                 {combined + "1.1", Options{}, "no durations"},
		"fractions of milliseconds":            {jsonTime + `"request_time":250.5}`, Options{}, "--unit"},
		"milliseconds in CSV":                  {"time,upstream_time\n1772618400,250\n", Options{}, "--unit"},
		"Caddy's whole numbers":                {`{"ts":1772618401.75,"logger":"http.log.access","msg":"m","duration":250}`, Options{}, "--unit"},
		"JMeter's two times":                   {"timeStamp,elapsed,label,Latency\n1772618400250,250,a,20\n", Options{Unit: "ms"}, "--duration-field"},
		"the time of a part":                   {jsonTime + `"db":{"duration_ms":5}}`, Options{}, "no durations"},
		"points between thousands":             {"time;duration_ms\n1772618400;250\n1772618401;1.500\n", Options{}, "log1:3: a comma or point"},
		"an end less a stamp that is no start": {"time_s,start_s,end_s\n2,1,3\n", Options{TimeField: "time_s"}, "no durations"},
		"a spreadsheet's days":                 {"time,duration_ms\n46085.41667,5\n", Options{}, "--time-unit"},
		"nanoseconds since boot":               {"time,duration_ms\n86400000000000,5\n", Options{}, "--time-unit"},
		"a date without separators":            {"time,duration_ms\n20260304100000,5\n", Options{}, "--time-unit"},
		"rounded stamps":                       {"time,duration_ms\n1.77262E+12,5\n", Options{}, "every digit"},
		"batches of spans":                     {`{"resourceSpans":[{"scopeSpans":[]}]}`, Options{}, ".resourceSpans[]"},
		"Apache's own time format":             {"", Options{LogFormat: `%{%F %T}t "%r" %D`}, "$start"},
		"Rails with threads and no tags": {`Started GET "/a" for ::1 at 2026-03-04 10:00:00 +0000
Started GET "/b" for ::1 at 2026-03-04 10:00:00 +0000
Completed 200 OK in 5ms
Completed 200 OK in 9ms`, Options{}, "log1:4: the lines of concurrent requests are mixed"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := read(t, c.opts, c.text); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestWhatIsAssumedIsNoted(t *testing.T) {
	for text, want := range map[string]string{
		combined + "0.250":                   "taken to count seconds",
		combined + "250ms":                   "--stamp start",
		combined + `rt=0.250 urt="-"`:        "urt is empty",
		jsonTime + `"took_ms":5,"type":"a"}`: "taken from type",
		"Mar  4 10:00:00 db postgres[7]: [1] LOG:  duration: 1.000 ms  statement: COMMIT":    "no year",
		"# Query_time: 12.5  Lock_time: 0.0\nSET timestamp=1772618400;\nselect sleep(12.5);": "long_query_time = 0",
	} {
		if log, err := read(t, Options{}, text); err != nil || !strings.Contains(fmt.Sprint(log.Notes), want) {
			t.Errorf("%s: got %+v, %v; want a note with %q", text, log, err, want)
		}
	}
}

func TestWhatIsCertainNeedsNoNote(t *testing.T) {
	for text, want := range map[string]time.Duration{
		combined + "0.012 1772618401.750":                                12 * time.Millisecond,
		combined + "rt=12.500 msec=1772618401.750":                       12500 * time.Millisecond,
		jsonTime + `"uri":"/a","request_time":"0.012"}`:                  12 * time.Millisecond,
		jsonTime + `"uri":"/a","request_time":12.5,"body_bytes_sent":5}`: 12500 * time.Millisecond,
	} {
		if log := mustRead(t, Options{}, text); len(log.Notes) != 0 || total(log) != want {
			t.Errorf("%s: got %v, with the notes %q", text, total(log), log.Notes)
		}
	}
}

func TestWhatStampsMarkInTheCommonFormat(t *testing.T) {
	for _, c := range []struct {
		line, marks string
		opts        Options
	}{
		{common + "2500000", "start", Options{LogFormat: `$remote_addr - $remote_user [$time_local] "$request" $status $bytes $request_time`, Unit: "us"}},
		{common + "2500000", "start", Options{LogFormat: `%h %l %u %t "%r" %>s %b %D`}},
		{common + "2 2500", "start", Options{LogFormat: `LogFormat "%h %l %u %t \"%r\" %>s %b %T %{ms}T" timed`}},
		{common + "2500", "start", Options{LogFormat: `%h %l %u %t "%r" %s %b %D`, Unit: "ms"}},
		{common + "2500000", "end", Options{LogFormat: `%(h)s %(l)s %(u)s %(t)s "%(r)s" %(s)s %(b)s %(D)s`}},
		{common + "2.500000", "end", Options{LogFormat: `%(h)s %(l)s %(u)s %(t)s "%(r)s" %(s)s %(b)s %(L)s`}},
		{common + "2.500", "end", Options{LogFormat: `$a - $b [$time_local] "$request" $status $c $request_time`}},
		{common + "rt=2.500", "end", Options{}},
		{common + "2.500", "end", Options{Unit: "s"}},
	} {
		t.Run(c.opts.LogFormat, func(t *testing.T) {
			if got := describe(mustRead(t, c.opts, c.line)); got != "2.5s GET /a" {
				t.Errorf("got %s", got)
			}
			checkMarks(t, c.opts, c.line, c.marks)
		})
	}
}

func TestEnvelopesMakeNoDifference(t *testing.T) {
	const stamp = "2026-03-04T10:00:09.123456789Z"
	prefixed := func(prefix string) func(string) string { return func(line string) string { return prefix + line } }
	for name, wrap := range map[string]func(string) string{
		"json-file": func(line string) string {
			return fmt.Sprintf(`{"log":%q,"stream":"stdout","time":%q}`, line+"\n", stamp)
		},
		"CRI": prefixed(stamp + " stdout F "),
		"CRI in parts": func(line string) string {
			return stamp + " stdout P " + line[:9] + "\n" + stamp + " stdout F " + line[9:]
		},
		"compose":        prefixed("web-1  | "),
		"compose, color": prefixed("\x1b[36mweb-1  | \x1b[0m"),
		"compose -t":     prefixed("web-1  | " + stamp + " "),
		"kubectl":        prefixed("[pod/web-7/app] " + stamp + " "),
		"syslog":         prefixed("Mar  4 10:00:09 host app[12]: "),
		"rsyslog":        prefixed("2026-03-04T10:00:09.123456+00:00 host app: "),
	} {
		t.Run(name, func(t *testing.T) {
			for _, f := range formatCases {
				if strings.Contains(strings.ToLower(f.format), "csv") || f.wrapped {
					continue
				}
				var text strings.Builder
				for line := range strings.Lines(f.text) {
					text.WriteString(wrap(fmt.Sprintf("%-9s", strings.TrimSuffix(line, "\n"))) + "\n")
				}
				if got, err := read(t, f.opts, text.String()); err != nil || !sameRequests(got, mustRead(t, f.opts, f.text)) {
					t.Errorf("%s: got %+v, %v", f.name, got, err)
				}
			}
		})
	}
}

func TestStamps(t *testing.T) {
	for text, want := range map[string]string{
		"2026-03-24 13:00:01,5 +0100":     "2026-03-24 12:00:01.5",
		"2026-03-24 13:00:01.5 +03":       "2026-03-24 10:00:01.5",
		"2026-03-24 13:00:01 +0100 CET":   "2026-03-24 12:00:01",
		"2026-03-24t13:00:01z":            "2026-03-24 13:00:01",
		"Tue Mar  3 13:00:01 2026":        "2026-03-03 13:00:01",
		"Tue, 24 Mar 2026 13:00:01 GMT":   "2026-03-24 13:00:01",
		"Mar 24, 2026 @ 13:00:01.500":     "2026-03-24 13:00:01.5",
		"3/24/2026, 12:00:01\u202fam EST": "2026-03-24 05:00:01",
		"24/03/2026 13:00":                "2026-03-24 13:00:00",
		"Dec 31 23:59:59":                 "2026-12-31 23:59:59",
		"Jan  1 00:00:01":                 "2027-01-01 00:00:01",
		"Feb 29 00:00:01":                 "2024-02-29 00:00:01",
	} {
		p := stampParser{now: time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)}
		p.learn(text)
		d, err := p.parse(text)
		if got := time.Unix(0, int64(d)).UTC().Format(time.DateTime + ".9"); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}
