// Package proxy puts a gate in front of HTTP services in any language.
//
// A slot stands for an upstream's work, and not for a client's wait. So a
// request's body is taken in before the request queues, a client that leaves
// cancels nothing that has been sent, and a response that its client is slow
// to take is fetched ahead.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/serving"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/spool"
)

// Defaults for a [Config].
const (
	DefaultMaxBody = 1 << 30
	DefaultTimeout = 5 * time.Minute
)

const (
	// maxStreams bounds the requests on one HTTP/2 connection. A gRPC client puts
	// all its calls and subscriptions on one.
	maxStreams = 10_000
	// connectionWindow is many times a stream's window of 1 MiB, so that a call
	// whose upstream is not reading does not stop the others on its connection.
	connectionWindow = 64 << 20
)

// Config sets up a [Server]. Only Upstreams is needed.
type Config struct {
	Upstreams  []string      // as URLs
	UpstreamCA string        // a PEM file, in place of the system's roots
	Addr       string        // with no host, loopback
	Cert, Key  string        // PEM files, to serve TLS
	Rules      string        // a YAML file
	Gate       waggle.Config // its Shadow holds unless Rules says otherwise

	TrustForwarded []netip.Prefix // peers whose X-Forwarded-* headers are kept
	TrustTargets   []netip.Prefix // peers whose targets are believed

	Underscores bool // pass on headers with an underscore or other punctuation in their names

	MaxBody int64         // in bytes, of a request
	Timeout time.Duration // how long an upstream may be silent
	Drain   time.Duration // how long a stopping server waits for its responses

	ServerTiming bool // add a Server-Timing header to responses

	AccessLog string       // a file, or "-" for Stdout
	Stdout    io.Writer    // needed only for that
	Log       *slog.Logger // for events; by default, slog's own

	bounds bounds // tests shorten them
}

type bounds struct {
	header  time.Duration // for a client to send its request's header
	stall   time.Duration // for a client to send or take one chunk
	idle    time.Duration // between a client's requests
	stream  time.Duration // after which a silent request of a new class is a stream
	backoff time.Duration // for which a failed upstream is first avoided
	spool   int64         // bytes of all bodies held for clients
	clients int64         // connections from them
}

var defaultBounds = bounds{
	header:  30 * time.Second,
	stall:   time.Minute,
	idle:    2 * time.Minute,
	stream:  slot.Patience,
	backoff: time.Second,
	spool:   spool.Total,
	clients: openFiles() / filesEach,
}

// Validate returns the first fault that c shows with no file read, or nil.
func (c Config) Validate() error {
	if err := c.Gate.Validate(); err != nil {
		return err
	}
	c.UpstreamCA = ""
	_, err := newUpstreams(c)
	return err
}

// A Server proxies one address to a set of upstreams.
type Server struct {
	config      Config
	gate        *waggle.Gate
	probes      httpwork.Probes
	classes     httpwork.Classes
	streams     slot.Streams
	upstreams   *upstreams
	quota       spool.Quota
	connections connections
	access      *accessLog // nil for none
	listener    *net.TCPListener

	rules       atomic.Pointer[rules]
	certificate atomic.Pointer[tls.Certificate]

	droppedHeader sync.Once // logs the first header that is dropped for its name

	serving context.Context // ends when the drain begins
	tunnels sync.WaitGroup  // net/http does not wait for these
}

// Listen checks c and takes its address. Call [Server.Serve] next.
func Listen(ctx context.Context, c Config) (*Server, error) {
	c.MaxBody = cmp.Or(c.MaxBody, DefaultMaxBody)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.Drain = cmp.Or(c.Drain, serving.DefaultDrain)
	c.Log = cmp.Or(c.Log, slog.Default())
	c.bounds = cmp.Or(c.bounds, defaultBounds)
	c.Gate.Name, c.Gate.Logger = "proxy", c.Log
	if err := c.Validate(); err != nil {
		return nil, err
	}
	upstreams, err := newUpstreams(c)
	if err != nil {
		return nil, err
	}
	s := &Server{config: c, gate: waggle.NewGate(c.Gate), upstreams: upstreams}
	s.connections.most, s.connections.log = c.bounds.clients, c.Log
	s.quota.Init(c.bounds.spool)
	s.streams.Patience = c.bounds.stream
	if c.Gate.Limit > 0 {
		s.streams.LongestCall = c.Timeout - c.bounds.stream // so that a stream is not timed out
	}
	s.rules.Store(new(rules))
	if c.AccessLog != "" {
		s.access = &accessLog{path: c.AccessLog, to: c.Stdout, faults: c.Log}
	}
	if s.listener, err = serving.Listen(ctx, c.Addr); err != nil {
		return nil, err
	}
	if err := errors.Join(upstreams.checkLoop(s.listener.Addr().(*net.TCPAddr)), s.Reload()); err != nil {
		s.listener.Close()
		s.access.close()
		return nil, err
	}
	return s, nil
}

// Stats returns a snapshot of the gate.
func (s *Server) Stats() waggle.Stats { return s.gate.Stats() }

// URL returns where s listens.
func (s *Server) URL() string {
	if s.config.Cert != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Reload reads the rules and the certificate again, and reopens the access log.
// Whichever of them fails stays as it was.
func (s *Server) Reload() error {
	return errors.Join(s.loadRules(), s.loadCertificate(), s.access.reopen())
}

func (s *Server) loadRules() error {
	if s.config.Rules == "" {
		return nil
	}
	rules, err := readRules(s.config.Rules)
	if err != nil {
		return err
	}
	for _, warning := range rules.warnings {
		s.config.Log.Warn(warning, "file", s.config.Rules)
	}
	s.rules.Store(rules)
	s.gate.SetShadow(*cmp.Or(rules.shadow, &s.config.Gate.Shadow))
	return nil
}

func (s *Server) loadCertificate() error {
	c := s.config
	if c.Cert == "" {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(c.Cert, c.Key)
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w", c.Cert, c.Key, err)
	}
	s.certificate.Store(&certificate)
	return nil
}

// Serve answers requests until ctx ends. It then refuses new connections and
// finishes the requests in progress, the waiting ones included. It is an error
// if those outlast Drain.
func (s *Server) Serve(ctx context.Context) error {
	defer s.access.close()
	defer s.upstreams.close()
	s.serving = ctx
	open, closeTunnels := context.WithCancel(context.WithoutCancel(ctx))
	defer s.tunnels.Wait()
	defer closeTunnels()

	web := &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		BaseContext:       func(net.Listener) context.Context { return open },
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: s.config.bounds.header,
		IdleTimeout:       s.config.bounds.idle,
		MaxHeaderBytes:    serving.MaxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			WriteByteTimeout:              s.config.bounds.stall,
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerConnection: connectionWindow,
		},
		ErrorLog:    serving.ErrorLog(s.config.Log),
		ConnContext: s.connections.accept,
		ConnState:   s.connections.changed,

		DisableGeneralOptionsHandler: true, // OPTIONS * is for the upstream to answer
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	if s.config.Cert == "" {
		return serving.Run(ctx, web, serving.Conns(ctx, s.listener, s.config.bounds.stall), s.config.Drain)
	}
	web.TLSConfig = &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
	}
	// Closing a TLS connection tells the client that nothing is missing.
	return serving.Run(ctx, web, s.listener, s.config.Drain, s.connections.resetUnframed)
}
