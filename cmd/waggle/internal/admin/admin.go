// Package admin serves a command's dashboard, metrics and health, apart from its
// public port.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/dashboard"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/waggleprom"
)

const timeout = 30 * time.Second // for a request, and for its response

// A Service is what a command runs.
type Service interface {
	waggle.Source
	// Serve returns once ctx has ended and the drain is over.
	Serve(ctx context.Context) error
}

// A Server serves the admin pages on a listener. A nil one runs only the service.
type Server struct {
	listener *net.TCPListener
	log      *slog.Logger
}

// Listen listens on addr, on loopback if it has no host. It returns nil for no address.
func Listen(ctx context.Context, addr string, log *slog.Logger) (*Server, error) {
	if addr == "" {
		return nil, nil
	}
	l, err := serving.Listen(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	return &Server{l, log}, nil
}

// Serve runs service, and serves the admin pages until it has drained.
func (s *Server) Serve(ctx context.Context, service Service) error {
	if s == nil {
		return service.Serve(ctx)
	}
	web := &http.Server{
		Handler:        s.handler(ctx, service),
		ReadTimeout:    timeout,
		WriteTimeout:   timeout,
		MaxHeaderBytes: serving.MaxHeaderBytes,
		ErrorLog:       serving.ErrorLog(s.log),
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := web.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the admin address failed", "error", err)
		}
	}()
	s.log.Info("serving the dashboard and /metrics", "url", "http://"+s.listener.Addr().String()+"/")
	err := service.Serve(ctx)
	web.Close()
	<-stopped
	return err
}

func (s *Server) handler(serving context.Context, source waggle.Source) http.Handler {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(
		waggleprom.NewCollector(source),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.checkHost(dashboard.Handler(source)))
	mux.Handle("GET /metrics", s.checkHost(withLength(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if serving.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// checkHost guards a loopback address against DNS rebinding, in which a web page
// points its own name at loopback and reads the answer through the operator's browser.
func (s *Server) checkHost(next http.Handler) http.Handler {
	if !s.listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") {
			http.Error(w, "On loopback, the Host header must be localhost or an IP address.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
