package proxy

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// unixApp starts an upstream that answers with its name and the request's body.
func unixApp(t *testing.T, path, name string) {
	s := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s%s", name, must(io.ReadAll(r.Body)))
	})}
	l := must(new(net.ListenConfig).Listen(t.Context(), "unix", path))
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { s.Close() })
}

func TestDeadUpstreamIsAvoidedAndTriedAgain(t *testing.T) {
	a, b := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	c := limit(1)
	c.bounds.backoff = 5 * time.Millisecond
	f := start(t, c, "unix:"+a, "unix://"+b)
	f.get("/").want(t, 502, "Bad Gateway\n")
	unixApp(t, a, "a")
	for range 20 {
		f.do("POST", "/", strings.NewReader("!")).want(t, 200, "a!")
	}
	if tries := f.upstream(1).Failures; tries == 0 || tries >= 10 {
		t.Errorf("the dead upstream was tried %d times in 21", tries)
	}
	unixApp(t, b, "b")
	f.await("using both", func(waggle.Stats) bool { return f.get("/").body == "b" })
	if turns := f.get("/").body + f.get("/").body; turns != "ab" && turns != "ba" {
		t.Errorf("two live upstreams answered %q", turns)
	}
}

func TestLeastBusyUpstreamIsChosen(t *testing.T) {
	held, release := make(chan string), make(chan struct{})
	named := func(name string) string {
		return app(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hold" {
				held <- name
				<-release
			}
			fmt.Fprint(w, name)
		})
	}
	f := start(t, Config{}, named("a"), named("b"))
	holder := f.background("GET", "/hold", nil)
	busy := <-held
	for range 10 {
		if f.get("/").body == busy {
			t.Error("the busy upstream got a request")
		}
	}
	close(release)
	<-holder
}

func TestRequestWithAnEffectIsNeverRepeated(t *testing.T) {
	var effects atomic.Int32
	crash := func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/order" {
			effects.Add(1)
			panic(http.ErrAbortHandler)
		}
	}
	for _, c := range []struct{ method, body, header string }{
		{"POST", "order", "Accept"}, {"POST", "", "Accept"}, {"PUT", "order", "Accept"}, {"DELETE", "", "Accept"},
		{"POST", "", "Idempotency-Key"}, {"POST", "order", "X-Idempotency-Key"},
	} {
		f := start(t, Config{}, app(t, crash), app(t, crash))
		for range 2 { // a Transport repeats only on a connection that it has used before
			f.get("/").want(t, 200, "")
		}
		f.do(c.method, "/order", strings.NewReader(c.body), c.header, "1").want(t, 502, "Bad Gateway\n")
		if n := effects.Swap(0); n != 1 {
			t.Errorf("%+v had %d effects", c, n)
		}
	}
}

func TestGetThatCrashesIsSentOnlyTwice(t *testing.T) {
	const connections = 5
	var crashes atomic.Int32
	var together sync.WaitGroup
	together.Add(connections)
	f := start(t, Config{}, app(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			crashes.Add(1)
			panic(http.ErrAbortHandler)
		}
		together.Done()
		together.Wait()
	}))
	var clients sync.WaitGroup
	for range connections {
		clients.Go(func() { f.get("/") })
	}
	clients.Wait()
	f.get("/crash").want(t, 502, "Bad Gateway\n")
	if n := crashes.Load(); n != 2 {
		t.Errorf("it was sent %d times", n)
	}
}

func TestFrozenUpstreamIsAvoided(t *testing.T) {
	c := limit(1)
	c.Timeout, c.bounds.backoff = 200*time.Millisecond, time.Hour
	f := start(t, c, app(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), app(t, ok))
	for range 2 * strikesToFail {
		f.get("/") // half of these time out
	}
	for range 4 {
		f.get("/").want(t, 200, "ok")
	}
}

// TestVictim is the process that TestUpstreamKilledInMidResponse kills.
func TestVictim(t *testing.T) {
	path := os.Getenv("WAGGLE_VICTIM")
	if path == "" {
		return
	}
	l := must(new(net.ListenConfig).Listen(t.Context(), "unix", path))
	fmt.Println("listening")
	t.Error(http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/sized" {
			w.Header().Set("Content-Length", "1000000")
		}
		_, _ = w.Write(make([]byte, 100_000))
		<-r.Context().Done()
	})))
}

func TestUpstreamKilledInMidResponse(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		victim, spare := filepath.Join(t.TempDir(), "v"), filepath.Join(t.TempDir(), "s")
		process := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestVictim$", "-test.timeout=30s")
		process.Env = append(os.Environ(), "WAGGLE_VICTIM="+victim)
		out := must(process.StdoutPipe())
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		must(bufio.NewReader(out).ReadString('\n'))

		f := start(limit(2), "unix:"+victim, "unix:"+spare)
		sized, chunked := f.begin("/sized"), f.begin("/chunked")
		defer sized.Body.Close()
		defer chunked.Body.Close()
		unixApp(t, spare, "spare")
		_ = process.Process.Kill()
		_ = process.Wait()
		for _, body := range []io.Reader{sized.Body, chunked.Body} {
			if _, err := io.ReadAll(body); err == nil {
				t.Error("half a response passed for a whole one")
			}
		}
		f.awaitFinished(2)
		for range 4 {
			f.do("POST", "/", strings.NewReader("!")).want(t, 200, "spare!")
		}
	})
}

// pemFiles writes out the certificate and key of s.
func pemFiles(t *testing.T, s *httptest.Server) (cert, key string) {
	encode := func(kind string, der []byte) string {
		return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return encode("CERTIFICATE", s.Certificate().Raw), encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)))
}

// testTLS returns a certificate for loopback: as files, and as a setting for both clients and servers.
func testTLS(t *testing.T) (cert, key string, config *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	cert, key = pemFiles(t, s)
	return cert, key, &tls.Config{Certificates: s.TLS.Certificates, RootCAs: must(readRoots(cert)), ServerName: "127.0.0.1"}
}

func TestTLSOnBothSides(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/socket" {
			streams(new(atomic.Int32))(w, r)
			return
		}
		fmt.Fprint(w, r.Proto, " ", r.Header.Get("X-Forwarded-Proto"))
	}))
	upstream.EnableHTTP2, upstream.Config.ErrorLog = true, quiet
	upstream.StartTLS()
	defer upstream.Close()
	cert, key := pemFiles(t, upstream)

	f := start(t, Config{Cert: cert, Key: key, UpstreamCA: cert}, upstream.URL)
	f.client.Transport = upstream.Client().Transport
	res := f.begin("/")
	defer res.Body.Close()
	wantIn(t, res.Proto+", "+string(must(io.ReadAll(res.Body))), "HTTP/2.0, HTTP/2.0 https")
	f.socket().Close()

	must(0, os.WriteFile(key, []byte("half written"), 0o600))
	wantIn(t, fmt.Sprint(f.Reload(t.Context())), "cannot use the certificate")
	f.client.CloseIdleConnections()
	f.get("/").want(t, 200, "HTTP/2.0 https")

	start(t, Config{}, upstream.URL).get("/").want(t, 502, "Bad Gateway\n") // an unknown authority
}

func TestUpstreamForms(t *testing.T) {
	for name, want := range map[string]string{
		"8000": "http 127.0.0.1:8000", "app:8000": "http app:8000", "HTTP://app/": "http app:80", "https://app": "https app:443",
		"h2c://[::1]:9": "http [::1]:9", "unix:app.sock": "http app.sock", "unix:///run/app.sock": "http /run/app.sock",
		"http://app/api": "no path", "http://app?x": "no path", "http://app:99999": "not a port",
		"ftp://app": "want http", "": "want http", "unix:": "want http", "http://user:pass@app": "want http", "fcgi://app": "FastCGI",
	} {
		u, err := parseEndpoint(name)
		if got := fmt.Sprintln(u.scheme, u.address, err); !strings.Contains(got, want) {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
	for name, self := range map[string]string{"localhost:8080": "0.0.0.0:8080", "unix:/run/a": "unix:///run/a"} {
		_, err := parseSources([]string{name}, addrOf(self))
		wantIn(t, fmt.Sprint(err), "own address")
	}
}
