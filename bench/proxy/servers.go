package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/testport"
)

// A lab is where one measurement keeps its files.
type lab struct {
	dir, waggle string
	only        *regexp.Regexp
}

// A server is a program to run. In its command and its file, ADDR stands for its
// address, UPSTREAM for its upstream's, DIR for the lab and FILE for the file.
type server struct {
	name    string
	command []string // none for no proxy at all
	file    string
}

func (l lab) chosen(servers ...server) []server {
	return slices.DeleteFunc(servers, func(s server) bool { return !l.only.MatchString(s.name) })
}

func (l lab) waggleProxy(name string, flags ...string) server {
	return server{name: name, command: append([]string{l.waggle, "proxy", "--to", "UPSTREAM", "--listen", "ADDR"}, flags...)}
}

func nginx(workers, http string) server {
	return server{"nginx", []string{"nginx", "-e", "stderr", "-p", "DIR", "-c", "FILE"}, `
daemon off; pid FILE.pid; worker_processes ` + workers + `; worker_rlimit_nofile 20000;
events { worker_connections 16000; }
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
` + http + "}"}
}

var nginxProxy = nginx("auto", `
	upstream app { server UPSTREAM; keepalive 512; keepalive_requests 100000000; }
	server {
		listen ADDR backlog=4096 reuseport;
		location / {
			proxy_pass http://app; proxy_http_version 1.1; proxy_buffer_size 32k; proxy_buffers 8 32k;
			proxy_set_header Connection ""; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-For $remote_addr;
		}
	}`)

func haproxy(name, rules, limit string) server {
	return server{name, []string{"haproxy", "-db", "-f", "FILE"}, `
global
	maxconn 9000
	tune.bufsize 32768
defaults
	mode http
	timeout connect 10s
	timeout client 2m
	timeout server 2m
	timeout queue 2m
listen app
	bind ADDR
	option forwardfor
	http-reuse always
` + rules + "\n\tserver app UPSTREAM " + limit + "\n"}
}

// start runs s on a free loopback port, and waits until it accepts connections.
func (l lab) start(ctx context.Context, s server, upstream string) (addr string, stop func(), _ error) {
	if s.command == nil {
		return upstream, func() {}, nil
	}
	free, err := testport.Reserve(ctx)
	if err != nil {
		return "", nil, err
	}
	addr = free.String()
	file := filepath.Join(l.dir, addr)
	fill := strings.NewReplacer("ADDR", addr, "UPSTREAM", upstream, "DIR", l.dir, "FILE", file).Replace
	if err := os.WriteFile(file, []byte(fill(s.file)), 0o600); err != nil {
		return "", nil, err
	}
	process := exec.CommandContext(context.WithoutCancel(ctx), s.command[0])
	for _, arg := range s.command[1:] {
		process.Args = append(process.Args, fill(arg))
	}
	var complaints strings.Builder
	process.Stderr = &complaints
	if err := process.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		defer time.AfterFunc(5*time.Second, func() { _ = process.Process.Kill() }).Stop()
		_ = process.Process.Signal(syscall.SIGTERM) // so that it takes its workers with it
		_ = process.Wait()                          // its status is the signal
	}
	for range 250 {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr); err == nil {
			return addr, stop, conn.Close()
		}
		time.Sleep(20 * time.Millisecond)
	}
	stop()
	return "", nil, errors.Join(fmt.Errorf("%s did not start: %w", s.name, err), errors.New(complaints.String()))
}

// bufferSize is that of Waggle's largest buffers.
const bufferSize = 128 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte  { return b.pool.Get().(*[bufferSize]byte)[:] }
func (b *buffers) Put(p []byte) { b.pool.Put((*[bufferSize]byte)(p)) }

// reverseProxy is the standard library's proxy at its best: pooled buffers,
// enough idle connections, as little garbage collection as Waggle, and no timeouts to keep.
func reverseProxy(ctx context.Context, addr, upstream string) error {
	defer serving.CollectLess()()
	to := &url.URL{Scheme: "http", Host: upstream}
	web := &http.Server{Addr: addr, Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(to)
			r.SetXForwarded()
			r.Out.Host = r.In.Host
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new([bufferSize]byte) }}},
	}}
	context.AfterFunc(ctx, func() { web.Close() })
	return web.ListenAndServe()
}
