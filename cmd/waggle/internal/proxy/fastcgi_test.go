package proxy

import (
	"errors"
	"net"
	"path/filepath"
	"testing"

	"github.com/waggle/waggle"
)

func TestNotReadyWhileTheUpstreamSpeaksFastCGI(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	l := must(new(net.ListenConfig).Listen(t.Context(), "unix", path))
	defer l.Close()
	go func() {
		for request := make([]byte, 4096); ; {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			if n, _ := conn.Read(request); n > 1 && request[1] == fcgiGetValues {
				_, _ = conn.Write([]byte{fcgiVersion, fcgiGetValuesResult, 0, 0, 0, 0, 0, 0}) // the proxy may have left
			}
			conn.Close()
		}
	}()
	f := start(t, Config{}, "unix:"+path)
	f.get("/").want(t, 502, "Bad Gateway\n")
	f.await("unready", func(waggle.Stats) bool { return errors.Is(f.Ready(t.Context()), errFastCGI) })
	l.Close()
	unixApp(t, path, "a")
	f.await("ready, with no request to show it", func(waggle.Stats) bool { return f.Ready(t.Context()) == nil })
}
