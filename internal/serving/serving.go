// Package serving is how waggle's commands take an address, and how they stop.
package serving

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"time"
)

// Defaults for every command that serves.
const (
	DefaultAddr    = "127.0.0.1:8080"
	DefaultDrain   = 30 * time.Second
	MaxHeaderBytes = 64 << 10
)

// Listen takes addr, or DefaultAddr if that is empty.
func Listen(ctx context.Context, addr string) (*net.TCPListener, error) {
	addr = WithHost(cmp.Or(addr, DefaultAddr))
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", addr, Cause(err))
	}
	return l.(*net.TCPListener), nil
}

// WithHost puts a bare port on loopback, where package net would use every interface.
func WithHost(addr string) string {
	if port := strings.TrimPrefix(addr, ":"); strings.Trim(port, "0123456789") == "" && port != "" {
		addr = ":" + port
	}
	if host, port, err := net.SplitHostPort(addr); err == nil && host == "" {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return addr
}

// Cause strips the names of system calls from err.
func Cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// CollectLess makes the garbage collector run less often, until the result is
// called. With a server's small heap it would run after every few hundred
// requests. The memory that pads the heap is never touched.
func CollectLess() (undo func()) {
	padding := make([]byte, 16<<20)
	return func() { runtime.KeepAlive(padding) }
}

// ErrorLog returns an [http.Server]'s ErrorLog, whose lines are warnings in events.
func ErrorLog(events *slog.Logger) *log.Logger {
	return slog.NewLogLogger(events.Handler(), slog.LevelWarn)
}

// Run serves l until ctx ends, and then drains.
func Run(ctx context.Context, web *http.Server, l net.Listener, drain time.Duration) error {
	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(l) }()
	var err error
	select {
	case err = <-stopped:
	case <-ctx.Done():
		defer func() { <-stopped }()
	}
	return errors.Join(err, Drain(ctx, web, drain, func() {}))
}

// Drain refuses new connections and finishes the responses in progress. It is an error if
// those outlast the limit, and Drain then calls beforeClose and closes their connections.
func Drain(ctx context.Context, web *http.Server, limit time.Duration, beforeClose func()) error {
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	if web.Shutdown(draining) == nil {
		return nil
	}
	beforeClose()
	return errors.Join(fmt.Errorf("cut off the responses that were unfinished after %v", limit), web.Close())
}
