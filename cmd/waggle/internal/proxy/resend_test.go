package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/waggle/waggle"
)

func TestPostAfterALullGetsANewConnection(t *testing.T) {
	t.Parallel()
	var lastUse sync.Map
	url, _ := rawApp(t, func(c net.Conn, _ *http.Request) {
		// The request crosses the closing of the idle connection.
		if last, ok := lastUse.Swap(c, time.Now()); ok && time.Since(last.(time.Time)) > 1500*time.Millisecond {
			c.Close()
		}
		fmt.Fprint(c, okResponse)
	})
	f := start(t, Config{}, url)
	f.get("/").want(t, 200, "ok")
	time.Sleep(1600 * time.Millisecond)
	f.do("POST", "/", strings.NewReader("order")).want(t, 200, "ok")
}

// resettingApp starts an HTTP/2 upstream that resets its first stream with code,
// and answers the others with status. It returns its URL, and a count of the streams.
func resettingApp(t *testing.T, code http2.ErrCode, status string) (string, *atomic.Int32) {
	var streams atomic.Int32
	url := listen(t, "tcp", func(c net.Conn) {
		_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		frames := http2.NewFramer(c, c)
		_ = frames.WriteSettings()
		for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
			if _, ok := frame.(*http2.HeadersFrame); !ok {
				continue
			}
			if id := frame.Header().StreamID; streams.Add(1) == 1 {
				_ = frames.WriteRSTStream(id, code)
			} else {
				var block bytes.Buffer
				_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: status})
				_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
			}
		}
	})
	return "h2c://" + url.String(), &streams
}

func TestHTTP2RequestIsResentOnlyIfItWasRefused(t *testing.T) {
	for code, want := range map[http2.ErrCode]string{
		http2.ErrCodeRefusedStream: "204 2", http2.ErrCodeProtocol: "502 1", http2.ErrCodeInternal: "502 1",
	} {
		for _, body := range []string{"", "order"} {
			url, streams := resettingApp(t, code, "204")
			status := start(t, Config{}, url).do("POST", "/", strings.NewReader(body)).status
			if got := fmt.Sprint(status, streams.Load()); got != want {
				t.Errorf("%v with the body %q: the status and the sends are %s, want %s", code, body, got, want)
			}
		}
	}
}

func TestLoginBelongsToOneClient(t *testing.T) {
	for _, scheme := range []string{"NTLM", "negotiate"} {
		var users sync.Map
		var open atomic.Int32
		upstream := func() *httptest.Server {
			s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, user, ok := strings.Cut(r.Header.Get("Authorization"), " "); ok {
					users.Store(r.RemoteAddr, user)
					open.Add(1)
				}
				user, _ := users.Load(r.RemoteAddr)
				fmt.Fprint(w, user)
			}))
			s.Config.ConnState = func(c net.Conn, state http.ConnState) {
				if _, known := users.Load(c.RemoteAddr().String()); known && state == http.StateClosed {
					users.Delete(c.RemoteAddr().String())
					open.Add(-1)
				}
			}
			t.Cleanup(s.Close)
			return s
		}
		plain, secure := upstream(), upstream()
		plain.Start()
		secure.StartTLS()
		cert, _ := pemFiles(t, secure)
		ann := start(t, Config{UpstreamCA: cert}, plain.URL, secure.URL)
		other := func(http2 bool) front {
			f, protocols := ann, new(http.Protocols)
			protocols.SetHTTP1(!http2)
			protocols.SetUnencryptedHTTP2(http2)
			f.client = &http.Client{Transport: &http.Transport{Protocols: protocols}}
			t.Cleanup(f.client.CloseIdleConnections)
			return f
		}
		stranger, balancer := other(false), other(true)

		ann.get("/", "Authorization", scheme+" ann").want(t, 200, "ann")
		balancer.get("/", "Authorization", scheme+" bob").want(t, 200, "bob")
		for range 3 {
			stranger.get("/").want(t, 200, "<nil>")
			balancer.get("/").want(t, 200, "<nil>")
			ann.get("/").want(t, 200, "ann")
		}
		ann.client.CloseIdleConnections()
		ann.await("logged out", func(waggle.Stats) bool { return open.Load() == 0 })
	}
}

func TestHTTP2StatusMustHaveThreeDigits(t *testing.T) {
	for _, status := range []string{"42", "-1", "1000"} {
		url, _ := resettingApp(t, http2.ErrCodeRefusedStream, status)
		f := start(t, Config{}, url)
		f.get("/").want(t, 502, "Bad Gateway\n")
		f.await("counted", func(waggle.Stats) bool { return f.upstream(0).Responses[502] == 1 })
	}
}
