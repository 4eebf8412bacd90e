package accesslog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// describe lists each request's start, duration and class. It leaves out the
// starts of a log of whole seconds, and sorts by duration instead.
func describe(log *Log) string {
	var lines []string
	for _, r := range log.Requests {
		line := fmt.Sprintf("%v %s", r.Duration, log.Classes[r.Class])
		if log.Resolution < time.Second {
			line = log.Origin.Add(r.Start).Format("15:04:05.000 ") + line
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

const (
	client = `10.0.0.1 - - [04/Mar/2026:11:00:01 +0100] `
	agent  = ` 200 5 "-" "bot \"x\" 9.999" `
)

var formatCases = []struct {
	name, format string
	opts         Options
	text, want   string
	skipped      int
	wrapped      bool // in an envelope already
}{
	{
		name: "combined", wrapped: true, format: "nginx", skipped: 2,
		text: client + `"GET /users/42?key=hunter2 HTTP/1.1"` + agent + `"-" 0.100
web[12]: ` + client + `"GET /users/43 HTTP/1.1"` + agent + `"1.2.3.4, 5.6.7.8" - 0.200
` + client + `"GET /users/44 HTTP/1.1"` + agent + `"-" -
` + client + `"GET /chat HTTP/1.1" 101 5 "-" "-" "-" 900.000
`,
		want: "100ms GET /users/{id}\n200ms GET /users/{id}",
	},
	{
		name: "upstream first", format: "nginx", skipped: 1,
		text: client + `"GET /a HTTP/1.1"` + agent + `0.100 0.900 2.50
` + client + `"GET /logo.png HTTP/1.1"` + agent + `- 0.001 -
`,
		want: "100ms GET /a",
	},
	{
		name: "keyed", format: "nginx",
		text: client + `"GET /a HTTP/1.1"` + agent + `rt=0.500 uct="0.001" urt="0.100, 0.020 : 0.003" msec=1772618401.750
`,
		want: "10:00:01.250 123ms GET /a",
	},
	{
		name: "ingress", format: "ingress-nginx", skipped: 1,
		text: client + `"POST /cart HTTP/2.0"` + agent + `90 0.001 [shop-web-80] [] 10.1.0.1:80, 10.1.0.2:80 0, 5 0.100, 0.004 502, 200 ab12
` + client + `"\x16\x03" 400 0 "-" "-" 0 0.000 [] [] - - - - ab13
`,
		want: "104ms POST /cart",
	},
	{
		name: "log_format", format: "nginx",
		opts: Options{LogFormat: `log_format own '$time_local $request $upstream_response_time '
			'${msec}\t"$http_user_agent" $request_time';`},
		text: "04/Mar/2026:10:00:01 +0000 GET /a/7 HTTP/1.1 0.100, 0.020 1772618401.750\t\"a \\\" b\" 0.500\n",
		want: "10:00:01.250 120ms GET /a/{id}",
	},
	{
		name: "adjacent variables", format: "nginx",
		opts: Options{LogFormat: `"$time_iso8601" "$request_method" "$uri$is_args$args" "$request_time"`},
		text: `"2026-03-04T10:00:01+00:00" "PUT" "/a?key=hunter2" "0.500"` + "\n",
		want: "500ms PUT /a",
	},
	{
		name: "HAProxy", wrapped: true, format: "HAProxy", skipped: 2,
		text: `Mar  4 10:00:01 lb haproxy[9]: [::1]:5 [04/Mar/2026:10:00:00.125] web~ app/a 1/2/3/40/+50 200 9 - - ---- 1/1/0/0/0 0/0 {a b|} "GET https://shop.test/a/7 HTTP/2.0"
::1:5 [04/Mar/2026:10:00:00.200] web app/<NOSRV> 0/-1/-1/-1/0 503 9 - - SC-- 1/1/0/0/0 0/0 "GET / HTTP/1.1"
::1:5 [04/Mar/2026:10:00:00.300] web app/a 0/0/1/-1/5001 504 9 - - sH-- 1/1/0/0/0 0/0 "GET / HTTP/1.1"
`,
		want: "10:00:00.125 40ms GET /a/{id}",
	},
	{
		name: "nginx JSON", format: "nginx JSON", skipped: 1,
		text: `{"Time":"2026-03-04T10:00:01.75Z","method":"GET","uri":"\/a?x","request_time":0.5,"response_time":"0.125"}
{"Time":"2026-03-04T10:00:01.75Z","method":"GET","uri":"/logo.png","request_time":0.5,"response_time":""}
`,
		want: "10:00:01.250 125ms GET /a",
	},
	{
		name: "Caddy", format: "Caddy", skipped: 2,
		text: `{"level":"info","ts":1772618400.1,"msg":"serving"}
{"ts":1772618401.74,"logger":"http.log.error","msg":"refused","request":{"method":"GET","uri":"/a"},"duration":0.5}
{"ts":1772618401.75,"logger":"http.log.access.log0","msg":"handled request","request":{"method":"GET","uri":"/a","headers":{"Accept":["*/*"]}},"duration":5e-1}
`,
		want: "10:00:01.250 500ms GET /a",
	},
	{
		name: "Traefik", format: "Traefik", skipped: 1,
		text: `{"Duration":130000000,"OriginDuration":125000000,"RequestMethod":"GET","RequestPath":"/a?x","StartUTC":"2026-03-04T10:00:00.25Z","time":"2026-03-04T10:00:01Z"}
{"Duration":9000,"OriginDuration":0,"RequestMethod":"GET","RequestPath":"/b","StartUTC":"2026-03-04T10:00:00.5Z","time":"2026-03-04T10:00:01Z"}
`,
		want: "10:00:00.250 125ms GET /a",
	},
	{
		name: "nested JSON", wrapped: true, format: "JSON",
		opts: Options{DurationField: "event.duration", ClassField: "url.path", Unit: "ns"},
		text: `web-1 | {"@timestamp":"2026-03-04T10:00:00.75Z","event":{"duration":500000000},"url":{"path":"/a"}}` + "\n",
		want: "10:00:00.250 500ms /a",
	},
	{
		name: "stderr", format: "PostgreSQL stderr", skipped: 3,
		text: "2026-03-04 11:00:00.500 CET [7] a@b LOG:  duration: 250.000 ms  statement: \n" +
			"\tSELECT id, time, duration, note -- why\n\tFROM a WHERE k = 'x\n\tLOG:  hunter2'\n" +
			"2026-03-04 11:00:00.501 CET [7] a@b LOG:  duration: 250.000 ms  plan:\n\tQuery Text: SELECT\n" +
			"2026-03-04 11:00:00.502 CET [7] a@b ERROR:  duration: 1.000 ms  statement: hunter2\n" +
			"2026-03-04 11:00:00.503 CET [7] a@b STATEMENT:  \n\tSELECT 'hunter2'\n" +
			"2026-03-04 12:00:01.000 CEST:10.0.0.1(5432):a@b:[8]:LOG:  00000: duration: 1.000 ms  statement: COMMIT\n",
		want: "10:00:00.250 250ms select id, time, duration, note from a where k = ?\n10:00:00.999 1ms commit",
	},
	{
		name: "extended protocol", format: "PostgreSQL stderr",
		text: `2026-03-04 10:00:00.101 UTC [7] LOG:  duration: 1.000 ms  parse <unnamed>: SELECT $1
2026-03-04 10:00:00.102 UTC [8] LOG:  duration: 10.000 ms  bind s1: SELECT $1
2026-03-04 10:00:00.103 UTC [7] LOG:  duration: 2.000 ms  bind <unnamed>: SELECT $1
2026-03-04 10:00:00.107 UTC [7] LOG:  duration: 4.000 ms  execute <unnamed>: SELECT $1
2026-03-04 10:00:00.122 UTC [8] LOG:  duration: 20.000 ms  execute s1: SELECT $1
2026-03-04 10:00:00.500 UTC [9] LOG:  duration: 90.000 ms  parse s2: SELECT slow_to_plan()
`,
		want: "10:00:00.092 30ms select ?\n10:00:00.100 7ms select ?\n10:00:00.410 90ms select slow_to_plan()",
	},
	{
		name: "log_duration", format: "PostgreSQL stderr",
		text: `1772618400.101 [7] LOG:  duration: 1.000 ms
1772618400.103 [7] LOG:  duration: 2.000 ms
1772618400.103 [7] LOG:  execute <unnamed>: SELECT $1
1772618400.107 [7] LOG:  duration: 4.000 ms
1772618400.200 [7] LOG:  statement: COMMIT
1772618400.205 [8] LOG:  duration: 3.000 ms
1772618400.210 [7] LOG:  duration: 10.000 ms
`,
		want: "10:00:00.100 7ms select ?\n10:00:00.200 10ms commit\n10:00:00.202 3ms " + unlogged,
	},
	{
		name: "csvlog", format: "PostgreSQL csvlog", skipped: 1,
		text: `2026-03-04 10:00:00.100 UTC,,,5,,69a80320.5,1,,2026-03-04 10:00:00 UTC,,0,LOG,00000,"checkpoint starting: time",,,,,,,,,""
2026-03-04 10:00:00.500 UTC,"a","b",7,"[local]",69a80320.7,1,"SELECT",2026-03-04 10:00:00 UTC,3/0,0,LOG,00000,"duration: 250.000 ms  statement: SELECT ""Id""
FROM a",,,,,,,,,"psql"
`,
		want: `10:00:00.250 250ms select "Id" from a`,
	},
	{
		name: "jsonlog", format: "PostgreSQL jsonlog",
		text: `{"timestamp":"2026-03-04 10:00:00.500 UTC","pid":7,"error_severity":"LOG","message":"duration: 250.000 ms  statement: SELECT\n'hunter2'"}` + "\n",
		want: "10:00:00.250 250ms select ?",
	},
	{
		name: "Azure's prefix", format: "PostgreSQL stderr",
		text: `2026-03-04 10:00:00.101 UTC-69a80320.4d-LOG:  duration: 1.000 ms  bind <unnamed>: SELECT $1
2026-03-04 13:00:00.107 +03-69a80320.4d-LOG:  duration: 4.000 ms  execute <unnamed>: SELECT $1
`,
		want: "10:00:00.102 5ms select ?",
	},
	{
		name: "prefix with a line number", format: "PostgreSQL stderr",
		text: `2026-03-04 10:00:00.101 UTC pid=7 line=1 LOG:  duration: 1.000 ms  bind <unnamed>: SELECT $1
2026-03-04 10:00:00.107 UTC pid=7 line=2 LOG:  duration: 4.000 ms  execute <unnamed>: SELECT $1
`,
		want: "10:00:00.102 5ms select ?",
	},
	{
		name: "syslog's parts", format: "PostgreSQL stderr", wrapped: true, skipped: 1,
		text: `2026-03-04T10:00:00.101+00:00 db postgres[7]: [5-1] LOG:  duration: 1.000 ms  statement: SELECT a -- a long
2026-03-04T10:00:00.202+00:00 db postgres[8]: [9] LOG:  duration: 2.000 ms  statement: SELECT b -- why#012#011FROM u
2026-03-04T10:00:00.203+00:00 db postgres[7]: [5-2]  comment
2026-03-04T10:00:00.203+00:00 db postgres[7]: [5-3] #011FROM t
2026-03-04T10:00:00.203+00:00 db postgres[7]: [5-4] DETAIL:  parameters: $1 = 'hunter2'
`,
		want: "10:00:00.100 1ms select a from t\n10:00:00.200 2ms select b from u",
	},
	{
		name: "several containers", format: "PostgreSQL stderr", wrapped: true, skipped: 2,
		text: "db-1   | 2026-03-04 10:00:00.101 UTC [7] LOG:  duration: 1.000 ms  statement: SELECT id, time, duration\n" +
			"web-1  | panic\nweb-1  | \tmain.go:7\ndb-1   | \tFROM t\n",
		want: "10:00:00.100 1ms select id, time, duration from t",
	},
	{
		name: "MySQL", format: "MySQL slow log", skipped: 1,
		text: `# Time: 2026-03-04T10:00:00.500000Z
# User@Host: a[a] @ localhost []  Id: 2
# Query_time: 0.250000  Lock_time: 0.000010 Rows_sent: 1  Rows_examined: 9
SET last_insert_id=3,timestamp=1772618400;
SELECT id, time, duration
FROM t WHERE k = "hunter2";
# Time: 2026-03-04T10:00:00.600000Z
# Query_time: 0.000010  Lock_time: 0.000000 Rows_sent: 0  Rows_examined: 0
SET timestamp=1772618400;
# administrator command: Quit;
`,
		want: "10:00:00.250 250ms select id, time, duration from t where k = ?",
	},
	{
		name: "the proxy's patterns", format: "Waggle proxy",
		text: `{"start":"2026-03-04T10:00:00.25Z","class":"GET /{year}/{$}","upstream":"a","wait_ms":0,"upstream_time_ms":40,"request_time_ms":41}` + "\n",
		want: "10:00:00.250 40ms GET /{year}/{$}",
	},
	{
		name: "slog", format: "key=value", skipped: 1,
		text: `time=2026-03-04T10:00:00.100Z level=INFO msg="listening on port=80 duration=1s"
time=2026-03-04T10:00:00.750Z level=INFO msg="a \"request\"" method=GET path="/a/7?k=hunter2" user="" status=200 duration=500ms
`,
		want: "10:00:00.250 500ms GET /a/{id}",
	},
	{
		name: "lograge", format: "key=value", opts: Options{Unit: "ms"},
		text: "I, [2026-03-04T10:00:00.750000 #7]  INFO -- : [r1] method=GET path=/a format=html status=200 duration=500.00 view=40.43 db=15.26\n",
		want: "10:00:00.250 500ms GET /a",
	},
	{
		name: "Heroku's router", format: "key=value", opts: Options{DurationField: "service"},
		text: `2026-03-04T10:00:00.750000+00:00 heroku[router]: at=info method=GET path="/a" fwd="::1" connect=1ms service=500ms status=200` + "\n",
		want: "10:00:00.250 500ms GET /a",
	},
	{
		name: "pairs stamped by their envelope", format: "key=value", wrapped: true,
		text: "2026-03-04T10:00:00.75Z stdout F method=GET path=/a took=0.5s\n",
		want: "10:00:00.250 500ms GET /a",
	},
	{
		name: "IIS", format: "W3C", opts: Options{Unit: "ms"}, skipped: 2,
		text: "#Version: 1.0\n#Fields: date time cs-method cs-uri-stem cs-uri-query sc-status time-taken\n2026-03-04 10:00:01 GET /a k=hunter2 200 500\n",
		want: "500ms GET /a",
	},
	{
		name: "Istio", format: "Envoy", skipped: 2,
		text: `[2026-03-04T10:00:00.250Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 135 44 40 "-" "curl" "id" "shop" "10.0.0.2:80" outbound|80||shop - - - - default
[2026-03-04T10:00:00.300Z] "GET /a HTTP/1.1" 503 UH no_healthy_upstream - "-" 0 19 0 - "-" "curl" "id" "shop" "-" - - - - - default
[2026-03-04T10:00:00.400Z] "GET /chat HTTP/1.1" 101 DC via_upstream - "-" 0 19 900000 2 "-" "curl" "id" "shop" "-" - - - - - default
`,
		want: "10:00:00.250 40ms GET /a",
	},
	{
		name: "Envoy JSON", format: "Envoy JSON", skipped: 1,
		text: `{"start_time":"2026-03-04T10:00:00.250Z","method":"GET","path":"/a","response_code":200,"response_flags":"-","duration":44,"upstream_service_time":"40"}
{"start_time":"2026-03-04T10:00:00.400Z","method":"GET","path":"/chat","response_code":101,"response_flags":"DC","duration":900000,"upstream_service_time":"2"}
`,
		want: "10:00:00.250 40ms GET /a",
	},
	{
		name: "ALB", format: "AWS ALB", skipped: 2,
		text: `h2 2026-03-04T10:00:00.9Z app/lb/1 10.0.0.1:5 10.0.0.2:80 0.001 0.040 0.000 200 200 9 5 "GET https://shop.test:443/a HTTP/2.0" "a "b"" - - arn "Root=1" "-" "-" 0 2026-03-04T10:00:00.250000Z "forward" "-"
http 2026-03-04T10:00:01.0Z app/lb/1 10.0.0.1:5 - -1 -1 -1 301 - 9 5 "GET http://shop.test:80/a HTTP/1.1" "-" - - - "Root=1" "-" "-" 0 2026-03-04T10:00:01.000000Z "redirect" "-"
h2 2026-03-04T10:01:01.0Z app/lb/1 10.0.0.1:5 10.0.0.2:80 0.001 -1 -1 504 - 9 5 "GET https://shop.test:443/a HTTP/2.0" "-" - - arn "Root=1" "-" "-" 0 2026-03-04T10:00:01.000000Z "forward" "-"
`,
		want: "10:00:00.250 40ms GET /a",
	},
	{
		name: "Cloudflare", format: "Cloudflare", skipped: 1,
		text: `{"ClientRequestPath":"/a","EdgeStartTimestamp":1772618400250000000,"OriginResponseTime":40000000}
{"ClientRequestPath":"/cached","EdgeStartTimestamp":1772618400350000000,"OriginResponseTime":0}
`,
		want: "10:00:00.250 40ms /a",
	},
	{
		name: "spans", format: "spans", skipped: 1,
		text: `{"name":"SELECT","kind":3,"startTimeUnixNano":"1772618400260000000","endTimeUnixNano":"1772618400270000000"}
{"name":"GET /a","kind":2,"startTimeUnixNano":"1772618400250000000","endTimeUnixNano":"1772618400290000000"}
`,
		want: "10:00:00.250 40ms GET /a",
	},
	{
		name: "uWSGI", format: "uWSGI",
		text: `[pid: 7|app: 0|req: 1/1] ::1 () {30 vars in 500 bytes} [Wed Mar  4 10:00:00 2026] GET /a => generated 5 bytes in 40000 micros via sendfile() (HTTP/1.1 200) 2 headers in 70 bytes (1 switches on core 0)` + "\n",
		want: "40ms GET /a",
	},
	{
		name: "Rails", format: "Rails", skipped: 2,
		text: `[r1] Started GET "/a?key=hunter2" for ::1 at 2026-03-04 10:00:00 +0000
[r2] Started POST "/b" for ::1 at 2026-03-04 10:00:00 +0000
[r3] Started GET "/no-route" for ::1 at 2026-03-04 10:00:00 +0000
[r1] Processing by AController#show as HTML
[r1] Completed 200 OK in 40ms (Views: 1.0ms | ActiveRecord: 0.5ms)
[r2] Completed 500 Internal Server Error in 7ms
`,
		want: "40ms GET /a\n7ms POST /b",
	},
	{
		name: "an application's log", format: "JSON", skipped: 1,
		text: jsonTime + `"level":"INFO","class":"shop.AccessLog","http":{"method":"GET","url":"/a"},"duration":0.5,"duration_ms":500}
` + jsonTime + `"level":"INFO","class":"shop.Cache","duration_ms":3}
`,
		want: "10:00:00.250 500ms GET /a",
	},
	{
		name: "a date called requestTime", format: "JSON",
		opts: Options{TimeField: "requestTime", Stamp: "start"},
		text: `{"requestTime":"04/Mar/2026:10:00:00 +0000","httpMethod":"GET","path":"/a","latency":"0.040s"}` + "\n",
		want: "40ms GET /a",
	},
	{
		name: "padded method", format: "nginx",
		text: client + `"GET    /a HTTP/1.1"` + agent + "0.100\n",
		want: "100ms GET /a",
	},
	{
		name: "padded columns", format: "custom",
		opts: Options{LogFormat: `[GIN] $end | $status | $latency | $ip | $method "$path"`},
		text: `[GIN] 2026/03/04 - 10:00:00 | 200 |     40.125ms |       127.0.0.1 | GET      "/a"` + "\n",
		want: "40.125ms GET /a",
	},
	{
		name: "padded words", format: "nginx",
		opts: Options{LogFormat: `$msec $request_method $uri $request_time`},
		text: "1772618400.750 GET    /a    0.500\n",
		want: "10:00:00.250 500ms GET /a",
	},
	{
		name: "a format that includes the envelope", format: "nginx", wrapped: true,
		opts: Options{LogFormat: `$container | $msec $uri $request_time`},
		text: "web-1 | 1772618400.750 /a 0.500\n",
		want: "10:00:00.250 500ms /a",
	},
	{
		name: "bars between cells", format: "CSV",
		text: "class | started_at | finished_at\ncheckout | 2026-03-04 10:00:00.25 | 2026-03-04 10:00:00.75\n",
		want: "10:00:00.250 500ms checkout",
	},
	{
		name: "CSV", format: "CSV",
		text: "timestamp,method,path,duration_ms\n2026-03-04 10:00:00.250,get,/a/7,12.5\n",
		want: "10:00:00.250 12.5ms GET /a/{id}",
	},
}

func TestFormats(t *testing.T) {
	for _, c := range formatCases {
		t.Run(c.name, func(t *testing.T) {
			log := mustRead(t, c.opts, c.text)
			if got := describe(log); got != c.want {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
			if log.Formats[0] != c.format || log.SkippedLines() != c.skipped {
				t.Errorf("read as %s, skipping %+v; want %s, skipping %d", log.Formats, log.Skipped, c.format, c.skipped)
			}
		})
	}
}
