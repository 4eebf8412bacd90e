package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// listen starts a server that calls serve with each connection, and then closes it.
func listen(t *testing.T, network string, serve func(net.Conn)) net.Addr {
	address := "127.0.0.1:0"
	if network == "unix" {
		address = filepath.Join(t.TempDir(), "s")
	}
	l := must(new(net.ListenConfig).Listen(t.Context(), network, address))
	var conns sync.WaitGroup
	conns.Go(func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			conns.Go(func() {
				defer c.Close()
				serve(c)
			})
		}
	})
	t.Cleanup(func() {
		l.Close()
		conns.Wait()
	})
	return l.Addr()
}

// rawApp starts an upstream that calls answer once it has each request's header.
// It returns its URL, and a count of its connections.
func rawApp(t *testing.T, answer func(c net.Conn, r *http.Request)) (string, *atomic.Int32) {
	var accepted atomic.Int32
	addr := listen(t, "tcp", func(c net.Conn) {
		accepted.Add(1)
		in := bufio.NewReader(c)
		for r, err := http.ReadRequest(in); err == nil; r, err = http.ReadRequest(in) {
			answer(c, r)
			r.Body.Close()
		}
	})
	return "http://" + addr.String(), &accepted
}

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func TestOneConnectionCarriesEveryKindOfMessage(t *testing.T) {
	url, accepted := rawApp(t, func(c net.Conn, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		fmt.Fprint(c, map[string]string{
			"/":        okResponse,
			"/head":    "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
			"/head2":   "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
			"/same":    "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
			"/same2":   "HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n",
			"/old":     "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok",
			"/none":    "HTTP/1.1 204 No Content\r\n\r\n",
			"/chunked": "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nSum: 1\r\n\r\n",
		}[r.URL.Path])
	})
	f := start(t, Config{}, url)
	f.do("HEAD", "/head", nil).want(t, 200, "")
	f.do("HEAD", "/head2", nil).want(t, 200, "")
	f.get("/same").want(t, 304, "")
	f.get("/same2").want(t, 304, "")
	f.get("/old").want(t, 200, "ok")
	f.get("/none").want(t, 204, "")
	res := f.begin("/chunked")
	defer res.Body.Close()
	wantIn(t, fmt.Sprint(string(must(io.ReadAll(res.Body))), res.Trailer), "okmap[Sum:[1]]")
	if got := f.raw("GET /chunked HTTP/1.0\r\n\r\n"); !strings.HasPrefix(got, "HTTP/1.0 200") {
		t.Errorf("an HTTP/1.0 client got %q", got)
	}
	for _, size := range []int{1, 8 << 10} {
		f.do("POST", "/", strings.NewReader(strings.Repeat("x", size))).want(t, 200, "ok")
	}
	if n := accepted.Load(); n != 1 {
		t.Errorf("it took %d connections", n)
	}
}

func TestSpoiledConnectionIsNotUsedAgain(t *testing.T) {
	const stray = "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"
	for name, spoil := range map[string]func(net.Conn){
		"closed while idle": func(c net.Conn) { fmt.Fprint(c, okResponse); _ = c.(halfCloser).CloseWrite() },
		"sent too much":     func(c net.Conn) { fmt.Fprint(c, okResponse+stray) },
	} {
		t.Run(name, func(t *testing.T) {
			dropped := make(chan struct{}, 2)
			url, _ := rawApp(t, func(c net.Conn, _ *http.Request) {
				spoil(c)
				if n, _ := io.Copy(io.Discard, c); n > 0 {
					t.Error("a request came on the spoiled connection")
				}
				dropped <- struct{}{}
			})
			f := start(t, Config{}, url)
			for range 2 {
				f.do("POST", "/", nil).want(t, 200, "ok")
				<-dropped
			}
		})
	}
}

// A waiting request can be given a connection before the Transport has seen what is left on it.
func TestStrayResponseReachesNoClient(t *testing.T) {
	url, _ := rawApp(t, func(c net.Conn, _ *http.Request) {
		fmt.Fprint(c, okResponse+"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray")
	})
	f := start(t, Config{}, url)
	var clients sync.WaitGroup
	for range 16 {
		clients.Go(func() {
			for range 40 {
				if a := f.get("/"); a.body != "ok" && a.status != 502 {
					t.Errorf("got %+v", a)
				}
			}
		})
	}
	clients.Wait()
}

func TestUpstreamMayAnswerBeforeItHasTheBody(t *testing.T) {
	url, _ := rawApp(t, func(c net.Conn, r *http.Request) {
		if r.URL.Path == "/echo" {
			fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", r.ContentLength)
			_, _ = io.Copy(c, r.Body)
			return
		}
		fmt.Fprint(c, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		c.Close()
	})
	f, body := start(t, Config{}, url), numbered(8<<20) // more than sockets hold
	f.do("POST", "/", strings.NewReader(body)).want(t, 413, "no")
	f.do("POST", "/echo", strings.NewReader(body)).want(t, 200, body)
}

func TestBadResponsesAreBadGateways(t *testing.T) {
	for name, response := range map[string]string{
		"not HTTP":         "SSH-2.0\r\n",
		"low status":       "HTTP/1.1 042 Odd\r\n\r\n",
		"two lengths":      "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok",
		"negative length":  "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
		"unknown coding":   "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
		"unasked switch":   "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
		"oversized header": "HTTP/1.1 200 OK\r\nCookie: " + strings.Repeat("x", maxResponseHeader),
	} {
		t.Run(name, func(t *testing.T) {
			url, _ := rawApp(t, func(c net.Conn, _ *http.Request) { fmt.Fprint(c, response) })
			start(t, Config{}, url).get("/", "Connection", "Upgrade", "Upgrade", "h2c").want(t, 502, "Bad Gateway\n")
		})
	}
}

func TestConnectionIsNotKeptAgainstTheUpstreamsWord(t *testing.T) {
	for _, opening := range []string{"HTTP/1.0 200 OK", "HTTP/1.1 200 OK\r\nConnection: Close"} {
		url, accepted := rawApp(t, func(c net.Conn, _ *http.Request) { fmt.Fprint(c, opening, "\r\nContent-Length: 2\r\n\r\nok") })
		f := start(t, Config{}, url)
		f.get("/").want(t, 200, "ok")
		f.get("/").want(t, 200, "ok")
		if n := accepted.Load(); n != 2 {
			t.Errorf("two of %q took %d connections", opening, n)
		}
	}
}

func TestInformationalResponseIsNotSilence(t *testing.T) {
	const timeout = 500 * time.Millisecond
	url, _ := rawApp(t, func(c net.Conn, _ *http.Request) {
		for range 12 {
			fmt.Fprint(c, "HTTP/1.1 102 Processing\r\n\r\n")
			time.Sleep(timeout / 10)
		}
		fmt.Fprint(c, okResponse)
	})
	start(t, Config{Timeout: timeout}, url).get("/").want(t, 200, "ok")
}

func TestTunnelPassesEarlyBytesAndHalfCloses(t *testing.T) {
	url, _ := rawApp(t, func(c net.Conn, _ *http.Request) {
		fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: Echo\r\n\r\nhello ")
		fmt.Fprintf(c, "%s bye", must(io.ReadAll(c)))
	})
	f := start(t, Config{}, url)
	conn := f.dial("GET / HTTP/1.1\r\nHost: h\r\nConnection: keep-alive, Upgrade\r\nUpgrade: echo\r\n\r\n")
	f.awaitFinished(1)
	fmt.Fprint(conn, "you")
	must(0, conn.(halfCloser).CloseWrite())
	wantIn(t, string(must(io.ReadAll(conn))), "HTTP/1.1 101", "Upgrade: Echo\r\n\r\nhello you bye")
	f.await("uncounted", func(waggle.Stats) bool { return f.connections.open.Load() == 0 })
}

func TestBreakInMidBodyMarksTheUpstream(t *testing.T) {
	for name, half := range map[string]string{
		"sized":   "Content-Length: 10\r\n\r\nhalf",
		"chunked": "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
		"garbled": "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\nzz\r\n",
		"trailer": "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n0\r\nSum",
		"events":  "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			broken, accepted := rawApp(t, func(c net.Conn, _ *http.Request) {
				fmt.Fprint(c, "HTTP/1.1 200 OK\r\n"+half)
				c.Close()
			})
			c := limit(1)
			c.bounds.backoff = time.Hour
			f := start(t, c, broken, app(t, ok))
			for range 20 {
				f.do("POST", "/", nil)
			}
			if n := accepted.Load(); n != strikesToFail {
				t.Errorf("the broken upstream got %d requests in 20", n)
			}
		})
	}
}

func TestClientThatLeavesMarksNoUpstream(t *testing.T) {
	var open atomic.Int32
	c := limit(1)
	c.bounds.stream = time.Millisecond
	f := start(t, c, app(t, streams(&open)))
	f.begin("/events").Body.Close()
	f.begin("/watch").Body.Close()
	f.await("closed", func(waggle.Stats) bool { return open.Load() == 0 && f.connections.open.Load() == 0 })
	if f.upstream(0).Failures > 0 {
		t.Error("the upstream got the blame")
	}
}
