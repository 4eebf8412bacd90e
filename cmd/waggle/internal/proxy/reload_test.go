package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/testport"
)

func TestEveryFlagCanBeInTheFile(t *testing.T) {
	cert, key, _ := testTLS(t)
	values := map[string]string{
		"to": "unix:a,b:1", "listen": "81", "reuse-port": "true", "limit": "9", "level": "3", "max-wait": "2s", "shadow": "true",
		"health-path": "a.example/up?x", "health-interval": "1s", "admin": "82", "log-level": "warn", "server-timing": "true", "access-log": "-",
		"trust-forwarded": "10.0.0.0/8", "trust-targets": "::1", "underscores-in-headers": "true", "tls-cert": cert, "tls-key": key,
		"upstream-ca": cert, "upstream-name": "app", "max-body": "1 MB", "timeout": "1m", "grace": "5s", "drain": "9s",
	}
	var (
		byFlags Config
		file    strings.Builder
		flags   pflag.FlagSet
	)
	byFlags.AddFlags(&flags)
	flags.VisitAll(func(f *pflag.Flag) {
		if must(0, f.Value.Set(values[f.Name])); f.Value.String() == f.DefValue {
			t.Errorf("--%s is still %q", f.Name, f.DefValue)
		}
		fmt.Fprintf(&file, "%s: %q\n", strings.ReplaceAll(f.Name, "-", "_"), values[f.Name])
	})
	byFlags.Rules = writeFile(t, strings.ReplaceAll(file.String(), `"true"`, "true"))
	byFile := must(readSettings(Config{Rules: byFlags.Rules, Upstreams: []string{"overridden"}, Timeout: time.Hour})).Config
	if got, want := fmt.Sprintf("%+v", byFile), fmt.Sprintf("%+v", byFlags); got != want {
		t.Errorf("the file gives\n%s, and the flags\n%s", got, want)
	}
	var printed strings.Builder
	must(0, PrintRules(&printed, Config{Rules: byFlags.Rules}))
	wantIn(t, printed.String(), "\nto: unix:a b:1\n", "\ntimeout: 1m0s\n")
}

func TestReloadChangesUpstreamsAndLimits(t *testing.T) {
	release := make(chan struct{})
	a := app(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			<-release
		}
		fmt.Fprint(w, "a")
	})
	f := start(t, showing(Config{Rules: writeFile(t, "limit: 1")}, "GET /"), a)
	f.get("/").want(t, 200, "a")
	f.awaitFinished(1)
	held := f.background("GET", "/held", nil)
	f.await("sent", func(waggle.Stats) bool { return f.upstream(0).InFlight == 1 })
	waiter := f.background("GET", "/", nil)
	f.awaitWaiting(1)

	must(0, f.reload("limit: 1\nto: [%s, %[1]s]", a))
	if all, _ := f.Upstreams(); len(all) != 1 || all[0].InFlight != 1 || f.samples("GET /") != 1 {
		t.Errorf("the same upstream is now %+v, and the gate %+v", all, f.Stats())
	}
	must(0, f.reload("limit: 2\nto: %s", named(t, "b")))
	(<-waiter).want(t, 200, "b")
	close(release)
	(<-held).want(t, 200, "a")
	must(0, f.reload("level: 3")) // the rest goes back to the flags
	if f.get("/").want(t, 200, "a"); f.Stats().Level != 3 {
		t.Errorf("the gate is %+v", f.Stats())
	}
}

func TestBadReloadChangesNothing(t *testing.T) {
	taken := strings.TrimPrefix(named(t, "b"), "http://")
	f := start(t, Config{Rules: writeFile(t, "limit: 7")}, named(t, "a"))
	url := f.URL()
	for text, want := range map[string]string{
		"listen: " + taken:                        "address already in use",
		"listen: 1\ntls_cert: no\ntls_key: where": "cannot use the certificate",
		"upstream_ca: nowhere":                    "cannot read nowhere",
		"level: 2":                                "above --limit",
	} {
		wantIn(t, fmt.Sprint(f.reload("limit: 1\nto: %s\n%s", named(t, "c"), text)), want)
		if f.get("/").want(t, 200, "a"); f.Stats().Limit != 7 || f.URL() != url {
			t.Errorf("after %q it is at %s, with %+v", text, f.URL(), f.Stats())
		}
	}
	wantIn(t, fmt.Sprint(f.reload("to: []")), "waggle.yaml: the proxy needs an upstream")
	wantIn(t, fmt.Sprint(f.reload("to: unix//run/app.sock")), "unix:PATH") // as Caddy writes it
	wantIn(t, fmt.Sprint(f.reload("to: %s", url)), "own address")
}

func TestReloadMovesTheAddressAndStartsTLS(t *testing.T) {
	cert, key, config := testTLS(t)
	old, next := must(testport.Reserve(t.Context())), must(testport.Reserve(t.Context()))
	f := start(t, Config{Rules: writeFile(t, "listen: "+old.String())}, app(t, ok))
	kept := f.dial("GET / HTTP/1.1\r\nHost: h\r\n\r\n")
	must(kept.Read(make([]byte, 1)))

	must(0, f.reload("listen: %s\ntls_cert: %s\ntls_key: %s", next, cert, key))
	f.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: config.RootCAs}, DisableKeepAlives: true}
	if f.get("/").want(t, 200, "ok"); f.URL() != "https://"+next.String() {
		t.Errorf("it is at %s", f.URL())
	}
	fmt.Fprint(kept, "GET / HTTP/1.0\r\n\r\n")
	wantIn(t, string(must(io.ReadAll(kept))), "HTTP/1.0 200")
	must(0, f.reload("listen: %s", old)) // which shows that it was given up
	f.get("/").want(t, 200, "ok")
}

func TestReloadKeepsAnAddressThatIsWrittenAnotherWay(t *testing.T) {
	addr := must(testport.Reserve(t.Context()))
	f := start(t, Config{Rules: writeFile(t, "listen: "+addr.String())}, app(t, ok))
	for _, form := range []string{"listen: %d", "listen: ':%d'", "listen: localhost:%d"} {
		must(0, f.reload(form, addr.Port))
		f.client.CloseIdleConnections()
		f.get("/").want(t, 200, "ok")
	}
	dir := t.TempDir()
	for _, form := range []string{"listen: unix:%s/s", "listen: unix://%s/s", "listen: unix:%s/./s"} {
		must(0, f.reload(form, dir))
		wantIn(t, f.raw("GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"), "200 OK")
	}
}

func TestReloadKeepsAnUpstreamThatIsWrittenAnotherWay(t *testing.T) {
	url := app(t, ok)
	f := start(t, Config{Rules: writeFile(t, "")}, url)
	f.get("/").want(t, 200, "ok")
	f.await("counted", func(waggle.Stats) bool { return f.upstream(0).Responses[200] == 1 })
	must(0, f.reload("to: [%s, %s/]", url[strings.LastIndexByte(url, ':')+1:], url))
	if all, _ := f.Upstreams(); len(all) != 1 || all[0].Name != url || all[0].Responses[200] != 1 {
		t.Errorf("the upstreams are %+v", all)
	}
}

func TestListeningOnAUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	stale := must(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
	stale.SetUnlinkOnClose(false)
	stale.Close()
	c := Config{Rules: writeFile(t, "listen: unix:"+path), TrustForwarded: loopback}
	f := start(t, c, app(t, showRequest))
	wantIn(t, f.raw("GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n"), "200 OK", "For: 192.0.2.1, 127.0.0.1\r\n")
	wantIn(t, f.raw("GET / HTTP/1.0\r\n\r\n"), " 505 ", "proxy_http_version 1.1")

	c.Upstreams = []string{"1"}
	_, err := Listen(t.Context(), c)
	wantIn(t, fmt.Sprint(err), "address already in use")
	must(0, f.stop())
	if _, err := os.Stat(path); err == nil {
		t.Error("the socket was left behind")
	}
}

func TestRouteHasItsOwnLimitAndLongestWait(t *testing.T) {
	release := make(chan struct{})
	const rules = "max_wait: %v\nroutes: {/reports/: {limit: %d, max_wait: 1h}, /search: {max_wait: 1ms}}"
	f := start(t, Config{Rules: writeFile(t, fmt.Sprintf(rules, time.Hour, 1))}, app(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			<-release
		}
	}))
	var reports []<-chan answer
	for _, method := range []string{"GET", "POST", "PUT"} {
		reports = append(reports, f.background(method, "/reports/"+method, nil))
	}
	f.awaitWaiting(2)
	f.get("/").want(t, 200, "")
	must(0, f.reload(rules, time.Hour, 2))
	f.awaitWaiting(1)

	must(0, f.reload("limit: 2\n"+rules, time.Hour, 2))
	f.get("/search").want(t, 503, "The server is overloaded. Try again later.\n")
	must(0, f.reload("limit: 2\n"+rules, time.Millisecond, 2))
	f.get("/").want(t, 503, "The server is overloaded. Try again later.\n")
	close(release)
	for _, report := range reports {
		(<-report).want(t, 200, "")
	}
	if refused := f.Stats().Refused; refused.WaitedTooLong != 2 {
		t.Errorf("the refusals are %+v", refused)
	}
}

func TestUpstreamsCertificateMayHaveAnotherName(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName) }))
	upstream.Config.ErrorLog = quiet
	upstream.StartTLS()
	defer upstream.Close()
	cert, _ := pemFiles(t, upstream)
	f := start(t, Config{UpstreamCA: cert, Rules: writeFile(t, "upstream_name: other.test")}, upstream.URL)
	f.get("/").want(t, 502, "Bad Gateway\n")
	must(0, f.reload("upstream_name: example.com"))
	f.get("/").want(t, 200, "example.com")
}
