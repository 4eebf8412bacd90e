package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func wantNotIn(t *testing.T, got string, unwanted ...string) {
	t.Helper()
	for _, u := range unwanted {
		if strings.Contains(strings.ToLower(got), strings.ToLower(u)) {
			t.Errorf("%q is in %.600q", u, got)
		}
	}
}

func showTrailerToo(w http.ResponseWriter, r *http.Request) {
	must(io.Copy(io.Discard, r.Body))
	showRequest(w, r)
	_ = r.Trailer.Write(w)
}

const ambiguousRequest = "POST / HTTP/1.1\r\nHost: h\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n" +
	"SCRIPT_NAME: /public\r\nApi.Key: 1\r\nX_Tenant: other\r\nX.Forwarded.For: forged\r\nWaggle_Target_Ms: 1\r\nX-Tenant: mine\r\n\r\n" +
	"1\r\nx\r\n0\r\nLate_Name: 1\r\nX-Forwarded-Host: forged\r\nSum: 1\r\n\r\n"

func TestAmbiguousHeadersAreDropped(t *testing.T) {
	upstream := app(t, showTrailerToo)
	got := start(t, Config{TrustForwarded: loopback}, upstream).raw(ambiguousRequest)
	wantIn(t, got, "X-Tenant: mine", "Sum: 1")
	wantNotIn(t, got, "_", "Api.Key", "forged")

	// The rules may name such a header themselves.
	got = start(t, Config{Rules: writeFile(t, "tenant_header: X_Tenant")}, upstream).raw(ambiguousRequest)
	wantIn(t, got, "X_tenant: other")
}

func TestEscapesAreNeverUndone(t *testing.T) {
	c := limit(1)
	c.Rules, c.AccessLog = writeFile(t, "routes: {/poll/: {bypass: true}}"), writeFile(t, "")
	f := start(t, c, app(t, showRequest))
	for target, want := range map[string]string{
		"//files/%2e%2e%2fx/é":        "//files/%2e%2e%2fx/%C3%A9",
		"http://h/files/%2e%2e%2fx/é": "/files/%2e%2e%2fx/é",
		"http://h//a%2Fb|?q=é":        "//a%2Fb%7C?q=é",
		"http://h?q":                  "/?q",
		"/poll%2Fé":                   "/poll%2Fé",
	} {
		wantIn(t, f.raw("GET %s HTTP/1.0\r\nHost: h\r\n\r\n", target), "<GET h "+want+">")
	}
	f.awaitFinished(5) // so none was taken for the bypassed route
	wantIn(t, f.raw("OPTIONS * HTTP/1.0\r\n\r\n"), "200 OK")
	f.awaitFinished(6)
	wantIn(t, f.raw("GET mailto:x HTTP/1.0\r\n\r\n"), "400")
}

func TestUpgradeMayOfferSeveralProtocols(t *testing.T) {
	url, _ := rawApp(t, func(c net.Conn, r *http.Request) {
		fmt.Fprintf(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: a\r\n\r\n<%s>", r.Header.Get("Upgrade"))
		c.Close()
	})
	f := start(t, Config{}, url)
	for _, offer := range []string{"foo, websocket", "foo\r\nUpgrade: websocket", "h2c, foo, TLS/1.2, websocket"} {
		conn := f.dial("GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", offer)
		wantIn(t, string(must(io.ReadAll(conn))), "HTTP/1.1 101", "Sec-WebSocket-Accept: a", "<foo, websocket>")
		conn.Close()
	}
}

func TestUpgradeReachesAnUpstreamThatPrefersHTTP2(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, r.Header["Upgrade"])
	}))
	upstream.EnableHTTP2 = true
	upstream.StartTLS()
	t.Cleanup(upstream.Close)
	cert, _ := pemFiles(t, upstream)
	f := start(t, Config{UpstreamCA: cert}, upstream.URL)
	f.get("/").want(t, 200, "HTTP/2.0[]")
	f.get("/", "Connection", "Upgrade", "Upgrade", "SPDY/3.1").want(t, 200, "HTTP/1.1[SPDY/3.1]")
}

func TestWebSocketHeadersKeepTheirSpelling(t *testing.T) {
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer l.Close()
	start(t, Config{}, l.Addr().String()).dial("GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: k\r\n\r\n")
	conn, text := must(l.Accept()), make([]byte, 4096)
	defer conn.Close()
	wantIn(t, string(text[:must(conn.Read(text))]), "Sec-WebSocket-Key: k")
}

func TestResponseHeadersAreNeitherLostNorAdded(t *testing.T) {
	url, _ := rawApp(t, func(c net.Conn, r *http.Request) {
		fmt.Fprint(c, map[string]string{
			"/426":    "HTTP/1.1 426 Upgrade Required\r\nConnection: Upgrade\r\nUpgrade: websocket",
			"/hop":    "HTTP/1.1 103 Early Hints\r\nConnection: close, X-Early\r\nX-Early: 1\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close, X-Hop\r\nX-Hop: 1",
			"/pragma": "HTTP/1.1 200 OK\r\nPragma: no-cache",
			"/both":   "HTTP/1.1 200 OK\r\nPragma: no-cache\r\nCache-Control: no-cache",
		}[r.URL.Path], "\r\nContent-Length: 0\r\n\r\n")
	})
	f := start(t, Config{}, url)
	get := func(path string) string {
		return f.raw("GET %s HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n", path)
	}
	wantIn(t, get("/426"), "Upgrade: websocket")
	wantNotIn(t, get("/hop"), "X-Hop", "X-Early")
	wantNotIn(t, get("/pragma"), "Cache-Control")
	wantIn(t, get("/both"), "Cache-Control: no-cache")
}

func TestUnderscoresMayBeKeptButNotAsAliases(t *testing.T) {
	c := Config{Underscores: true, TrustForwarded: loopback, Rules: writeFile(t, "tenant_header: X-Tenant")}
	got := start(t, c, app(t, showTrailerToo)).raw(ambiguousRequest)
	wantIn(t, got, "Script_name: /public", "Api.key: 1", "Late_name: 1", "X-Tenant: mine")
	wantNotIn(t, got, "other", "forged", "Waggle")
}
