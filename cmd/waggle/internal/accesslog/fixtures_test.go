package accesslog

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func fixture(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var (
	shopRoutes     = []string{"GET /cart", "GET /items/{id}", "GET /search"}
	shopStatements = []string{"select * from tc where id = ?", "select * from ti where id = ?", "select * from ts where id = ?"}
)

const uwsgiFormat = `[pid: $pid|app: $app|req: $count] $remote_addr ($remote_user) {$vars} [$time_local] $method $uri ` +
	`=> generated $bytes bytes in $request_time msecs ($protocol $status) $rest`

// Each of these logs holds the same ten requests, which take 3.62 s in all.
var fixtures = []struct {
	file, format string
	opts         Options
	marks        string
	classes      []string
}{
	{"alb.log", "AWS ALB", Options{}, "start", shopRoutes},
	{"cloudflare.jsonl", "Cloudflare", Options{}, "start", shopRoutes},
	{"docker-nginx.log", "nginx", Options{}, "end", shopRoutes},
	{"envoy.log", "Envoy", Options{}, "start", shopRoutes},
	{"flat-request_time-ms.jsonl", "JSON", Options{Unit: "ms"}, "end", shopRoutes},
	{"ms-suffix.log", "combined", Options{}, "end", shopRoutes},
	{"otlp-spans.jsonl", "spans", Options{}, "start", shopRoutes},
	{"pg-compose.log", "PostgreSQL stderr", Options{}, "end", shopStatements},
	{"pg-syslog.log", "PostgreSQL stderr", Options{}, "end", shopStatements},
	{"pino-named.jsonl", "pino", Options{}, "end", shopRoutes},
	{"rails.log", "Rails", Options{}, "start", shopRoutes},
	{"traefik-clf.log", "Traefik", Options{}, "start", shopRoutes},
	{"uwsgi.log", "uWSGI", Options{}, "start", shopRoutes},
	{"uwsgi.log", "custom", Options{LogFormat: uwsgiFormat}, "start", shopRoutes},
	{"zap-http.jsonl", "JSON", Options{Unit: "ms"}, "end", shopRoutes},
	{"zap-http.jsonl", "JSON", Options{TimeField: "ts", DurationField: "duration", ClassField: "path", Unit: "ms"}, "end", shopRoutes},
}

// checkMarks fails unless the stamps of text are taken to mark the given moment.
func checkMarks(t *testing.T, opts Options, text, marks string) {
	t.Helper()
	got := mustRead(t, opts, text)
	opts.Stamp = marks
	if want := mustRead(t, opts, text); !sameRequests(got, want) {
		t.Errorf("the stamps were not taken to mark the %s: began at %v, want %v", marks, got.Origin, want.Origin)
	}
}

func TestFixtures(t *testing.T) {
	for _, c := range fixtures {
		t.Run(c.file, func(t *testing.T) {
			text := fixture(t, c.file)
			log := mustRead(t, c.opts, text)
			if len(log.Requests) != 10 || total(log) != 3620*time.Millisecond || !slices.Equal(log.Classes, c.classes) {
				t.Errorf("got %d requests that take %v, in the classes %q", len(log.Requests), total(log), log.Classes)
			}
			if log.Formats[0] != c.format || log.SkippedLines() != 0 {
				t.Errorf("read as %s, skipping %+v", log.Formats, log.Skipped)
			}
			// The first request takes 12 ms. Only the ALB's log has it begin before its first stamp.
			first := time.Date(log.Origin.Year(), 3, 14, 9, 0, 0, 0, time.UTC)
			if c.marks == "end" || c.file == "alb.log" {
				first = first.Add(-12 * time.Millisecond)
			}
			if late := log.Origin.Sub(first); late < 0 || late >= log.Resolution {
				t.Errorf("began at %v, want %v", log.Origin, first)
			}
			checkMarks(t, c.opts, text, c.marks)
		})
	}
}

func TestFixturesThatAreInDoubtAreRefused(t *testing.T) {
	for _, c := range []struct {
		file string
		opts Options
		want string
	}{
		{"flat-request_time-ms.jsonl", Options{}, "the unit of request_time is not stated; give it with --unit"},
		{"zap-http.jsonl", Options{}, "the unit of duration is not stated; give it with --unit"},
		{"nginx-gzip-ratio.log", Options{}, "no durations"},
		{"nginx-gzip-ratio.log", Options{Unit: "s"}, "no durations"},
		{"rel-ms.jsonl", Options{DurationField: "output_length", Unit: "20ms"}, "--time-unit"},
	} {
		if _, err := read(t, c.opts, fixture(t, c.file)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.file, err, c.want)
		}
	}
}

func TestStampsInAUnitOfTheirOwn(t *testing.T) {
	log := mustRead(t, Options{DurationField: "output_length", Unit: "20ms", TimeUnit: "ms"}, fixture(t, "rel-ms.jsonl"))
	if len(log.Requests) != 10 || total(log) != 10*time.Second || log.Requests[9].Start != 2700*time.Millisecond {
		t.Errorf("got %v", log.Requests)
	}
}

func TestMySQLSlowLog(t *testing.T) {
	text := fixture(t, "mysql-slow.log")
	log := mustRead(t, Options{}, text)
	if want := slices.Concat(shopStatements, []string{"select ?"}); len(log.Requests) != 11 || total(log) != 3620*time.Millisecond ||
		!slices.Equal(log.Classes, want) || log.SkippedLines() != 0 {
		t.Errorf("got %d requests that take %v, in %q, skipping %+v", len(log.Requests), total(log), log.Classes, log.Skipped)
	}
	if second := log.Requests[1].Start; second != 988*time.Millisecond {
		t.Errorf("the second statement began after %v", second)
	}
}

// MariaDB 10.11 wrote this log. Its third statement slept from 17:52:47 for 2.5 s.
func TestMariaDBSlowLog(t *testing.T) {
	log := mustRead(t, Options{}, fixture(t, "mariadb-slow.log"))
	if len(log.Requests) != 10 || total(log) != 2501903*time.Microsecond || log.SkippedLines() != 0 || !slices.Contains(log.Classes, "select ?, ?") {
		t.Errorf("got %d requests that take %v, in %q, skipping %+v", len(log.Requests), total(log), log.Classes, log.Skipped)
	}
	for _, r := range log.Requests {
		if began := log.Origin.Add(r.Start).Format(time.TimeOnly); r.Duration > time.Second && began != "17:52:47" {
			t.Errorf("the sleep began at %s", began)
		}
	}
}

// The proxy wrote this log in version 1 of its format, which must stay readable.
// It includes an event stream, and a request that no upstream answered.
func TestTheProxysStoredLogNeedsNoFlags(t *testing.T) {
	log := mustRead(t, Options{}, fixture(t, "waggle-proxy-v1.jsonl"))
	const want = `17:59:48.507 11.728ms GET /items/{id}
17:59:48.547 51.015ms GET /search
17:59:48.625 11.012ms GET /cart
17:59:48.653 10.856ms GET /items/{id}
17:59:48.717 54.036ms GET /search
17:59:48.787 13.773ms POST /cart`
	if got := describe(log); got != want || log.SkippedLines() != 2 || len(log.Notes) != 0 {
		t.Errorf("got\n%s\nskipping %+v, with the notes %q", got, log.Skipped, log.Notes)
	}
}
