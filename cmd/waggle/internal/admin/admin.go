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
	"github.com/waggle/waggle/cmd/waggle/internal/socket"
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

// A Server serves the admin pages, while it has an address.
type Server struct {
	// Ready, if set, says why the service should be sent no requests.
	Ready func(context.Context) error
	// Metrics, if set, adds to those of the service's snapshot.
	Metrics prometheus.Collector

	listener *socket.Listener
	log      *slog.Logger
}

// New returns a Server with no address.
func New(log *slog.Logger) *Server { return &Server{listener: socket.New(), log: log} }

// Listen moves s to an address, or with none stops it listening. After an error it is where it was.
func (s *Server) Listen(ctx context.Context, to socket.Address) error {
	was := s.listener.Addr()
	if err := s.listener.Move(ctx, to); err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	if addr := s.listener.Addr(); addr != nil && fmt.Sprint(addr) != fmt.Sprint(was) {
		s.log.Info("serving the dashboard and /metrics", "url", "http://"+addr.String()+"/")
	}
	return nil
}

// Serve runs service, and serves the admin pages until it has drained.
func (s *Server) Serve(ctx context.Context, service Service) error {
	// It records even with no address, since a reload may give it one in an incident.
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	web := &http.Server{
		Handler:        s.handler(ctx, service, dashboard.Handler(dashboard.Record(recording, service))),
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
	err := service.Serve(ctx)
	web.Close()
	<-stopped
	return err
}

func (s *Server) handler(serving context.Context, source waggle.Source, page http.Handler) http.Handler {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(
		waggleprom.NewCollector(source),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	if s.Metrics != nil {
		metrics.MustRegister(s.Metrics)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.checkHost(page))
	mux.Handle("GET /metrics", s.checkHost(withLength(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))))
	if source, ok := source.(forecaster); ok {
		mux.Handle("GET /forecast", s.checkHost(withLength(forecastHandler(source))))
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		var err error
		if serving.Err() != nil {
			err = errors.New("draining")
		} else if s.Ready != nil {
			err = s.Ready(r.Context())
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// checkHost guards a loopback address against DNS rebinding, in which a web page
// points its own name at loopback and reads the answer through the operator's browser.
func (s *Server) checkHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		addr, _ := s.listener.Addr().(*net.TCPAddr)
		if _, err := netip.ParseAddr(host); (addr == nil || addr.IP.IsLoopback()) && err != nil && !strings.EqualFold(host, "localhost") {
			http.Error(w, "On loopback, the Host header must be localhost or an IP address.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
