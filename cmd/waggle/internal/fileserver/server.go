// Package fileserver serves a directory over HTTP, as staged computation.
//
// Each request calls the cache stage, which is partitioned by name. On a miss
// that spawns a child in the disk stage, and resumes with what the child read.
// It holds its key meanwhile, so other requests for the file wait for that one read.
package fileserver

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/stage"
)

// DefaultCacheSize is the default for Config.CacheSize.
const DefaultCacheSize = 256 << 20

const minCacheSize = 4 * maxCachedFile

// Config sets up a [Server]. Only Dir is needed.
type Config struct {
	Dir       string
	Addr      string        // with no host, loopback
	CacheSize int64         // in bytes
	Dotfiles  bool          // serve names that begin with a dot
	Listings  bool          // list directories that have no index page
	Drain     time.Duration // how long a stopping server waits for its responses
	Log       *slog.Logger  // for events; by default, slog's own

	timeouts timeouts // tests shorten them
}

// timeouts close the connections of silent clients. None limits a download that makes progress.
type timeouts struct {
	request time.Duration // to send a whole request
	idle    time.Duration // between requests
	stall   time.Duration // without taking any of a response
}

// Validate checks what it can of c without touching the disk or the network.
func (c Config) Validate() error {
	if c.CacheSize != 0 && c.CacheSize < minCacheSize {
		return fmt.Errorf("a cache of %d bytes is too small: the least is %s", c.CacheSize, humanize.IBytes(minCacheSize))
	}
	return nil
}

// A Server serves one directory at one address.
type Server struct {
	config   Config
	disk     disk
	stages   *stage.Runtime
	listener *net.TCPListener
}

// Listen checks c and takes its address. Call [Server.Serve] next.
func Listen(ctx context.Context, c Config) (*Server, error) {
	c.CacheSize = cmp.Or(c.CacheSize, DefaultCacheSize)
	c.Drain = cmp.Or(c.Drain, serving.DefaultDrain)
	c.Log = cmp.Or(c.Log, slog.Default())
	c.timeouts = cmp.Or(c.timeouts, timeouts{request: 30 * time.Second, idle: 2 * time.Minute, stall: time.Minute})
	if err := c.Validate(); err != nil {
		return nil, err
	}
	root, err := openRoot(c.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot serve %q: %w", c.Dir, serving.Cause(err))
	}
	l, err := serving.Listen(ctx, c.Addr)
	if err != nil {
		root.close()
		return nil, err
	}
	return &Server{c, disk{root, c.Dotfiles}, stage.NewRuntime(stage.RuntimeConfig{Name: "serve", Logger: c.Log}), l}, nil
}

// Addr returns the address that s listens on.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Stats returns a snapshot of the stages.
func (s *Server) Stats() waggle.Stats { return s.stages.Stats() }

// Serve answers requests until ctx ends. It then refuses new connections and
// finishes the responses in progress. It is an error if those outlast Drain.
func (s *Server) Serve(ctx context.Context) error {
	defer s.disk.close()
	c, rt := s.config, s.stages
	web := &http.Server{
		Handler: &handler{
			cache:    newCache(rt, c.CacheSize, s.disk.read),
			disk:     s.disk,
			listings: c.Listings,
			log:      c.Log,
		},
		ConnContext:    serving.WithConn,
		ReadTimeout:    c.timeouts.request,
		IdleTimeout:    c.timeouts.idle,
		MaxHeaderBytes: serving.MaxHeaderBytes,
		ErrorLog:       serving.ErrorLog(c.Log),
	}
	err := serving.Run(ctx, web, serving.Conns(ctx, s.listener, c.timeouts.stall), c.Drain)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Drain)
	defer cancel()
	if err != nil {
		cancel() // no response is left to wait for
	}
	return cmp.Or(err, rt.Close(closing))
}
