package fileserver

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"
)

// getHTTP10 returns the response to an HTTP/1.0 request. That version has no chunks,
// so only Content-Length tells a client that a body was cut short.
func (s site) getHTTP10(t *testing.T, target, headers string) (length int64, body io.Reader) {
	t.Helper()
	c := s.dial(t, "GET "+target+" HTTP/1.0\r\n"+headers+"\r\n")
	resp, err := http.ReadResponse(bufio.NewReader(c), nil) //nolint:bodyclose // dial closes the connection
	must(t, err)
	return resp.ContentLength, resp.Body
}

var rangeHeaders = []string{"", "Range: bytes=1-\r\n", "Range: bytes=0-0,5-\r\n"}

func TestEveryResponseToHTTP10StatesItsLength(t *testing.T) {
	files := map[string]string{"cached": noise(50_000), "streamed": noise(maxCachedFile + 1)}
	for i := range 500 {
		files[fmt.Sprint("listed/", i)] = ""
	}
	s := start(t, Config{Dir: write(t, t.TempDir(), files), Listings: true})
	for _, target := range []string{"/cached", "/streamed", "/listed/", "/listed", "/missing"} {
		for _, headers := range rangeHeaders {
			length, body := s.getHTTP10(t, target, headers)
			if n, err := io.Copy(io.Discard, body); err != nil || n != length {
				t.Errorf("%s with %q: got %d bytes, %v, and a length of %d", target, headers, n, err, length)
			}
		}
	}
}

func TestAnHTTP10ClientSeesThatADownloadWasCutShort(t *testing.T) {
	stop := func(_ *testing.T, s site, _ string) { _ = s.stop() }
	for cause, tt := range map[string]struct {
		config Config
		cut    func(t *testing.T, s site, file string)
	}{
		"the file shrinks":   {Config{}, func(t *testing.T, _ site, file string) { must(t, os.Truncate(file, hugeSize/2)) }},
		"the drain runs out": {Config{Drain: 10 * time.Millisecond}, stop},
		"the client stalls":  {Config{timeouts: timeouts{time.Minute, time.Minute, shortTimeouts.stall}}, stop},
	} {
		t.Run(cause, func(t *testing.T) {
			for _, headers := range rangeHeaders {
				tt.config.Dir = write(t, t.TempDir(), map[string]string{"huge": ""})
				must(t, os.Truncate(tt.config.Dir+"/huge", hugeSize))
				s := start(t, tt.config)
				_, body := s.getHTTP10(t, "/huge", headers)
				tt.cut(t, s, tt.config.Dir+"/huge")
				if n, err := io.Copy(io.Discard, body); err == nil || os.IsTimeout(err) {
					t.Errorf("with %q: got %d bytes and %v, want a broken body", headers, n, err)
				}
			}
		})
	}
}
