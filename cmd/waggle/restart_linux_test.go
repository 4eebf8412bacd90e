package main

import (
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
	"syscall"
	"testing"
	"time"
)

func echoServer(t *testing.T) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client checks what comes back
		time.Sleep(2 * time.Millisecond)
		_, _ = w.Write(body)
	}))
	t.Cleanup(s.Close)
	return s.URL
}

// traffic is 16 clients that send one POST after another. Half of them keep their connections.
type traffic struct {
	t        *testing.T
	answered atomic.Int64
	slowest  time.Duration
}

func underLoad(t *testing.T, addr string, disturb func(*traffic)) {
	var (
		load    = &traffic{t: t}
		over    atomic.Bool
		clients sync.WaitGroup
		mu      sync.Mutex
	)
	for i := range 16 {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
		clients.Go(func() {
			defer client.CloseIdleConnections()
			for !over.Load() && !t.Failed() {
				began := time.Now()
				if got := ask(t, client, http.MethodPost, "http://"+addr, "order"); got != "200 order" {
					t.Errorf("after %d answers: %s", load.answered.Load(), got)
				}
				load.answered.Add(1)
				mu.Lock()
				load.slowest = max(load.slowest, time.Since(began))
				mu.Unlock()
			}
		})
	}
	defer func() {
		over.Store(true)
		clients.Wait()
		t.Logf("%d requests, of which the slowest took %v", load.answered.Load(), load.slowest.Round(time.Millisecond))
	}()
	load.await(100)
	disturb(load)
	load.await(100)
}

func (load *traffic) await(answers int64) {
	load.t.Helper()
	want := load.answered.Load() + answers
	eventually(load.t, "more answers", func() bool { return load.answered.Load() >= want || load.t.Failed() })
}

func TestNoRequestFailsInAHundredReloads(t *testing.T) {
	addr, file := freeAddress(t), filepath.Join(t.TempDir(), "waggle.yaml")
	upstreams := []string{echoServer(t), echoServer(t), echoServer(t)}
	write := func(n int) {
		writeText(file, fmt.Sprintf("to: [%s, %s]\nlimit: %d\nlevel: %d\nshadow: %t\nhealth_path: %s\nroutes: {/: {limit: %d}}",
			upstreams[n%3], upstreams[n/3%3], 4+n%7, n%4, n%5 == 0, []string{"", "/up"}[n%2], 2+n%11))
	}
	write(0)
	p := launch(t, waggleProcess(t, "proxy --listen "+addr+" --config "+file))
	p.awaitWords("proxying", 1)
	underLoad(t, addr, func(load *traffic) {
		for n := 1; n <= 100; n++ {
			write(n)
			p.signal(syscall.SIGHUP)
			p.awaitWords("INFO msg=reloaded", n)
			load.await(16)
		}
	})
}

func TestNoRequestFailsInARestartOnSystemdsSocket(t *testing.T) {
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	socket := must(l.(*net.TCPListener).File())
	l.Close()
	defer socket.Close()
	manager := must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "n")}))
	defer manager.Close()
	wantState := func(want string) {
		must(0, manager.SetReadDeadline(time.Now().Add(time.Minute)))
		state := make([]byte, 100)
		if got := string(state[:must(manager.Read(state))]); !strings.HasPrefix(got, want) {
			t.Errorf("systemd was told %q, want %q", got, want)
		}
	}
	upstream := echoServer(t)
	start := func() *process {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `LISTEN_PID=$$ exec "$0" proxy --limit 4 --to `+upstream, os.Args[0])
		cmd.Env = append(os.Environ(), beWaggle+"=1", "LISTEN_FDS=1", "NOTIFY_SOCKET="+manager.LocalAddr().String())
		cmd.ExtraFiles = []*os.File{socket}
		defer wantState("READY=1")
		return launch(t, cmd)
	}
	old := start()
	underLoad(t, l.Addr().String(), func(*traffic) {
		old.signal(syscall.SIGHUP)
		wantState("RELOADING=1\nMONOTONIC_USEC=")
		wantState("READY=1")
		old.signal(syscall.SIGTERM)
		wantState("STOPPING=1")
		must(0, old.Wait())
		start()
	})
}

func TestNoRequestFailsAsASecondCopyTakesOverThePort(t *testing.T) {
	addr, file := freeAddress(t), filepath.Join(t.TempDir(), "waggle.yaml")
	line := fmt.Sprintf("proxy --limit 4 --to %s --listen %s --admin %s --config %s", echoServer(t), addr, freeAddress(t), file)
	writeText(file, "")
	old := launch(t, waggleProcess(t, line))
	old.awaitWords("/metrics", 1)
	writeText(file, "reuse_port: true")
	old.signal(syscall.SIGHUP)
	old.awaitWords("INFO msg=reloaded", 1)
	underLoad(t, addr, func(load *traffic) {
		launch(t, waggleProcess(t, line)).awaitWords("/metrics", 1)
		load.await(100)
		old.signal(syscall.SIGTERM)
		must(0, old.Wait())
	})
}

func TestRequestsAreServedThroughTheGraceWhileReadyzFails(t *testing.T) {
	addr, admin, upstream := freeAddress(t), freeAddress(t), echoServer(t)
	file := filepath.Join(t.TempDir(), "waggle.yaml")
	writeText(file, "")
	p := launch(t, waggleProcess(t, fmt.Sprintf("proxy --to %s --listen %s --grace 1h --config %s", upstream, addr, file)))
	p.awaitWords("proxying", 1)
	writeText(file, "admin: "+admin)
	p.signal(syscall.SIGHUP)
	eventually(t, "ready", func() bool { return get(t, "http://"+admin+"/readyz") == "200 ok\n" })
	p.signal(syscall.SIGTERM)
	p.awaitWords("stopping", 1)
	if ready, served := get(t, "http://"+admin+"/readyz"), get(t, "http://"+addr); ready != "503 draining\n" || served != "200 " {
		t.Errorf("/readyz gave %q, and a request %q", ready, served)
	}
	for _, series := range []string{`responses_total{code="200",upstream="%s"} 1`, `upstream_up{upstream="%s"} 1`, `upstream_in_flight{upstream="%s"} 0`} {
		series = "\nwaggle_proxy_" + fmt.Sprintf(series, upstream) + "\n"
		eventually(t, series, func() bool { return strings.Contains(get(t, "http://"+admin+"/metrics"), series) })
	}
}

func TestTheProxyOutlivesTheReaderOfItsLog(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(0, err)
	defer writer.Close()
	reader.Close()
	addr := freeAddress(t)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `exec "$0" "$@" >&3`, os.Args[0], "proxy", "--access-log", "-", "--listen", addr, "--to", echoServer(t))
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), beWaggle+"=1"), []*os.File{writer}
	p := launch(t, cmd)
	p.awaitWords("proxying", 1)
	for range 2 {
		if got := get(t, "http://"+addr); got != "200 " {
			t.Fatalf("got %q", got)
		}
	}
	p.awaitWords("the access log is losing lines", 1)
}
