package accesslog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/waggle/waggle/sim/replay"
)

func TestFeaturesOfEachKindOfLog(t *testing.T) {
	const (
		query     = "action=hunter2&limit=500"
		statement = "SELECT * FROM t WHERE a = $1 AND b = $2 AND c = ANY($3) LIMIT $4"
		detail    = "Parameters: $1 = 'it''s, $4 = ''9', $2 = NULL, $3 = '{1,2,3}', $4 = '500'"
		sizes     = "(limit)=500&(list)=3"
		postgres  = "2026-03-04 10:00:00.500 UTC [7] "
		apache    = `[04/Mar/2026:10:00:00 +0000] 5 `
		proxy     = `{"start":"2026-03-04T10:00:0%d.000000Z","path":"/a","class":"GET /a","upstream":"u","wait_ms":0,"upstream_time_ms":5,"request_time_ms":5%s}` + "\n"
	)
	for name, c := range map[string]struct{ format, text, want string }{
		"request line":    {"", client + `"GET /a?` + query + ` HTTP/1.1" 200 5 rt=0.005`, query},
		"no query":        {"", client + `"GET /a? HTTP/1.1" 200 5 rt=0.005`, ""},
		"URL and route":   {"", "start_s,duration_ms,route,url\n1,5,home,https://shop.test/a?" + query, query},
		"nginx's args":    {"", `{"msec":"1772618400.5","request_time":"0.005","uri":"/a","args":"` + query + `"}`, query},
		"nested":          {"", `{"start_s":1,"duration_ms":5,"url":{"path":"/a","query":"` + query + `"}}`, query},
		"a search":        {"", `{"start_s":1,"duration_ms":5,"path":"/a","query":"hunter two"}`, ""},
		"joined to path":  {"%t %D %U%q", apache + "/a?" + query, query},
		"joined, if any":  {"%t %D %U%q", apache + "/a=b", ""},
		"apart from path": {"%t %D %U %q", apache + "/a ?" + query, query},
		"proxy, late":     {"", strings.Repeat(fmt.Sprintf(proxy, 0, ""), headSize/100) + fmt.Sprintf(proxy, 1, `,"features":"(size)=64\u0026a=~1z"`), "(size)=64&a=~1z"},
		"CSV of SQL":      {"", "start_s,duration_ms,query\n1,5,select ? from t where pin = 1234 limit 500", "(limit)=500"},
		"stderr":          {"", postgres + "LOG:  duration: 5.0 ms  execute a: " + statement + "\n" + postgres + "DETAIL:  " + strings.Replace(detail, "it", "i\n\tt", 1), sizes},
		"log_statement":   {"", postgres + "LOG:  execute a: " + statement + "\n" + postgres + "DETAIL:  " + detail + "\n" + postgres + "LOG:  duration: 5.0 ms", sizes},
		"csvlog":          {"", `2026-03-04 10:00:00.500 UTC,u,d,7,h,69a80000.7,1,SELECT,,,0,LOG,00000,"duration: 5.0 ms  execute a: ` + statement + `","` + detail + `"`, sizes},
		"jsonlog":         {"", `{"timestamp":"2026-03-04 10:00:00.500 UTC","pid":7,"error_severity":"LOG","message":"duration: 5.0 ms  execute a: ` + statement + `","detail":"` + detail + `"}`, sizes},
	} {
		t.Run(name, func(t *testing.T) {
			var queries replay.Queries
			log, want := mustRead(t, Options{LogFormat: c.format}, c.text+"\n"), queries.Text(queries.Add(c.want))
			if got := log.Queries.Text(log.Requests[len(log.Requests)-1].Features); got != want || (got == "") != (c.want == "") || strings.Contains(got, "hunter") {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestRowsThatDifferOnlyInFeaturesMayComeInAnyOrder(t *testing.T) {
	rows := []string{"1,5,/a?x=1", "1,5,/a?y=1", "1,5,/a?y=b", "1,5,/a?y=b&z2=c", "1,5,/a"}
	const header = "start_s,duration_ms,path\n"
	forward := mustRead(t, Options{}, header+strings.Join(rows, "\n"))
	if slices.Reverse(rows); !sameRequests(forward, mustRead(t, Options{}, header+strings.Join(rows, "\n"))) {
		t.Error("the order of the rows changed the log")
	}
}
