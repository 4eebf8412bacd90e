// Package proxy puts a gate in front of HTTP services in any language.
//
// A slot stands for an upstream's work, and not for a client's wait. So a
// request's body is taken in before the request queues, a client that leaves
// cancels nothing that has been sent, and a response that its client is slow
// to take is fetched ahead.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/cmd/waggle/internal/socket"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/spool"
)

const (
	// maxStreams bounds the requests on one HTTP/2 connection. A gRPC client puts
	// all its calls and subscriptions on one.
	maxStreams = 10_000
	// connectionWindow is many times a stream's window of 1 MiB, so that a call
	// whose upstream is not reading does not stop the others on its connection.
	connectionWindow = 64 << 20
)

// A Server proxies one address to a set of upstreams.
type Server struct {
	flags       Config // before the file overrides them
	log         *slog.Logger
	bounds      bounds
	gate        *waggle.Gate
	probes      httpwork.Probes
	classes     httpwork.Classes
	streams     slot.Streams
	upstreams   *pool
	quota       spool.Quota
	noSpace     rarely
	connections connections
	access      accessLog
	unsent      statuses
	listener    *socket.Listener

	reloading   sync.Mutex
	accepting   sync.Mutex // held while the address and the certificate change together
	settings    atomic.Pointer[settings]
	certificate atomic.Pointer[tls.Certificate] // nil for no TLS

	droppedHeader sync.Once // logs the first header that is dropped for its name
	refusedHTTP10 sync.Once

	stopping    atomic.Bool
	toldToClose atomic.Bool     // some client was, since leave last looked
	serving     context.Context // ends when the address is given up
	tunnels     sync.WaitGroup  // net/http does not wait for these
}

// Listen reads c's file and takes its address, or the socket that systemd passed. Call [Server.Serve] next.
func Listen(ctx context.Context, c Config) (_ *Server, err error) {
	c.setDefaults()
	s := &Server{
		flags: c, log: c.Log, bounds: c.bounds, upstreams: newPool(c.Log, c.bounds.backoff),
		gate:   waggle.NewGate(waggle.Config{Name: "proxy", Logger: c.Log, Order: c.Gate.Order, Room: c.Gate.Room, Shadow: c.Gate.Shadow}),
		access: accessLog{stdout: c.Stdout, faults: c.Log},
	}
	s.connections.most, s.connections.log = c.bounds.clients, c.Log
	s.quota.Init(c.bounds.spool)
	s.streams.Patience = c.bounds.stream
	if s.listener, err = socket.Inherit(); err != nil {
		return nil, err
	}
	if err := s.Reload(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close is for a Server that will not serve after all.
func (s *Server) Close() error {
	s.access.close()
	return s.listener.Close()
}

// Config returns the settings that are in force.
func (s *Server) Config() Config { return s.settings.Load().Config }

// Forecast is that of the gate.
func (s *Server) Forecast() (waggle.Forecast, bool) { return s.gate.Forecast() }

// URL returns where s listens, or nothing once it has stopped.
func (s *Server) URL() string {
	switch addr := s.listener.Addr(); {
	case addr == nil:
		return ""
	case addr.Network() == "unix":
		return "unix:" + addr.String()
	case s.certificate.Load() != nil:
		return "https://" + addr.String()
	default:
		return "http://" + addr.String()
	}
}

// Ready returns nil if s should be sent requests, and otherwise why not.
func (s *Server) Ready(ctx context.Context) error { return s.upstreams.ready(ctx) }

// Serve answers requests until ctx ends, and for Grace after that. It then refuses new
// connections and finishes the requests in progress, the waiting ones included. It is an
// error if those outlast Drain.
func (s *Server) Serve(ctx context.Context) error {
	defer s.access.close()
	defer s.upstreams.close()
	var background sync.WaitGroup
	defer background.Wait()
	open, closeTunnels := context.WithCancel(context.WithoutCancel(ctx))
	defer s.tunnels.Wait()
	defer closeTunnels()
	background.Go(func() { s.upstreams.runChecks(open) })
	background.Go(func() { s.upstreams.followNames(open, s.bounds.lookup) })

	web := &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		BaseContext:       func(net.Listener) context.Context { return open },
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: s.bounds.header,
		IdleTimeout:       s.bounds.idle,
		MaxHeaderBytes:    serving.MaxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			WriteByteTimeout:              s.bounds.stall,
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerConnection: connectionWindow,
		},
		ErrorLog:    serving.ErrorLog(s.log),
		ConnContext: s.connections.accept,
		ConnState:   s.connections.changed,

		DisableGeneralOptionsHandler: true, // OPTIONS * is for the upstream to answer
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)

	listening, endStreams := context.WithCancel(open)
	defer endStreams()
	lingering, closeUnused := context.WithCancel(open)
	s.serving = listening
	accepted := make(chan error, 1)
	go func() { accepted <- web.Serve(s.acceptor(lingering)) }()
	var err error
	select {
	case err = <-accepted:
	case <-ctx.Done():
		s.leave(endStreams)
		defer func() { <-accepted }()
	}
	closeUnused()
	// Closing a TLS connection tells the client that nothing is missing.
	return errors.Join(err, serving.Drain(open, web, s.settings.Load().Drain, s.connections.resetUnframed))
}

// An acceptor gives each connection TLS or not, as the settings are at the time.
type acceptor struct {
	net.Listener
	server *Server
	tls    *tls.Config
	unused context.Context // ends when connections with no request yet are closed
}

func (s *Server) acceptor(unused context.Context) acceptor {
	return acceptor{s.listener, s, &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
	}, unused}
}

func (a acceptor) Accept() (net.Conn, error) {
	conn, err := a.Listener.Accept()
	if err != nil {
		return nil, err
	}
	a.server.accepting.Lock()
	defer a.server.accepting.Unlock()
	if a.server.certificate.Load() != nil {
		return tls.Server(conn, a.tls), nil
	}
	return serving.NewConn(a.unused, conn, a.server.bounds.stall), nil
}
