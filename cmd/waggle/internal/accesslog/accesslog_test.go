package accesslog

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/waggle/waggle/sim/replay"
)

func read(t testing.TB, opts Options, texts ...string) (*Log, error) {
	c, err := newCollector(opts)
	for i := 0; i < len(texts) && err == nil; i++ {
		err = c.read(t.Context(), fmt.Sprintf("log%d", i+1), strings.NewReader(texts[i]))
	}
	if err != nil {
		return nil, err
	}
	return c.finish()
}

func mustRead(t *testing.T, opts Options, texts ...string) *Log {
	t.Helper()
	log, err := read(t, opts, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func sameRequests(a, b *Log) bool {
	return sameWork(a, b) && slices.EqualFunc(a.Requests, b.Requests, func(x, y replay.Request) bool {
		return a.Queries.Text(x.Features) == b.Queries.Text(y.Features)
	})
}

// sameWork is sameRequests, whatever their features.
func sameWork(a, b *Log) bool {
	return slices.Equal(a.Classes, b.Classes) && a.Origin.Equal(b.Origin) && slices.EqualFunc(a.Requests, b.Requests, func(x, y replay.Request) bool {
		return x.Start == y.Start && x.Duration == y.Duration && x.Class == y.Class
	})
}

func total(log *Log) (sum time.Duration) {
	for _, r := range log.Requests {
		sum += r.Duration
	}
	return sum
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	ways := map[string]func(string) string{
		"gzip":             gzipped,
		"byte-order mark":  func(s string) string { return "\ufeff" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"blank lines":      func(s string) string { return "\n\n" + strings.ReplaceAll(s, "\n", "\n  \n") },
		"no-break spaces":  func(s string) string { return strings.ReplaceAll(s, " ", "\u00a0") },
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"title":            func(s string) string { return "Requests of March, from production\n\n" + s },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	}
	for _, f := range formatCases {
		clean := mustRead(t, f.opts, f.text)
		for way, save := range ways {
			if got, err := read(t, f.opts, save(f.text)); err != nil || !sameRequests(got, clean) {
				t.Errorf("%s, %s: got %+v, %v; want %+v", f.name, way, got, err, clean)
			}
		}
		slow, err := ReadFiles(t.Context(), nil, iotest.OneByteReader(strings.NewReader(f.text)), f.opts)
		if err != nil || !sameRequests(slow, clean) {
			t.Errorf("%s, a byte at a time: got %+v, %v", f.name, slow, err)
		}
	}
}

func TestSpreadsheets(t *testing.T) {
	clean := mustRead(t, Options{}, "timestamp,path,duration_ms\n2026-03-24 13:00:00.25,/a,1250.5\n2026-03-24 13:00:01.5,/b,3\n")
	for _, text := range []string{
		"sep=;\nTimeStamp;PATH;Duration (ms);\n24.03.2026 13:00:00,25;/a;1.250,5;\n;;;\n24.03.2026 13:00:01,5;/b;3;\n",
		"path\tnote\tdurationMs\tdate\ttime\n/b\t\t3\t3/24/2026\t1:00:01.5 PM\n/a\t\t1,250.5\t3/24/2026\t1:00:00.25 PM\n",
		"ts, url, latency\n1774357200250, \"https://shop.test/a?b,c\", 1.2505s\nts, url, latency\n1774357201500, /b/, 3 ms\n",
		"Report,,\nstart,path,service_time_us\n2026-03-24T14:00:00.25+01:00,/a,1.2505e6\n24 Mar 2026 13:00:01.5 UTC,/b,3000\nTotal,,1253500\n",
		"timestamp_ms,path,duration_ms\n1774357200.25,/a,\"1\u00a0250,5\"\n1774357201.5,/b,3\n",
	} {
		if got, err := read(t, Options{}, text); err != nil || !sameWork(got, clean) {
			t.Errorf("%q:\ngot %+v, %v", text, got, err)
		}
	}
}

func TestErrorsNameTheCauseAndTheFix(t *testing.T) {
	const untimed = `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a?key=hunter2 HTTP/1.1" 200 5 "-" "bot 1.000"`
	long := strings.Repeat("x", maxLine+2)
	for _, c := range []struct {
		text string
		opts Options
		want string
	}{
		{"", Options{}, "the log is empty"},
		{"hunter2\n", Options{}, "--log-format"},
		{"PK\x03\x04\x00\x00", Options{}, "not text"},
		{"[\n{\n\"ts\": 1\n}\n]\n", Options{}, "one object on each line"},
		{gzipped(untimed)[:30], Options{}, "cut short"},
		{untimed, Options{}, "rt=$request_time"},
		{untimed + " 1234", Options{}, "--log-format"},
		{untimed + " 0.001 0.002 0.003", Options{}, "--log-format"},
		{untimed, Options{LogFormat: "$msec|$request_time"}, "does not match --log-format"},
		{untimed, Options{LogFormat: " - [] "}, "single quotes"},
		{untimed, Options{LogFormat: "main"}, "not its name"},
		{`{"time":"2026-03-04T10:00:00Z","uri":"/?hunter2"}`, Options{}, `"$request_time"`},
		{"2026-03-04 10:00:00 UTC [7] LOG:  statement: select 'hunter2'\n", Options{}, "log_min_duration_statement = 0"},
		{"[7] LOG:  duration: 1.0 ms  statement: select 'hunter2'\n", Options{}, "log_line_prefix"},
		{"::1:5 [04/Mar/2026:10:00:00.000] web app/a 0/0/5007 212 -- 0/0/0/0/3 0/0\n", Options{}, "option httplog"},
		{"::1:5 [04/Mar/2026:10:00:00.000] web app/<NOSRV> 0/-1/-1/-1/0 503 \"GET /\"\n", Options{}, "never reached a back end"},
		{"time,duration\n1,5\n", Options{}, "--unit"},
		{"time,tokens\n" + strings.Repeat("1,5\n", headSize/2), Options{}, "--duration-field. The fields are: time, tokens"},
		{"when,duration_ms\n1,5\n", Options{}, "--time-field"},
		{"time,duration_ms\n1,5\n", Options{ClassField: "route"}, `--class-field names "route"`},
		{"2026-03-04 10:00:00,hunter2,5\n", Options{}, "header row"},
		{"time,duration_ms\n03/04/2026 10:00:00,5\n", Options{}, "log1:2: the dates can be read"},
		{"time_s;duration_ms\n1;1,234\n", Options{}, "--decimal-mark"},
		{"", Options{Unit: "hours"}, "--unit"},
		{"", Options{Stamp: "middle"}, "use start or end"},
		{long, Options{}, "log1: the line is longer than 16 MiB"},
		{untimed + " 0.001\n" + long, Options{}, "log1:2: the line is longer"},
		{"time_s,duration_ms\n1,5\n2,\"" + long + long[:1<<16], Options{}, "log1:3: the line is longer"},
	} {
		_, err := read(t, c.opts, c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %.300v, want %q and nothing from the log", c.text, err, c.want)
		}
	}
}

func TestFlagsSettleWhatIsAmbiguous(t *testing.T) {
	const text = "When;Tokens;Model\n03/04/2026 10:00:00.5;1,250;small\n"
	opts := Options{TimeField: "when", DurationField: "tokens", ClassField: "model", Unit: "20ms", DateOrder: "dmy", DecimalMark: "comma"}
	log := mustRead(t, opts, text)
	if got, want := describe(log), "10:00:00.500 25ms small"; got != want || log.Origin.Month() != time.April {
		t.Errorf("got %s in %v, want %s in April", got, log.Origin.Month(), want)
	}
	opts.DateOrder, opts.DecimalMark, opts.Stamp = "mdy", "point", "end"
	log = mustRead(t, opts, text)
	if got, want := describe(log), "09:59:35.500 25s small"; got != want || log.Origin.Month() != time.March {
		t.Errorf("got %s in %v, want %s in March", got, log.Origin.Month(), want)
	}
}

func TestSkippedLinesAreCountedAndExplained(t *testing.T) {
	log := mustRead(t, Options{}, "Title\nstart_s,duration_s\n1.5,1\n\n2.5,-\n3.5,\n4.5,-1\nsoon,1\n5.5,1,5\n6.5,1\"\n")
	want := []replay.Skip{
		{Reason: string(errNoDuration), Lines: 2, First: "log1:5"},
		{Reason: string(errBadQuotes), Lines: 1, First: "log1:10"},
		{Reason: string(errAboveHeader), Lines: 1, First: "log1:1"},
		{Reason: string(errExtraCells), Lines: 1, First: "log1:9"},
		{Reason: string(errBadDuration), Lines: 1, First: "log1:7"},
		{Reason: string(errBadStamp), Lines: 1, First: "log1:8"},
	}
	if !reflect.DeepEqual(log.Skipped, want) || log.SkippedLines() != 7 || len(log.Requests) != 1 {
		t.Errorf("got %+v, want %+v", log.Skipped, want)
	}
}

func TestADamagedLineCostsOnlyItself(t *testing.T) {
	const line = client + `"GET /a HTTP/1.1"` + agent + `90 0.251 [shop-web-80] [] 10.1.0.1:80 612 0.250 200 ab12`
	whole := strings.Repeat(line+"\n", 5)
	const damaged = line + " and more words"
	for end := range len(damaged) + 1 {
		log, err := read(t, Options{}, whole+damaged[:end])
		if err != nil {
			t.Fatalf("ending in %q: %v", damaged[:end], err)
		}
		// The last line may be lost, or give either of its times.
		if last := total(log) - 5*250*time.Millisecond; !slices.Contains([]time.Duration{0, 250 * time.Millisecond, 251 * time.Millisecond}, last) {
			t.Errorf("ending in %q: got %v", damaged[:end], log.Requests)
		}
	}
}

func TestALastLineCutInItsUnitCostsOnlyItself(t *testing.T) {
	for _, line := range []string{
		"time=2026-03-04T10:00:00.5Z level=INFO path=/a duration=250ms",
		combined + "250.000 ms",
		combined + `7 "web@docker" "http://192.0.2.9:80" 250ms`,
	} {
		for cut := 1; cut <= len("50ms"); cut++ {
			text := strings.Repeat(line+"\n", 3) + line[:len(line)-cut]
			if log := mustRead(t, Options{}, text); total(log) != 750*time.Millisecond || log.SkippedLines() != 1 {
				t.Errorf("ending in %q: got %v, skipping %+v", line[:len(line)-cut], log.Requests, log.Skipped)
			}
		}
	}
}

func TestJSONWithNaNAndInfinity(t *testing.T) {
	for _, value := range []string{"NaN", "Infinity", "-Infinity"} {
		log := mustRead(t, Options{}, strings.ReplaceAll(`{"start_s":1.5,"score":?,"duration_ms":5,"ratio":?,"class":"is \"NaN\""}
{"start_s":2.5,"score":?,"duration_ms":?,"class":"b"}
`, "?", value))
		if got, want := describe(log), `00:00:01.500 5ms is "NaN"`; got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
		if want := []replay.Skip{{Reason: string(errBadDuration), Lines: 1, First: "log1:2"}}; !slices.Equal(log.Skipped, want) {
			t.Errorf("%s: passed over %+v, want %+v", value, log.Skipped, want)
		}
	}
}

func TestLogsSpanTheEndOfSummerTime(t *testing.T) {
	for _, zones := range [][2]string{
		{"BST", "GMT"}, {"IST", "GMT"}, {"IDT", "IST"}, {"CEST", "CET"}, {"MEST", "MET"}, {"ACDT", "ACST"},
		{"NDT", "NST"}, {"ADT", "AST"}, {"EDT", "EST"}, {"AKDT", "AKST"}, {"HDT", "HST"},
	} {
		const line = "2026-10-25 %s %s [7] LOG:  duration: 1.000 ms  statement: COMMIT\n"
		log := mustRead(t, Options{}, fmt.Sprintf(line+line, "01:59:59.750", zones[0], "01:00:00.250", zones[1]))
		if gap := log.Requests[1].Start; gap != 500*time.Millisecond {
			t.Errorf("from %s to %s, half a second became %v", zones[0], zones[1], gap)
		}
	}
}

func TestFlagsThatPostgresIgnoresAreNoted(t *testing.T) {
	const text = "1772618400.101 [7] LOG:  duration: 1.000 ms  statement: COMMIT\n"
	for _, opts := range []Options{{}, {Unit: "s"}, {ClassField: "user"}} {
		notes := mustRead(t, opts, text).Notes
		if noted := strings.Contains(fmt.Sprint(notes), "not applied"); noted != (opts != Options{}) {
			t.Errorf("%+v: got notes %q", opts, notes)
		}
	}
}

func TestDurationsMayBeginPartWay(t *testing.T) {
	const line = `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl"`
	old := strings.Repeat(line+"\n", 10_000)
	log := mustRead(t, Options{}, old, "", old+line+" rt=0.250\n")
	if len(log.Requests) != 1 || log.SkippedLines() != 20_000 {
		t.Errorf("got %d requests and %+v", len(log.Requests), log.Skipped)
	}
}

// busyLines is an nginx log of 100 requests in each of 100 whole seconds.
func busyLines() (lines []string) {
	for i := range 10_000 {
		stamp := time.Unix(1_800_000_001+int64(i/100), 0).UTC().Format("02/Jan/2006:15:04:05 -0700")
		lines = append(lines, fmt.Sprintf(`::1 - - [%s] "GET /%c HTTP/1.1" 200 5 "-" "-" 0.00%d`+"\n", stamp, 'a'+i%7, i%3))
	}
	return lines
}

func TestWholeSecondsArriveLikeIndependentClients(t *testing.T) {
	log := mustRead(t, Options{}, strings.Join(busyLines(), ""))
	var sum, squares float64
	for i, r := range log.Requests[1:] {
		gap := (r.Start - log.Requests[i].Start).Seconds()
		sum, squares = sum+gap, squares+gap*gap
	}
	n := float64(len(log.Requests) - 1)
	mean := sum / n
	// Bursts would give a variation of 10, and even spacing 0.
	if variation := math.Sqrt(squares/n-mean*mean) / mean; math.Abs(variation-1) > 0.05 || math.Abs(mean-0.01) > 1e-4 {
		t.Errorf("gaps have mean %.4f s and variation %.2f, want 0.01 and 1", mean, variation)
	}
	if log.Resolution != time.Second || log.DurationResolution != time.Millisecond {
		t.Errorf("resolutions are %v and %v", log.Resolution, log.DurationResolution)
	}
}

func TestOrderOfRowsAndFilesMakesNoDifference(t *testing.T) {
	lines := busyLines()
	sorted := mustRead(t, Options{}, strings.Join(lines, ""))
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(lines), reflect.Swapper(lines))
	if !sameRequests(sorted, mustRead(t, Options{}, strings.Join(lines[:3000], ""), gzipped(strings.Join(lines[3000:], "")))) {
		t.Error("shuffling the rows into two files changed the requests")
	}
}

func TestClassesAreBounded(t *testing.T) {
	var paths, labels strings.Builder
	for i := range maxProvisional + 1000 {
		name := strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(i))
		fmt.Fprintf(&paths, "%d,1,/users/%s\n", i, name)
		if i < 2*maxClasses {
			fmt.Fprintf(&labels, "%d,1,%s\n%[1]d,1,popular\n", i, name)
		}
	}
	const header = "start_s,duration_ms,class\n"
	if got := mustRead(t, Options{}, header+paths.String()+"0,1,/new/route\n").Classes; !slices.Equal(got, []string{"/new/route", "/users/*"}) {
		t.Errorf("got classes %.10q", got)
	}
	got := mustRead(t, Options{}, header+labels.String()).Classes
	if len(got) != maxClasses+1 || !slices.Contains(got, "(other)") || !slices.Contains(got, "popular") {
		t.Errorf("got %d classes, want the busiest %d and (other)", len(got), maxClasses)
	}
}

func TestClassFields(t *testing.T) {
	for _, c := range [][3]string{
		{"class", "Checkout / Pay", "Checkout / Pay"},
		{"class", "search?q=hunter2", "search"},
		{"class", "red\x1b[31m", "red [31m"},
		{"class", "GET /", "GET /"},
		{"class", "DELETE https://shop.test/a/7?k=hunter2", "DELETE /a/{id}"},
		{"class", "/* app */ DELETE FROM a WHERE k = 'hunter2'", "delete from a where k = ?"},
		{"class", "SELECT'hunter2'", "select ?"},
		{"sql", "LISTEN x; NOTIFY x, 'hunter2'", "listen x; notify x, ?"},
		{"query", "k=hunter2", unnamed},
		{"request", "GET /a b/7 HTTP/1.1", "GET /{id}/{id}"},
	} {
		if got := mustRead(t, Options{}, "start_s,duration_s,"+c[0]+"\n1,1,\""+c[1]+"\"\n").Classes[0]; got != c[2] {
			t.Errorf("%s %q is class %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestReadFiles(t *testing.T) {
	const text = "start_s,duration_s\n1.5,1\n"
	path := filepath.Join(t.TempDir(), "a.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if log, err := ReadFiles(t.Context(), []string{path, "-"}, strings.NewReader(gzipped(text)), Options{}); err != nil || len(log.Requests) != 2 {
		t.Errorf("a file and stdin: got %+v, %v", log, err)
	}
	twice := []string{path, filepath.Dir(path) + "/./a.csv"}
	if log, err := ReadFiles(t.Context(), twice, nil, Options{}); err != nil || len(log.Requests) != 1 || !strings.Contains(fmt.Sprint(log.Notes), "read once") {
		t.Errorf("a file named twice: got %+v, %v", log, err)
	}
	if _, err := ReadFiles(t.Context(), []string{path + "x"}, nil, Options{}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: got %v", err)
	}
	if _, err := ReadFiles(t.Context(), []string{filepath.Dir(path)}, nil, Options{}); !strings.Contains(fmt.Sprint(err), "name the logs in it") {
		t.Errorf("a directory: got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ReadFiles(ctx, nil, strings.NewReader(text), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancellation: got %v", err)
	}
}

func TestPublicLogs(t *testing.T) {
	for _, c := range []struct {
		file     string
		opts     Options
		requests int
		total    time.Duration
	}{
		{"postgres-quellog-stderr.log", Options{}, 1385, 291376357 * time.Microsecond},
		{"postgres-csvlog-quellog.csv", Options{}, 1385, 291376357 * time.Microsecond},
		{"postgres-stderr-extended-protocol.log", Options{}, 5, 127525 * time.Microsecond},
		{"nginx-json-isucon-a.log", Options{}, 371, 185936 * time.Millisecond},
		{"nginx-alp-combined.log", Options{}, 12, 61916 * time.Millisecond},
		{"nginx-ingress.log", Options{}, 22, 223 * time.Millisecond},
		{"nginx-ingress.log", Options{DurationField: "request_time"}, 24, 21 * time.Millisecond},
		{"haproxy-beats.log", Options{}, 1, 0},
		{"azure-llm-2023-code.csv", Options{DurationField: "GeneratedTokens", Unit: "ms"}, 8819, 245896 * time.Millisecond},
	} {
		t.Run(c.file, func(t *testing.T) {
			log, err := ReadFiles(t.Context(), []string{filepath.Join("../../../../../shared/data", c.file)}, nil, c.opts)
			if errors.Is(err, os.ErrNotExist) {
				t.Skip("the public logs are not here")
			} else if err != nil {
				t.Fatal(err)
			}
			if len(log.Requests) != c.requests || total(log) != c.total {
				t.Errorf("got %d requests and %v, want %d and %v", len(log.Requests), total(log), c.requests, c.total)
			}
			if report := fmt.Sprint(log.Classes, log.Skipped, log.Notes); strings.Contains(report, "_pass") || strings.Contains(report, "token=") {
				t.Errorf("a password or query string is in %s", report)
			}
		})
	}
}

// BenchmarkRead reads a million lines of each format.
func BenchmarkRead(b *testing.B) {
	for _, c := range formatCases {
		b.Run("format="+c.name, func(b *testing.B) {
			text := strings.Repeat(c.text, 1e6/strings.Count(c.text, "\n"))
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if _, err := read(b, c.opts, text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
