package fileserver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/testport"
)

func TestListenNamesTheCause(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"file": ""})
	busy := start(t, Config{Dir: dir}).addr
	for want, c := range map[string]Config{
		`/nowhere": no such file or directory`:                  {Dir: dir + "/nowhere", Addr: ":0"},
		`/file": not a directory`:                               {Dir: dir + "/file", Addr: ":0"},
		`cannot serve "": the name is empty`:                    {Addr: ":0"},
		"cannot listen on " + busy + ": address already in use": {Dir: dir, Addr: busy},
		"missing port in address":                               {Dir: dir, Addr: "127.0.0.1"},
		"invalid port":                                          {Dir: dir, Addr: "99999"},
		"a cache of 64 bytes is too small":                      {Dir: dir, Addr: ":0", CacheSize: 64},
	} {
		if _, err := Listen(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// hugeSize is more than the kernel's socket buffers hold.
const hugeSize = 64 << 20

// startHuge serves /huge, and begins to download it.
func startHuge(t *testing.T, c Config) (site, io.Reader) {
	c.Dir = write(t, t.TempDir(), map[string]string{"huge": "", "a": "a"})
	must(t, os.Truncate(c.Dir+"/huge", hugeSize))
	s := start(t, c)
	resp, err := http.ReadResponse(bufio.NewReader(s.dial(t, request("/huge"))), nil) //nolint:bodyclose // dial closes the connection
	must(t, err)
	return s, resp.Body
}

func TestLargeFilesStream(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, body := startHuge(t, Config{})
	n, err := io.Copy(io.Discard, body)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || n != hugeSize || allocated > hugeSize/16 {
		t.Errorf("got %d bytes, %v, and allocated %d", n, err, allocated)
	}
}

func TestStopFinishesResponses(t *testing.T) {
	addr, err := testport.Reserve(t.Context()) // as the test listens there again
	must(t, err)
	s, body := startHuge(t, Config{Addr: addr.String()})
	spare := s.dial(t, "")
	s.wantBody(t, "/a", "a") // so spare has been accepted
	stopped := make(chan error, 1)
	go func() { stopped <- s.stop() }()

	must(t, spare.SetDeadline(time.Now().Add(4*time.Second))) // net/http alone takes 5
	if _, err := io.ReadAll(spare); err != nil {
		t.Errorf("an unused connection: %v", err)
	}
	if n, err := io.Copy(io.Discard, body); err != nil || n != hugeSize {
		t.Errorf("got %d bytes, %v", n, err)
	}
	must(t, <-stopped)
	if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", s.addr); err != nil {
		t.Errorf("the address is not free: %v", err)
	} else {
		l.Close()
	}
}

func TestStopGivesUpAfterDrain(t *testing.T) {
	s, body := startHuge(t, Config{Drain: 10 * time.Millisecond})
	if err := s.stop(); err == nil || !strings.Contains(err.Error(), "unfinished after 10ms") {
		t.Errorf("got %v", err)
	}
	if _, err := io.Copy(io.Discard, body); err == nil {
		t.Error("the download was not cut off")
	}
}

var shortTimeouts = timeouts{request: 200 * time.Millisecond, idle: 200 * time.Millisecond, stall: 200 * time.Millisecond}

func TestSilentClientsAreDropped(t *testing.T) {
	s := start(t, Config{Dir: t.TempDir(), timeouts: shortTimeouts})
	var conns []net.Conn
	for _, sent := range []string{"", "GET / HT", request("/"), "GET / HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n"} {
		conns = append(conns, s.dial(t, sent))
	}
	for i, c := range conns {
		if _, err := io.ReadAll(c); err != nil {
			t.Errorf("client %d: %v", i, err)
		}
	}
}

func TestStalledDownloadsAreDropped(t *testing.T) {
	s, body := startHuge(t, Config{timeouts: shortTimeouts})
	must(t, s.stop()) // it waits for the response, which only the timeout can end
	if _, err := io.Copy(io.Discard, body); err == nil {
		t.Error("the download was not cut off")
	}
}

// A slowReader takes 64 KiB in 20 ms, until a time.
type slowReader struct {
	io.Reader
	until time.Time
}

func (r slowReader) Read(p []byte) (int, error) {
	if time.Now().Before(r.until) {
		p = p[:min(len(p), 64<<10)]
		time.Sleep(time.Duration(len(p)) * 20 * time.Millisecond / (64 << 10))
	}
	return r.Reader.Read(p)
}

// Sockets keep real time, so this cannot run under synctest.
func TestSlowDownloadsOutlastEveryTimeout(t *testing.T) {
	const timeout = 500 * time.Millisecond
	files := map[string]string{"streamed": noise(16 << 20), "cached": noise(maxCachedFile)}
	s := start(t, Config{Dir: write(t, t.TempDir(), files), timeouts: timeouts{timeout, timeout, timeout}})
	var clients sync.WaitGroup
	for name, want := range files {
		count := (16 << 20) / len(want)
		c := s.dial(t, strings.Repeat(request("/"+name), count))
		responses := bufio.NewReaderSize(slowReader{c, time.Now().Add(3 * timeout)}, 64<<10)
		clients.Go(func() {
			for range count {
				resp, err := http.ReadResponse(responses, nil)
				if err != nil {
					t.Errorf("%s: %v", name, err)
					return
				}
				got, err := io.ReadAll(resp.Body)
				resp.Body.Close()
				if err != nil || string(got) != want {
					t.Errorf("%s: wrong after %d bytes: %v", name, len(got), err)
					return
				}
			}
		})
	}
	clients.Wait()
}

func TestClientsThatLeaveFailNoOthers(t *testing.T) {
	files := map[string]string{}
	for i := range 50 {
		files[strings.Repeat("a", i+1)] = noise(maxCachedFile - i)
	}
	s := start(t, Config{Dir: write(t, t.TempDir(), files), CacheSize: minCacheSize})
	for name, body := range files {
		for range 3 {
			c := s.dial(t, request("/"+name))
			must(t, c.SetLinger(0))
			c.Close()
		}
		s.wantBody(t, "/"+name, body)
	}
	must(t, s.stop())
}
