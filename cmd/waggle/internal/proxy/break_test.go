package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

// halves sends half a body of unknown length, and then ends as the path says.
func halves(proceed <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		select {
		case <-proceed:
		case <-r.Context().Done():
		}
		if r.URL.Path != "/whole" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, " and half")
	}
}

func TestHTTP10ClientSeesABreak(t *testing.T) {
	cert, key, trust := testTLS(t)
	for _, secure := range []bool{false, true} {
		for _, path := range []string{"/whole", "/broken", "/silent", "/stopped"} {
			t.Run(fmt.Sprintf("tls=%v%s", secure, path), func(t *testing.T) {
				c, proceed := limit(1), make(chan struct{})
				c.Drain = time.Millisecond
				if secure {
					c.Cert, c.Key = cert, key
				}
				if path == "/silent" {
					c.Timeout = 300 * time.Millisecond
				}
				f := start(t, c, app(t, halves(proceed)))
				conn := f.dial("")
				if secure {
					conn = tls.Client(conn, trust)
				}
				fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", path)
				res, err := http.ReadResponse(bufio.NewReader(conn), nil)
				must(0, err)
				defer res.Body.Close()
				if path == "/stopped" {
					_ = f.stop() // the drain runs out
				}
				if path != "/silent" {
					close(proceed)
				}
				body, err := io.ReadAll(res.Body)
				if whole := path == "/whole"; whole != (err == nil) || whole && string(body) != "half and half" || os.IsTimeout(err) {
					t.Errorf("got %q, %v", body, err)
				}
			})
		}
	}
}

func TestNginxCachesNoHalfResponse(t *testing.T) {
	if _, err := exec.LookPath("nginx"); err != nil && os.Getenv("CI") == "" {
		t.Skip("nginx is not installed")
	}
	var calls atomic.Int32
	f := start(t, Config{}, app(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		if calls.Add(1) == 1 {
			time.Sleep(50 * time.Millisecond) // so that nginx has begun to pass it on
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, " and half")
	}))
	dir := t.TempDir()
	socket := filepath.Join(dir, "s")
	config := writeFile(t, strings.NewReplacer("DIR", dir, "PROXY", f.URL()).Replace(`
		daemon off; master_process off; pid DIR/pid; events {}
		http {
			access_log off; proxy_cache_path DIR/cache keys_zone=pages:1m;
			client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
			server { listen unix:DIR/s; location / { proxy_pass PROXY; proxy_cache pages; } }
		}`))
	nginx := exec.CommandContext(t.Context(), "nginx", "-e", "stderr", "-p", dir, "-c", config)
	must(0, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() }) // its status is the signal
	get := func() (string, error) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: h\r\n\r\n")
		res, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return "", err
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		return string(body), err
	}
	f.await("asked by nginx", func(waggle.Stats) bool {
		if body, err := get(); err == nil && body == "half" {
			t.Error("nginx passed on half a response as a whole one")
		}
		return calls.Load() > 0
	})
	for range 2 {
		if body, err := get(); body != "half and half" || calls.Load() != 2 {
			t.Errorf("got %q, %v after %d calls", body, err, calls.Load())
		}
	}
}

func TestEventStreamOfAPostDrains(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(Config, ...string) front) {
		proceed := make(chan struct{})
		f := start(Config{}, app(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			halves(proceed)(w, r)
		}))
		post, get := must(f.open(t.Context(), "POST", "/whole", strings.NewReader("prompt"))), f.begin("/whole") //nolint:bodyclose // just below
		defer post.Body.Close()
		defer get.Body.Close()
		stopped := make(chan error, 1)
		go func() { stopped <- f.stop() }()
		if body, err := io.ReadAll(get.Body); err == nil {
			t.Errorf("the stream of a GET ended as if %q were all", body)
		}
		close(proceed)
		if body, err := io.ReadAll(post.Body); string(body) != "half and half" || err != nil {
			t.Errorf("the stream of a POST was %q, %v", body, err)
		}
		must(0, <-stopped)
	})
}

func TestTunnelPassesOnAReset(t *testing.T) {
	url, _ := rawApp(t, func(c net.Conn, _ *http.Request) {
		fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		must(io.CopyN(c, c, int64(len("ping\n"))))
		must(c.Read(make([]byte, 1)))
		must(0, c.(*net.TCPConn).SetLinger(0))
		c.Close()
	})
	socket := start(t, Config{}, url).socket()
	defer socket.Close()
	fmt.Fprint(socket.(io.Writer), "!")
	if _, err := io.ReadAll(socket); err == nil {
		t.Error("a broken tunnel ended well")
	}
}

func TestTrailerOfASizedResponseReachesHTTP1(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "2")
		w.Header().Set("Trailer", "Digest")
		fmt.Fprint(w, "ok")
		w.Header().Set("Digest", "sum")
	}))
	upstream.Config.Protocols = new(http.Protocols)
	upstream.Config.Protocols.SetUnencryptedHTTP2(true)
	upstream.Start()
	t.Cleanup(upstream.Close)
	res := start(t, Config{}, "h2c://"+upstream.Listener.Addr().String()).begin("/")
	defer res.Body.Close()
	wantIn(t, fmt.Sprint(string(must(io.ReadAll(res.Body))), res.Trailer), "okmap[Digest:[sum]]")
}
