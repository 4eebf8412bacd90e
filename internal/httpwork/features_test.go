package httpwork

import (
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/pathclass"
)

func TestFeaturesComeBeforeTheQuery(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), "GET", "/?a=1&b=x", nil)
	r.Header.Set("Cookie", "_ga=GA1.2.3; theme=dark")
	var got string
	if n := testing.AllocsPerRun(10, func() { got = Features(r, "", Body{}) }); n != 0 || got != "a=1&b=x" {
		t.Errorf("got %q in %v allocations", got, n)
	}
	r.Header.Set("Authorization", "Bearer secret")
	r.Header.Set("If-None-Match", `"tag"`)
	if got := Features(r, "plan=free", Body{Size: 70}); got != "(body)=70&(session)=1&(conditional)=1&plan=free&a=1&b=x" {
		t.Errorf("got %q", got)
	}
}

func TestSessionCookies(t *testing.T) {
	for names, want := range map[string]bool{
		"wordpress_logged_in_5c01 wordpress_sec_5c01 _shop_session remember_user_token sessionid PHPSESSID enwikiSession my_wikiUserID " +
			"JSESSIONID connect.sid laravel_session SSESS9f ASP.NET_SessionId .AspNetCore.Cookies __Secure-next-auth.session-token": true,
		"_ga _gid _fbp _hjSession_1 _hjSessionUser_1 _uetsid ai_session sbjs_session __stripe_sid csrftoken XSRF-TOKEN sidebar " +
			"wordpress_test_cookie comment_author_5c01 enwikimwuser-sessionId next-auth.csrf-token": false,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := hasSession(map[string][]string{"Cookie": {"a=b", "page=session; " + name + "=1; session; sid="}}); got != want {
				t.Errorf("%s: got %v", name, got)
			}
		}
	}
}

func TestOperations(t *testing.T) {
	features := func(contentType, body string) string {
		r := httptest.NewRequestWithContext(t.Context(), "POST", "/", strings.NewReader(body))
		r.Header.Set("Content-Type", contentType)
		return strings.TrimPrefix(Features(r, "", Body{Start: []byte(body)}), "(operation)=")
	}
	long := strings.Repeat(`\n`, MaxStart)
	for _, c := range [][2]string{
		{`{"query":"query A {a} query B {b}","variables":{"method":"no"},"operationName":"B"}`, "B"},
		{`{"operationName":null,"query":"# query No\nmutation Pay($n: Int) {pay}"}`, "Pay"},
		{`{"query":"query ($f: In = {a: \")\"}) @cached { mine: orders {id} }"}`, "orders"},
		{`{"query":"fragment F on User {a {b} query} {me {...F}}"}`, "me"},
		{`{"query":"query Long {` + long + `}"}`, "Long"},
		{`{"query":"query Long { ` + long + `}"}`, "Long"},
		{`{"extensions":{"persistedQuery":{"version":1,"sha256Hash":"ec2e"}}}`, "ec2e"},
		{`{"id":"f00d","variables":{}}`, "f00d"},
		{`{"jsonrpc":"2.0","id":7,"params":[{"method":"no"}],"method":"eth_getLogs"}`, "eth_getLogs"},
		{` [{"id":"a","method":"sum"},{"method":"other"}]`, "batch%3Asum"},
		{`{"method":"a&(session)=1"}`, "a%26%28session%29%3D1"},
		{`{"method":"` + strings.Repeat("m", 500) + `"}`, strings.Repeat("m", maxOperation)},
		{`{"params":"` + long + `","method":"late"}`, ""},
		{`{"query":"red shoes"}`, ""}, {`{"query":{"match":{}}}`, ""}, {`{"id":"7","name":"x"}`, ""},
		{`{"method":`, ""}, {`{"query" "id" "id"`, ""}, {`[]`, ""}, {`"method"`, ""}, {"\xff\x00", ""},
	} {
		if got := features("Application/JSON; charset=utf-8", c[0]); got != c[1] {
			t.Errorf("%.80s: got %q, want %q", c[0], got, c[1])
		}
	}
	if got := features("application/graphql", "query Raw {a}"); got != "Raw" {
		t.Errorf("got %q", got)
	}
	for _, other := range []string{"", "text/plain", "application/json-seq"} {
		if got := features(other, `{"method":"m"}`); got != "" {
			t.Errorf("%q: got %q", other, got)
		}
	}
}

func TestOneClientIsOneVisitor(t *testing.T) {
	visitors := map[pathclass.Visitor]string{}
	for _, c := range []struct{ who, peer, forwarded, agent string }{
		{"a", "192.0.2.1:1", "", "x"}, {"a", "192.0.2.1:2", "", "x"},
		{"a", "10.0.0.1:1", "192.0.2.1, 10.9.9.9", "x"}, {"a", "10.0.0.2:1", "192.0.2.1:3", "x"},
		{"b", "192.0.2.1:1", "", "y"}, {"c", "10.0.0.1:1", "192.0.2.2", "x"},
		{"d", "[2001:db8::1]:1", "", "x"}, {"d", "10.0.0.1:1", "2001:db8::1", "x"}, {"e", "10.0.0.1:1", "2001:db8::2", "x"},
	} {
		r := httptest.NewRequestWithContext(t.Context(), "GET", "/", nil)
		r.RemoteAddr, r.Header["User-Agent"] = c.peer, []string{c.agent}
		if c.forwarded != "" {
			r.Header.Set("X-Forwarded-For", c.forwarded)
		}
		visitors[visitorOf(r)] += c.who
	}
	if got := slices.Sorted(maps.Values(visitors)); !slices.Equal(got, []string{"aaaa", "b", "c", "dd", "e"}) {
		t.Errorf("the visitors are %q", got)
	}
}
