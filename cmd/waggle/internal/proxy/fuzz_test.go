package proxy

import (
	"bufio"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/wire"
)

func FuzzRules(f *testing.F) {
	for _, text := range []string{sampleRules, "shadow: on\n---\n", "routes: {/{a}/x: , /x/{b}: }", "routes:\n  ? [a]\n  : {weight: .inf}", "routes: {~: {}}", "0\n\r0"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		rs, faults := parseRules(text)
		for _, fault := range faults {
			if fault == "" || strings.Contains(fault, " proxy.") && !strings.Contains(string(text), "proxy.") {
				t.Errorf("a fault reads %q", fault)
			}
		}
		if faults != nil {
			return
		}
		for _, route := range rs.listed {
			if route.Within < 0 || !(route.Weight >= 0) || !httpwork.IsPattern(route.Pattern) {
				t.Errorf("it accepted %+v", route)
			}
		}
		rs.routes.Match(httptest.NewRequestWithContext(t.Context(), "GET", "/search", nil))
	})
}

// FuzzRequestHeaders checks that whatever a stranger sends reaches the upstream
// as one request for the same thing, with none of the stranger's claims.
func FuzzRequestHeaders(f *testing.F) {
	f.Add("GET /a%2Fb?c HTTP/1.1\r\nHost: h\r\nConnection: X-Forwarded-For, Upgrade\r\nUpgrade: websocket\r\nTe: trailers\r\n\r\n")
	f.Add("POST //a HTTP/1.0\r\nX_Real_IP: 1\r\nForwarded: a\r\nWaggle-Target-Ms: 1\r\nGrpc-Timeout: 5S\r\nIdempotency-Key: 1\r\n\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		in, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil || in.Method == http.MethodConnect || !strings.HasPrefix(in.RequestURI, "/") {
			return
		}
		if timeout := grpcTimeout(in.Header); timeout < 0 || timeout > wire.Horizon {
			t.Errorf("its timeout is %v", timeout)
		}
		in.RemoteAddr = "192.0.2.1:1"
		server := &Server{log: slog.New(slog.DiscardHandler)}
		x := &exchange{server: server, settings: &settings{rules: new(rules)}, request: in, work: t.Context()}
		x.path = keepEscapes(in.URL)
		x.rewrite()
		x.body = &x.upload
		out := (&attempt{Context: t.Context(), x: x}).request(&upstream{endpoint: endpoint{scheme: "http", authority: "app"}})
		var sent strings.Builder
		if out.Write(&sent) != nil {
			return // the client gets 502
		}
		rest := bufio.NewReader(strings.NewReader(sent.String()))
		got, err := http.ReadRequest(rest)
		if err != nil || rest.Buffered() > 0 || got.Method != in.Method || got.RequestURI != upstreamTarget(in.RequestURI) {
			t.Fatalf("it became %q: %v", &sent, err)
		}
		for name, values := range got.Header {
			ours := name == requestStartHeader || name == "X-Forwarded-Host" || name == "X-Forwarded-Proto" || name == "X-Forwarded-For" && values[0] == "192.0.2.1"
			if describesClient(name) && (!ours || len(values) > 1) || isAmbiguous(name) || name == wire.TargetHeader || name == httpwork.TimeoutHeader {
				t.Errorf("%s: %q got through", name, values)
			}
		}
	})
}
