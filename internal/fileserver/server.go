// Package fileserver serves a directory over HTTP, as staged computation.
//
// Each request calls the cache stage, which is partitioned by name. On a miss
// that spawns a child in the disk stage, and resumes with what the child read.
// It holds its key meanwhile, so other requests for the file wait for that one read.
package fileserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/waggle/waggle/stage"
)

// Defaults for a [Config].
const (
	DefaultAddr      = "127.0.0.1:8080"
	DefaultCacheSize = 256 << 20
	DefaultDrain     = 30 * time.Second
)

const (
	minCacheSize   = 4 * maxCachedFile
	maxHeaderBytes = 64 << 10
)

// Config sets up a [Server]. Only Dir is needed.
type Config struct {
	Dir       string
	Addr      string        // with no host, loopback
	CacheSize int64         // in bytes
	Dotfiles  bool          // serve names that begin with a dot
	Listings  bool          // list directories that have no index page
	Drain     time.Duration // how long a stopping server waits for its responses
	Log       *log.Logger   // for faults of the server's own; by default, standard error

	timeouts timeouts // tests shorten them
}

// timeouts free what slow clients hold. None limits a response that is moving.
type timeouts struct {
	request time.Duration // to send a whole request
	idle    time.Duration // between requests
	stall   time.Duration // without taking any of a response
}

// A Server serves one directory at one address.
type Server struct {
	config   Config
	disk     disk
	listener *net.TCPListener
}

// Listen checks c and takes its address. Call [Server.Serve] next.
func Listen(ctx context.Context, c Config) (*Server, error) {
	c.CacheSize = cmp.Or(c.CacheSize, DefaultCacheSize)
	c.Drain = cmp.Or(c.Drain, DefaultDrain)
	c.Log = cmp.Or(c.Log, log.Default())
	c.timeouts = cmp.Or(c.timeouts, timeouts{request: 30 * time.Second, idle: 2 * time.Minute, stall: time.Minute})
	if c.CacheSize < minCacheSize {
		return nil, fmt.Errorf("a cache of %d bytes is too small: the least is %s", c.CacheSize, humanize.IBytes(minCacheSize))
	}
	root, err := openRoot(c.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot serve %q: %w", c.Dir, cause(err))
	}
	addr := withHost(cmp.Or(c.Addr, DefaultAddr))
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		root.close()
		return nil, fmt.Errorf("cannot listen on %s: %w", addr, cause(err))
	}
	return &Server{c, disk{root, c.Dotfiles}, l.(*net.TCPListener)}, nil
}

// withHost puts a bare port on loopback, where package net would use every interface.
func withHost(addr string) string {
	if port := strings.TrimPrefix(addr, ":"); strings.Trim(port, "0123456789") == "" && port != "" {
		addr = ":" + port
	}
	if host, port, err := net.SplitHostPort(addr); err == nil && host == "" {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return addr
}

// cause strips the names of system calls from err.
func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// Addr returns the address that s listens on.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve answers requests until ctx ends. It then refuses new connections and
// finishes the responses in progress. It is an error if those outlast Drain.
func (s *Server) Serve(ctx context.Context) error {
	defer s.disk.close()
	c := s.config
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	web := &http.Server{
		Handler: &handler{
			cache:    newCache(rt, c.CacheSize, s.disk.read),
			disk:     s.disk,
			listings: c.Listings,
			log:      c.Log,
		},
		ConnContext:    withConn,
		ReadTimeout:    c.timeouts.request,
		IdleTimeout:    c.timeouts.idle,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       c.Log,
	}
	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(listener{s.listener, ctx, c.timeouts.stall}) }()
	var err error
	select {
	case err = <-stopped:
	case <-ctx.Done():
		defer func() { <-stopped }()
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Drain)
	defer cancel()
	if web.Shutdown(drain) != nil {
		err = errors.Join(err, fmt.Errorf("cut off the responses that were unfinished after %v", c.Drain), web.Close())
	}
	return cmp.Or(err, rt.Close(drain))
}
