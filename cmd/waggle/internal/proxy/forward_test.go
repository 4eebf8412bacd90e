package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/spool"
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

func showRequest(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "<%s %s %s>\n", r.Method, r.Host, r.RequestURI)
	_ = r.Header.WriteSubset(w, map[string]bool{requestIDHeader: true, requestStartHeader: true})
}

func TestApplicationSeesTheSameRequest(t *testing.T) {
	f := start(t, Config{}, app(t, showRequest))
	for _, target := range []string{
		"/", "/a%2Fb/%7euser", "/a|b/{c}/ü", "//twice//", "/a/../b/./", "/q?a=1;b=%zz&&c", "/bare?", "/x;jsessionid=1",
	} {
		wantIn(t, f.raw("GET %s HTTP/1.0\r\nHost: Shop.example:81\r\n\r\n", target), "<GET Shop.example:81 "+target+">")
	}
	got := f.raw("GET http://shop.example/whole?x HTTP/1.0\r\nConnection: X-Hop\r\nX-Hop: 1\r\nPriority: u=1\r\n\r\n")
	wantIn(t, got, "<GET shop.example /whole?x>", "Priority: u=1")
	for _, added := range []string{"X-Hop", "User-Agent", "Accept-Encoding", "Waggle"} {
		if strings.Contains(got, added) {
			t.Errorf("%s is in %q", added, got)
		}
	}
	wantIn(t, f.raw("CONNECT shop.example:443 HTTP/1.0\r\n\r\n"), "405")
}

func TestClientSeesTheSameResponse(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		f := start(Config{}, app(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.Header()["Content-Type"], w.Header()["Set-Cookie"] = nil, []string{"a=1", "b=2"}
			w.Header().Set("Trailer", "Digest")
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprint(w, "<html>")
			w.Header().Set("Digest", "sum")
		}))
		res := f.begin("/")
		defer res.Body.Close()
		body := must(io.ReadAll(res.Body))
		got := fmt.Sprintln(res.StatusCode, res.Header["Content-Type"], res.Header["Set-Cookie"], string(body), res.Trailer)
		wantIn(t, got, "418 [] [a=1 b=2] <html> map[Digest:[sum]]")
		f.do("HEAD", "/", nil).want(t, 418, "")
	})
}

func TestForwardedHeaders(t *testing.T) {
	const request = "GET / HTTP/1.0\r\nHost: inner\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Host: outer\r\n" +
		"X-Forwarded-Proto: https\r\nX-Forwarded-Port: 443\r\nX-Real-IP: 192.0.2.1\r\nForwarded: for=192.0.2.1\r\n" +
		"X_Forwarded_For: forged\r\nWaggle-Target-Ms: 1\r\n\r\n"
	upstream := app(t, showRequest)
	_, stranger, _ := strings.Cut(start(t, Config{}, upstream).raw(request), ">\n")
	if want := "X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: inner\r\nX-Forwarded-Proto: http\r\n"; stranger != want {
		t.Errorf("from a stranger the upstream got %q, want %q", stranger, want)
	}
	_, balancer, _ := strings.Cut(start(t, Config{TrustForwarded: loopback}, upstream).raw(request), ">\n")
	if want := "Forwarded: for=192.0.2.1\r\nX-Forwarded-For: 192.0.2.1, 127.0.0.1\r\nX-Forwarded-Host: outer\r\n" +
		"X-Forwarded-Port: 443\r\nX-Forwarded-Proto: https\r\nX-Real-Ip: 192.0.2.1\r\n"; balancer != want {
		t.Errorf("from a load balancer the upstream got %q, want %q", balancer, want)
	}
}

func TestWhatRemainsOfTheTimesIsPassedOn(t *testing.T) {
	c := limit(1)
	c.TrustTargets = loopback
	f := start(t, c, app(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Waggle-Target-Ms"), " ", r.Header.Get("X-Envoy-Expected-Rq-Timeout-Ms"))
	}))
	holder := f.occupy()
	if a := f.get("/", "X-Envoy-Expected-Rq-Timeout-Ms", "5"); a.status != 503 || a.header.Get("Retry-After") != "1" {
		t.Errorf("past its deadline a request got %+v", a)
	}
	conn := f.dial("GET / HTTP/1.0\r\nWaggle-Target-Ms: 30000\r\nX-Envoy-Expected-Rq-Timeout-Ms: 60000\r\n\r\n")
	f.awaitWaiting(1)
	time.Sleep(20 * time.Millisecond)
	holder.Leave()
	_, body, _ := strings.Cut(string(must(io.ReadAll(conn))), "\r\n\r\n")
	var target, timeout float64
	must(fmt.Sscan(body, &target, &timeout))
	if target > 29_980 || target < 20_000 || timeout > 59_981 || timeout < 50_000 {
		t.Errorf("after a wait of 20 ms the upstream got %q", body)
	}
}

func TestBodiesArriveWhole(t *testing.T) {
	upstream := app(t, func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		w.Header().Set("Length", strconv.FormatInt(r.ContentLength, 10))
		_, _ = w.Write(body)
	})
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		roomy, cramped := limit(1), limit(1)
		cramped.bounds.spool = 100_000
		for _, f := range []front{start(roomy, upstream), start(cramped, upstream)} {
			for _, size := range []int{0, 1, 3 * spool.Memory} {
				want := numbered(size)
				f.do("POST", "/", strings.NewReader(want), "Expect", "100-continue").want(t, 200, want)
				a := f.do("PUT", "/", io.MultiReader(strings.NewReader(want))) // of unknown length
				a.want(t, 200, want)
				if got := a.header.Get("Length"); int64(size) < f.bounds.spool && got != strconv.Itoa(len(want)) {
					t.Errorf("%d bytes came with the length %s", len(want), got)
				}
			}
		}
	})
}

func TestBodyArrivesWithNoTemporaryDirectory(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	f := start(t, Config{}, app(t, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) }))
	want := numbered(2 * spool.Memory)
	f.do("POST", "/", strings.NewReader(want)).want(t, 200, want)
}

func TestSlowAndOversizedClients(t *testing.T) {
	c := limit(1)
	c.MaxBody, c.bounds.header, c.bounds.stall = 1000, 500*time.Millisecond, 500*time.Millisecond
	f := start(t, c, app(t, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") }))
	const post = "POST / HTTP/1.1\r\nHost: h\r\n"
	long := strings.Repeat("x", 1001)
	for request, want := range map[string]string{
		post + "Content-Length: 1001\r\n\r\n":                                       "413",
		post + "Transfer-Encoding: chunked\r\n\r\n3e9\r\n" + long + "\r\n0\r\n\r\n": "413",
		post + "Transfer-Encoding: chunked\r\n\r\nnonsense\r\n":                     "400",
		post + "Content-Length: 10\r\n\r\nhalf":                                     "408",
		post + "Cookie: " + strings.Repeat(long, 80) + "\r\n\r\n":                   "431",
	} {
		if line, err := bufio.NewReader(f.dial("%s", request)).ReadString('\n'); !strings.Contains(line, want) {
			t.Errorf("%.60q got %q, %v, want %s", request, line, err, want)
		}
	}
	if _, err := io.ReadAll(f.dial(post)); err != nil {
		t.Errorf("a header that never ends kept its connection: %v", err)
	}
}

func TestTimeoutsSpareClientsThatOnlyWait(t *testing.T) {
	upstream := app(t, func(w http.ResponseWriter, _ *http.Request) {
		for range 2 {
			time.Sleep(150 * time.Millisecond)
			fmt.Fprint(w, strings.Repeat("x", 2*buffered))
			w.(http.Flusher).Flush()
		}
	})
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		t.Parallel()
		c := limit(1)
		c.bounds.stall = 100 * time.Millisecond
		f := start(c, upstream)
		for range 2 { // on one connection
			f.do("POST", "/", strings.NewReader("order")).want(t, 200, strings.Repeat("x", 4*buffered))
		}
	})
}

func TestClientThatTakesNothingIsDropped(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		c := limit(1)
		c.bounds.stall, c.bounds.spool = 50*time.Millisecond, 0
		dropped := make(chan struct{})
		f := start(c, app(t, func(w http.ResponseWriter, _ *http.Request) {
			defer close(dropped)
			for chunk, err := make([]byte, chunkSize), error(nil); err == nil; {
				_, err = w.Write(chunk)
			}
		}))
		f.client.Timeout = 0
		defer f.begin("/").Body.Close()
		select {
		case <-dropped:
		case <-time.After(patience):
			t.Error("the upstream is still sending")
		}
	})
}
